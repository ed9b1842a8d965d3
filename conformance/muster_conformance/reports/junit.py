"""JUnit XML, which CI services show as a list of tests."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from click import unstyle

from muster_conformance.judging.results import Result, Run
from muster_conformance.judging.verdicts import gaps_of
from muster_conformance.reports import wording
from muster_conformance.reports.terminal import explain
from muster_conformance.text import visible

_TAGS = {"failed": "failure", "xpassed": "failure", "error": "error", "skipped": "skipped", "xfailed": "skipped"}


def junit(run: Run) -> str:
    root = Element("testsuites", name=visible(run.adapter.name), time=f"{run.seconds:.3f}")
    for profile, verdict in run.verdicts.items():
        suite = SubElement(root, "testsuite", name=profile)
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="verdict", value=verdict)
        SubElement(properties, "property", name="scope", value="all cases" if run.whole else "selected cases only")
        suite.extend(map(_test_case, run.cases_of(profile)))
        # Most services show a suite's output, and few its properties.
        SubElement(suite, "system-out").text = "\n".join([f"{profile} {verdict}", *wording.remarks(run)])

    # A red job must never come with a green report.
    gaps = [] if run.obstacles else gaps_of([result for result in run.cases if not result.excused], run.strict)
    troubles = [("error", obstacle) for obstacle in run.obstacles] + [("failure", problem) for problem in run.problems]
    troubles += [("error", wording.gap_text(gap)) for gap in gaps if gap.is_binding]
    if troubles:
        suite = SubElement(root, "testsuite", name="run")
        for tag, text in troubles:
            SubElement(SubElement(suite, "testcase", classname="run", name=visible(text)), tag, message=visible(text))

    for group in [root, *root]:
        tags = Counter(element.tag for element in group.iter())
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        group.attrib |= {name: str(tags[tag]) for name, tag in counts.items()}
    del root.attrib["skipped"]  # Jenkins's junit-10.xsd allows it only on a suite
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _test_case(result: Result) -> Element:
    case = Element("testcase", classname=result.profile, name=result.id, time=f"{result.seconds:.3f}")
    if result.outcome in _TAGS:
        child = SubElement(case, _TAGS[result.outcome], type=result.label, message=result.message)
        child.text = None if child.tag == "skipped" else unstyle(explain(result))
    elif result.outcome == "warned":
        SubElement(case, "system-out").text = unstyle(explain(result))
    return case
