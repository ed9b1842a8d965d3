import json
import re
import shutil
import signal
import subprocess
import sys

import pytest

from muster import parse_table
from muster_conformance import profiles
from muster_conformance.power import planting

FUZZ = "fuzz", "--profile=registry", "--seed=1", "--strict"


def saved(folder):
    return [case for file in sorted(folder.glob("muster-findings/*")) for case in json.loads(file.read_text())["cases"]]


@pytest.mark.ports
@pytest.mark.parametrize("profile", profiles.NAMES)
@pytest.mark.parametrize("port", ["variant", pytest.param("node", marks=pytest.mark.needs("node"))])
def test_a_correct_port_is_not_blamed(muster, node_adapter, tmp_path, profile, port):
    adapter = ["--", *node_adapter] if port == "node" else ["--planted=variant"]
    finished = muster("fuzz", "--profile", profile, "--seed=1", "--strict", "--seconds=2", *adapter)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_finding_is_small_names_its_requirement_and_replays(muster, tmp_path):
    fault = "--planted=registry/last-token-wins"
    assert muster("fuzz", "--profile=registry", "--seconds=200", "--seed=1", "--first", fault).returncode == 1
    [case] = [
        case for case in saved(tmp_path) if case["requirements"][:2] in (["REG-15", "REG-14"], ["REG-15", "REG-7"])
    ]
    assert case["table"].count("\n") == 1
    assert muster("check", "--strict", "--cases=muster-findings", fault).returncode == 1
    assert muster("check", "--strict", "--cases=muster-findings").returncode == 0


@pytest.mark.needs("node")
def test_the_search_goes_on_after_a_crash_and_a_hang_and_an_interrupt_keeps_both(root, tmp_path):
    port = shutil.copytree(root / "conformance/ports/node", tmp_path / "port")
    (port / "faulty.mjs").write_text("""
        process.stdin.on("data", (line) => {
          if (line.includes("registry.summary")) process.exit(3);
          while (line.includes("02-31") && line.includes("registry.age"));
        });
        process.stdin.pause();
        await import("./adapter.mjs");
    """)
    command = [
        sys.executable,
        "-m",
        "muster_tools",
        *FUZZ,
        "--seconds=200",
        "--timeout=2",
        "--",
        "node",
        port / "faulty.mjs",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        awaited = {"exited with status 3", "no reply to registry.age"}
        for line in run.stdout:
            awaited = {message for message in awaited if message not in line}
            if not awaited:
                run.send_signal(signal.SIGINT)
                break
        assert run.communicate()[1] == "muster: interrupted\n"
    assert {"registry.summary", "registry.age"} <= {case["steps"][-1]["do"] for case in saved(tmp_path)}


def test_the_same_seed_writes_the_same_tables_with_their_results(muster, tmp_path):
    (tmp_path / "mine.tsv").write_text("Mine\t2026-03-01_12:00:00Z\tDONE\tsess=s1\n")
    for folder in "a", "b":
        muster("fuzz", "--seed=5", "--count=80", "--corpus=mine.tsv", "--write", folder)
    a, b = ({file.name: file.read_bytes() for file in (tmp_path / folder).iterdir()} for folder in "ab")
    assert a == b
    tables = {data: json.loads(a[name.replace(".tsv", ".json")]) for name, data in a.items() if name.endswith(".tsv")}
    assert len(tables) == 80
    assert any(b"Mine" in data for data in tables)
    assert any(expected["unreadable"] for expected in tables.values())
    for data, expected in tables.items():
        assert [row["wid"] for row in expected["rows"]] == [row.wid for row in parse_table(data).rows]


@pytest.mark.parametrize(("content", "cause"), [("W1\tt\tDONE\t\n".encode("utf-16"), "UTF-16"), (b"", "no row")])
def test_a_corpus_that_cannot_serve_is_named(muster, tmp_path, content, cause):
    (tmp_path / "mine.tsv").write_bytes(content)
    refused = muster(*FUZZ, "--corpus=.")
    assert refused.returncode == 2
    assert "mine.tsv" in refused.stderr
    assert cause in refused.stderr


def test_an_error_that_any_input_causes_is_reported_once(muster, tmp_path):
    muster("init", "python", ".")
    fuzzed = muster("fuzz", "--seconds=3", "--seed=1", "--", sys.executable, "adapter.py")
    thrown = re.findall(r"^  (\S+) ended in an error", fuzzed.stdout, re.M)
    assert thrown
    assert len(thrown) == len(set(thrown))


def test_an_example_that_the_reference_fails_too_is_not_blamed_on_the_port(muster, tmp_path):
    fuzz = [sys.executable, "-m", "muster_tools", "fuzz", "--profile=frames", "--seconds=200", "--first", "--strict"]
    with planting.planted(planting.edits_named("frames/any-limit"), fuzz) as with_a_faulty_reference:
        fuzzed = subprocess.run(with_a_faulty_reference, cwd=tmp_path, capture_output=True, text=True)
    assert fuzzed.returncode == 2
    assert "the fault is ours" in fuzzed.stdout
    assert "0 findings" in fuzzed.stdout
    assert [file.suffix for file in tmp_path.glob("muster-findings/*")] == [".ours"]


@pytest.mark.parametrize(
    ("declared", "named", "status", "cause"),
    [
        (["frames"], ["--profile=frames", "--profile=lock"], 2, "the profile lock is named"),
        (["Lock"], [], 2, "which the spec does not know"),
        (["registry", "frames"], [], 3, "no example of frames was judged"),
        (["dispatcher"], [], 2, "no example of dispatcher was judged"),
    ],
)
def test_a_run_that_leaves_a_profile_unjudged_does_not_pass(muster, declared, named, status, cause):
    adapter = f"""
from muster_tools.adapter import declared, server
declared.DECLARED.clear()
declared.DECLARED.update(dict.fromkeys({declared}, {{"capabilities": [], "extensions": []}}))
server.serve()
"""
    fuzzed = muster("fuzz", "--seconds=0.000001", "--seed=1", "-j1", *named, "--", sys.executable, "-c", adapter)
    assert (fuzzed.returncode, cause in fuzzed.stderr) == (status, True), fuzzed.stderr
