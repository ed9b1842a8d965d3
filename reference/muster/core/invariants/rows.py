"""The invariants that two readings of a table can show, with nothing else to go by."""

from collections.abc import Callable, Iterator
from functools import cache

import msgspec

from muster.core import spec
from muster.core.edits import is_terminal
from muster.core.invariants.breach import Breach
from muster.core.invariants.changes import Change
from muster.core.registry.row import Row

_VERDICT_KEYS = "ended_at", "fail"  # REG-41


class TokenRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One line of spec/tables/tokens.toml."""

    key: str
    requirement: str
    values: list[str] = []
    only_with: list[str] = []
    needed_by: list[str] = []
    beside: str = ""
    unless: str = ""
    extension: str = ""
    advisory: bool = False


@cache
def token_rules() -> list[TokenRule]:
    return msgspec.convert(spec.table_data("tokens")["tokens"], list[TokenRule])


def breaches_of(change: Change, applies: Callable[[TokenRule], bool]) -> Iterator[Breach]:
    """Judges one change. `applies` tells whether the writer is bound by a rule for tokens."""
    wid, before, after, twins = change
    if after is None:
        if not twins:  # of a wid's several rows, a person has to remove all but one (REG-37)
            yield Breach("INV-1", wid, f"the row of {wid} has vanished", before, None)
    elif before is None and twins:
        yield Breach("INV-4", wid, f"{wid} has been given a second row, and a wid is for one task", None, after)
    elif before and not twins and (what := changed_verdict(before, after)):
        yield Breach("INV-2", wid, f"the verdict of {wid} has changed: {what}", before, after)
    elif not twins:
        yield from misfits(before, after, applies)


def changed_verdict(before: Row, after: Row) -> str | None:
    """Says how a terminal row's verdict differs in a later version, if it does (INV-2)."""
    if not is_terminal(before.status):
        return None
    if after.status != before.status:
        return f"it was {before.status}, and is {after.status}"
    return next((f"its {key} is not as it was" for key in _VERDICT_KEYS if after.get(key) != before.get(key)), None)


def misfits(before: Row | None, after: Row, applies: Callable[[TokenRule], bool]) -> Iterator[Breach]:
    """Judges the tokens that a change has written or left out (INV-3). What was wrong before it is not its fault."""
    old, new = before.tokens if before else {}, after.tokens
    for rule in token_rules():
        if not ((problem := _misfit(rule, after.status, new)) and applies(rule)):
            continue
        is_kept = before is not None and old.get(rule.key) == new.get(rule.key)
        if before and is_kept and (before.status == after.status or _misfit(rule, before.status, old)):
            continue
        if before and _carries_on_a_misfit(rule.key, before, after):
            continue
        broken = rule.requirement if rule.advisory else "INV-3"
        yield Breach(broken, after.wid, f"{after.wid} {problem}", before, after)


def _carries_on_a_misfit(key: str, before: Row, after: Row) -> bool:
    """A port does what is `pending` in any terminal row (DSP-37), even where that should not have been there."""
    if before.get(key) != "pending" or before.status != after.status:
        return False
    return any(_misfit(rule, before.status, before.tokens) for rule in token_rules() if rule.key == key)


def _misfit(rule: TokenRule, status: str, tokens: dict[str, str]) -> str | None:
    value = tokens.get(rule.key)
    if value is None:
        # A row with no `proc` is a script's (REG-27), and scripts write what they like.
        is_needed = status in rule.needed_by and "proc" in tokens
        return f"is {status}, and has no {rule.key}" if is_needed else None
    if (rule.values and value not in rule.values) or rule.unless in tokens:
        return None
    token = f"{rule.key}={value}" if rule.values else f"the token {rule.key}"
    if status not in rule.only_with:
        return f"is {status}, and has {token}, which goes only with {' or '.join(rule.only_with)}"
    if rule.beside and rule.beside not in tokens:
        return f"has {token}, and no {rule.beside}"
    return None
