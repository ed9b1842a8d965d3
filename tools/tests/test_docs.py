"""The commands in the manual work, and its links lead somewhere."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from muster_conformance.catalogue.requirements import requirements
from muster_tools.citations import citations_of

ROOT = Path(__file__).parents[2]


@pytest.mark.needs("node")
@pytest.mark.parametrize("page", ["docs/porting.md", "docs/ci.md", "docs/fuzzing.md"])
def test_a_pages_commands_run_in_order(examples, shell, tmp_path, page):
    (tmp_path / "conformance").mkdir()
    (tmp_path / "conformance/ports").symlink_to(ROOT / "conformance/ports")
    finished = shell("".join(examples(page, "sh")))
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stdout
    assert "passed" in finished.stdout


def test_the_readmes_failure_is_what_the_command_prints(muster):
    command, *shown = re.search(r"```console\n\$ (.*?)\n```", (ROOT / "README.md").read_text(), re.S)[1].split("\n")
    printed = muster(*command.split()[1:]).stdout.splitlines()
    assert [re.sub(r" in [0-9.]+ s$", "", line) for line in printed] == [
        line.removesuffix(" in 0.16 s") for line in shown
    ]


def test_every_public_name_is_where_the_manual_says():
    rows = re.findall(r"^\| `(muster[\w.]*)` \| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.M)
    names = [
        (module, name) for module, cell in rows for name in re.findall(r"`(\w+)`", cell.partition(", in which")[0])
    ]
    assert names
    assert [(module, name) for module, name in names if not hasattr(import_module(module), name)] == []


def test_muster_spec_names_the_code_of_a_requirement(muster):
    assert "muster/core/registry/table.py:" in muster("spec", "reg-13").stdout
    assert [name for name in requirements() if not citations_of(name)] == []


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("spec/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            file = page.parent / target if target else page
            headings = re.findall(r"^#+ (.+)", file.read_text(), re.M) if anchor and file.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not file.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []
