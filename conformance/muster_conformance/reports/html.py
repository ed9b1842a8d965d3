"""One self-contained page. It has no script, and the template escapes all that it is given."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt

from muster_conformance.catalogue.requirements import requirements
from muster_conformance.explore import drawing
from muster_conformance.judging.results import Run
from muster_conformance.judging.verdicts import overall
from muster_conformance.reports import wording
from muster_conformance.reports.comparison import Comparison


def html(runs: Mapping[str, Run]) -> bytes:
    """`runs` are the page's columns, by heading."""
    return render(
        "report.html",
        runs=runs,
        comparison=Comparison(list(runs.values())),
        requirements=requirements(),
        wording=wording,
        overall=overall,
        markdown=MarkdownIt("js-default"),  # only ever given the spec's own text
    )


def render(template: str, **values: object) -> bytes:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["drawing"] = drawing
    return environment.get_template(template).render(values).encode(errors="backslashreplace")
