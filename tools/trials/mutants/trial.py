"""Draws random mutants of the Node port's effectful code, and reports the share of harmful ones that the suite catches.

A mutant that is caught counts as harmful. So does a survivor, unless `labels.toml` says why it is harmless. The mutants
in `tuned.txt` were in view while the suite was mended, and are not drawn again.

It needs Linux, bubblewrap, and the extra `mutation`. Each mutant runs in a sandbox in which it sees no other process
and no network, and can write only to an empty /tmp and /dev/shm of its own.
"""

import json
import math
import random
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click
from sites import Mutant, all_mutants, profiles_served

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[2]
_Z_95 = 1.96


def run_in_sandbox(port: Path, case_ids: Sequence[str]) -> dict[str, Any]:
    sandbox = ["bwrap", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--new-session", "--die-with-parent"]
    sandbox += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--unsetenv", "TMPDIR"]
    for folder in str(REPOSITORY), sys.prefix, str(port):  # any of them may lie in /tmp
        sandbox += ["--ro-bind", folder, folder]
    command = [*sandbox, "--chdir", "/tmp", sys.executable, str(HERE / "cases.py"), "node", str(port / "adapter.mjs")]
    finished = subprocess.run(command, input="\n".join(case_ids), stdout=subprocess.PIPE, text=True, check=True)
    answer: dict[str, Any] = json.loads(finished.stdout)
    return answer


def judge(mutant: Mutant, port: Path, seconds: dict[str, float]) -> dict[str, Any]:
    """Tries the cases that the port passes, of the profiles that the file serves: its own first, and quickest first."""
    case_ids = [
        case_id
        for profile in profiles_served(port, mutant.file)
        for case_id in sorted(seconds, key=seconds.__getitem__)
        if case_id.startswith(f"{profile}/")
    ]
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="muster-mutant-") as scratch:
        copy = Path(shutil.copytree(port, Path(scratch, "port")))
        (copy / mutant.file).write_bytes(mutant.apply((port / mutant.file).read_bytes()))
        subprocess.run(["node", "--check", copy / mutant.file], check=True)  # a slip of ours must not count as caught
        return {"id": mutant.id, **run_in_sandbox(copy, case_ids), "seconds": round(time.monotonic() - began, 1)}


def wilson(caught: int, total: int) -> tuple[float, float]:
    """Gives Wilson's 95% interval for a share."""
    middle, spread = caught + _Z_95**2 / 2, _Z_95 * math.sqrt(caught * (total - caught) / total + _Z_95**2 / 4)
    return (middle - spread) / (total + _Z_95**2), (middle + spread) / (total + _Z_95**2)


def report(mutants: Sequence[Mutant], caught: set[str]) -> None:
    labels = tomllib.loads((HERE / "labels.toml").read_text())
    for mutant in sorted(mutants):
        if mutant.id not in caught:
            label = next((f"{name}: {each[mutant.id]}" for name, each in labels.items() if mutant.id in each), None)
            print(f"{mutant.id}, line {mutant.line}\n  - {mutant.old}\n  + {mutant.new}\n  {label or 'NOT LABELLED'}")
    harmful = [mutant for mutant in mutants if mutant.id in caught or mutant.id not in labels["harmless"]]
    print(f"\n{len(mutants)} mutants, of which {len(mutants) - len(harmful)} survive and are model-labelled harmless.")
    groups = {kind: [each for each in harmful if each.kind == kind] for kind in sorted({m.kind for m in harmful})}
    groups |= {"all": harmful, "no memory": [each for each in harmful if each.id not in labels["memory"]]}
    for name, group in filter(lambda item: item[1], groups.items()):
        hits = sum(mutant.id in caught for mutant in group)
        low, high = wilson(hits, len(group))
        print(f"{name:9} {hits:3} of {len(group):3} caught, {hits / len(group):6.1%} (95%: {low:.1%} to {high:.1%})")


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path, resolve_path=True))
@click.option("--seed", type=int, required=True)
@click.option("--count", default=200, show_default=True)
@click.option("--only", multiple=True, metavar="ID", help="Judge this mutant anew, in place of a draw. Repeatable.")
@click.option("-j", "--jobs", default=2, show_default=True)
def main(work: Path, seed: int, count: int, only: tuple[str, ...], jobs: int) -> None:
    # WORK keeps the port as it was at first, and each result as it comes, so a run that was cut short can go on.
    port, times, journal = work / "port", work / "seconds.json", work / "results.jsonl"
    if not port.exists():
        shutil.copytree(REPOSITORY / "conformance/ports/node", port)
    if not times.exists():
        times.write_text(json.dumps(run_in_sandbox(port, [])))
    seconds = json.loads(times.read_text())
    journal.touch()

    tuned = (HERE / "tuned.txt").read_text().split()
    pool = [mutant for mutant in all_mutants(port) if (mutant.id in only if only else mutant.id not in tuned)]
    random.Random(seed).shuffle(pool)
    drawn = pool[:count]
    results = {result["id"]: result for result in map(json.loads, journal.read_text().splitlines())}

    def judge_and_keep(mutant: Mutant) -> None:
        results[mutant.id] = result = judge(mutant, port, seconds)
        with journal.open("a") as file:
            file.write(json.dumps(result) + "\n")
        print(mutant.id, result.get("case", "survives"), file=sys.stderr)

    with ThreadPoolExecutor(jobs) as threads:
        list(threads.map(judge_and_keep, [mutant for mutant in drawn if only or mutant.id not in results]))
    print(f"Seed {seed}, drawn from {len(pool)} mutants.\n")
    report(drawn, {name for name, result in results.items() if "case" in result})


if __name__ == "__main__":
    main()
