"""A dispatcher on a real folder, and a session host in memory."""

import asyncio
from itertools import count

import pytest

from muster.core.dispatcher.sessions import Preset, Session
from muster.core.dispatcher.settings import read_settings
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.dispatcher.host import Created, Logs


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
