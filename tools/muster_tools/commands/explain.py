"""`muster explain`"""

import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import click
import msgspec

from muster.core.decisions import Value
from muster.core.dispatcher.effects import run
from muster.core.dispatcher.judgements import Evidence, RowJudgement
from muster.core.dispatcher.sessions import Session, SessionsIfKnown
from muster.core.dispatcher.settings import Watch
from muster.core.edits import is_terminal
from muster.core.engine.deliverables import NOTHING
from muster.core.engine.verdicts import Owner
from muster.core.refusal import Refusal
from muster.core.registry.lint import unreadable_lines
from muster.core.registry.ownership import owner_of
from muster.core.registry.row import Row
from muster.runtime.clock import wall_clock, zone_named
from muster.runtime.dispatcher.folder import BaseFolder
from muster.runtime.server import presence
from muster_conformance.errors import SuiteError
from muster_conformance.profiles.dispatcher.messages import SessionList
from muster_conformance.text import visible
from muster_tools.tables import format_finding, json_array, read_native_table

_WORDS = {"retry": "retry", "leave": "leave", "alert": "leave, and alert"}  # any other action is shown as its status
_OWNERS: dict[str, Owner] = {"alive": "own", "dead": "dead"}  # a live owner's row is judged as it would judge it
_SOMEONE_ELSE = {"\t": Session(session_id="\t")}  # a list with something in it, that no row can name
_DEFAULTS = Watch()
_ROWS_AT_ONCE = 200_000  # the evidence on a row is several times its size


class Verdict(msgspec.Struct):
    then: str
    rule: str
    requirement: str

    def __str__(self) -> str:
        return f"{self.then}, by the rule {self.rule} ({self.requirement})"


class Explanation(msgspec.Struct):
    wid: str
    status: str
    verdict: Verdict
    evidence: dict[str, Value] = {}
    unknown: list[str] = []
    if_session_gone: Verdict | None = None


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, readable=False))
@click.option("--sessions", type=click.Path(path_type=Path), metavar="FILE", help="The host's session list, as JSON.")
@click.option("--grace-ms", type=click.IntRange(0), default=_DEFAULTS.grace_ms, show_default=True, metavar="N")
@click.option("--max-retries", type=click.IntRange(0), default=_DEFAULTS.max_retries, show_default=True, metavar="N")
@click.option("--recover", is_flag=True, help="Judge dead owners' rows as recovery would.")
@click.option("--zone", metavar="NAME", help="The IANA zone of stamps without Z; by default, this machine's.")
@click.option("--json", "as_json", is_flag=True, help="Print an array with an object for each row.")
def command(
    folder: Path, sessions: Path | None, grace_ms: int, max_retries: int, recover: bool, zone: str | None, as_json: bool
) -> None:
    """Say what the next round would make of each row, and why. Nothing is written.

    DIR holds registry.tsv and results/. A table with another name can be given in its place.
    """
    file = folder if folder.is_file() else BaseFolder(folder).table
    table = read_native_table(file)
    try:
        stamps_zone = zone_named(zone)
    except Refusal as refusal:
        raise click.BadParameter(str(refusal), param_hint="--zone") from None
    watch = Watch(grace_ms=grace_ms, max_retries=max_retries, recover=recover)
    shared = Evidence(table, _read_sessions(sessions) if sessions else None, watch, wall_clock(), stamps_zone)

    explanations = _explain(BaseFolder(file.parent), shared)
    if as_json:
        sys.stdout.buffer.writelines(json_array(explanations))
    else:
        sys.stdout.writelines(f"{visible(line)}\n" for explanation in explanations for line in _lines(explanation))
        if not table.rows:
            click.echo("The table has no rows.")
    sys.stdout.flush()
    unreadable = [format_finding(file, problem) for problem in unreadable_lines(table)]
    sys.stderr.writelines(unreadable)
    sys.exit(bool(unreadable))


def _read_sessions(file: Path) -> SessionsIfKnown:
    try:
        listed = msgspec.json.decode(file.read_text("utf-8-sig"), type=SessionList)
    except (ValueError, RecursionError) as error:
        raise SuiteError(f'{file}: not a session list like {{"items": [{{"sessionId": …}}]}}: {error}') from None
    return None if listed.partial else {session.session_id: session for session in listed.items}


def _explain(base: BaseFolder, shared: Evidence) -> Iterator[Explanation]:
    probe = cache(partial(presence.liveness, base.path))

    def owner(row: Row) -> Owner:
        return _OWNERS.get(probe(process), "other") if (process := owner_of(row)) else "other"

    rows = shared.table.each_row()
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield from _explain_rows(base, shared, batch, owner)


def _explain_rows(
    base: BaseFolder, shared: Evidence, rows: list[Row], owner: Callable[[Row], Owner]
) -> Iterator[Explanation]:
    def judgements(shared: Evidence) -> dict[str, RowJudgement]:
        survey = run(shared.survey(owner, only=rows), base.carry_out)
        found = {judgement.row.wid: judgement for judgement in survey.judgements}
        for wid, judgement in found.items():
            # An engine keeps its briefs in memory.
            if judgement.rule.name == "no-brief" and judgement.row.get("driven"):
                found[wid] = shared.judge(judgement.row, "own", NOTHING)
        return found

    actual, supposed = judgements(shared), {}
    if shared.sessions is None:
        supposed = judgements(Evidence(shared.table, _SOMEONE_ELSE, shared.watch, shared.now, shared.zone))
    for row in rows:
        if is_terminal(row.status):
            tokens: dict[str, Value] = {key: value for key in ("fail", "notify", "archived") if (value := row.get(key))}
            yield Explanation(row.wid, row.status, Verdict("leave", "frozen", "REG-41"), tokens)
        elif judgement := actual.get(row.wid):
            yield _judged(judgement, supposed.get(row.wid))
        elif owner(row) != "other":
            yield _unjudged(row, "duplicate", "REG-37", "which row is current")
        else:
            process = owner_of(row)
            unknown = f"whether process {process.pid} is alive" if process else "who owns the row"
            yield _unjudged(row, "not-ours", "DSP-22", unknown)


def _unjudged(row: Row, rule: str, requirement: str, unknown: str) -> Explanation:
    return Explanation(row.wid, row.status, Verdict("leave", rule, requirement), unknown=[unknown])


def _judged(judgement: RowJudgement, supposed: RowJudgement | None) -> Explanation:
    row, deliverable, process = judgement.row, judgement.deliverable, owner_of(judgement.row)
    assert process, "a row with no owner is not judged"
    evidence = {**judgement.evidence, "owner": "dead" if judgement.has_dead_owner else "alive", "pid": str(process.pid)}
    if supposed and "retry" in evidence:
        evidence["retry"] = supposed.evidence["retry"]  # only that one has looked at the sidecars
    if deliverable.name:
        evidence["report"] = deliverable.name
    if evidence.get("session") == "running":
        del evidence["deliverable"]  # nobody looks for it yet
    is_session_unknown = "unknown" in (evidence.get("session"), evidence.get("match"))
    if is_sessionless := evidence.get("session") == "unknown" and judgement.has_dead_owner and not row.get("sess"):
        is_session_unknown, supposed = False, None
    doubts = {
        "the session's state, as the row names no session": is_sessionless,
        "the session's state, which --sessions gives": is_session_unknown and supposed,
        "the session's state": is_session_unknown and not supposed,
        f"the deliverable: {deliverable.reason}": deliverable.outcome == "unknown",
        f"the age: {row.started_at} is unreadable or lies in the future": evidence["age"] == "unknown",
        f"whether {process.pid} was a pid of this machine, as the row has no inst": not process.inst,
    }
    unknown = [doubt for doubt, applies in doubts.items() if applies]
    if_gone = _verdict(supposed) if supposed else None
    return Explanation(row.wid, row.status, _verdict(judgement), evidence, unknown, if_gone)


def _verdict(judgement: RowJudgement) -> Verdict:
    rule = judgement.rule
    return Verdict(_WORDS.get(rule.then) or str(judgement.status), rule.name, rule.requirement)


def _lines(explanation: Explanation) -> Iterator[str]:
    yield f"{explanation.wid} is {explanation.status}: {explanation.verdict}"
    if explanation.evidence:
        yield "  evidence: " + " ".join(f"{name}={value}" for name, value in explanation.evidence.items())
    yield from (f"  unknown: {doubt}" for doubt in explanation.unknown)
    if explanation.if_session_gone:
        yield f"  if its session is gone: {explanation.if_session_gone}"
