"""The Markdown between `<!-- generated: KIND NAME -->` and `<!-- end -->` in a chapter or a page."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import inspect

from muster.core.decisions import decision_table
from muster.core.invariants.rows import TokenRule, token_rules
from muster.core.machines import Transition, machine
from muster_conformance import profiles
from muster_conformance.adapters import protocol
from muster_conformance.catalogue.capabilities import capabilities_by_profile
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.power.planting import faults
from muster_conformance.steps import STEPS


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _machine(name: str) -> str:
    moves = machine(name)
    arrows = [f"[*] --> {state}" for state in moves.initial] + [
        f"{state} --> {line.to}: {line.event}"
        for state in moves.states
        for line in moves.transitions
        if state in line.sources
    ]
    diagram = "```mermaid\nstateDiagram-v2\n" + "".join(f"  {arrow}\n" for arrow in dict.fromkeys(arrows)) + "```\n\n"
    if any(line.conditions or line.unless or line.actions for line in moves.transitions):
        return diagram + _table(["Event", "From", "If", "To", "Then", "See"], map(_transition, moves.transitions))
    rows = [[f"`{event}`", *(moves.after(state, event) or "" for state in moves.states)] for event in moves.events]
    return diagram + _table(["Event", *(f"from {state}" for state in moves.states)], rows)


def _transition(line: Transition) -> list[str]:
    guards = ", ".join([*line.conditions, *(f"unless {guard}" for guard in line.unless)]).replace("_", " ")
    actions = ", ".join(line.actions).replace("_", " ")
    return [f"`{line.event}`", ", ".join(line.sources), guards, line.to, actions, line.requirement]


def _decisions(name: str) -> str:
    def cell(values: Iterable[str | bool]) -> str:
        return ", ".join(value if isinstance(value, str) else "yes" if value else "no" for value in values)

    table = decision_table(name)
    rows = [
        [f"`{rule.name}`", *(cell(rule.when.get(key, [])) for key in table.evidence), rule.then, rule.requirement]
        for rule in table.rules
    ]
    return _table(["Rule", *table.evidence, "Then", "See"], rows)


def _prose(kind: type) -> str:
    return " ".join((kind.__doc__ or "").split())


def _shape(kind: inspect.Type, nested: dict[type, inspect.StructType]) -> str:
    """A type in the notation of TypeScript. Structures that it names are added to `nested`."""
    match kind:
        case inspect.StructType():
            nested.setdefault(kind.cls, kind)
            return kind.cls.__name__
        case inspect.UnionType():
            return " | ".join(_shape(option, nested) for option in kind.types)
        case inspect.LiteralType():
            return " | ".join(map(json.dumps, kind.values))
        case inspect.EnumType():
            return " | ".join(json.dumps(member.value) for member in kind.cls)
        case inspect.CollectionType():
            item = _shape(kind.item_type, nested)
            return f"({item})[]" if " | " in item else f"{item}[]"
        case inspect.DictType():
            return f"{{[key]: {_shape(kind.value_type, nested)}}}"
    names = {"Str": "string", "Bool": "boolean", "Float": "number", "None": "null", "Bytes": "base64"}
    name = type(kind).__name__.removesuffix("Type")
    return names.get(name, name.lower())


def _fields(kind: Any, nested: dict[type, inspect.StructType], mark_optional: bool = True) -> str:
    described = inspect.type_info(kind)
    assert isinstance(described, inspect.StructType)
    return ", ".join(
        f"`{field.encode_name}{'?' if mark_optional and not field.required else ''}: {_shape(field.type, nested)}`"
        for field in described.fields
        if field.name != "do"
    )


def _messages(profile: str) -> str:
    nested: dict[type, inspect.StructType] = {}
    tables = []
    for heading, is_callback in ("Request", False), ("Callback", True):
        rows = [
            [
                f"`{declared.name}`",
                _prose(declared.args),
                _fields(declared.args, nested, mark_optional=is_callback),
                f"{fields}. {_prose(declared.result)}".strip() if (fields := _fields(declared.result, nested)) else "",
            ]
            for declared in protocol.operations_of(profile)
            if declared.is_callback == is_callback
        ]
        if rows:
            tables.append(_table([heading, "Does", "Arguments", "Result"], rows))
    shapes: list[list[str]] = []
    while len(shapes) < len(nested):  # describing one shape may name more
        kind = list(nested)[len(shapes)]
        shapes.append([f"`{kind.__name__}`", f"{_fields(kind, nested)}. {_prose(kind)}".strip()])
    return "\n".join([*tables, _table(["Shape", "Fields"], shapes)] if shapes else tables)


def _capabilities(profile: str) -> str:
    kinds = {"control": "control", "part": "optional part"}
    rows = []
    for name, capability in capabilities_by_profile()[profile].items():
        included = "".join(f" It includes `{other}`." for other in capability.includes)
        rows.append([f"`{name}`", kinds[capability.kind], f"{capability.means}.{included}"])
    return _table(["Capability", "Kind", "Declares that the port"], rows)


def _steps(profile: str) -> str:
    profiles.load(profile, "steps")
    profiles.load(profile, "sweeping")
    chosen = sorted((name, kind) for name, kind in STEPS.items() if name.rpartition(".")[0] == profile)
    return _table(["Step", "Does", "Fields"], [[f"`{name}`", _prose(kind), _fields(kind, {})] for name, kind in chosen])


def _tokens(_: str) -> str:
    def line(rule: TokenRule) -> list[str]:
        token = ", ".join(f"`{rule.key}={value}`" for value in rule.values) or f"`{rule.key}`"
        goes_with = ", ".join(rule.only_with)
        if rule.beside:
            goes_with += f", and beside `{rule.beside}`"
        if rule.unless:
            goes_with += f", unless the row has `{rule.unless}`"
        binds = f"ports with `{rule.extension}`" if rule.extension else "as a SHOULD" if rule.advisory else "every port"
        return [token, goes_with, ", ".join(rule.needed_by), binds, rule.requirement]

    return _table(["Token", "Goes only with", "Is needed by", "Binds", "See"], map(line, token_rules()))


def _counts(_: str) -> str:
    def line(name: str, only: Sequence[str]) -> list[str]:
        stated = [each for each in requirements().values() if not only or each.chapter in only]
        musts = [each for each in stated if each.level == "MUST"]
        return [name, *(f"{len(counted):,}" for counted in (stated, musts, load_cases(only=only), faults(only)))]

    rows = [*(line(name, [name]) for name in profiles.NAMES), line("In all, with the invariants", [])]
    return _table(["Profile", "Requirements", "Of which MUSTs", "Cases", "Planted faults"], rows)


KINDS: dict[str, Callable[[str], str]] = {
    "machine": _machine,
    "decisions": _decisions,
    "messages": _messages,
    "capabilities": _capabilities,
    "steps": _steps,
    "tokens": _tokens,
    "counts": _counts,
}
