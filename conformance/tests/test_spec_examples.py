"""The examples that open the chapters agree with the reference."""

import re

import pytest

from muster import parse_table
from muster.core import edits, spec
from muster.core.registry.ownership import Process


def example(chapter):
    text = (spec.FOLDER / f"{chapter}.md").read_text().partition("\n## An example\n")[2].partition("\n## ")[0]
    return [block.replace("⇥", "\t") for block in re.findall(r"^```\w*\n(.*?)^```", text, re.M | re.S)]


def test_the_registrys_changes_give_its_second_table():
    before, after = (parse_table(text.encode()) for text in example("registry"))
    noon, me = 1772366400000, Process(4211)
    added = edits.add_row(before, "W2", {"title": "Fix the page"}, me, noon)
    assert edits.move_row(added, "W2", "fail", me, noon + 60_000, "no model").to_bytes() == after.to_bytes()


@pytest.mark.parametrize("chapter", ["engine", "dispatcher"])
def test_the_row_is_one_that_lint_accepts(muster, tmp_path, chapter):
    (tmp_path / "registry.tsv").write_text(example(chapter)[1])
    assert parse_table(example(chapter)[1].encode()).rows[0].get("proc") == "4211"
    assert muster("lint", "registry.tsv").returncode == 0


def test_each_frames_header_is_the_length_of_its_body():
    frames = [line.split("  ") for line in example("frames")[0].splitlines()]
    assert [int(header.replace(" ", ""), 16) for header, _ in frames] == [len(body.encode()) for _, body in frames]
    assert frames
