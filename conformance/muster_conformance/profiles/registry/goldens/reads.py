"""The golden cases that read the user's table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster_conformance.fuzz.model import PATH, Check, request
from muster_conformance.profiles.registry.fuzz.reading import Reading, view
from muster_conformance.profiles.registry.messages import Read
from muster_conformance.scenes.templates import literal
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps.files import Write

_MOST_KEYS = 50  # the listing has each key for each row


def checks_by_case(reading: Reading, looked_up: Sequence[Row]) -> dict[str, list[Check]]:
    keys = sorted(reading.keys()[:_MOST_KEYS])
    cases: dict[str, list[Check]] = {}
    if reading.optional_lines:
        # A port may show these lines or not (REG-6), so the exact listing is that of a table without them.
        last_row = request(Read(path=PATH), expect={"rows": {"$contains": [view(reading.table.rows[-1], [])]}})
        cases["REG-6"] = [Check(last_row, "REG-6", reading.line_features)]
        without = _without(reading.table, set(reading.optional_lines))
        rewrite = Check(Write(do="write", files={TABLE: literal(without)}))
        cases |= {str(check.rule): [rewrite, check] for check in Reading(without).listings(keys)}
    else:
        cases |= {str(check.rule): [check] for check in reading.listings(keys)}
    for check in [*reading.look_ups(looked_up, keys), *reading.summaries(looked_up)]:
        cases.setdefault("look-up" if check.rule == "REG-7" else str(check.rule), []).append(check)
    return cases


def _without(table: Table, numbers: set[int]) -> bytes:
    return b"\n".join(line for number, line in enumerate(table.to_bytes().split(b"\n"), 1) if number not in numbers)


def omissions(reading: Reading) -> Iterator[str]:
    """Says what is not asked of a reader, and why."""
    if numbers := reading.optional_lines:
        where = f"line {numbers[0]}" + (f" and {len(numbers) - 1} more" if numbers[1:] else "")
        yield f"a port may show or hide {where}, such as a header (REG-6), so the rows are listed from a copy without"
    rows = reading.table.rows
    wids = Counter(row.wid for row in rows)
    if doubtful := sorted(reading.doubtful_wids & wids.keys()):
        yield f"no look-up is recorded of a wid that is on such a line too: {', '.join(doubtful[:5])}"
    if len(wids) < len(rows):
        yield "of several rows with one wid, only the last is looked up (REG-13)"
    if count := sum(not reading.is_owner_certain(row) for row in rows):
        yield f"the owner is not asked of {count} of the rows, which have `inst`, or a pid such as 007 (REG-18)"
    if not reading.can_be_summarised:
        yield "no summary is recorded, since ports may count such a table differently (REG-6, REG-13, REG-18)"
    if len(keys := reading.keys()) > _MOST_KEYS:
        yield f"the values of the {_MOST_KEYS} commonest keys are read, and not those of {len(keys) - _MOST_KEYS} more"
