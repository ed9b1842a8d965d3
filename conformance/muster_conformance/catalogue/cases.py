"""Loads cases from fixture files. spec/cases.md defines the format."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from muster_conformance import profiles
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.errors import SuiteError
from muster_conformance.scenes.templates import fill
from muster_conformance.steps import Step, parse_step

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT = 1


class Case(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    """One scenario. With `columns` and `examples` it is a template, and each example makes one case."""

    id: Annotated[str, msgspec.Meta(pattern=r"^[a-z]+(/[A-Za-z0-9_.+-]+)+$")]
    about: str = ""
    requirements: Annotated[list[str], msgspec.Meta(min_length=1)]
    needs: list[str] = []
    golden: bool = False
    table: str | None = None
    steps: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    columns: list[str] = []
    examples: list[list[Any]] = []

    @property
    def profile(self) -> str:
        return self.id.partition("/")[0]

    @property
    def is_advisory(self) -> bool:
        """A failure cannot be pinned on a MUST if the case also relies on a SHOULD."""
        return any(requirements()[name].level == "SHOULD" for name in self.requirements)

    @cached_property
    def program(self) -> list[Step]:
        return [parse_step(raw) for raw in self.steps]


class Fixture(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One file. Its `needs` and `setup` apply to each of its cases."""

    format: Literal[1]
    about: str = ""
    needs: list[str] = []
    setup: list[dict[str, Any]] = []
    cases: list[Case]


def load_cases(paths: Sequence[Path] = (), only: Sequence[str] = (), text: str = "") -> list[Case]:
    """The cases under `paths`, or else the suite's own.

    `only` selects profiles, and `text` a part of an id or the whole id of a requirement.
    """
    folders = [FIXTURES / name for name in profiles.NAMES if not only or name in only]
    cases: list[Case] = []
    for file in fixture_files(paths or folders):
        fixture = read_fixture(file)
        for template in fixture.cases:
            try:
                cases += expand(fixture, template, only, text)
            except (ValueError, LookupError) as error:
                raise SuiteError(f"{file}: case {template.id}: {error}") from None
    for name, count in Counter(case.id for case in cases).items():
        if count > 1:
            raise SuiteError(f"{count} cases have the id {name}")
    return cases


def shard(cases: list[Case], part: str) -> list[Case]:
    """The cases of shard `I/N`. They are dealt out in turn, so that slow neighbours are spread."""
    found = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", part)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise SuiteError(f"{part!r} is not a shard; write I/N, with I from 1 to N, such as 2/4")
    return cases[int(found[1]) - 1 :: int(found[2])]


def fixture_files(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (sorted(path.rglob("*.json")) if path.is_dir() else [path])]


def read_fixture(file: Path) -> Fixture:
    try:
        return msgspec.convert(json.loads(file.read_bytes()), Fixture)
    except (ValueError, RecursionError) as error:
        raise SuiteError(f"{file}: not a fixture of format {FORMAT}: {error}") from None


def write_fixture(file: Path, fixture: Fixture) -> None:
    """Puts each step on a line of its own, so that a change makes a small diff."""

    def block(fields: dict[str, Any], indent: str) -> str:
        nested = {name: fields.pop(name) for name in ("setup", "steps", "cases") if name in fields}
        text = _encode(fields)[:-1]
        for name, items in nested.items():
            lines = (block(item, indent + "  ") if name == "cases" else _encode(item) for item in items)
            text += f', "{name}": [' + ",".join(f"\n{indent}  {line}" for line in lines) + f"\n{indent}]"
        return text + "}"

    file.write_text(block(json.loads(json.dumps(fixture, default=_set_fields)), "") + "\n", "utf-8")


def _set_fields(struct: msgspec.Struct) -> dict[str, Any]:
    return {
        name: value for name, value in msgspec.structs.asdict(struct).items() if value or (name, value) == ("table", "")
    }


def _encode(value: Any) -> str:
    """JSON in which only the characters that cannot be seen are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def expand(fixture: Fixture, template: Case, only: Sequence[str] = (), text: str = "") -> Iterator[Case]:
    """The cases that a template stands for, each with its file's setup."""
    if template.golden and template.examples:
        raise ValueError("a golden case is recorded as it stands, so it cannot have examples")
    if template.profile not in profiles.NAMES:
        raise ValueError(f"an id begins with its profile, one of {', '.join(profiles.NAMES)}")
    if only and template.profile not in only:
        return
    for example in template.examples or [[]]:
        if len(example) != len(template.columns):
            raise ValueError(f"the example {example} does not fit the columns {template.columns}")
        values = dict(zip(template.columns, example, strict=True))
        name = f"{template.id}/{example[0]}" if example else template.id
        cited = fill(template.requirements, values, final=False)
        if text not in name and text.upper() not in cited:
            continue
        if unknown := set(cited) - requirements().keys():
            raise ValueError(f"the spec has no requirement {min(unknown)}")
        case = msgspec.structs.replace(
            template,
            id=name,
            requirements=cited,
            needs=[need for need in fill(fixture.needs + template.needs, values, final=False) if need],
            table=fill(template.table, values, final=False),
            steps=fill(fixture.setup + template.steps, values, final=False),
            columns=[],
            examples=[],
        )
        _ = case.program  # so that a malformed step is named before anything runs
        yield case
