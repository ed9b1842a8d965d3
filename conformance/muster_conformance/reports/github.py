"""A step summary for GitHub Actions. It is HTML, so that nothing a port printed can be read as Markdown."""

from collections.abc import Iterator
from html import escape

from click import unstyle

from muster_conformance.judging.results import Run
from muster_conformance.reports.comparison import Comparison
from muster_conformance.reports.terminal import explain, grouped_faults
from muster_conformance.text import visible

# GitHub drops a summary of over 1 MiB.
_MAX_BYTES = 500_000


def step_summary(run: Run) -> str:
    blocks, size = [], 0
    for block in _blocks(run):
        size += len(block.encode())
        if size > _MAX_BYTES:
            blocks.append("<p>There is more in the log.</p>")
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n\n"


def _blocks(run: Run) -> Iterator[str]:
    yield f"<h2>Muster: {_code(run.adapter.name)} {'fails' if run.has_failed else 'passes'}</h2>"
    comparison = Comparison([run])
    rows = []
    for profile in comparison.profiles:
        [counts] = comparison.tallies(comparison.cases_of(profile))
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        rows.append(f"<tr><th>{profile}</th><td>{tally}</td></tr>")
    yield f"<table>{''.join(rows)}</table>"
    yield from (f"<p>{_code(problem)}</p>" for problem in run.problems)
    for first, *others in reversed(grouped_faults(run)):
        heading = f"{first.outcome}: {', '.join(first.requirements)}, {_code(first.id)}"
        text = "\n".join([unstyle(explain(first)), *(f"  also {other.id}" for other in others[:20])])
        more = f" and {len(others)} more" if others else ""
        yield f"<details><summary>{heading}{more}</summary>\n\n<pre>{escape(text)}</pre>\n\n</details>"


def _code(text: str) -> str:
    return f"<code>{escape(visible(text))}</code>"
