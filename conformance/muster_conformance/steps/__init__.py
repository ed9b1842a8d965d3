"""The steps that a case is made of. These serve every profile; a profile's own are in its `steps.py`."""

from muster_conformance.steps import callbacks, conclusion, files, leaks, logs, nesting, processes, requests, timing
from muster_conformance.steps.base import STEPS, Step, step
from muster_conformance.steps.requests import parse_step

__all__ = [
    "STEPS",
    "Step",
    "callbacks",
    "conclusion",
    "files",
    "leaks",
    "logs",
    "nesting",
    "parse_step",
    "processes",
    "requests",
    "step",
    "timing",
]
