"""The page, the step summary and the comparison. Whatever a port printed stays text in each."""

import json
import os
import shutil
import sys
from itertools import cycle
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from muster_conformance.adapters.protocol import Greeting
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.judging.diagnosis import diagnose
from muster_conformance.judging.results import Result, Run
from muster_conformance.judging.verdicts import verdicts_of
from muster_conformance.reports.terminal import report

MARKUP = "</pre></details>\n\n<img src=x onerror=alert(1)><script>document.title=1</script>"
MARKUP += " **bold** [a](b) ```\x1b[2J\0\ud800"
ADAPTER = f"""
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    print({MARKUP!r}.encode(errors="replace").decode(), file=sys.stderr, flush=True)
    hello = {{"protocol": 1, "name": {MARKUP!r}, "pid": os.getpid(), "profiles": ["registry"]}}
    reply = {{"result": hello}} if request["op"] == "hello" else {{"refused": {MARKUP!r}, "message": {MARKUP!r}}}
    print(json.dumps({{"id": request["id"], **reply}}), flush=True)
"""


@pytest.fixture
def reports(muster, tmp_path):
    """Every report of a port that fails nearly every case, with markup wherever it can put some."""
    files = "--html=run.html", "--summary=run.md", "--junit=run.xml", "--json=bad.json"
    finished = muster("check", "--profile=registry", "--strict", *files, "--", sys.executable, "-c", ADAPTER)
    assert finished.returncode == 1
    assert "\x1b" not in finished.stdout
    assert len(finished.stdout.splitlines()) <= 150
    return tmp_path


@pytest.fixture
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = "no-first-run", "disable-quic", "disable-background-networking", "disable-component-update", "disable-sync"
    for flag in "headless", "disable-gpu", *quiet, *["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    env = {name: value for name, value in os.environ.items() if name != "TMPDIR"}  # Chromium cannot start in some
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"), env=env)) as driver:
        yield driver


def test_the_summary_and_junit_hold_no_markup_of_the_ports(reports):
    rendered = MarkdownIt("commonmark").render((reports / "run.md").read_text())
    tags = {element.tag for element in ElementTree.fromstring(f"<div>{rendered}</div>").iter()}
    assert tags == {
        "div",
        "h2",
        "h3",
        "ol",
        "li",
        "b",
        "p",
        "code",
        "table",
        "tr",
        "th",
        "td",
        "details",
        "summary",
        "pre",
    }
    assert "<img src=x" in ElementTree.parse(reports / "run.xml").find(".//failure").text


def test_compare_lists_where_runs_disagree(muster):
    for name, planted in ("a", []), ("b", ["--planted=registry/pid-zero"]):
        muster("check", "--profile=registry", "-k", "REG-18", f"--json={name}.json", *planted)
    lines = [" ".join(line.split()) for line in muster("compare", "a.json", "b.json").stdout.splitlines()]
    assert (lines[0], lines[1][:16]) == ("What to fix first in muster reference (b.json):", "1. wrong verdict")
    assert lines[3:5] == [
        "muster reference (a.json) muster reference (b.json)",
        "registry conforms: 17 passed fails: 15 passed, 2 failed",
    ]
    assert "registry/tokens/owner/zero (REG-18) passed failed" in lines
    assert lines[-1] == "The runs disagree on 2 of 17 cases."


def test_compare_works_out_the_verdicts_of_a_run_that_has_none(muster, tmp_path):
    adapter = {"protocol": 1, "name": "port", "pid": 1, "profiles": ["registry"]}
    case = {"id": "registry/a", "profile": "registry", "requirements": ["REG-43"], "outcome": "xfailed"}
    run = {"format": 1, "adapter": adapter, "command": [], "strict": False, "seconds": 1, "cases": [case]}
    (tmp_path / "a.json").write_text(json.dumps(run))
    assert "fails: 1 xfailed" in muster("compare", "a.json").stdout


def test_the_default_report_of_a_port_that_fails_everything_has_at_most_150_lines():
    long = "\n".join(["line"] * 60)
    results = [
        Result(id=case.id, profile=case.profile, requirements=case.requirements, outcome=outcome, message=case.id)
        for case, outcome in zip(load_cases(), cycle(["failed", "skipped", "error", "xpassed", "failed", "warned"]))
    ]
    for result in results:
        result.details = dict.fromkeys("abc", long)
    greeting = Greeting(protocol=1, name="port", pid=1, profiles=[], capabilities=list("abcdefghijklmnopqrstuvwxyz"))
    run = Run(adapter=greeting, command=[], strict=False, seconds=0, problems=["stale"] * 200, cases=results)
    run.verdicts, run.causes = verdicts_of(results, strict=False), diagnose(results)
    assert len("\n".join(report(run)).split("\n")) < 150 < len(run.causes)


def test_compare_names_a_file_that_is_no_run(muster, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"cases": []}))
    refused = muster("compare", "a.json")
    assert (refused.returncode, refused.stderr[:32]) == (2, "muster: a.json: not written by `")


@pytest.mark.needs("chromium", "chromedriver")
def test_the_pages_work_in_a_browser(muster, reports, browser):
    muster("check", "--profile=registry", "--planted=registry/pid-zero", "--json=good.json")
    muster("compare", "good.json", "bad.json", "--html=both.html")
    muster("compare", "good.json", "--html=good.html")

    def find(selector):
        return browser.find_elements("css selector", selector)

    for page in "run.html", "both.html":
        browser.get((reports / page).as_uri())
        assert find("img, script, strong:not(.text *)") == []
        assert "<img src=x" in browser.title
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    browser.get((reports / "good.html").as_uri())
    [requirement] = [each for each in find(".requirement") if each.is_displayed()]
    requirement.click()
    for part in "REG-18", "Zero and negative numbers address process groups", "expected nothing, got 0", "proc=0":
        assert part in requirement.text
    find("#only-faults")[0].click()
    assert all(each.is_displayed() for each in find(".requirement"))
