"""`muster spec`"""

import click

from muster.core import spec
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.catalogue.causes import causes, requirement_of
from muster_conformance.catalogue.requirements import requirements, without_markup
from muster_conformance.errors import SuiteError
from muster_tools.citations import citations_of


@click.command()
@click.argument("name", metavar="[ID]", required=False)
def command(name: str | None) -> None:
    """Print a requirement, with its code and its cases, or a chapter such as `lock`. With no ID, list them."""
    if name is None:
        click.echo("\n".join(requirement.heading for requirement in requirements().values()))
        return
    if chapter := next((file for file in spec.FOLDER.glob("*.md") if file.stem.lower() == name.lower()), None):
        click.echo(without_markup(chapter.read_text("utf-8")), nl=False)
        return
    requirement = requirements().get(name.upper())
    if requirement is None:
        raise SuiteError(f"there is no requirement or chapter {name!r}; `muster spec` lists the requirements")
    click.secho(requirement.heading, bold=True)
    click.echo(f"\n{requirement.text}\n\nFrom spec/{requirement.chapter}.md. To break it costs:")
    for name, mistake in causes().mistakes.items():
        if requirement_of(name) == requirement.id:
            click.echo(f"  {mistake.harm}: {mistake.symptom}")
    click.echo("The reference applies it in:")
    for citation in citations_of(requirement.id):
        click.echo(f"  {citation.file}:{citation.line}  {citation.definition}".rstrip())
    click.echo("Its cases:")
    for case in load_cases(keywords=[requirement.id]):
        click.echo(f"  {case.id}")
