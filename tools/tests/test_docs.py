"""The commands in the manual work, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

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
    assert muster(*command.split()[1:]).stdout.splitlines()[:-1] == shown[:-1]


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
