"""How fast the fuzzer plays examples, and how soon it alone, with no corpus, finds and shrinks each planted fault."""

import re
import statistics
import time

import pytest

from muster_conformance.power import planting

GOAL_SECONDS = {"registry": 10, "frames": 10, "engine": 60, "dispatcher": 60, "supervisor": 60}
GOAL_RATES = {"registry": 480, "lock": 180, "engine": 150, "dispatcher": 150, "frames": 120, "supervisor": 45}
SECONDS = 5


@pytest.mark.goal
@pytest.mark.needs("node")
@pytest.mark.parametrize("profile", GOAL_RATES)
def test_examples_a_second(figure, muster, node_adapter, profile):
    def rate():
        printed = muster(
            "fuzz", "--profile", profile, "--seconds", SECONDS, "--seed=1", "--", *node_adapter, check=True
        )
        examples = int(re.search(r"([\d,]+) examples", printed.stdout)[1].replace(",", ""))
        return f"{examples / SECONDS:>10,.0f}/s"

    figure(f"Fuzzed examples on Node, {profile}; goal {GOAL_RATES[profile]}/s", rate)


@pytest.mark.slow
@pytest.mark.parametrize("profile", GOAL_SECONDS)
def test_time_to_find(figure, muster, profile):
    goal = GOAL_SECONDS[profile]

    def seconds_to_find(fault):
        began = time.monotonic()
        options = ["--profile", profile, "--planted", fault.id, "--seconds", goal, "--seed=1", "--strict", "--first"]
        found = muster("fuzz", *options).returncode == 1
        return time.monotonic() - began if found else float("inf")

    def summary():
        times = {fault.id: seconds_to_find(fault) for fault in planting.faults([profile])}
        late = [name for name, seconds in times.items() if seconds > goal]
        found = f"{len(times) - len(late)} of {len(times)} within {goal} s"
        return f"{found}, median {statistics.median(times.values()):.1f} s" + "".join(
            f"\n    late: {name}" for name in late
        )

    figure(f"Planted {profile} faults found and shrunk by the fuzzer", summary)
