"""`muster explain`"""

import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import click
import msgspec

from muster.core.decisions import Value
from muster.core.dispatcher.findings import Finding, Round
from muster.core.dispatcher.sessions import Roster, Session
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
from muster.runtime.dispatcher.survey import survey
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
    round_ = Round(table, _read_sessions(sessions) if sessions else None, watch, wall_clock(), stamps_zone)

    explanations = _explain(BaseFolder(file.parent), round_)
    if as_json:
        sys.stdout.buffer.writelines(json_array(explanations))
    else:
        sys.stdout.writelines(f"{visible(line)}\n" for explanation in explanations for line in _lines(explanation))
        if not table.rows:
            click.echo("The table has no rows.")
    sys.stdout.flush()
    unreadable = [format_finding(file, finding) for finding in unreadable_lines(table)]
    sys.stderr.writelines(unreadable)
    sys.exit(bool(unreadable))


def _read_sessions(file: Path) -> Roster:
    try:
        listed = msgspec.json.decode(file.read_text("utf-8-sig"), type=SessionList)
    except (ValueError, RecursionError) as error:
        raise SuiteError(f'{file}: not a session list like {{"items": [{{"sessionId": …}}]}}: {error}') from None
    return None if listed.partial else {session.session_id: session for session in listed.items}


def _explain(base: BaseFolder, round_: Round) -> Iterator[Explanation]:
    probe = cache(partial(presence.liveness, base.path))

    def owner(row: Row) -> Owner:
        return _OWNERS.get(probe(process), "other") if (process := owner_of(row)) else "other"

    rows = round_.table.each_row()
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield from _explain_rows(base, round_, batch, owner)


def _explain_rows(
    base: BaseFolder, round_: Round, rows: list[Row], owner: Callable[[Row], Owner]
) -> Iterator[Explanation]:
    def findings(round_: Round) -> dict[str, Finding]:
        found = {finding.row.wid: finding for finding in survey(base, round_, rows, [], owner).findings}
        for wid, finding in found.items():
            if finding.rule.name == "no-brief" and finding.row.get("driven"):  # an engine keeps its briefs in memory
                found[wid] = round_.judge(finding.row, "own", NOTHING)
        return found

    actual, supposed = findings(round_), {}
    if round_.sessions is None:
        supposed = findings(Round(round_.table, _SOMEONE_ELSE, round_.watch, round_.now, round_.zone))
    for row in rows:
        if is_terminal(row.status):
            debts: dict[str, Value] = {key: value for key in ("fail", "notify", "archived") if (value := row.get(key))}
            yield Explanation(row.wid, row.status, Verdict("leave", "frozen", "REG-41"), debts)
        elif finding := actual.get(row.wid):
            yield _judged(finding, supposed.get(row.wid))
        elif owner(row) != "other":
            yield _unjudged(row, "duplicate", "REG-37", "which row is current")
        else:
            process = owner_of(row)
            unknown = f"whether process {process.pid} is alive" if process else "who owns the row"
            yield _unjudged(row, "not-ours", "DSP-22", unknown)


def _unjudged(row: Row, rule: str, requirement: str, unknown: str) -> Explanation:
    return Explanation(row.wid, row.status, Verdict("leave", rule, requirement), unknown=[unknown])


def _judged(finding: Finding, supposed: Finding | None) -> Explanation:
    row, deliverable, process = finding.row, finding.deliverable, owner_of(finding.row)
    assert process, "a row with no owner is not judged"
    evidence = {**finding.evidence, "owner": "dead" if finding.has_dead_owner else "alive", "pid": str(process.pid)}
    if supposed and "retry" in evidence:
        evidence["retry"] = supposed.evidence["retry"]  # only that one has looked at the sidecars
    if deliverable.name:
        evidence["report"] = deliverable.name
    if evidence.get("session") == "running":
        del evidence["deliverable"]  # nobody looks for it yet
    is_session_unknown = "unknown" in (evidence.get("session"), evidence.get("match"))
    if is_sessionless := evidence.get("session") == "unknown" and finding.has_dead_owner and not row.get("sess"):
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
    return Explanation(row.wid, row.status, _verdict(finding), evidence, unknown, if_gone)


def _verdict(finding: Finding) -> Verdict:
    rule = finding.rule
    return Verdict(_WORDS.get(rule.then) or str(finding.status), rule.name, rule.requirement)


def _lines(explanation: Explanation) -> Iterator[str]:
    yield f"{explanation.wid} is {explanation.status}: {explanation.verdict}"
    if explanation.evidence:
        yield "  evidence: " + " ".join(f"{name}={value}" for name, value in explanation.evidence.items())
    yield from (f"  unknown: {doubt}" for doubt in explanation.unknown)
    if explanation.if_session_gone:
        yield f"  if its session is gone: {explanation.if_session_gone}"
