"""Known failures, JUnit and the exit statuses of `muster check`."""

import json
from xml.etree import ElementTree

import pytest

OWNER = "registry/tokens/owner"


@pytest.fixture
def check(muster, tmp_path):
    """Judges a reference that fails exactly the owner cases `zero` and `negative`."""

    def run(*options, known=None):
        if known is not None:
            (tmp_path / "known.txt").write_bytes(known if isinstance(known, bytes) else known.encode())
            options += ("--known-failures", "known.txt")
        return muster("check", "--profile=registry", "-k", OWNER, "--planted=registry/pid-zero", *options)

    return run


def test_a_failure_shows_the_requirement_the_input_and_a_command_that_repeats_it(check, muster):
    failed = check()
    assert failed.returncode == 1
    for part in "REG-18 (MUST)", "RUNNING⇥proc=0", "result.owner: expected nothing, got 0":
        assert part in failed.stdout
    *_, heading, cause = failed.stdout.splitlines()
    assert (heading, cause[:17]) == ("What to fix first:", " 1. wrong verdict")
    assert "1 failed in" in muster(*cause.partition("  muster ")[2].split()).stdout


def test_a_should_warns_unless_strict(muster):
    options = "check", "--profile=registry", "-k", "reg-4", "--planted", "registry/bom-joins-wid"
    lenient, strict = muster(*options), muster(*options, "--strict")
    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert "WARNED registry/lines/bom" in lenient.stdout


@pytest.mark.parametrize(
    "options", [["-k", "no-such-case"], ["--profile", "registy"], ["--json", "no/such/folder.json"]]
)
def test_a_run_that_cannot_mean_anything_is_refused(muster, options):
    refused = muster("check", *options)
    assert (refused.returncode, refused.stdout) == (2, "")


def test_listed_failures_are_expected_however_the_list_was_saved(check):
    passed = check(known=f"\ufeff# ours\r\n\r\n  {OWNER}/zero  # soon\r\n{OWNER}/neg*\r\nregistry/time/age/exactly")
    assert passed.returncode == 0
    assert "2 xfailed" in passed.stdout


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        (f"{OWNER}/hex", 1, "passes, but is listed as a failure at known.txt:3"),
        ("registry/gone/*", 1, "known.txt:3: registry/gone/* matches no case"),
        (f"{OWNER}/hex, {OWNER}/plus", 2, "known.txt:3: '"),
    ],
)
def test_a_list_that_is_not_true_fails_the_run(check, line, status, complaint):
    failed = check(known=f"{OWNER}/zero\n{OWNER}/negative\n{line}\n")
    assert failed.returncode == status
    assert complaint in failed.stdout + failed.stderr


def test_a_listed_case_that_passes_comes_with_the_command_that_mends_the_list(check, muster, tmp_path):
    [mend] = [line.split()[4:] for line in check(known=f"{OWNER}/*\n").stdout.splitlines() if "muster check" in line]
    assert "wrote known.txt, which had 1 entries and has 2" in muster(*mend[1:]).stdout


def test_a_list_is_not_emptied_for_want_of_an_adapter(muster, tmp_path):
    (known := tmp_path / "known.txt").write_text(f"{OWNER}/zero\n")
    refused = muster("check", "-k", OWNER, "--write-known-failures", known)
    assert (refused.returncode, "add -- ADAPTER" in refused.stderr, known.read_text()) == (2, True, f"{OWNER}/zero\n")


def test_lines_for_the_users_own_cases_outlast_a_run_without_them(check, tmp_path):
    lines = f"{OWNER}/zero\n{OWNER}/negative\nregistry/golden/mine/REG-19\nregistry/fuzz/read-*\n"
    assert check(known=lines).returncode == 0
    check("--write-known-failures", "known.txt")
    assert (tmp_path / "known.txt").read_text() == lines


def test_a_utf16_list_is_named(check):
    assert "not UTF-8" in check(known=f"{OWNER}/zero".encode("utf-16")).stderr


def test_writing_a_list_keeps_what_the_run_cannot_know(check, tmp_path):
    known = tmp_path / "known.txt"
    known.write_text(f"# ours\n{OWNER}/z*  # later\n{OWNER}/hex\nregistry/time/*\nregistry/gone\n")
    assert check("--write-known-failures", known).returncode == 0
    assert known.read_text() == f"# ours\n{OWNER}/z*  # later\nregistry/time/*\n{OWNER}/negative  # REG-18\n"


def test_junit_and_json_tell_the_same_story(check, tmp_path):
    check("--junit=run.xml", "--json=run.json", known=f"{OWNER}/zero\nregistry/gone")
    cases = json.loads((tmp_path / "run.json").read_text())["cases"]
    outcomes = {case["id"]: case["outcome"] for case in cases if case["outcome"] != "passed"}
    assert outcomes == {f"{OWNER}/zero": "xfailed", f"{OWNER}/negative": "failed"}
    root = ElementTree.parse(tmp_path / "run.xml").getroot()
    assert (root.get("tests"), root.get("failures"), root[0].get("skipped")) == (str(len(cases) + 1), "2", "1")
    assert sorted(root.attrib) == ["errors", "failures", "name", "tests", "time"]  # all that junit-10.xsd allows
    assert root.find(".//property[@name='scope']").get("value") == "selected cases only"
    assert "The verdicts hold for the selected cases only." in root[0].find("system-out").text
    assert "REG-18 (MUST)" in root.find(f".//testcase[@name='{OWNER}/negative']/failure").text


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        ({"requirements": ["REG-999"]}, "no requirement REG-999"),
        ({"step": []}, "unknown field `step`"),
        ({"steps": [{"do": "registry.raed"}]}, "neither a step nor a request"),
        ({"steps": [{"do": "registry.read", "expcet": {}}]}, "unknown field `expcet`"),
        ({"steps": [{"do": "registry.read", "args": {"key": []}}]}, "no argument key"),
        ({"steps": [{"do": "registry.find"}]}, "needs the argument wid"),
        ({"steps": [{"do": "registry.read", "expect": {"rows": "${rows}"}}]}, "${rows} is not a variable"),
        ({"steps": [{"do": "file", "expect": {"$regex": "("}}], "table": ""}, "unterminated"),
        ({"steps": [{"do": "write", "files": {"../outside": ""}}]}, "leaves the case's folder"),
        ({"steps": [{"do": "registry.read", "begin": "r", "expect": {}}]}, "step 1 (registry.read): `expect` would be"),
        ({"steps": [{"do": "registry.read", "refused": ["frozen"], "expect": {"rows": []}}]}, "would be ignored"),
        ({"steps": [{"do": "registry.read", "refused": ["frozn"]}]}, "no chapter has the code 'frozn'"),
        ({"steps": [{"do": "registry.read", "expect": {"rows": [{"state": None}]}}]}, "no field 'state'"),
        ({"steps": [{"do": "registry.table", "rows": {"W1": {"token": None}}}]}, "no field 'token'"),
        ({"steps": [{"do": "calls", "ops": ["engine.trun"], "expect": []}]}, "'engine.trun' is not a callback"),
        ({"steps": [{"do": "script", "op": "engine.turn", "when": {"txt": "a"}}]}, "no field 'txt'"),
        ({"steps": [{"do": "file", "expect": {"$between": 5}}]}, "$between takes [low, high]"),
        ({"steps": [{"do": "file", "expect": {"$not": {"$anny": [1]}}}]}, "$anny is not one of"),
        ({"steps": [{"do": "file", "expect": {"$not": "a", "$regex": "b"}}]}, "the only key"),
        ({"steps": [{"do": "registry.find", "args": {"wid": 7}}]}, "Expected `str`, got `int`"),
        ({"needs": ["clokc"]}, "no capability or extension"),
    ],
)
def test_a_malformed_fixture_is_named_and_blames_no_port(muster, tmp_path, case, complaint):
    whole = {"id": "registry/mine", "requirements": ["REG-5"], "steps": [{"do": "registry.read"}]} | case
    (tmp_path / "mine.json").write_text(json.dumps({"format": 1, "cases": [whole]}))
    refused = muster("check", "--cases=mine.json")
    assert refused.returncode == 2
    assert complaint in refused.stderr
    assert "mine" in refused.stderr
