"""`muster spec`"""

import click

from muster_conformance.cases import load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.requirements import requirements


@click.command()
@click.argument("name", metavar="[ID]", required=False)
def command(name: str | None) -> None:
    """Print a requirement with its cases, or list all requirements."""
    if name is None:
        click.echo("\n".join(requirement.heading for requirement in requirements().values()))
        return
    requirement = requirements().get(name.upper())
    if requirement is None:
        raise SuiteError(f"there is no requirement {name!r}; `muster spec` lists them all")
    click.secho(requirement.heading, bold=True)
    click.echo(f"\n{requirement.text}\n\nFrom spec/{requirement.profile}.md. Its cases:")
    for case in load_cases(text=requirement.id):
        click.echo(f"  {case.id}")
