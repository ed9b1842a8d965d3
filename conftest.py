"""What the tests of all three packages share."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, settings

from muster import parse_table

ROOT = Path(__file__).parent

os.environ.pop("GITHUB_STEP_SUMMARY", None)  # the runs that tests make are not the job's results

# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def node_adapter():
    return ["node", str(ROOT / "conformance/ports/node/adapter.mjs")]


@pytest.fixture(scope="session")
def go_adapter(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "adapter"
    subprocess.run(
        ["go", "build", "-buildvcs=false", "-o", program, "."], cwd=ROOT / "conformance/ports/go", check=True
    )
    return [str(program)]


@pytest.fixture
def muster(tmp_path):
    """Runs the command in an empty folder, as a user would."""

    def run(*arguments, env=None, **options):
        finished = subprocess.run(
            [sys.executable, "-m", "muster_tools", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=280,
            **options,
        )
        assert "Traceback" not in finished.stderr
        assert "internal error" not in finished.stderr
        return finished

    return run


@pytest.fixture(scope="session")
def examples():
    """The text of a page's fenced blocks in these languages, in order."""

    def blocks(page, *languages):
        return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)

    return blocks


@pytest.fixture
def shell(tmp_path):
    """Runs a script in the test's folder, with `muster` on the path. It stops at the first command that fails."""

    def run(script, **env):
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | env
        return subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")

    return run


def wait_for(holds):
    """Gives the first true value of `holds()`, for a state of other processes of which no event tells."""
    deadline = time.monotonic() + float(os.environ.get("MUSTER_PATIENCE", 120))
    while not (value := holds()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.005)
    return value


@pytest.fixture(scope="session")
def eventually():
    return wait_for


class Served:
    """A real `muster serve`, and a client of it."""

    def __init__(self, base, arguments, env, under):
        self.base = base
        command = [*under, sys.executable, "-m", "muster_tools", "serve", "--base", base, *map(str, arguments)]
        self.process = subprocess.Popen(
            command, cwd=base.parent, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.stderr = []
        self._listener = threading.Thread(target=self.stderr.extend, args=[self.process.stderr], daemon=True)
        self._listener.start()
        self.banner = [self.process.stdout.readline() for _ in range(5)]
        self.url = urlsplit(self.banner[0].split()[-1])
        self.token = env.get("MUSTER_TOKEN") or (base / "token").read_text().strip()

    def ask(self, path, **body):
        """A GET, or with a body, a POST."""
        headers = {"x-celes-center-token": self.token, "content-type": "application/json"}
        with closing(HTTPConnection(self.url.netloc, timeout=60)) as connection:
            connection.request(
                "POST" if body else "GET", self.url.path + path, json.dumps(body) if body else None, headers
            )
            return json.load(connection.getresponse())

    def until(self, path, holds):
        """HTTP has no events to wait on, so this asks until the answer is the awaited one."""
        return wait_for(lambda: holds(answer := self.ask(path)) and answer)

    def told(self, text):
        """Waits for a line on stderr that holds `text`, and gives it."""
        return wait_for(lambda: next((line for line in self.stderr if text in line), None))

    def report(self, wid):
        [path] = (self.base / "results").glob(f"{wid}-*.md")
        return path.read_text("utf-8")

    def receipt(self, wid):
        return self.until(f"/receipts?wid={wid}", lambda answer: answer["receipts"])["receipts"][0]

    def row(self, wid):
        return parse_table((self.base / "registry.tsv").read_bytes()).find(wid)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self.process.wait(timeout=60)
        self.process.stdout.close()
        self._listener.join(60)
        assert "Traceback" not in "".join(self.stderr), "".join(self.stderr)
        return self.process.returncode


@pytest.fixture
def workers(muster, tmp_path):
    """Runs `muster workers` on the folder of `serve`."""
    return lambda *arguments: muster("workers", "--base", tmp_path / "run 目录", *arguments)


@pytest.fixture
def serve(tmp_path):
    """Starts servers on one folder, and stops them afterwards. `under` is a command that runs the server."""
    servers = []

    def start(*arguments, under=(), **env):
        servers.append(server := Served(tmp_path / "run 目录", arguments, env, under))
        return server

    yield start
    for server in servers:
        if server.process.returncode is None:
            server.stop()
