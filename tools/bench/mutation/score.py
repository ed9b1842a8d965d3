"""Applies Cosmic Ray's mutation operators to `muster.core`, with the conformance cases as the only tests.

Each mutant meets the cases that reach its line, and counts as caught if `muster check --strict` would fail.
"""

import ast
import hashlib
import json
import resource
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import click
from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

from muster_conformance.adapters.launcher import REFERENCE_ADAPTER, Launcher
from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import FAILING
from muster_conformance.power.planting import REFERENCE, with_files

CORE = REFERENCE / "core"
SOURCES = {str(file.relative_to(CORE)): file.read_text() for file in sorted(CORE.rglob("*.py"))}
# These serve `muster lint`, the server and the suite itself, so no port is asked for them.
NOT_SPECIFIED = "registry/lint.py", "registry/diagnosis.py", "server/", "invariants/"
# A line that nearly every case reaches is tried with quick cases only. That can only lower the score.
SLOW_SECONDS = 0.15


class Mutant(NamedTuple):
    file: str
    line: int
    column: int
    lines: range
    operator: str
    occurrence: int
    key: str
    runs_once: bool


def mutants(file: str) -> Iterator[Mutant]:
    source = SOURCES[file]
    nodes = list(ast.walk(ast.parse(source)))
    hints = [hint for node in nodes for name in ("annotation", "returns") if (hint := getattr(node, name, None))]
    statements = [node for node in nodes if isinstance(node, ast.stmt)]
    functions = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef) and "cache" not in ast.unparse(node).partition("def ")[0]
    ]
    run_often = {line for each in functions for line in range(each.body[0].lineno, (each.end_lineno or 0) + 1)}
    tree = list(ast_nodes(get_ast(source)))
    for name in plugins.operator_names():
        if not plugins.get_operator(name).arguments():
            operator, repeats = plugins.get_operator(name)(), Counter[str]()
            starts = (start for node in tree for start, _ in operator.mutation_positions(node))
            for occurrence, start in enumerate(starts):
                if not any((h.lineno, h.col_offset) <= start < (h.end_lineno, h.end_col_offset) for h in hints):
                    spans = [range(each.lineno, (each.end_lineno or 0) + 1) for each in statements]
                    lines = min((span for span in spans if start[0] in span), key=len, default=range(0))
                    text = source.splitlines()[start[0] - 1].strip()
                    repeats[text] += 1
                    key = hashlib.sha256(f"{file} {name} {text} {repeats[text]}".encode()).hexdigest()[:16]
                    yield Mutant(file, *start, lines, name, occurrence, key, start[0] not in run_often)


def sample(file: str, per_site: int | None) -> list[Mutant]:
    """One operator has up to eleven replacements. This keeps every site, and at each a fixed, arbitrary few."""
    ordered = sorted(mutants(file), key=lambda mutant: (mutant.line, mutant.column, mutant.key))
    return [each for _, site in groupby(ordered, attrgetter("line", "column")) for each in islice(site, per_site)]


def coverage(cases: list[Case]) -> tuple[dict[str, dict[int, set[str]]], dict[str, float]]:
    """The cases that reach each line of each file, and how long each case takes."""
    reached: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        present, log = Path(folder, "case"), Path(folder, "log")
        present.touch()
        command = [sys.executable, str(Path(__file__).with_name("traced_adapter.py")), str(present), str(log)]
        with Launcher(command, 60) as launcher, Judge(launcher, strict=True) as judge:
            for case in cases:
                present.write_text(case.id)
                result, _ = judge.judge(case)
                if result.outcome == "passed":
                    seconds[case.id] = result.seconds
        for entry in log.read_text().splitlines():
            name, file, line = entry.split("\t")
            if name in seconds:
                reached[file][int(line)].add(name)
    return reached, seconds


def catcher(mutant: Mutant, mutated: str, cases: list[Case]) -> str | None:
    with with_files({f"core/{mutant.file}": mutated}, REFERENCE_ADAPTER) as command, Launcher(command) as launcher:
        try:
            with Judge(launcher, strict=True) as judge:
                return next((case.id for case in cases if judge.judge(case)[0].outcome in FAILING), None)
        except SuiteError as error:
            if "no handshake" not in str(error):
                raise
            return "hello"


@click.command()
@click.argument("files", nargs=-1)
@click.option("--memory", type=click.Path(path_type=Path), help="Skip the mutants that this file lists as caught.")
@click.option("--per-site", type=int, help="Try at most this many mutants of each operator or number.")
@click.option("-j", "--jobs", default=2)
def main(files: tuple[str, ...], memory: Path | None, per_site: int | None, jobs: int) -> None:
    """Prints each mutant that survives, and the score. FILES are paths inside the core; by default, all."""
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))  # some mutants allocate for ever
    cases = {case.id: case for case in load_cases() if not case.golden}
    reached, seconds = coverage(list(cases.values()))
    caught: dict[str, str] = json.loads(memory.read_text()) if memory and memory.exists() else {}
    rank = {name: (seconds[name] >= SLOW_SECONDS, place) for place, name in enumerate(seconds)}
    successes: Counter[tuple[str, str]] = Counter()

    def is_caught(mutant: Mutant) -> bool:
        if mutant.key not in caught:
            by_line = reached[mutant.file]
            names = set[str]().union(*(by_line[line] for line in mutant.lines if line in by_line))
            if mutant.runs_once:  # so any user of the file may notice
                names = set[str]().union(*list(by_line.values()))
            order = sorted(names, key=lambda name: (-successes[mutant.file, name], rank[name]))
            if len(quick := [name for name in order if seconds[name] < SLOW_SECONDS]) > 100:
                order = quick
            mutated = mutate_code(SOURCES[mutant.file], plugins.get_operator(mutant.operator)(), mutant.occurrence)
            if name := catcher(mutant, mutated, [cases[name] for name in order]):
                caught[mutant.key] = name
                successes[mutant.file, name] += 1
            else:
                changed = set(mutated.splitlines()) - set(SOURCES[mutant.file].splitlines())
                click.echo(f"{mutant.file}:{mutant.line}: {min(changed, default=mutant.operator).strip()}")
        return mutant.key in caught

    outcomes: list[bool] = []
    with ThreadPoolExecutor(jobs) as pool:
        for file in files or [file for file in SOURCES if not file.startswith(NOT_SPECIFIED)]:
            outcomes += pool.map(is_caught, sample(file, per_site))
            if memory:
                memory.write_text(json.dumps(caught))
    click.echo(f"{sum(outcomes)} of {len(outcomes)} mutants caught: {sum(outcomes) / len(outcomes):.1%}")


if __name__ == "__main__":
    main()
