"""`muster init`"""

import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import jinja2

from muster.core import spec
from muster_conformance import profiles
from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.errors import SuiteError
from muster_tools import options
from muster_tools.stubs import NOTATIONS, Profile

_STARTERS = Path(__file__).parent.parent / "starters"


class _Language(NamedTuple):
    """`stubs` is the file of one profile. `example` is the request that the starter has filled in."""

    profiles: Sequence[str]
    stubs: str
    command: str
    build: str = ""
    example: str | None = "registry.age"


_LANGUAGES = {
    "node": _Language(profiles.NAMES, "{}.mjs", "node adapter.mjs"),
    "python": _Language(profiles.NAMES, "{}.py", "python3 adapter.py"),
    "rust": _Language(("registry", "lock", "frames"), "src/{}.rs", "target/debug/adapter", "cargo build\n", None),
    "go": _Language(("registry",), "{}.go", "./adapter", "go build -o adapter .\n"),
}


@click.command()
@click.argument("language", type=click.Choice(list(_LANGUAGES)))
@click.argument("folder", metavar="DIR", type=options.OutputFolder())
@click.option(
    "--profile",
    "named",
    multiple=True,
    default=["registry"],
    show_default=True,
    type=click.Choice(profiles.NAMES),
    help="Write stubs for this profile, and for those that it builds on. Repeatable.",
)
def command(language: str, folder: Path, named: tuple[str, ...]) -> None:
    """Write a starter: an adapter with a stub for each request."""
    starter = _LANGUAGES[language]
    if lacking := [name for name in named if name not in starter.profiles]:
        raise SuiteError(
            f"the {language} starter has no {lacking[0]} profile, only {', '.join(starter.profiles)}. "
            "Those for node and python have all, and `muster spec adapter` says how to write your own"
        )
    if folder.exists() and any(folder.iterdir()):
        raise SuiteError(f"{folder} is not empty; name a new folder, so that nothing is overwritten")
    chosen = profiles.with_foundations(named)
    for name, text in dict(_files(language, chosen)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")

    stubs = ", ".join(map(starter.stubs.format, chosen))
    click.echo(f"Your code goes in {stubs}, and README.md says how to go on. To see what to write first:\n")
    click.echo(f"cd {shlex.quote(str(folder))}\n{starter.build}muster check --profile {chosen[0]} -- {starter.command}")


def _files(language: str, chosen: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A `.jinja` file is a template, and one with PROFILE in its name is written once for each profile.

    Any other file is whole in its own language, and may only name the spec's version.
    """
    starter, cases = _LANGUAGES[language], load_cases(only=chosen)
    described: list[Profile] = []
    for name in chosen if language in NOTATIONS else ():
        borrowed = {each.name for earlier in described for each in earlier.capabilities}
        described.append(Profile(name, language, cases, borrowed))

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_STARTERS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(comment=_comment, annotated=_annotated)
    context = {
        "language": language,
        "starter": starter,
        "chosen": chosen,
        "profiles": described,
        "spec": spec.version(),
    }
    yield "README.md", templates.get_template("README.md.jinja").render(context)
    yield "known-failures.txt", _known_failures(cases, starter.example)
    for file in sorted((_STARTERS / language).rglob("*.*")):
        name = file.relative_to(_STARTERS / language).as_posix()
        if file.suffix == ".jinja":
            template = templates.get_template(f"{language}/{name}")
            for profile in described:
                target = name.removesuffix(".jinja").replace("PROFILE", profile.name)
                yield target, template.render(context, profile=profile)
        elif "__pycache__" not in file.parts:  # pip compiles what it installs
            yield name, file.read_text("utf-8").replace("{{ spec }}", spec.version())


def _comment(text: str, prefix: str) -> str:
    return textwrap.fill(text, 120, initial_indent=prefix, subsequent_indent=prefix, break_on_hyphens=False)


def _annotated(source: str) -> list[str]:
    """The names in the signatures of some Python, which it has to import."""
    return re.findall(r"\w+", " ".join(re.findall(r"def \w+\((.*?):\n", source, re.DOTALL)))


def _known_failures(cases: Sequence[Case], example: str | None) -> str:
    """Lists every case that needs more than the example, by the widest glob that covers no other."""
    passing = [case.id for case in cases if {step["do"] for step in case.steps} - {"start"} == {example}]
    entries = []
    for case in cases:
        parts = case.id.split("/")
        folders = ("/".join(parts[:depth]) + "/" for depth in range(1, len(parts)))
        globs = (f"{folder}*" for folder in folders if not any(name.startswith(folder) for name in passing))
        if case.id not in passing:
            entries.append(next(globs, case.id))
    heading = "# Cases that this port is known to fail: one id or glob on each line."
    return "".join(f"{line}\n" for line in [heading, *dict.fromkeys(entries)])
