"""Loads cases from fixture files. spec/cases.md defines the format."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from muster.core.spec import shipped_folder
from muster_conformance import profiles
from muster_conformance.adapters import integers
from muster_conformance.catalogue.capabilities import known_names
from muster_conformance.catalogue.layout import laid_out
from muster_conformance.catalogue.requirements import is_advisory, requirements
from muster_conformance.errors import SuiteError
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.templates import fill
from muster_conformance.steps import Step, parse_step
from muster_conformance.text import show_value

FIXTURES = shipped_folder(Path(__file__).parents[1], "fixtures")
FORMAT = 1
FROM_A_PORT = "/golden/from-port/"  # in the id of a case that was recorded from a port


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
        return is_advisory(self.requirements)

    @property
    def is_race(self) -> bool:
        """Whether the machine's scheduling can decide the outcome, for a port that is not safe from races."""
        overlapping = {raw.get("on", MAIN) for raw in self.steps if raw.get("begin")}
        return len(overlapping) > 1 or any(step.is_race for step in self.program)

    @property
    def is_survey(self) -> bool:
        """Whether it judges the other cases of its profile for leaks, and so has to run after them."""
        return self.steps[-1].get("do") == "survey"

    @cached_property
    def program(self) -> list[Step]:
        program = []
        for raw in self.steps:
            try:
                program.append(parse_step(raw))
            except ValueError as error:
                raise ValueError(f"the step {show_value(raw)}: {error}") from None
        return program


class Fixture(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One file. Its `needs` and `setup` apply to each of its cases.

    Golden cases were made under the version `spec`, and recorded from the `port` of that name or else the reference.
    """

    format: Literal[1]
    about: str = ""
    spec: str = ""
    port: str = ""
    needs: list[str] = []
    setup: list[dict[str, Any]] = []
    cases: list[Case]


def load_cases(paths: Sequence[Path] = (), only: Sequence[str] = (), keywords: Sequence[str] = ()) -> list[Case]:
    """The cases under `paths`, or else the suite's own. `only` selects profiles, and `keywords` cases.

    The suite's own are checked in its tests, so that a run need not wait for that.
    """
    folders = [FIXTURES / name for name in profiles.NAMES if not only or name in only]
    cases: list[Case] = []
    for file in fixture_files(paths or folders):
        fixture = read_fixture(file)
        for template in fixture.cases:
            try:
                expanded = list(expand(fixture, template, only, keywords))
            except (ValueError, LookupError) as error:
                raise SuiteError(f"{file}: case {template.id}: {error}") from None
            for case in expanded if paths else ():
                _check(case, f"{file}: case {case.id}", len(fixture.setup))
            cases += expanded
    for name, count in Counter(case.id for case in cases).items():
        if count > 1:
            raise SuiteError(f"{count} cases have the id {name}")
    return sorted(cases, key=lambda case: case.is_survey)


def _check(case: Case, place: str, setup_steps: int) -> None:
    """Refuses what would be ignored, or would be blamed on the port."""
    for need in case.needs:
        if need not in known_names():
            raise SuiteError(f"{place}: it needs {need!r}, which is no capability or extension")
    for index, (step, raw) in enumerate(zip(case.program, case.steps, strict=True)):
        try:
            step.validate(raw.keys())
        except ValueError as error:
            number = f"step {index + 1 - setup_steps}" if index >= setup_steps else f"step {index + 1} of the setup"
            raise SuiteError(f"{place}: {number} ({step.do}): {error}") from None


def is_selected(name: str, cited: Sequence[str], keywords: Sequence[str]) -> bool:
    """A keyword is a part of a case's id, or the whole id of one of its requirements."""
    return not keywords or any(keyword in name or keyword.upper() in cited for keyword in keywords)


def fixture_files(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (sorted(path.rglob("*.json")) if path.is_dir() else [path])]


def read_fixture(file: Path) -> Fixture:
    try:
        return integers.convert(json.loads(file.read_bytes()), Fixture)
    except (ValueError, RecursionError) as error:
        raise SuiteError(f"{file}: not a fixture of format {FORMAT}: {error}") from None


def write_fixture(file: Path, fixture: Fixture) -> None:
    file.write_text(laid_out(json.loads(json.dumps(msgspec.to_builtins(fixture)))), "utf-8")


def expand(fixture: Fixture, template: Case, only: Sequence[str] = (), keywords: Sequence[str] = ()) -> Iterator[Case]:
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
        if not is_selected(name, cited, keywords):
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
