"""What the tests of all three packages share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent

os.environ.pop("GITHUB_STEP_SUMMARY", None)  # the runs that tests make are not the job's results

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
