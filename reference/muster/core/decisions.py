"""Runs the ordered decision tables in spec/tables."""

from functools import cache

import msgspec

from muster.core import spec

Value = str | bool


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One line of a table. `when` lists the values that fit, and evidence that it does not name may be anything."""

    name: str
    requirement: str
    when: dict[str, list[Value]]
    then: str


class DecisionTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`evidence` lists every value of every input. The first rule that fits decides."""

    evidence: dict[str, list[Value]]
    rules: list[Rule]

    def decide(self, **evidence: Value) -> Rule:
        for rule in self.rules:
            if all(evidence[name] in values for name, values in rule.when.items()):
                return rule
        raise LookupError(f"no rule covers {evidence}")


@cache
def decision_table(name: str) -> DecisionTable:
    return msgspec.convert(spec.table_data(name), DecisionTable)
