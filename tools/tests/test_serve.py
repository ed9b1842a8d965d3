"""`muster serve` and `muster workers`, with real processes."""

import asyncio
import os
import random
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import psutil
import pytest

from muster import parse_table
from muster.runtime.server import access, host
from muster.runtime.server.presence import Presence
from muster.runtime.server.reports import Reports
from muster.runtime.server.session import Program

# A worker that runs its brief as a script, so that each test can say how it behaves.
SCRIPTED = "--", "sh"
HANG = "echo started; sleep 300 & sleep 300"


@pytest.fixture
def make_host(tmp_path):
    """Makes a host with no dispatcher. It has to be called in the event loop."""

    def make(command, cap):
        return host.ProcessHost(
            tmp_path,
            Program([command]),
            ["standard"],
            cap,
            reports=reports,
            presence=Presence(tmp_path),
            row_of=lambda wid: parse_table(f"{wid}\t2026-03-01_12:00:00Z\tRUNNING\t\n".encode()).rows[0],
            alert=print,
        )

    make.reports = reports = Reports(tmp_path / "results", print, lambda _: None)
    return make


async def named_session(sessions, wid):
    name = (await sessions.create(None, None, None)).session
    await sessions.rename(name, f"{wid}·job")
    return sessions.by_id[name]


def has_printed(server, wid, text):
    return server.until(f"/output?wid={wid}", lambda answer: text in answer["text"])


def left_running(processes):
    def runs(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    psutil.wait_procs(list(filter(runs, processes)), 5)
    return list(filter(runs, processes))


CURL_THAT_NOTES_ITS_ARGUMENTS = 'curl() { echo "$@" >> arguments; command curl "$@"; }\n'


@pytest.mark.needs("curl")
def test_the_manuals_session_and_the_printed_curl_line_go_past_any_proxy(serve, examples, shell, tmp_path):
    start, session = examples("docs/server.md", "sh")
    server = serve(*start.split()[6:])
    (tmp_path / "run").symlink_to(server.base)
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        proxy = f"http://127.0.0.1:{reserved.getsockname()[1]}"  # closed again, so that a request through it fails
    script = session.replace("8740", str(server.url.port)) + server.banner[2]
    printed = shell(
        CURL_THAT_NOTES_ITS_ARGUMENTS + script, http_proxy=proxy, all_proxy=proxy, no_proxy="", NO_PROXY=""
    ).stdout
    assert printed.count('"ok":true') == 2
    assert "- status: OK" in printed
    assert re.search(r"WORKER_W1_DONE OK \(report: .*\.md\) \(key: W1:0\) 答复: PASS MUSTER$", server.receipt("W1"))
    assert (server.base / "token").stat().st_mode & 0o777 == 0o600
    assert server.token not in "".join(server.banner)
    arguments = (tmp_path / "arguments").read_text()
    assert arguments.count("/spawn") == 2
    assert server.token not in arguments


@pytest.mark.needs("curl")
def test_the_printed_curl_line_keeps_a_given_token_out_of_its_arguments(serve, shell, tmp_path):
    token = r"""a %s \n "b" '$c' *"""
    server = serve(MUSTER_TOKEN=token)
    assert '"ok":true' in shell(CURL_THAT_NOTES_ITS_ARGUMENTS + server.banner[2], MUSTER_TOKEN=token).stdout
    assert token not in (tmp_path / "arguments").read_text()


def test_a_brief_is_only_stdin_and_the_token_is_not_passed_on(serve):
    server = serve("--", "sh", "-c", 'cat; echo " $MUSTER_WID [$MUSTER_TOKEN]"', MUSTER_TOKEN="secret")
    server.ask("/spawn", wid="W1", brief="$(touch owned) `id`\n- status: ERR: no")
    assert server.receipt("W1").endswith("答复: $(touch owned) `id` - status: ERR: no W1 []")
    assert server.row("W1").status == "DONE"
    server.token = "wrong"
    assert server.ask("/workers")["code"] == "bad-token"


def test_a_client_without_the_servers_token_is_told_so_and_a_bad_one_is_not_echoed(serve, muster):
    server = serve(MUSTER_TOKEN="secret")
    assert "set MUSTER_TOKEN to the token" in muster("workers", "--base", server.base, "list").stderr
    refused = muster("workers", "--base", server.base, "list", env={"MUSTER_TOKEN": "secret\nmore"})
    assert refused.stderr == "muster: MUSTER_TOKEN does not hold a token: it has to be one line of printable ASCII\n"


def test_a_long_reply_is_reported_whole_even_if_the_results_were_cleared_away(serve):
    server = serve(*SCRIPTED)
    server.ask("/spawn", wid="W1", brief="rmdir run*/results && yes | head -c 1000000")
    assert "_DONE OK" in server.receipt("W1")
    [report] = (server.base / "results").glob("*.md")
    assert report.read_text("utf-8").endswith("## Reply\n\n" + "y\n" * 500_000 + "\n")


def test_a_receipt_that_cannot_be_logged_stays_owed(serve):
    server = serve("--", "cat")
    (server.base / "receipts.log").mkdir()
    server.ask("/spawn", wid="W1", brief="work")
    server.until("/workers", lambda answer: answer["workers"][0]["status"] == "DONE")
    assert server.stop() == 0
    assert server.row("W1").get("notify") == "pending"
    (server.base / "receipts.log").rmdir()
    assert "WORKER_W1_DONE" in serve().receipt("W1")


def test_the_session_that_is_forgotten_is_the_one_that_finished_first(make_host, monkeypatch):
    monkeypatch.setattr(host, "REMEMBERED", 1)

    async def scenario():
        sessions = make_host("cat", cap=2)
        older, newer = [await named_session(sessions, wid) for wid in ("W1", "W2")]
        for session in newer, older:
            await sessions.prompt(session.id, "work")
            await session.driver
        await sessions.create(None, None, None)
        assert list(sessions.by_wid) == ["W1", "W2"]  # neither has its verdict yet
        await make_host.reports.keep(without_verdict=[])
        await sessions.create(None, None, None)
        await sessions.close()
        return list(sessions.by_wid)

    assert asyncio.run(scenario()) == ["W1"]


def test_a_session_that_still_waits_for_its_brief_is_not_forgotten(make_host, monkeypatch):
    monkeypatch.setattr(host, "REMEMBERED", 0)

    async def scenario():
        sessions = make_host("cat", cap=3)
        waiting, given_up = [(await sessions.create(None, None, None)).session for _ in range(2)]
        await sessions.archive(given_up)
        await sessions.create(None, None, None)
        return waiting in sessions.by_id, given_up in sessions.by_id

    assert asyncio.run(scenario()) == (True, False)


@pytest.mark.parametrize("text", ["[]", '{"pid": "7", "inst": "", "url": ""}', '{"pid": 7, "inst": 7, "url": ""}'])
def test_a_stray_file_among_the_servers_addresses_is_passed_over(tmp_path, text):
    (tmp_path / "servers").mkdir()
    (tmp_path / "servers/notes.json").write_text(text)
    with access.announced(tmp_path, "here"):
        assert access.live_servers(tmp_path) == {os.getpid(): "here"}


def test_a_bad_worker_fails_alone_with_the_reason_in_its_row(serve):
    server = serve("--turn-timeout=200", *SCRIPTED)
    reasons = {
        "echo no such model >&2; exit 3": "the-command-exited-with-status-3:-no-such-model",
        "kill -9 $$": "the-command-was-ended-by-signal-9",
        "kill -9 $PPID; sleep 300": "the-command-was-lost,-as-the-process-that-kept-it-was-killed",
        "sleep 300 & echo fine": None,
    }
    for number, brief in enumerate(reasons):
        server.ask("/spawn", wid=f"W{number}", brief=brief)
    for number, reason in enumerate(reasons.values()):
        assert f"_{'FAILED' if reason else 'DONE'} " in server.receipt(f"W{number}")
        assert server.row(f"W{number}").get("fail") == reason


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--", "no-such-program"], "cannot-start-no-such-program"),
        (["--frames", "--", "no-such-program"], "cannot-start-the-worker"),
        (["--turn-timeout=0.2", "--", "sleep", "300"], "the-turn-took-over-0.2-s"),
    ],
)
def test_a_worker_that_cannot_start_or_end_fails(serve, arguments, reason):
    server = serve(*arguments)
    server.ask("/spawn", wid="W1", brief="x")
    assert "_FAILED" in server.receipt("W1")
    assert server.row("W1").get("fail").startswith(reason)


def test_an_operator_approves_rejects_sends_follows_and_deletes(serve, workers):
    server = serve()

    def waiting():
        return server.until("/workers", lambda answer: answer["approvals"])["approvals"][0]["approvalId"]

    server.ask("/spawn", wid="W1", brief="ask me first")
    first = waiting()
    assert f"W1 waits for approval {first}: I plan to count 3 words." in workers("list").stdout
    assert workers("reject", "W1", first, "too \x1b[2Jslow").returncode == 0
    assert server.receipt("W1").endswith("since you said: too [2Jslow")

    assert workers("send", "W1", "ask again").returncode == 0
    second = waiting()
    assert workers("approve", "W1", first).returncode == 1
    assert workers("approve", "W1", second).returncode == 0
    followed = workers("follow", "W1").stdout
    assert "Turn 2 has 2 words." in followed
    assert "\x1b" not in followed
    assert server.ask("/usage?wid=W1")["usage"] == dict.fromkeys(
        ["tokenUsage", "contextPressure", "contextBreakdown"]
    ) | {"sessionStats": {"turns": 2}}

    assert server.ask("/archive", wid="W1")["ok"]
    assert (workers("list").stdout, "W1·" in workers("list", "--archived").stdout) == ("", True)
    assert server.ask("/workers?archived=false")["workers"] == []
    assert "its process has ended" in workers("send", "W1", "more").stderr
    assert workers("delete", "W1").returncode == 0
    assert os.listdir(server.base / "sessions") == []
    assert "never used twice" in server.ask("/spawn", wid="W1", brief="x")["detail"]
    assert (
        server.ask("/spawn", wid="W2", brief="x", report_to="session-1")["error"] == "report_to is spelt reportTo here"
    )
    assert len(workers("receipts").stdout.splitlines()) == 1


def test_the_cap_refuses_until_a_worker_is_cancelled_or_deleted(serve, workers):
    server = serve("--max-workers=1", *SCRIPTED)
    server.ask("/spawn", wid="W1", brief=HANG)
    assert "this server's cap" in server.ask("/spawn", wid="W2", brief=HANG)["error"]
    assert workers("cancel", "W1").stdout == "the turn ended: cancelled\n"
    assert "_FAILED ERR the-turn-was-cancelled" in server.receipt("W1")

    assert server.ask("/spawn", wid="W2", brief=HANG)["ok"]
    has_printed(server, "W2", "started")
    [helper] = psutil.Process(server.process.pid).children()
    children = helper.children(recursive=True)
    assert workers("delete", "W2").returncode == 0
    assert (server.row("W2").get("fail"), left_running(children)) == ("deleted", [])


def test_a_brief_that_no_frame_can_hold_is_refused_and_the_longest_other_runs(serve):
    server, longest = serve("--", "wc", "-c"), (1 << 20) - 1024 - len('""')
    assert server.ask("/spawn", wid="W1", brief="x" * (longest + 1))["code"] == "too-large"
    server.ask("/spawn", wid="W1", brief="x" * longest)
    assert server.receipt("W1").endswith(f"答复: {longest}")


def test_a_receipt_is_a_turn_for_the_worker_that_it_is_addressed_to(serve):
    server = serve("--", "cat")
    boss = server.ask("/spawn", wid="Boss", brief="wait")["sessionId"]
    server.ask("/spawn", wid="W1", brief="counted", reportTo=boss)
    assert "答复: counted" in has_printed(server, "Boss", "WORKER_W1_DONE")["text"]


def test_a_receipt_waits_for_a_place_under_the_cap(make_host):
    async def scenario():
        sessions = make_host("sh", cap=1)
        boss, busy = [await named_session(sessions, wid) for wid in ("Boss", "Busy")]
        await sessions.prompt(boss.id, "true")
        await boss.driver
        await sessions.prompt(busy.id, HANG)
        await sessions.prompt(boss.id, "echo receipt read")
        assert boss.driver is None
        await sessions.cancel(busy.id, 60_000)
        if boss.driver:
            await boss.driver
        await sessions.close()
        return (boss.folder / "output.log").read_text()

    assert "receipt read" in asyncio.run(scenario())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_the_server_ends_no_child_and_no_unfinished_row_is_left(serve, muster, ending):
    server = serve(*SCRIPTED)
    server.ask("/spawn", wid="W1", brief=HANG)
    has_printed(server, "W1", "started")
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert server.stop(ending) == (-9 if ending == signal.SIGKILL else 0)
    assert left_running(children) == []
    if ending == signal.SIGKILL:
        serve(*SCRIPTED).stop()
    else:
        assert server.row("W1").get("fail").endswith("the-server-was-shut-down")
    assert server.row("W1").status == "FAILED"
    assert muster("workers", "receipts", "--base", server.base).stdout.count("WORKER_W1_FAILED") == 1


def test_what_stops_a_start_is_named(muster, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = muster("serve", "--base=run", "--port", port := taken.getsockname()[1])
    assert (refused.returncode, refused.stderr) == (
        2,
        f"muster: cannot listen on port {port}: Address already in use\n",
    )
    (tmp_path / "run/token").chmod(0o644)
    assert "open to other users" in muster("serve", "--base=run").stderr
    assert "is not a writable folder" in muster("serve", "--base=run/token/below").stderr
    assert "no server is running" in muster("workers", "--base=run", "list").stderr


def test_three_servers_share_a_folder_while_they_and_their_workers_are_killed(serve, muster, tmp_path):
    chance, seen, acknowledged = random.Random(1), [], []
    command = "--", "sh", "-c", 'echo "$MUSTER_WID" >> runs; sleep "$(cat)"'
    with ThreadPoolExecutor() as pool:
        servers = list(pool.map(lambda _: serve(*command), range(3)))

        def spawn(server, wid):
            with suppress(OSError, HTTPException):
                acknowledged.extend([wid] * server.ask("/spawn", wid=wid, brief="0.1")["ok"])

        for wave in range(5):
            spawns = [pool.submit(spawn, servers[n % 3], f"W{6 * wave + n}") for n in range(6)]
            chance.choice(spawns).result()
            victim = chance.randrange(3)
            children = psutil.Process(servers[victim].process.pid).children(recursive=True)
            seen += children
            if wave % 2:
                # Any other may have finished by now, so this one makes sure that the kill cuts a task short.
                acknowledged.append(servers[victim].ask("/spawn", wid=f"Slow{wave}", brief="300")["wid"])
                servers[victim].stop(signal.SIGKILL)
                servers[victim] = serve(*command)
            elif children:
                with suppress(psutil.NoSuchProcess):
                    chance.choice(children).kill()
            for each in spawns:
                each.result()

    servers[0].until("/workers", lambda answer: all(each["status"] in ("DONE", "FAILED") for each in answer["workers"]))
    assert [server.stop() for server in servers] == [0, 0, 0]
    rows = parse_table((table := servers[0].base / "registry.tsv").read_bytes()).rows
    runs = (tmp_path / "runs").read_text().split()
    receipts = (servers[0].base / "receipts.log").read_text()
    assert {row.status for row in rows} == {"DONE", "FAILED"}
    assert set(acknowledged) <= {row.wid for row in rows if f"WORKER_{row.wid}_{row.status} " in receipts}
    assert len(runs) == len(set(runs))
    assert (muster("lint", table).stdout, left_running(seen)) == ("", [])
