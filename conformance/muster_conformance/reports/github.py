"""A step summary for GitHub Actions. It is HTML, so that nothing a port printed can be read as Markdown."""

from collections.abc import Iterator
from html import escape

from click import unstyle

from muster_conformance.judging.results import Run
from muster_conformance.judging.verdicts import overall
from muster_conformance.reports import wording
from muster_conformance.reports.terminal import explain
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
    yield f"<h2>Muster: {_code(run.adapter.name)}: {overall(run)}</h2>"
    if run.causes:
        items = (
            f"<li><b>{wording.cost(cause)}</b>: {_text(wording.description(cause))} {_code(cause.repeat)}</li>"
            for cause in run.causes
        )
        yield f"<h3>What to fix first</h3><ol>{''.join(items)}</ol>"
    rows = []
    for profile, verdict in run.verdicts.items():
        counts = wording.tally(run.cases_of(profile))
        rows.append(f"<tr><th>{profile}</th><td>{verdict}</td><td>{wording.tally_text(counts)}</td></tr>")
    yield f"<table>{''.join(rows)}</table>"
    for note in wording.notes(run):
        yield f"<p>{_text(note)}</p>"
    results = {result.id: result for result in run.cases}
    for number, cause in enumerate(run.causes, 1):
        first, *others = cause.cases
        text = "\n".join([unstyle(explain(results[first])), *(f"  also {other}" for other in others[:20])])
        heading = f"{number}. {cause.requirement} {_code(first)}"
        yield f"<details><summary>{heading}</summary>\n\n<pre>{escape(text)}</pre>\n\n</details>"


def _text(text: str) -> str:
    return escape(visible(text))


def _code(text: str) -> str:
    return f"<code>{_text(text)}</code>"
