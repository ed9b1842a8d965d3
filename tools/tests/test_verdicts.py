"""Green means judged: the verdicts, the exit statuses, and how gaps are accepted."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from muster.core import spec
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.judging.known_failures import excuse, listed_cases, read_known_failures, write_known_failures
from muster_conformance.judging.results import WOULD_HANG, Result, Run
from muster_conformance.judging.verdicts import exit_status

REPORTS = "--json=run.json", "--junit=run.xml", "--html=run.html", "--summary=run.md"
NO_SET = "if op == 'registry.set': reply.pop('result', 0); reply['refused'] = 'unsupported'"


def altered(code):
    return "--", sys.executable, Path(__file__).with_name("altered_adapter.py"), code


def without(*names):
    kept = f"[name for name in hello[field] if name not in {names!r}]"
    return altered(f"for field in ('profiles', 'capabilities', 'extensions') if hello else (): hello[field] = {kept}")


def pytest_with(adapter, *options, cwd):
    command = [sys.executable, "-m", "pytest", f"--muster-adapter={shlex.join(map(str, adapter[1:]))}", *options]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.fixture
def check(muster, tmp_path):
    """Gives the exit status and the verdicts, once it has seen that every report has the same."""

    def run(*arguments):
        (tmp_path / "run.md").unlink(missing_ok=True)
        run.finished = finished = muster("check", *REPORTS, *arguments)
        verdicts = json.loads((tmp_path / "run.json").read_text())["verdicts"]
        junit = ElementTree.parse(tmp_path / "run.xml").getroot()
        for profile, verdict in verdicts.items():
            assert f"\n{profile:<11} {verdict}" in f"\n{finished.stdout}"
            assert f"<th>{profile}</th><td>{verdict}</td>" in (tmp_path / "run.md").read_text()
            assert f'<b class="verdict {verdict}">' in (tmp_path / "run.html").read_text()
            assert junit.find(f"testsuite[@name='{profile}']//property").get("value") == verdict
        assert (junit.get("failures"), junit.get("errors")).count("0") == 2 or finished.returncode
        assert (junit.get("failures"), junit.get("errors")).count("0") < 2 or not finished.returncode
        if "conforms" not in verdicts.values():
            assert "conforms" not in finished.stdout + (tmp_path / "run.md").read_text()
        return finished.returncode, verdicts

    return run


def test_a_missing_control_is_a_gap_that_names_its_requirements_and_its_remedy(check, tmp_path):
    assert check("--profile=registry", *without("clock")) == (3, {"registry": "incomplete"})
    for report in check.finished.stdout, *((tmp_path / f"run.{kind}").read_text() for kind in ("md", "html", "xml")):
        assert re.search("not judged: (REG-[0-9]+, )*REG-31", report)
        assert "has to declare clock" in report
    assert check("--profile=registry", "--allow-incomplete", *without("clock")) == (0, {"registry": "incomplete"})


def test_a_missing_optional_part_or_extension_is_no_gap(check):
    adapter = without("stop", "provisioning", "zones", "lone-surrogates", "envelope")
    verdicts = {"registry": "conforms", "frames": "conforms"}
    assert check("--profile=registry", "--profile=frames", "--strict", *adapter) == (0, verdicts)
    assert "not applicable" in check.finished.stdout


def test_an_extension_is_a_control_where_musts_cannot_be_judged_without_it(check):
    assert check("-k", "SUP-21", "-k", "FRM-9", *without("envelope"))[0] == 2
    assert "no case ran for -k SUP-21: the adapter has to declare envelope" in check.finished.stderr


def test_a_gap_in_a_should_counts_only_under_strict(check):
    assert check("-k", "registry/folding", "-k", "registry/summary", "-k", "REG-26", *without("pid"))[0] == 0
    assert check("--profile=registry", "--strict", *without("pid")) == (3, {"registry": "incomplete"})


def test_an_operation_that_the_port_lacks_is_a_gap_and_no_failure(check):
    assert check("--profile=registry", *altered(NO_SET)) == (3, {"registry": "incomplete"})
    assert "needs an operation for registry.set" in check.finished.stdout


@pytest.mark.parametrize(
    ("options", "code", "complaint"),
    [
        (["--profile=lock"], "hello['profiles'] = ['registry']", "lock is named, but the adapter does not declare it"),
        (["--profile=lock"], "hello['profiles'] = ['registry', 'Lock']", 'It declares "registry", "Lock"'),
        (["--profile=frames"], "hello['extensions'] = ['Envelop']", "Write 'envelope'"),
        ([], "if op != 'hello': reply.pop('result', 0); reply['refused'] = 'unsupported'", "no case ran"),
    ],
)
def test_a_run_that_cannot_judge_what_it_was_asked_to_is_green_nowhere(check, tmp_path, options, code, complaint):
    accepting = "--allow-incomplete", "--write-known-failures=known.txt"
    status, verdicts = check("--profile=registry", *options, *accepting, *altered(code))
    assert (status, set(verdicts.values())) == (2, {"incomplete"})
    assert complaint in check.finished.stderr
    assert not (tmp_path / "known.txt").exists()


@pytest.mark.parametrize("profiles", [[], ["registry", "Lock"]])
def test_with_no_profile_named_the_adapter_has_to_declare_known_ones(check, profiles):
    assert check(*altered(f"hello['profiles'] = {profiles}"))[0] == 2


def test_cases_of_the_users_own_are_asked_for_whatever_the_adapter_declares(check, root):
    cases = (f"--cases={root}/fixtures/{name}.json" for name in ("registry/time", "frames/json"))
    assert check(*cases, *without("frames")) == (3, {"registry": "conforms", "frames": "incomplete"})


def test_recorded_gaps_are_accepted_and_a_control_that_vanishes_later_is_not(check, tmp_path):
    incomplete = {"registry": "incomplete"}
    assert check("--profile=registry", "--write-known-failures=known.txt", *altered(NO_SET)) == (0, incomplete)
    known = "--profile=registry", "--known-failures=known.txt"
    assert check(*known, *altered(NO_SET)) == (0, incomplete)
    assert check(*known, *altered(f"hello['capabilities'] = []\n{NO_SET}")) == (3, incomplete)
    assert check(*known) == (1, {"registry": "conforms"})
    assert "is listed as unjudged at known.txt" in check.finished.stdout
    check("--profile=registry", "--write-known-failures=known.txt", *altered(""))
    assert read_known_failures(tmp_path / "known.txt") == []


def test_a_list_makes_the_run_green_and_leaves_the_verdict_true(check):
    options = "--profile=registry", "-kREG-18", "--planted=registry/pid-zero", "--write-known-failures=known.txt"
    assert check(*options) == (0, {"registry": "fails"})


@pytest.mark.parametrize("planted", [[], ["--planted=registry/pid-zero"]])
def test_a_flaky_case_may_go_either_way(check, tmp_path, planted):
    (tmp_path / "known.txt").write_text("flaky registry/tokens/owner/*  # ours\n")
    assert check("-k", "registry/tokens/owner", "--known-failures=known.txt", *planted)[0] == 0


def test_a_race_is_recorded_as_flaky_for_a_port_that_breaks_its_requirement(tmp_path):
    cases = load_cases(keywords=["lock/race/one-wid", "lock/race/reader", "lock/fresh/verdict-stays"])
    results = [
        Result(
            id=case.id, profile="lock", requirements=case.requirements, outcome="passed" if case.is_race else "failed"
        )
        for case in cases
    ]
    run = Run(adapter=None, command=[], strict=False, seconds=0, cases=results)
    write_known_failures(tmp_path / "known.txt", run, cases, [])
    written = {entry.pattern: entry.marker for entry in read_known_failures(tmp_path / "known.txt")}
    assert written == {"lock/fresh/verdict-stays": "", "lock/race/one-wid": "flaky"}


def test_skipped_cases_are_accepted_but_are_a_gap_in_the_verdict(check):
    options = "--profile=registry", "-kREG-18", "--planted=registry/pid-zero", "--skip=*/zero", "--skip=*/negative"
    assert check(*options) == (0, {"registry": "incomplete"})


def test_selections_add_up_and_can_be_listed(muster):
    listed = muster("check", "--list", "-k", "age/exactly", "-k", "owner/zero", "--skip=*/exactly", "--", "no-adapter")
    assert (listed.returncode, listed.stdout) == (0, "registry/tokens/owner/zero\n")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["-k", "REG-18", "-k", "REG-999"], "-k REG-999 selects no case"),
        (["--skip", "lock/rcae/*"], "matches no case"),
        (["--profile=registry", "--profile=lock", "--skip", "lock/*"], "lock is named, but none of its cases"),
    ],
)
def test_an_option_that_selects_nothing_is_refused(muster, options, complaint):
    refused = muster("check", *options)
    assert (refused.returncode, complaint in refused.stderr) == (2, True)


def test_a_case_whose_failure_never_comes_about_is_not_judged(check, tmp_path):
    def case(name, *steps):
        script = {"do": "script", "op": "engine.turn", "error": "boom"}
        return {"id": f"engine/{name}", "requirements": ["ENG-19"], "steps": [{"do": "engine.open"}, script, *steps]}

    cases = [case("met", {"do": "engine.spawn"}), case("unmet")]
    (tmp_path / "mine.json").write_text(json.dumps({"format": 1, "cases": cases}))
    assert check("--cases=mine.json") == (3, {"engine": "incomplete"})
    assert "1 passed, 1 skipped" in check.finished.stdout


def test_a_change_that_is_kept_but_not_saved_stands_for_a_refusal_and_is_no_acknowledgement(check):
    code = "if reply.get('refused') == 'lock-timeout': reply['refused'] = 'unsaved'"
    assert check("-k", "lock/kept/live-old", *altered(code)) == (0, {"lock": "conforms"})
    code = "if op == 'lock.add': reply.pop('result', 0); reply['refused'] = 'unsaved'"
    assert check("-k", "lock/broken/dead-fresh", *altered(code)) == (1, {"lock": "fails"})


@pytest.mark.needs("unshare")
def test_an_adapter_in_another_pid_namespace_is_not_blamed(check):
    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*container, "true"], capture_output=True).returncode and not os.environ.get("CI"):
        pytest.skip("this machine allows no user namespaces")
    adapter = *container, sys.executable, "-m", "muster_tools.adapter"
    status, verdicts = check("--profile=registry", "--profile=lock", "--strict", "--", *adapter)
    assert (status, verdicts) == (3, {"registry": "incomplete", "lock": "incomplete"})
    assert "pid namespace" in check.finished.stdout
    # Of the registry's rules only REG-50, a SHOULD, has to see the port's process.
    assert check("--profile=registry", "--", *adapter) == (0, {"registry": "conforms"})


def test_pytest_is_red_for_a_gap_and_for_a_profile_that_is_not_declared(tmp_path):
    def run_pytest(adapter, *options):
        return pytest_with(adapter, *options, "--muster-profiles=registry", cwd=tmp_path)

    strict, lenient = (run_pytest(without("clock"), *more) for more in ([], ["--muster-allow-incomplete"]))
    assert (strict.returncode, lenient.returncode) == (1, 0)
    assert "muster: registry incomplete" in lenient.stdout
    assert run_pytest(without("registry"), "--muster-allow-incomplete").returncode != 0


def test_a_planted_fault_that_cannot_be_judged_is_no_success(muster, tmp_path):
    # Only a time namespace shows this fault, and none can be made without unshare.
    (tmp_path / "env").symlink_to("/usr/bin/env")
    finished = muster("mutants", "-k", "lock/start-in-own-time", env={"PATH": str(tmp_path)})
    assert (finished.returncode, "NOT JUDGED" in finished.stdout) == (3, True)


def test_a_named_profile_of_which_no_case_ran_is_no_mere_gap(check):
    code = "if op.startswith('frames.'): reply.pop('result', 0); reply['refused'] = 'unsupported'"
    assert check("--profile=registry", "--profile=frames", "--allow-incomplete", *altered(code))[0] == 2
    assert "no case ran of the profile frames" in check.finished.stderr


def test_a_list_that_is_out_of_date_is_named_in_every_report(check, muster, tmp_path):
    (tmp_path / "known.txt").write_text("registry/tokens/owner/zero\nregistry/gone\n")
    assert check("-k", "REG-18", "--known-failures=known.txt")[0] == 1
    heads = [(tmp_path / f"run.{kind}").read_text().partition("<section>")[0] for kind in ("md", "html", "xml")]
    for report in check.finished.stdout, muster("compare", "run.json").stdout, *heads:
        assert "registry/gone matches no case" in report
        assert "passes, but is listed as a failure" in report


def test_a_written_list_is_green_whatever_the_examples_are_called(check, tmp_path):
    examples = [[name, None if name == "甲乙" else "text"] for name in ("two words", "#1", "丙丁", "甲乙", "*", "5%41")]
    case = {"id": "registry/mine", "requirements": ["REG-18"], "columns": ["name", "text"], "examples": examples}
    case["steps"] = [{"do": "file", "expect": "${text}"}]
    (tmp_path / "mine.json").write_text(json.dumps({"format": 1, "cases": [case]}))
    (tmp_path / "known.txt").write_text("# pasted\u2028from a page\n", "utf-8")
    for option in "--write-known-failures", "--known-failures":
        assert check("--cases=mine.json", option, "known.txt") == (0, {"registry": "fails"})


def test_a_written_list_is_green_whichever_cases_meet_a_hang_first(tmp_path):
    cases = load_cases(keywords=["REG-18"])[:2]

    def results(*endings):
        return [
            Result(id=case.id, profile="registry", requirements=case.requirements, outcome=outcome, message=message)
            for case, (outcome, message) in zip(cases, endings, strict=True)
        ]

    hung, spared = ("error", "no reply"), ("skipped", f"{WOULD_HANG} on registry.read 3 times in a row")
    run = Run(adapter=None, command=[], strict=False, seconds=0, cases=results(hung, spared))
    write_known_failures(tmp_path / "known.txt", run, cases, [])
    run.cases = results(spared, hung)
    for result in run.cases:
        excuse(result, listed_cases(read_known_failures(tmp_path / "known.txt"), cases))
    assert exit_status(run) == 0


def test_pytest_is_red_if_it_selects_only_cases_of_an_undeclared_profile(tmp_path):
    finished = pytest_with(without("lock"), "-k", "LCK-15", cwd=tmp_path)
    assert (finished.returncode, "muster: no case ran" in finished.stdout) == (5, True)


def test_pytest_does_not_say_conforms_of_a_run_that_it_cut_short(tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_runtest_teardown(item): item.session.shouldstop = 'enough'")
    finished = pytest_with(altered(""), "--muster-profiles=registry", cwd=tmp_path)
    assert "muster: registry incomplete" in finished.stdout


def test_each_keyword_has_to_select_a_planted_fault(muster):
    refused = muster("mutants", "-k", "REG-18", "-k", "REG-999")
    assert (refused.returncode, "-k REG-999" in refused.stderr) == (2, True)


def test_every_report_names_the_version_of_the_spec(check, tmp_path):
    assert check("-k", "REG-19") == (0, {"registry": "conforms"})
    reports = [check.finished.stdout, *((tmp_path / name).read_text() for name in ("run.md", "run.html"))]
    assert all(f"version {spec.version()} of the spec." in report for report in reports)
    assert json.loads((tmp_path / "run.json").read_text())["spec"] == spec.version()


@pytest.mark.parametrize("claimed", ["1.999", "2.0", "one"])
def test_a_claim_to_an_unknown_version_is_not_judged(muster, claimed):
    finished = muster("check", "-k", "REG-19", *altered(f"hello['spec'] = {claimed!r}"))
    assert (finished.returncode, "conforms" in finished.stdout) == (2, False)
    assert "Upgrade Muster" in finished.stderr
