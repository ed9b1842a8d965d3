"""Describes a profile for the starters' templates: its requests, callbacks, shapes and what it may declare."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import inspect

from muster_conformance.adapters import protocol
from muster_conformance.catalogue.capabilities import capabilities_by_profile, capability
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.requirements import requirements

# The requests that a profile's own steps send, where a case does not name them.
_SENT_BY_STEP = {
    "frames.feed": ["frames.decode", "frames.sample"],
    "frames.write": ["frames.encode", "frames.sample"],
    "lock.begin": ["lock.add", "lock.increment"],
    "lock.race": ["lock.add", "lock.increment"],
    "lock.search": ["lock.add", "lock.increment"],
}


class Notation(NamedTuple):
    """How a language spells types. `plain` is keyed by msgspec's names for them, and the rest are formats."""

    plain: dict[str, str]
    array: str
    mapping: str
    optional: str
    words: str
    between_words: str


NOTATIONS = {
    "python": Notation(
        {"Str": "str", "Int": "int", "Float": "float", "Bool": "bool", "Bytes": "bytes", "Any": "Any"},
        *("list[{}]", "dict[str, {}]", "{} | None", "Literal[{}]", ", "),
    ),
    "node": Notation(
        {"Str": "string", "Int": "number", "Float": "number", "Bool": "boolean", "Bytes": "Buffer", "Any": "any"},
        *("Array<{}>", "Record<string, {}>", "{} | null", "{}", " | "),
    ),
    "rust": Notation(
        {"Str": "String", "Int": "i64", "Float": "f64", "Bool": "bool", "Bytes": "Bytes", "Any": "Value"},
        *("Vec<{}>", "BTreeMap<String, {}>", "Option<{}>", "String", ""),
    ),
}


class Field(NamedTuple):
    """`name` is in snake case, and `key` is as on the wire. `words` are all that it may hold, if they are few."""

    name: str
    key: str
    type: str
    is_required: bool
    words: list[str]


class Shape(NamedTuple):
    name: str
    doc: str
    fields: list[Field]
    has_more_fields: bool


class Stub(NamedTuple):
    """A request or a callback. Its `result` is None if there is nothing to tell."""

    op: str
    args: Shape
    result: Shape | None
    requirements: str
    opens_a_case: bool

    @property
    def function(self) -> str:
        return self.op.replace(".", "_")


class Declaration(NamedTuple):
    """A capability or an extension. A starter declares the controls, since no port conforms without them."""

    name: str
    means: str
    is_declared: bool


class Profile:
    """`shapes` has each shape after those that it names. `borrowed` are capabilities that another file declares."""

    def __init__(self, name: str, language: str, cases: Sequence[Case], borrowed: Collection[str]) -> None:
        self.name = name
        self.shapes: dict[str, Shape] = {}
        self._notation = NOTATIONS[language]
        self._cases = [case for case in cases if case.profile == name]
        self._cited = _requirements_by_op(self._cases, name)
        operations = protocol.operations_of(name)
        self.requests = [self._stub(declared) for declared in operations if not declared.is_callback]
        self.callbacks = [self._stub(declared) for declared in operations if declared.is_callback]
        self.keeps_state = any(declared.keeps_state for declared in operations)
        self.extensions = self._extensions()
        self.capabilities = [each for each in self._capabilities(language) if each.name not in borrowed]

    def _stub(self, declared: protocol.Operation) -> Stub:
        result = None if declared.result is protocol.Nothing else self._shape(declared.result)
        cited = self._cited.get(declared.name) or [
            id for id, each in requirements().items() if each.chapter == self.name
        ]
        return Stub(declared.name, self._shape(declared.args), result, _in_ranges(cited), declared.keeps_state)

    def _shape(self, kind: type) -> Shape:
        described = inspect.type_info(kind)
        assert isinstance(described, inspect.StructType)
        fields = [
            Field(each.name, each.encode_name, self._spelt(each.type), each.required, _words(each.type))
            for each in described.fields
        ]
        shape = Shape(kind.__name__, " ".join((kind.__doc__ or "").split()), fields, hasattr(kind, "has_more_fields"))
        return self.shapes.setdefault(shape.name, shape)

    def _spelt(self, kind: inspect.Type) -> str:
        notation = self._notation
        match kind:
            case inspect.StructType():
                return self._shape(kind.cls).name
            case inspect.UnionType():
                options = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
                spelt = self._spelt(options[0]) if len(options) == 1 else notation.plain["Any"]
                return notation.optional.format(spelt) if kind.includes_none else spelt
            case inspect.LiteralType() | inspect.EnumType():
                return notation.words.format(notation.between_words.join(map(json.dumps, _words(kind))))
            case inspect.CollectionType():
                return notation.array.format(self._spelt(kind.item_type))
            case inspect.DictType():
                return notation.mapping.format(self._spelt(kind.value_type))
        return notation.plain[type(kind).__name__.removesuffix("Type")]

    def _extensions(self) -> list[Declaration]:
        cited = defaultdict(list)
        for each in requirements().values():
            if each.chapter == self.name and each.extension:
                cited[each.extension].append(each.id)
        means = {name: f"keeps to {_in_ranges(ids)}" for name, ids in cited.items()}
        for profile, controls in capabilities_by_profile().items():
            for name in means.keys() & controls.keys():
                means[name] += f". Without that, the {profile} profile cannot be judged whole"
        return [Declaration(name, text, False) for name, text in means.items()]

    def _capabilities(self, language: str) -> list[Declaration]:
        needed = sorted({need for case in self._cases for need in case.needs})
        names = dict.fromkeys([*capabilities_by_profile().get(self.name, {}), *needed])
        left_out = {each.name for each in self.extensions}
        if language == "rust":
            left_out.add("lone-surrogates")  # a String cannot hold one
        return [
            Declaration(name, found.means, found.kind == "control")
            for name in names
            if name not in left_out and (found := capability(name, self.name))
        ]


def _words(kind: inspect.Type) -> list[str]:
    if isinstance(kind, inspect.EnumType):
        return [member.value for member in kind.cls]
    return list(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []


def _requirements_by_op(cases: Sequence[Case], profile: str) -> dict[str, list[str]]:
    """For each op, the requirements of which a third of the cases use it. For one that is rarer, all that use it."""
    totals = Counter(name for case in cases for name in case.requirements)
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        named = {name for step in case.steps for name in (step["do"], step.get("op"), *step.get("ops", ())) if name}
        for op in named.union(*(_SENT_BY_STEP.get(name, ()) for name in named)):
            uses[op].update(name for name in case.requirements if requirements()[name].chapter == profile)
    return {
        op: [name for name, count in counts.items() if 3 * count >= totals[name]] or list(counts)
        for op, counts in uses.items()
    }


def _in_ranges(ids: Sequence[str]) -> str:
    """Such as `REG-1 to REG-3, REG-7`."""
    ordered = sorted(ids, key=lambda name: int(name[4:]))
    runs = [[name for _, name in run] for _, run in groupby(enumerate(ordered), lambda at: int(at[1][4:]) - at[0])]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)
