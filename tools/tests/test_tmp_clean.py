"""The cleaner only ever sees a folder that the test has made."""

import errno
import os
import shutil
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from muster_tools.commands import tmp_clean
from muster_tools.commands.tmp_clean import Cleaner

DAY = 86_400


@pytest.fixture(autouse=True)
def tmp(tmp_path, monkeypatch):
    (folder := tmp_path.resolve() / "我的 tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def make(top, *files, age=2 * DAY):
    for name in files or ["deep/file"]:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("x")
    return backdate(top, age)


def backdate(top, age=2 * DAY):
    for path in [top, *([] if top.is_symlink() else top.rglob("*"))]:
        os.utime(path, (time.time() - age,) * 2, follow_symlinks=False)
    return top


def clean(tmp, *options):
    finished = CliRunner().invoke(tmp_clean.command, [str(tmp), *map(str, options)], catch_exceptions=False)
    return finished, sorted(os.listdir(tmp))


def test_it_is_a_dry_run_unless_told_and_looks_in_tmpdir(muster, tmp):
    make(tmp / "ts-a")
    finished = muster("tmp-clean")
    assert finished.stdout == f"would remove: {tmp}/ts-a\nwould remove 1. Nothing was removed; --apply does that.\n"
    assert (tmp / "ts-a/deep/file").exists()


def test_only_listed_names_go(tmp):
    listed = ["ts-a", "playwright-a", "celestea-a", "tsx-0", "vitest-\n", "i18n-test", "i18n-datafolder1"]
    listed += ["audit-sink-test", "wg-stubs9", "nms-fixture-a", "nms-closedloop"]
    others = [".ts-a", "TS-b", "i18n-other", "my-ts-a", "nms-", "thesis", "ts", "tsa"]
    for name in listed + others:
        make(tmp / name)
    finished, left = clean(tmp, "--apply", "--all")
    assert (finished.exit_code, left) == (0, others)
    assert finished.output.endswith("ignored 8, removed 11\n")
    assert "thesis" not in finished.output


def test_what_is_in_use_or_is_no_folder_stays(tmp):
    outside = make(tmp.parent / "outside")
    (tmp / "ts-link").symlink_to(outside)
    (tmp / "ts-file").write_text("x")
    backdate(tmp / "ts-link"), backdate(tmp / "ts-file")
    (make(tmp / "ts-busy") / "deep/file").write_text("new")
    make(tmp / "ts-young", age=DAY - 600)
    make(tmp / "celestea-base", "run/registry.tsv")
    make(tmp / "ts-kept")
    (make(tmp / "ts-with-link") / "link").symlink_to(outside)
    backdate(tmp / "ts-with-link")
    finished, left = clean(tmp, "--apply", "--keep", tmp / "ts-kept/deep")
    assert left == ["celestea-base", "ts-busy", "ts-file", "ts-kept", "ts-link", "ts-young"]
    assert (outside / "deep/file").exists()
    assert "ts-file (it is a file" in finished.output
    assert "ts-busy" not in finished.output
    assert "ts-busy (it has changed too recently)" in clean(tmp, "--all")[0].output


@pytest.mark.parametrize(("hours", "left"), [("47", []), ("49", ["ts-a"]), ("nan", ["ts-a"]), ("-1", ["ts-a"])])
def test_the_age_can_be_set(tmp, hours, left):
    make(tmp / "ts-a")
    assert clean(tmp, "--apply", f"--min-age-hours={hours}")[1] == left


def test_another_users_folder_stays(tmp, monkeypatch):
    make(tmp / "ts-a")
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert clean(tmp, "--apply")[1] == ["ts-a"]


def test_a_folder_with_a_mount_in_it_stays(tmp, monkeypatch):
    top = make(tmp / "ts-a")
    mode, inode, device, *rest = top.stat()
    mount = os.stat_result([mode, inode, device + 1, *rest])
    monkeypatch.setattr(tmp_clean, "_tree", lambda _: [("", top.stat()), ("deep", mount)])
    assert clean(tmp, "--apply")[1] == ["ts-a"]


@pytest.mark.parametrize("when", ["after the listing", "at the rename"])
@pytest.mark.parametrize("what", ["folder", "link", "write"])
def test_a_change_at_the_last_moment_is_noticed(tmp, monkeypatch, when, what):
    target, precious, rename = make(tmp / "ts-a"), make(tmp.parent / "precious"), Path.rename
    seen = target.lstat()

    def interfere():
        if what == "write":
            return (target / "deep/file").write_text("new")
        os.rename(target, tmp.parent / "aside")
        return os.rename(precious, target) if what == "folder" else target.symlink_to(precious)

    if when == "at the rename":
        monkeypatch.setattr(Path, "rename", lambda path, to: (path == target and interfere(), rename(path, to)))
    else:
        interfere()
    assert Cleaner(time.time() - DAY).remove(target, seen)
    assert (os.listdir(tmp), (target / "deep/file").exists()) == (["ts-a"], True)


def test_a_failed_removal_is_reported_and_put_back(tmp, monkeypatch):
    def refuse(_):
        raise OSError(errno.EACCES, "Permission denied")

    make(tmp / "ts-a")
    monkeypatch.setattr(shutil, "rmtree", refuse)
    finished, left = clean(tmp, "--apply")
    assert (finished.exit_code, left) == (1, ["ts-a"])
    assert "Permission denied" in finished.output


def test_a_tmpdir_that_is_missing_is_an_error_and_no_other_folder_is_tried(muster, tmp):
    finished = muster("tmp-clean", env={"TMPDIR": str(tmp / "missing")})
    assert (finished.returncode, finished.stdout) == (2, "")
