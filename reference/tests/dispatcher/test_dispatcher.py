"""What the dispatcher's cases cannot see: the disk, real time, and the interfaces that only Python has."""

import asyncio
import errno
import os
import shutil
import stat
import subprocess
import sys
from itertools import product

import pytest

from muster.core.decisions import decision_table
from muster.core.dispatcher.messages import Delete, Spawn
from muster.core.dispatcher.settings import read_settings
from muster.core.refusal import Refusal
from muster.core.registry.stamps import parse_stamp
from muster.runtime.dispatcher import Dispatcher, Wording, sidecars
from muster.runtime.dispatcher.host import Created
from muster.runtime.store import FileStore


def row(dispatcher, wid="W1"):
    return FileStore(dispatcher.base.table).read().find(wid)


def spawn(dispatcher, wid="W1", **more):
    return dispatcher.spawn(Spawn(wid=wid, brief="Count.", **more), "session-boss")


def fail_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_the_documented_example_prints_what_the_page_says(examples, tmp_path):
    program, printed, *_ = examples("docs/dispatcher.md", "python", "text")
    finished = subprocess.run([sys.executable, "-Xutf8", "-c", program], cwd=tmp_path, capture_output=True)
    assert (finished.stdout + finished.stderr).decode() == printed


def test_reconciling_for_every_combination_of_evidence():
    table = decision_table("reconcile")
    for owner, age, match, deliverable in product(*table.evidence.values()):
        is_due = (owner == "dead" or (owner == "own" and age == "reached")) and match != "unknown"
        is_lost = is_due and match in ("none", "empty-list")
        then = table.decide(owner=owner, age=age, match=match, deliverable=deliverable).then
        assert (then == "promote") == ((is_due and match == "one") or (is_lost and deliverable in ("ok", "failed")))
        assert (then == "fail") == (is_lost and deliverable == "none" and (owner, match) != ("dead", "empty-list"))


@pytest.mark.parametrize(
    "settings",
    [{}, {"workerBase": "run"}, {"workerBase": "/a", "briefRoots": ["b"]}, {"workerBase": "/a", "routePrefix": "x"}],
)
def test_the_base_has_no_default_and_paths_are_absolute(settings):
    with pytest.raises(Refusal, match="bad settings"):
        read_settings(settings)


@pytest.mark.parametrize("change", [{"workerBase": "/elsewhere"}, {"timeZone": "Mars/Olympus"}, {"timeZone": "../x"}])
def test_a_change_that_cannot_work_changes_nothing(dispatcher, change):
    before = dispatcher.settings
    with pytest.raises(Refusal):
        dispatcher.configure({"token": "new", **change})
    assert dispatcher.settings == before


def test_the_machines_zone_has_its_summer_and_its_repeated_hour():
    program = (
        "import sys; from muster.core.registry.stamps import parse_stamp; from muster.runtime.clock import zone_named\n"
        "print(*(parse_stamp(stamp, zone_named(None)) for stamp in sys.argv[1:]))"
    )
    local = ["2026-01-10_13:00:00", "2026-07-10_14:00:00", "2026-10-25_02:30:00", "9999-12-31_23:59:59"]
    printed = subprocess.check_output([sys.executable, "-c", program, *local], env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"})
    read = list(map(int, printed.split()))
    assert read[:3] == [parse_stamp(f"2026-{utc}:00Z") for utc in ("01-10_12:00", "07-10_12:00", "10-25_01:30")]
    assert read[3] > read[2]


def test_the_real_timer_gives_a_verdict(run, dispatcher, host):
    async def scenario():
        await spawn(dispatcher)
        (dispatcher.base.results / "W1-x.md").write_text("Done.")
        host.running["session-1"] = False
        dispatcher.configure({"watch": {"enabled": True, "intervalMs": 1}})
        return await host.receipts.get()

    assert "WORKER_W1_AUTO_DONE" in run(scenario())


@pytest.mark.skipif(sys.platform == "darwin", reason="its disks take only UTF-8 names")
def test_a_report_whose_name_is_not_utf8_still_gets_its_receipt(run, dispatcher, host):
    run(spawn(dispatcher))
    (dispatcher.base.results / os.fsdecode("W1-café.md".encode("latin-1"))).write_text("Done.")
    host.running["session-1"] = False
    run(dispatcher.patrol())
    assert "results/W1-caf?.md" in host.receipts.get_nowait()
    assert (row(dispatcher).status, row(dispatcher).get("notify")) == ("DONE", None)


@pytest.mark.parametrize("wid", [None, "W1"])
def test_a_turn_that_outruns_its_spawn_is_still_judged(run, dispatcher, host, wid):
    usual = host.prompt

    async def prompt(session, text):
        if session != "session-1":
            return await usual(session, text)
        (dispatcher.base.results / "W1-x.md").write_text("Done.")
        dispatcher.wake(wid)
        return await dispatcher.patrol()  # so that the round which was asked for comes too early

    host.prompt = prompt
    run(spawn(dispatcher))
    assert "WORKER_W1_AUTO_DONE" in run(host.receipts.get())


def test_a_host_can_have_its_own_wording(run, folder, host):
    wording = Wording(lambda worker, _: worker.brief, lambda row, report: f"{row.wid} {row.status} {report}")
    sent = []
    host.prompt = lambda _, text: asyncio.sleep(0, sent.append(text))

    async def scenario():
        async with Dispatcher(read_settings({"workerBase": str(folder)}), host, wording=wording) as dispatcher:
            await spawn(dispatcher)
            (folder / "results/W1-x.md").write_text("Done.")
            await dispatcher.patrol()

    run(scenario())
    assert sent == ["Count.", f"W1 DONE {folder}/results/W1-x.md"]


def test_a_spawn_in_flight_is_neither_reconciled_nor_deleted(run, dispatcher, host):
    usual = host.create

    async def create(*arguments):
        await dispatcher.patrol()
        with pytest.raises(Refusal, match="still being started"):
            await dispatcher.delete(Delete(wid="W1"), "session-boss")
        return await usual(*arguments)

    host.create = create
    dispatcher.configure({"watch": {"provisioningStaleMs": 0}})
    run(spawn(dispatcher))
    assert row(dispatcher).status == "RUNNING"


def test_a_host_that_never_answers_fails_the_call(run, dispatcher, host):
    host.create = lambda *_: asyncio.Event().wait()
    dispatcher.configure({"hostTimeoutMs": 1})
    with pytest.raises(Refusal, match="no answer in time"):
        run(spawn(dispatcher))
    assert row(dispatcher).get("fail").startswith("sessions.create:")


@pytest.mark.parametrize("name", ["", "my chat", "a\nW2", "\ud800"])
def test_a_session_id_that_no_row_can_hold_fails_the_spawn(run, dispatcher, host, name):
    host.create = lambda *_: asyncio.sleep(0, Created(name))
    with pytest.raises(Refusal, match="cannot hold"):
        run(spawn(dispatcher))
    assert (row(dispatcher).status, host.running) == ("FAILED", {})


@pytest.mark.parametrize(
    "given", [{"brief": "\ud800"}, {"model": "my model"}, {"reportTo": "my chat"}, {"wid": "W1\n"}, {"wid": "\ud800"}]
)
def test_text_that_a_row_would_change_is_refused(run, dispatcher, given):
    answer = run(dispatcher.call_tool("spawn_worker", {"wid": "W1", "brief": "Count.", **given}, None))
    assert (answer.ok, answer.step, os.listdir(dispatcher.base.path)) == (False, "validate", [".gitignore"])


def test_a_workspace_stays_inside_its_roots(run, dispatcher, tmp_path):
    (root := tmp_path / "projects").mkdir()
    (root / "link").symlink_to(tmp_path)
    dispatcher.configure({"workspaceRoots": [str(root)]})
    for place in f"{root}2", f"{root}/..", f"{root}/link", "projects", f"{root}/\0":
        with pytest.raises(Refusal, match="workspaceRoots"):
            run(spawn(dispatcher, workspace=place))
    assert run(spawn(dispatcher, "W1", workspace=str(root))).ok
    assert run(spawn(dispatcher, "W2", workspace=f"{root}/books")).ok


def test_sidecars_are_private(run, dispatcher):
    run(spawn(dispatcher))
    assert {stat.S_IMODE(file.stat().st_mode) for file in (dispatcher.base.workspaces / "W1").iterdir()} == {0o600}


def test_an_unreadable_brief_is_not_a_missing_one(run, dispatcher, host, monkeypatch):
    run(spawn(dispatcher))
    host.running["session-1"] = False
    monkeypatch.setattr(sidecars, "_read_regular", fail_with(errno.EIO))
    run(dispatcher.patrol())
    assert (row(dispatcher).status, list(host.running)) == ("RUNNING", ["session-1"])
    assert "W1 stays RUNNING" in (dispatcher.base.path / "alerts.log").read_text()


def test_a_folder_that_cannot_be_removed_keeps_the_worker_listed(run, dispatcher, monkeypatch):
    run(spawn(dispatcher))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", fail_with(errno.EACCES))
        assert not run(dispatcher.call_tool("delete_worker", {"wid": "W1"}, "session-boss")).ok
    assert run(dispatcher.call_tool("list_workers", {}, "session-boss")).count == 1
    assert run(dispatcher.call_tool("delete_worker", {"wid": "W1"}, "session-boss")).ok


def test_quotes_from_a_spreadsheet_do_not_let_a_live_owners_worker_be_deleted(run, dispatcher):
    extra = f'"proc={os.getppid()} source=session-boss sess=session-9 title=a,b"'
    dispatcher.base.table.write_text(line := f"W1\t2026-03-01_12:00:00Z\tRUNNING\t{extra}\n")
    with pytest.raises(Refusal, match="is in quotes"):
        run(dispatcher.delete(Delete(wid="W1"), "session-boss"))
    assert dispatcher.base.table.read_text() == line


def test_a_wid_with_several_rows_is_archived_once_it_has_one(run, dispatcher, host):
    archived = []
    host.archive = lambda session: asyncio.sleep(0, archived.append(session))
    line = f"W1\t2026-03-01_12:00:00Z\tDONE\tproc={os.getpid()} sess=session-9 archived=pending\n"
    for copies in 2, 2, 1:
        dispatcher.base.table.write_text(line * copies)
        run(dispatcher.patrol())
    assert (archived, row(dispatcher).get("archived")) == (["session-9"], "ok")
    assert (dispatcher.base.path / "alerts.log").read_text().count("W1 has several rows") == 1


def test_a_table_in_another_encoding_is_named_and_not_shown_as_empty(run, dispatcher):
    dispatcher.base.table.write_text("W1\t2026-03-01_12:00:00Z\tDONE\t\n", "utf-16")
    answer = run(dispatcher.call_tool("list_workers", {"all": True}, None))
    assert not answer.ok
    assert "UTF-16" in answer.error


def test_a_round_lists_once_and_writes_all_its_verdicts_together(run, dispatcher, host, monkeypatch):
    async def spawn_many():
        await asyncio.gather(*(spawn(dispatcher, f"W{n}", report_to="") for n in range(40)))

    run(spawn_many())
    for n in range(40):
        (dispatcher.base.results / f"W{n}-x.md").write_text("Done.")
    host.running.clear()
    listings, writes, listdir, update = [], [], os.listdir, FileStore.update
    monkeypatch.setattr(os, "listdir", lambda path: listings.append(path) or listdir(path))
    monkeypatch.setattr(FileStore, "update", lambda store, change: writes.append(1) or update(store, change))
    run(dispatcher.patrol())
    assert (listings, len(writes)) == ([dispatcher.base.results], 1)
    assert {row(dispatcher, f"W{n}").status for n in range(40)} == {"DONE"}


@pytest.mark.parametrize(
    ("content", "brief"),
    [
        ("\ufeff数一数。\r\n".encode(), "数一数。\r\n"),
        (b"x" * (1 << 20), "x" * (1 << 20)),
        (b"x" * ((1 << 20) + 1), None),
        ("Count.".encode("utf-16"), None),
        ("Count.".encode("utf-16-le"), None),
    ],
    ids=["bom", "largest", "too-large", "utf-16", "utf-16-without-bom"],
)
def test_a_brief_file_as_people_save_it(folder, content, brief):
    (file := folder / "workspaces/brief.txt").parent.mkdir(parents=True)
    file.write_bytes(content)
    if brief:
        assert sidecars.Sidecars(file.parent).read_brief(str(file), None) == brief
    else:
        with pytest.raises(Refusal, match="UTF-8"):
            sidecars.Sidecars(file.parent).read_brief(str(file), None)


def test_an_unexpected_exception_in_a_round_causes_an_alert_and_the_next_round(run, dispatcher, host, monkeypatch):
    run(spawn(dispatcher))
    (dispatcher.base.results / "W1-x.md").write_text("Done.")
    host.running["session-1"] = False

    def fail_once(_):
        monkeypatch.undo()
        raise RuntimeError("out of the blue")

    async def scenario():
        monkeypatch.setattr(FileStore, "read", fail_once)
        dispatcher.configure({"watch": {"enabled": True, "intervalMs": 1}})
        return await host.receipts.get()

    assert "WORKER_W1_AUTO_DONE" in run(scenario())
    assert "out of the blue" in (dispatcher.base.path / "alerts.log").read_text()


def test_a_receipt_is_not_sent_again_while_neither_its_marker_nor_its_row_can_be_written(
    run, dispatcher, host, monkeypatch
):
    line = f"W1\t2026-03-01_12:00:00Z\tDONE\tproc={os.getpid()} report_to=session-boss notify=pending\n"
    dispatcher.base.table.write_text(line)
    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "update", fail_with(errno.ENOSPC))
        patch.setattr(dispatcher.base, "write_marker", fail_with(errno.ENOSPC))
        run(dispatcher.patrol())
        run(dispatcher.patrol())
    assert host.receipts.qsize() == 1
