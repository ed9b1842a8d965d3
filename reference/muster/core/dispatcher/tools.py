"""The operations that only ask the host: usage, archiving and presets."""

from muster.core.dispatcher import messages as m
from muster.core.dispatcher.context import STEPS, Context
from muster.core.dispatcher.effects import Operation
from muster.core.dispatcher.sessions import Projections
from muster.core.dispatcher.targets import session_named
from muster.core.refusal import Code, Refusal


def usage(context: Context, target: m.Target) -> Operation[m.UsageReport]:
    """Repeats what the host has measured of a session (DSP-41)."""
    name = yield from _session_of(context, target)
    session = {each.session_id: each for each in (yield from context.ask("sessions"))}.get(name)
    if session is None:
        raise Refusal(Code.NOT_FOUND, f"the host has no session {name[:80]!r}")
    projections = session.projections or Projections()
    return m.UsageReport(
        session_id=name,
        running=session.running,
        blank=session.blank,
        usage=projections.values,
        agent_preset=session.agent_preset,
        as_of_seq=projections.as_of_seq,
    )


def archive(context: Context, target: m.Target) -> Operation[m.Archived]:
    """Hides a session, and leaves the table as it is (DSP-46)."""
    session = yield from _session_of(context, target)
    yield from context.ask("archive", session)
    return m.Archived(session_id=session)


def presets(context: Context) -> Operation[m.Presets]:
    return m.Presets(presets=list((yield from context.ask("presets"))))


def select_preset(context: Context, choice: m.SelectPreset) -> Operation[m.PresetSelected]:
    """Leaves it to the host whether a session's preset can change (DSP-50)."""
    step, session = STEPS["select_preset"], choice.session_id
    outcome, detail = yield from context.ask("select_preset", session, choice.agent_preset)
    if outcome == "locked":
        raise m.Failed(step, Code.AGENT_PRESET_LOCKED, f"session {session} has had a turn, so its preset is fixed")
    if outcome == "no-agent":
        raise m.Failed(step, Code.PRESET_SELECT_REFUSED, f"session {session} has no live agent", detail)  # DSP-56
    return m.PresetSelected(session_id=session, agent_preset=choice.agent_preset)


def _session_of(context: Context, target: m.Target) -> Operation[str]:
    """Gives the session that a request means. Its `sessionId` wins over its `wid` (DSP-46)."""
    return target.session_id or session_named((yield from context.read_table()), target.wid)
