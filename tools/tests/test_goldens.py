"""Golden cases, from the reference and from a port, and a user's table as the fuzzer's corpus."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from muster import parse_table
from muster.core import spec
from muster.core.registry.diagnosis import foreign_format
from muster_conformance.catalogue.cases import write_fixture
from muster_conformance.profiles.registry.goldens.recording import from_table

ALTERED = sys.executable, str(Path(__file__).with_name("altered_adapter.py"))

TABLE = (
    "\ufeffW1\t2026-03-01_12:00:00Z\tRUNNING\tproc=42 title=${x} sess=s1\r\nW2\tsoon\tPAUSED\t\n".encode() + b"\xff\n"
)
ROWS = [f"W{number}\t2026-03-01_12:00:00Z\tDONE\tproc=42 sess=s{number}\n" for number in range(300)]
# One row that has ended, far down the table and below a header, has all that is the user's own.
ROWS[250] = "W250\t2026-03-01_12:00:00Z\tDONE\tproc=42 team=red ask first\n"
LONG_TABLE = "".join(["wid\tstarted_at\tstatus\textra\n", *ROWS])


def rewriting(old, new, when="True", own_row=True):
    """An adapter that replaces some text after a write, either in the row that it changed or in the others."""
    code = f"""
if op in ("registry.add", "registry.set", "registry.move") and "result" in reply and {when}:
    lines = open(args["path"], "rb").read().split(b"\\n")
    for at, line in enumerate(lines):
        if line.startswith(args["wid"].encode() + b"\\t") == {own_row}:
            lines[at] = line.replace({old!r}, {new!r})
    open(args["path"], "wb").write(b"\\n".join(lines))
"""
    return "--", *ALTERED, code


@pytest.fixture
def golden(muster, tmp_path):
    (tmp_path / "my table.tsv").write_bytes(TABLE)
    assert muster("fixtures", "record", "my table.tsv", "mine.json").returncode == 0
    return tmp_path / "mine.json"


def test_our_goldens_hold_and_show_drift_as_a_diff(muster):
    assert muster("fixtures", "check").returncode == 0
    drifted = muster("fixtures", "check", "--planted", "registry/verdict-leaves-state")
    assert drifted.returncode == 1
    changed = [line for line in drifted.stdout.splitlines() if "FAILED⇥sess=s1" in line]
    assert [(line[0], "state=idle" in line) for line in changed[:2]] == [("-", True), ("+", False)]


def test_a_users_goldens_pass_any_correct_port_and_catch_a_wrong_one(muster, golden):
    assert muster("fixtures", "check", golden).returncode == 0
    assert muster("check", "--strict", "--cases", golden, "--planted", "variant").returncode == 0
    assert muster("check", "--strict", "--cases", golden, "--planted", "registry/bom-joins-wid").returncode == 1
    assert muster("fixtures", "record", "my table.tsv", golden).returncode == 2


def test_update_mends_goldens_and_nothing_else(muster, golden):
    recorded = json.loads(golden.read_text())
    wrong = {"do": "registry.read", "expect": {"rows": "wrong"}}
    recorded["cases"].append({"id": "registry/by-rule", "requirements": ["REG-5"], "table": "", "steps": [wrong]})
    golden.write_text(json.dumps(recorded).replace('"owner": 42', '"owner": 43'))
    assert muster("fixtures", "check", golden).returncode == 1
    assert muster("fixtures", "update", golden).returncode == 0
    assert json.loads(golden.read_text()) == recorded


def test_goldens_of_the_first_release_still_run(muster, tmp_path):
    old = shutil.copy(Path(__file__).with_name("goldens-0.1.0.json"), tmp_path)
    assert "are unchanged" in muster("fixtures", "check", old).stdout
    assert muster("check", "--strict", "--cases", old, "--planted", "registry/bom-joins-wid").returncode == 1


@pytest.fixture
def long_golden(muster, tmp_path):
    """Records the long table as `long.json`, and gives what the command said and how the ids begin."""
    (tmp_path / "long.tsv").write_text(LONG_TABLE)
    said = muster("fixtures", "record", "long.tsv", "long.json").stdout
    first = json.loads((tmp_path / "long.json").read_text())["cases"][0]
    return SimpleNamespace(said=said, prefix=first["id"].rpartition("/")[0])


@pytest.mark.parametrize(
    ("case", "port", "message"),
    [
        ("add", rewriting(b" team=red", b"", "op == 'registry.add'"), "team"),
        ("set", rewriting(b" team=red", b"", "op == 'registry.set'"), 'W250 lost "team=red"'),
        ("finish", rewriting(b" ask first", b" ask", "op == 'registry.move'"), 'W250 lost "first"'),
        ("beside/add", rewriting(b" team=red", b"", own_row=False), "this line was lost or changed: W250"),
    ],
    ids=["add", "set", "finish", "beside"],
)
def test_a_port_that_drops_a_users_own_word_fails_that_users_goldens(muster, long_golden, case, port, message):
    checked = muster("check", "--cases=long.json", "-k", f"{long_golden.prefix}/{case}", *port)
    assert checked.returncode == 1
    assert message in checked.stdout


def test_a_recording_lists_every_row_and_says_what_it_leaves_out(muster, long_golden, tmp_path):
    assert "a port may show or hide line 1" in long_golden.said
    assert "200 changed, which have all of the keys" in long_golden.said
    recorded = json.loads((tmp_path / "long.json").read_text())
    assert (recorded["spec"], "200 changed" in recorded["about"]) == (spec.version(), True)
    drifting = "if op == 'registry.read': result['rows'][70]['started_at'] = 'later'"
    assert muster("check", "--cases=long.json", "-k", "REG-7", "--", *ALTERED, drifting).returncode == 1


def test_two_tables_with_one_file_name_do_not_clash(muster, golden, tmp_path):
    (tmp_path / "my table.tsv").write_text(ROWS[0])
    muster("fixtures", "record", "my table.tsv", "other.json")
    listed = muster("check", "--list", "--cases", golden, "--cases=other.json").stdout.split()
    assert len({name for name in listed if name.endswith("/beside/add")}) == 2


def test_a_ports_own_goldens_are_marked_and_show_its_drift(muster, tmp_path):
    (tmp_path / "mine.tsv").write_text(ROWS[250])
    today, tomorrow = ("--", *ALTERED, "pass"), rewriting(b"team=red ask first", b"ask first team=red")
    assert "from the port muster reference" in muster("fixtures", "record", "mine.tsv", "mine.json", *today).stdout
    assert "show its drift, and not that it conforms" in muster("check", "--cases=mine.json", *today).stdout
    drifted = muster("fixtures", "check", "mine.json", *tomorrow)
    assert (drifted.returncode, "+++ the port now" in drifted.stdout) == (1, True)

    # Neither the reference's answers nor a loss can be recorded in them.
    before = (tmp_path / "mine.json").read_text()
    assert muster("fixtures", "update", "mine.json").returncode == 2
    assert "team" in muster("fixtures", "update", "mine.json", *rewriting(b" team=red", b"")).stderr
    assert (tmp_path / "mine.json").read_text() == before


def test_a_port_that_loses_data_fails_even_its_own_goldens(muster, tmp_path):
    (tmp_path / "mine.tsv").write_text(ROWS[250])
    lossy = rewriting(b" team=red", b"")
    assert "the port does not pass it" in muster("fixtures", "record", "mine.tsv", "mine.json", *lossy).stdout
    assert muster("fixtures", "check", "mine.json", *lossy).returncode == 1


@pytest.mark.ports
def test_the_fuzzer_writes_to_the_rows_of_a_corpus(muster, tmp_path):
    (tmp_path / "long.tsv").write_text(LONG_TABLE)
    lossy = rewriting(b" team=red", b"", "op != 'registry.add'")
    fuzzed = muster("fuzz", "--profile=registry", "--seed=1", "--count=150", "-j1", "--corpus=long.tsv", *lossy)
    assert (fuzzed.returncode, "team" in fuzzed.stdout) == (1, True)


@pytest.mark.ports
@pytest.mark.needs("node", "go")
def test_correct_ports_pass_the_goldens_of_odd_tables(muster, tmp_path, node_adapter, go_adapter):
    muster("fuzz", "--seed=3", "--count=60", "--write=tables")
    (tmp_path / "goldens").mkdir()
    for table in (tmp_path / "tables").glob("*.tsv"):
        if (parsed := parse_table(table.read_bytes())).rows and not foreign_format(parsed):
            write_fixture(tmp_path / f"goldens/{table.stem}.json", from_table(table)[0])
    assert len(list((tmp_path / "goldens").iterdir())) > 30
    for port in ("--", *node_adapter), ("--", *go_adapter), ("--planted=variant",):
        checked = muster("check", "--strict", "--cases=goldens", *port)
        assert checked.returncode == 0, checked.stdout
