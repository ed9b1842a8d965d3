"""`python -m muster_tools.generate [--check]`"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from muster.core import grammar, spec
from muster_conformance import profiles
from muster_conformance.catalogue.cases import FIXTURES, fixture_files
from muster_conformance.catalogue.layout import laid_out
from muster_tools.generate import blocks, openapi, schemas

_DOCS = Path(__file__).resolve().parents[3] / "docs"
_BLOCK = re.compile(r"(<!-- generated: (\w+) ?([\w-]*) -->\n).*?(?=<!-- end -->)", re.DOTALL)


def derived_files() -> Iterator[tuple[Path, str]]:
    for page in *sorted(spec.FOLDER.glob("*.md")), *sorted(_DOCS.glob("*.md")):
        text = page.read_text("utf-8")
        yield page, _BLOCK.sub(lambda found: found[1] + blocks.KINDS[found[2]](found[3]), text)
    expressions = grammar.build_expressions(spec.grammar_file("registry.lark"))
    yield spec.FOLDER / "grammar/registry.json", json.dumps(msgspec.to_builtins(expressions), indent=2) + "\n"
    for name, text in *schemas.documents(), *openapi.documents():
        yield spec.FOLDER / "schema" / name, text
    for profile in profiles.NAMES:
        if documents := profiles.load(profile, "documents"):
            for name, text in documents.documents():
                yield spec.FOLDER / "schema" / name, text
    for file in fixture_files([FIXTURES]):
        yield file, laid_out(json.loads(file.read_bytes()))


@click.command()
@click.option("--check", is_flag=True, help="Change nothing, and fail if a file is out of date.")
def main(check: bool) -> None:
    stale = {file: text for file, text in derived_files() if not file.exists() or file.read_text("utf-8") != text}
    for file, text in stale.items():
        click.echo(f"{file.parent.name}/{file.name}: {'out of date; run make generate' if check else 'written'}")
        if not check:
            file.write_text(text, "utf-8")
    sys.exit(check and bool(stale))


if __name__ == "__main__":
    main()
