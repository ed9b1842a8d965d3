"""The export: every reader loads it, its vectors pass correct ports and fail wrong ones, and Rust can run them."""

import json
import os
import re
import shlex
import shutil
import subprocess

import jsonschema
import msgspec
import pytest

from muster.core import spec
from muster_conformance.adapters.launcher import REFERENCE_ADAPTER
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.catalogue.export import export
from muster_conformance.catalogue.portable import portable
from muster_conformance.catalogue.vectors.derive import PROFILES, derive
from muster_conformance.power import planting
from muster_conformance.scenes.templates import fill

# These faults show only in a process with another time zone, or whose memory is measured.
NEED_A_PROCESS = "registry/utc-read-as-local", "frames/reserves-memory"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    export(load_cases(), folder := tmp_path_factory.mktemp("export") / "muster-cases")
    return folder


@pytest.fixture(scope="module")
def vectors(exported):
    return json.loads((exported / "vectors.json").read_bytes())


@pytest.fixture
def run_vectors(root):
    def run(folder, adapter=()):
        command = ["node", root / "conformance/ports/node/run-export.mjs", folder, *adapter]
        return subprocess.run(command, capture_output=True, text=True).stdout

    return run


def test_no_file_has_what_a_json_reader_refuses_or_changes(exported):
    def fits_a_double(digits):
        assert abs(int(digits)) <= 2**53
        return int(digits)

    for file in exported.rglob("*.json"):
        loaded = json.loads(file.read_text("utf-8"), parse_int=fits_a_double, parse_constant=pytest.fail)
        json.dumps(loaded, ensure_ascii=False).encode()  # which raises on a lone surrogate


def test_what_is_spelt_another_way_comes_back_exactly(muster, exported):
    awkward = {"\ud800": ["\udf89\ud83c", 2**53 + 1, 0.0, -0.0, 1e20, 0.1, 1e300, 1, True]}
    assert repr(fill(json.loads(json.dumps(portable(awkward)), parse_int=float), {})) == repr(
        {"\ud800": ["\udf89\ud83c", 2**53 + 1, 0.0, -0.0, 1e20, 0.1, 1e300, 1.0, True]}
    )
    chosen = "-k", "surrogate", "-k", "as-fraction"
    checked = muster("check", "--strict", "--cases", exported / "cases/frames.json", *chosen)
    assert (checked.returncode, "${U+D83C}" in (exported / "cases/frames.json").read_text()) == (0, True)


def test_each_case_has_vectors_unless_it_needs_a_process(exported, vectors):
    reasons = json.loads((exported / "manifest.json").read_text())["without_vectors"]
    without = {case.id for case in load_cases(only=PROFILES)} - {vector["id"].partition("#")[0] for vector in vectors}
    assert reasons.keys() == without | {"lock/*", "engine/*", "dispatcher/*", "supervisor/*"}
    assert {name: reasons[name] for name in without if "needs a process" not in reasons[name]} == {}


@pytest.mark.parametrize("step", [{"do": "remember"}, {"do": "file", "path": "other", "expect": None}])
def test_a_step_that_no_vector_stands_for_leaves_its_case_out_and_says_so(exported, step):
    [case] = [each for each in load_cases([exported / "cases/registry.json"]) if each.id == "registry/lines/bom"]
    assert derive([case])[0]
    vectors, reasons = derive([msgspec.structs.replace(case, steps=[*case.steps, step])])
    assert (vectors, step["do"] in reasons[case.id]) == ([], True)


def test_the_export_names_the_specs_version(exported, vectors):
    assert {each["spec"] for each in [json.loads((exported / "manifest.json").read_text()), *vectors]} == {
        spec.version()
    }


def test_the_vectors_and_the_chapters_example_fit_the_schema(exported, vectors, examples):
    schema = json.loads((exported / "spec/schema/vectors.json").read_text())
    jsonschema.validate([*vectors[::20], *map(json.loads, examples("spec/vectors.md", "json"))], schema)


@pytest.mark.ports
@pytest.mark.needs("node")
def test_correct_ports_pass_every_vector(exported, vectors, run_vectors):
    assert run_vectors(exported) == f"{len(vectors)} passed, 0 failed, 0 skipped\n"
    assert run_vectors(exported, REFERENCE_ADAPTER) == f"{len(vectors)} passed, 0 failed, 0 skipped\n"
    with planting.planted(planting.edits_named("variant"), REFERENCE_ADAPTER) as variant:
        assert re.fullmatch(r"\d+ passed, 0 failed, \d+ skipped\n", run_vectors(exported, variant))


@pytest.mark.ports
@pytest.mark.needs("node")
def test_a_planted_fault_fails_the_vectors_of_its_requirement(vectors, run_vectors, tmp_path):
    """It tries every 20th fault. With MUSTER_FAULT_STEP=1 it tries all, which takes a minute."""
    missed = []
    for fault in planting.faults(PROFILES)[:: int(os.environ.get("MUSTER_FAULT_STEP", 20))]:
        own = [vector for vector in vectors if fault.requirement in vector["requirements"]]
        (tmp_path / "vectors.json").write_text(json.dumps(own))
        with planting.planted(fault.edits, REFERENCE_ADAPTER) as faulty:
            if "FAILED" not in run_vectors(tmp_path, faulty):
                missed.append(fault.id)
    assert [name for name in missed if name not in NEED_A_PROCESS] == []


# Hands a request to the adapter that $PORT names, through the starter's own types.
RELAY = """
pub fn relay<A: serde::Serialize, R: serde::de::DeserializeOwned>(op: &str, args: A) -> Result<R, protocol::Failure> {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Child, Command, Stdio};
    static CHILD: std::sync::Mutex<Option<Child>> = std::sync::Mutex::new(None);
    let mut child = CHILD.lock().unwrap();
    let child = child.get_or_insert_with(|| {
        Command::new("sh").args(["-c", "eval exec $PORT"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    });
    println!("stray");
    let request = format!("{}\\n", serde_json::json!({"id": 1, "op": op, "args": args}));
    child.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let reply: serde_json::Value = serde_json::from_str(&line).unwrap();
    match reply["refused"].as_str() {
        Some(code) => Err(protocol::Failure::refused(code)),
        None => Ok(serde_json::from_value(reply["result"].clone()).or(serde_json::from_str("null")).unwrap()),
    }
}
"""
LOADS_EVERY_FILE = """
#[test]
fn loads() {
    for path in std::env::var("FILES").unwrap().lines() {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(path).unwrap()).expect(path);
    }
}
"""


@pytest.mark.ports
@pytest.mark.needs("cargo")
def test_the_rust_starter_builds_offline_and_runs_the_vectors(muster, shell, exported, tmp_path):
    commands = muster("init", "rust", ".", "--profile=lock", "--profile=frames").stdout.partition("\n\n")[2]
    (tmp_path / ".cargo").mkdir()
    shutil.copy(tmp_path / "debian-crates.toml", tmp_path / ".cargo/config.toml")
    (tmp_path / "muster-cases").symlink_to(exported)
    assert len((tmp_path / "tests/vectors.rs").read_text().splitlines()) < 50
    quickly = {"CARGO_PROFILE_DEV_DEBUG": "0", "STRICT": "1"}

    first = shell(commands, **quickly)
    assert "fill in registry_read in src/registry.rs" in first.stdout, first.stderr
    assert "warning" not in first.stderr
    half = '{"id": 7, "op": "frames.sample", "args": {"text": "\\ud83c"}}\n{"id": 8, "op": "reset", "args": {}}'
    replies = shell(f"echo {shlex.quote(half)} | target/debug/adapter").stdout.splitlines()
    assert [sorted(json.loads(reply)) for reply in replies] == [["error", "id"], ["id", "result"]]

    for stubs in [tmp_path / f"src/{profile}.rs" for profile in PROFILES]:
        text = re.sub(r'Err\(Failure::NotWritten\("(\w+?)_(\w+) .*', r'crate::relay("\1.\2", args)', stubs.read_text())
        stubs.write_text(text.replace('// "', '"'))
    with (tmp_path / "src/lib.rs").open("a") as library:
        library.write(RELAY)
    (tmp_path / "tests/loads.rs").write_text(LOADS_EVERY_FILE)
    files = "\n".join(map(str, exported.rglob("*.json")))
    passed = shell("cargo test --tests", PORT=shlex.join(REFERENCE_ADAPTER), FILES=files, **quickly)
    assert (passed.returncode, passed.stdout.count(" 1 passed")) == (0, 2), passed.stdout[-3000:] + passed.stderr
    checked = shell("muster check --strict -k frames/write -- target/debug/adapter", PORT=shlex.join(REFERENCE_ADAPTER))
    assert checked.returncode == 0, checked.stdout

    with planting.planted(planting.edits_named("registry/verdict-leaves-state"), REFERENCE_ADAPTER) as faulty:
        failed = shell("cargo test --test vectors", PORT=shlex.join(faulty), **quickly)
    assert re.search(r'"registry/\S+#\d" fails \[.*"REG-46"', failed.stdout)
