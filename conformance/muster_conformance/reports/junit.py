"""JUnit XML, which CI services show as a list of tests."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from click import unstyle

from muster_conformance.judging.results import Run
from muster_conformance.reports.terminal import explain
from muster_conformance.text import visible

_TAGS = {"failed": "failure", "xpassed": "failure", "error": "error", "skipped": "skipped", "xfailed": "skipped"}


def junit(run: Run) -> str:
    root = Element("testsuites", name=visible(run.adapter.name), time=str(run.seconds))
    for profile in dict.fromkeys(result.profile for result in run.cases):
        suite = SubElement(root, "testsuite", name=profile)
        for result in run.cases:
            if result.profile == profile:
                case = SubElement(suite, "testcase", classname=profile, name=result.id, time=f"{result.seconds:.6f}")
                if result.outcome in _TAGS:
                    child = SubElement(case, _TAGS[result.outcome], type=result.outcome, message=result.message)
                    child.text = None if child.tag == "skipped" else unstyle(explain(result))
                elif result.outcome == "warned":
                    SubElement(case, "system-out").text = unstyle(explain(result))
    # A red job must never come with a green report.
    if run.problems:
        suite = SubElement(root, "testsuite", name="run")
        for problem in map(visible, run.problems):
            SubElement(SubElement(suite, "testcase", classname="run", name=problem), "failure", message=problem)
    for group in [root, *root]:
        tags = Counter(element.tag for element in group.iter())
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        group.attrib |= {name: str(tags[tag]) for name, tag in counts.items()}
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"
