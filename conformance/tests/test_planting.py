"""Planted faults fit the reference, and go on fitting when it is reformatted or its code is moved."""

import ast
import re
import subprocess
import sys
import tomllib

import msgspec
import pytest

from muster_conformance.errors import SuiteError
from muster_conformance.power.planting import Edit, edited_files, faults, reference_files, variant

CHANGES = {fault.id: fault.edits for fault in faults()} | {change.about: change.edits for change in variant()}
CHANGES["the whole variant"] = [edit for change in variant() for edit in change.edits]


def ruff(*arguments, folder):
    command = [sys.executable, "-m", "ruff", *arguments, "--isolated", "--no-cache", "."]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def plant_all(files):
    changed, stale = {}, []
    for name, edits in CHANGES.items():
        try:
            changed[name] = edited_files(edits, files)
        except SuiteError as error:
            stale.append(f"{name}: {error}")
    return changed, stale


def test_every_fault_has_its_own_id():
    assert len({fault.id for fault in faults()}) == len(faults())


def test_every_change_fits_the_reference_and_uses_only_names_that_exist(tmp_path):
    changed, stale = plant_all(reference_files())
    for name, files in changed.items():
        for file, text in files.items():
            (tmp_path / re.sub(r"[^\w.-]", "_", f"{name[:60]} {file}")).write_text(text)
    checked = ruff("check", "--select=F821", "--target-version=py311", "--output-format=concise", "-q", folder=tmp_path)
    if problems := stale + checked.stdout.splitlines() + checked.stderr.splitlines():
        pytest.fail("\n".join(problems), pytrace=False)


def test_reformatting_the_reference_makes_no_change_stale(tmp_path):
    files = dict(reference_files())
    for name, text in files.items():
        if name.endswith(".py"):
            (tmp_path / name.replace("/", "-")).write_text(text)
        elif name.endswith(".toml"):
            files[name] = msgspec.toml.encode(tomllib.loads(text)).decode()
    style = "--line-length=40", "--config=format.quote-style='single'", "--config=format.indent-style='tab'"
    assert ruff("format", *style, folder=tmp_path).returncode == 0
    files |= {file.name.replace("-", "/"): file.read_text() for file in tmp_path.iterdir()}

    assert files["core/refusal.py"] != reference_files()["core/refusal.py"]
    assert plant_all(files)[1] == []


SOURCE = '''"""A module."""
LIMIT = 3
class Door:
    def open(self, key):
        with self.lock:  # why
            check(key, "front", 1)
            return LIMIT
    def close(self):
        return LIMIT
'''


@pytest.mark.parametrize(
    ("anchor", "old", "new", "before", "after"),
    [
        ("LIMIT", "3", "4", "= 3", "= 4"),
        ("Door.close", "LIMIT", "0", "close(self):\n        return LIMIT", "close(self): return 0"),
        ("open", "check(..., 1)", "check(..., 2)", "1)", "2)"),
        ("any.where.Door.open", "check(key,'front',1,)", "", 'check(key, "front", 1)', "pass"),
        ("close", "return ...", "log()\nreturn ...", "close(self):", "close(self):\n        log()"),
        ("open", "with self.lock: ...", "if key: ...", "with self.lock", "if key"),
        (
            "open",
            "check(...)\nreturn ...",
            "check(...)\nraise ...",
            "    return LIMIT\n    def",
            "    raise LIMIT\n    def",
        ),
    ],
)
def test_an_edit_changes_what_it_names_wherever_that_is(anchor, old, new, before, after):
    (text,) = edited_files([Edit(anchor=anchor, old=old, new=new)], {"any/where.py": SOURCE}).values()
    assert text == ast.unparse(ast.parse(SOURCE.replace(before, after)))


@pytest.mark.parametrize(
    ("anchor", "old", "cause"),
    [
        ("Door", "LIMIT", "a.py and a.py"),
        ("close", "key", "no place"),
        ("pen", "LIMIT", "no place"),
        ("open", "(", "parse"),
    ],
)
def test_an_edit_that_does_not_fit_once_is_refused(anchor, old, cause):
    with pytest.raises(SuiteError, match=cause):
        edited_files([Edit(anchor=anchor, old=old, new="0")], {"a.py": SOURCE})
