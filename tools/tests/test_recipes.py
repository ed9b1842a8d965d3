"""The recipes work as docs/recipes.md gives them."""

import asyncio
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from muster.runtime.supervisor import Launch, State, Supervisor, Timing

AGENT = [sys.executable, str(Path(__file__).with_name("acp_agent.py"))]


def test_each_task_gets_a_worktree_and_no_work_is_thrown_away(examples, serve, tmp_path):
    (script := tmp_path / "task.sh").write_text(examples("docs/recipes.md", "bash")[0])
    identity = {f"GIT_{who}_{what}": "tests" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    server = serve("--", "sh", **identity)  # so each brief is a script
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | identity | {"MUSTER_BASE": str(server.base), "PATH": path}
    (repository := tmp_path / "my project").mkdir()

    def run(*command):
        return subprocess.run(command, cwd=repository, env=env, capture_output=True, text=True)

    run("git", "init")
    run("git", "commit", "--allow-empty", "-m", "Begin")
    assert run("bash", script, "good", "echo new >file; git add file; git commit -m Add").returncode == 0
    assert run("bash", script, "untidy", "echo kept >file").returncode != 0
    assert run("bash", script, "failing", "exit 1").returncode == 1
    assert run("bash", script, "good-too", "true").returncode == 1  # a wid that clashes is refused

    assert run("git", "show", "task/good:file").stdout == "new\n"
    assert run("git", "branch", "--list", "task/good-too").stdout == ""
    assert sorted(os.listdir(tmp_path / "my project.tasks")) == ["failing", "untidy"]
    assert (tmp_path / "my project.tasks/untidy/file").read_text() == "kept\n"
    assert os.listdir(repository) == [".git"]


@pytest.fixture
def bridge(examples, tmp_path):
    [program] = examples("docs/recipes.md", "python")
    (path := tmp_path / "bridge.py").write_text(program, "utf-8")
    return [sys.executable, str(path), *AGENT]


def test_the_bridge_keeps_the_history_and_passes_on_approvals_and_cancels(bridge, tmp_path):
    async def scenario():
        async with Supervisor(Timing(start_ms=60_000, lost_ms=60_000, stage_ms=60_000)) as supervisor:
            worker = await supervisor.start(Launch(bridge, env={"AGENT_KEY": "key"}, log=tmp_path / "log"))

            async def asked(text):
                turn = worker.run(text)
                assert await worker.until(State.WAITING_APPROVAL) == State.WAITING_APPROVAL
                return turn

            turn = await asked("run ls")
            assert worker.approval.plan == '{"title": "Run", "raw_input": ["ls"]}'
            worker.reject(turn.request_id, worker.approval.approval_id)
            assert (await worker.outcome(turn)).text == "key: run ls, reject_once"

            turn = await asked("run rm")
            assert (await worker.cancel(turn.request_id)).kind == "cancelled"

            refused = await worker.outcome(worker.run("refuse"))
            assert (refused.kind, "the agent stopped: refusal" in refused.text) == ("failed", True)

            long = await worker.outcome(worker.run("long"))
            assert long.text.endswith("x: run ls, reject_once, run rm, (cancel), cancelled, refuse, long")
        assert (worker.state, worker.forced) == (State.STOPPED, False)

    asyncio.run(scenario())
    assert (tmp_path / "log").read_text() == ""


def test_the_bridge_works_under_the_server(bridge, examples, serve):
    words = shlex.split(examples("docs/recipes.md", "sh")[-1])
    assert words[:4] + words[-3:] == ["muster", "serve", "--base", "run", "python", "$PWD/bridge.py", "my-agent"]
    server = serve(*words[4:-3], *bridge, AGENT_KEY="key")
    server.ask("/spawn", wid="W1", brief="run ls")
    [waiting] = server.until("/workers", lambda answer: answer["approvals"])["approvals"]
    assert server.ask("/approve", wid="W1", approvalId=waiting["approvalId"])["ok"]
    assert server.receipt("W1").endswith("key: run ls, allow_once")
    server.ask("/message", wid="W1", text="exit")
    assert "W1" in server.told("did not complete")
