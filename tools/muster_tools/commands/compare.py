"""`muster compare`"""

from pathlib import Path

import click

from muster_conformance.reports.comparison import Comparison, read_run
from muster_conformance.reports.terminal import ranked_list
from muster_conformance.reports.wording import notes, tally_text
from muster_conformance.text import visible
from muster_tools import options

_MOST_DIFFERENCES = 200


@click.command()
@click.argument(
    "files", metavar="RUN.json...", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path)
)
@click.option("--html", "html_file", type=options.OutputFile(), help="Also write the comparison as a web page.")
def command(files: tuple[Path, ...], html_file: Path | None) -> None:
    """Show the results of `muster check --json` side by side, for several ports or versions."""
    runs = {visible(f"{run.adapter.name} ({file})"): run for file in files for run in [read_run(file)]}
    comparison = Comparison(list(runs.values()))
    if html_file:
        from muster_conformance.reports.html import html

        html_file.write_bytes(html(runs))

    for heading, run in runs.items():
        if run.causes:
            click.echo("\n".join([*ranked_list(run.causes, heading=f"What to fix first in {heading}:"), ""]))

    lines = [["", *runs]]
    for profile in comparison.profiles:
        tallies = comparison.tallies(comparison.cases_of(profile))
        cells = [
            f"{run.verdicts[profile]}: {tally_text(counts)}" if profile in run.verdicts else "-"
            for run, counts in zip(runs.values(), tallies, strict=True)
        ]
        lines.append([profile, *cells])
    differences = list(comparison.disagreements().items())
    if differences:
        lines.append([""] * len(lines[0]))
    for name, line in differences[:_MOST_DIFFERENCES]:
        cited = next(", ".join(result.requirements) for result in line if result)
        lines.append([f"{name} ({cited})", *(result.label if result else "-" for result in line)])

    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        click.echo(visible("   ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()))
    for heading, run in runs.items():
        for note in notes(run):
            click.echo(visible(f"{heading}: {note}"))
    hidden = f"; the first {_MOST_DIFFERENCES} are listed" if len(differences) > _MOST_DIFFERENCES else ""
    click.echo(f"\nThe runs disagree on {len(differences)} of {len(comparison.cases)} cases{hidden}.")
