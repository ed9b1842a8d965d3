"""What the dispatcher's cases cannot see: the disk, real time, and the interfaces that only Python has."""

import asyncio
import errno
import json
import os
import shutil
import stat
import subprocess
import sys
from itertools import count, product

import aiohttp
import jsonschema
import pytest

from muster.core import spec
from muster.core.decisions import decision_table
from muster.core.dispatcher import api
from muster.core.dispatcher.messages import Answer, Delete, Spawn, Target
from muster.core.dispatcher.sessions import Preset, Session
from muster.core.dispatcher.settings import read_settings
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Refusal
from muster.core.registry.stamps import parse_stamp
from muster.runtime.dispatcher import Dispatcher, Wording, connections, http, sidecars
from muster.runtime.dispatcher.host import Created, Logs
from muster.runtime.store import FileStore


class Host:
    def __init__(self, folder):
        self.folder, self.numbers, self.running, self.receipts = folder, count(1), {}, asyncio.Queue()

    async def create(self, workspace_id, cwd, preset):
        self.running[name := f"session-{next(self.numbers)}"] = False
        (self.folder / "sessions" / name).mkdir(parents=True)
        return Created(name)

    async def prompt(self, session, text):
        if session == "session-boss":
            self.receipts.put_nowait(text)
        else:
            self.running[session] = True

    async def sessions(self):
        return [Session(session_id=name, running=running) for name, running in self.running.items()]

    async def cancel(self, session, wait_ms):
        self.running[session] = False
        return True

    async def locate(self):
        return Logs(f"{self.folder}/sessions", {name: f"{self.folder}/sessions/{name}/log" for name in self.running})

    async def presets(self):
        return [Preset(name="standard")]

    async def select_preset(self, session, preset):
        return "selected", None

    async def workspace(self, path):
        return "workspace-1"

    async def detach(self, *_):
        return 0

    rename = select_model = archive = drop_cache = detach


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield lambda work: runner.run(asyncio.wait_for(work, 30))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "我的 base"


@pytest.fixture
def host(folder):
    return Host(folder)


@pytest.fixture
def dispatcher(run, folder, host):
    dispatcher = Dispatcher(read_settings({"workerBase": str(folder), "watch": {"graceMs": 0}}), host)
    yield run(dispatcher.__aenter__())
    run(dispatcher.__aexit__())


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


@pytest.mark.parametrize(
    ("peer", "is_served"),
    [("127.0.0.1", True), ("::1", True), ("::ffff:127.0.0.1", True), ("192.0.2.1", False), (None, False)],
)
def test_with_no_token_only_loopback_is_served(peer, is_served):
    settings = read_settings({"workerBase": "/a"})
    if is_served:
        assert api.check_access("GET", {"host": "localhost"}, peer, settings, is_open=True) is None
    else:
        with pytest.raises(Refusal, match="this machine"):
            api.check_access("GET", {"host": "localhost"}, peer, settings, is_open=True)


def test_real_answers_fit_the_openapi_description_and_added_routes_are_guarded(run, dispatcher):
    document = json.loads((spec.FOLDER / "schema/dispatcher-openapi.json").read_text("utf-8"))
    added = api.Route("GET", "/mine", "", Target, Answer)
    app = http.application(dispatcher, {added: lambda _: asyncio.sleep(0, Answer())})
    bodies = {"/spawn": {"wid": "W1", "brief": "Count."}, "/preset": {"sessionId": "session-1", "agentPreset": "code"}}
    dispatcher.configure({"token": "t", "routePrefix": ""})

    def check(value, described):
        jsonschema.validate(value, document | described["content"]["application/json"]["schema"])

    async def scenario():
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            for path, methods in document["paths"].items():
                [(method, operation)] = methods.items()
                body = bodies.get(path, {"wid": "W1"}) if method == "post" else None
                answer = await client.request(method, f"{path}?wid=W1", json=body, headers={TOKEN_HEADER: "t"})
                check(await answer.json(), operation["responses"][str(answer.status)])
                if body:
                    check(body, operation["requestBody"])
            refused = await client.get("/mine")
            check(await refused.json(), document["components"]["responses"]["Failure"])
            return refused.status, (await client.get("/mine", headers={TOKEN_HEADER: "t"})).status

    assert run(scenario()) == (401, 200)


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}", 400),
        (b"Transfer-Encoding: chunked\r\n\r\nnonsense\r\n", 400),
        (b"Content-Length: nonsense\r\n\r\n", 400),
        (b'Content-Length: 29\r\n\r\n{"wid":"W1","brief":"\\ud800"}', 400),
        (b'Content-Length: 27\r\n\r\n\xef\xbb\xbf{"wid":"W1","brief":"a"}', 200),
        (b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * 0x100001 + b"\r\n0\r\n\r\n", 413),
    ],
    ids=["bad-gzip", "bad-chunk", "bad-length", "lone-surrogate", "bom", "large-in-chunks"],
)
def test_an_odd_request_gets_a_status_and_logs_no_traceback(run, dispatcher, caplog, rest, status):
    async def scenario():
        async with http.listening(http.application(dispatcher, open_without_token=True)) as port:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"POST /celes-center/worker/spawn HTTP/1.1\r\nHost: localhost\r\n")
            writer.write(b"Content-Type: application/json\r\n" + rest)
            line = await reader.readline()
            writer.close()
            return int(line.split()[1])

    assert (run(scenario()), caplog.records) == (status, [])


def test_with_no_token_the_routes_are_closed_unless_that_is_asked_for(run, dispatcher):
    async def status(**options):
        app = http.application(dispatcher, **options)
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            return (await client.post("/celes-center/worker/spawn", json={"wid": "W1", "brief": "Count."})).status

    assert (run(status()), row(dispatcher)) == (403, None)
    assert run(status(open_without_token=True)) == 200


def test_head_is_answered_as_get_is_and_a_401_names_the_header(run, dispatcher):
    dispatcher.configure({"token": "t", "routePrefix": ""})

    async def scenario():
        app = http.application(dispatcher)
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            return await client.head("/health"), await client.head("/presets")

    health, refused = run(scenario())
    assert (health.status, refused.status) == (200, 401)
    assert TOKEN_HEADER in refused.headers["WWW-Authenticate"]


def test_a_silent_client_is_dropped_and_one_that_waits_for_its_answer_is_not(run, dispatcher, host, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 1)
    is_asked, may_answer = asyncio.Event(), asyncio.Event()

    async def presets():
        is_asked.set()
        await may_answer.wait()
        return []

    async def scenario():
        app = http.application(dispatcher, open_without_token=True)
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            waiting = asyncio.ensure_future(client.get("/celes-center/worker/presets"))
            await is_asked.wait()
            silent, writer = await asyncio.open_connection("127.0.0.1", port)
            assert await silent.read() == b""
            writer.close()
            may_answer.set()
            return (await waiting).status

    host.presets = presets
    assert run(scenario()) == 200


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
