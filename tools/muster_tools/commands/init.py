"""`muster init`"""

import shlex
import shutil
from pathlib import Path
from string import Template

import click

from muster_conformance.errors import SuiteError
from muster_tools import options

_STARTERS = Path(__file__).parent.parent / "starters"
_LANGUAGES = {
    "node": {"adapter": "adapter.mjs", "port": "registry.mjs", "build": "", "command": "node adapter.mjs"},
    "python": {"adapter": "adapter.py", "port": "registry.py", "build": "", "command": "python3 adapter.py"},
    "go": {"adapter": "adapter.go", "port": "registry.go", "build": "go build -o adapter .\n", "command": "./adapter"},
}


@click.command()
@click.argument("language", type=click.Choice(list(_LANGUAGES)))
@click.argument("folder", metavar="DIR", type=options.OutputFolder())
def command(language: str, folder: Path) -> None:
    """Write a starter adapter for the registry profile."""
    if folder.exists() and any(folder.iterdir()):
        raise SuiteError(f"{folder} is not empty; name a new folder, so that nothing is overwritten")
    folder.mkdir(parents=True, exist_ok=True)
    names = _LANGUAGES[language]
    for file in [*(_STARTERS / language).glob("*.*"), _STARTERS / "known-failures.txt"]:
        shutil.copyfile(file, folder / file.name)
    (folder / "README.md").write_text(Template((_STARTERS / "README.md").read_text()).substitute(names))

    check = f"muster check --profile registry --known-failures known-failures.txt -- {names['command']}"
    click.echo(f"Your code goes in {folder / names['port']}, and README.md there says how to go on. To run it now:\n")
    click.echo(f"cd {shlex.quote(str(folder))}\n{names['build']}{check}")
