"""How soon the fuzzer alone, with no corpus and no fixed case, finds and shrinks each planted fault."""

import statistics
import time

import pytest

from muster_conformance.power import planting

GOAL_SECONDS = {"registry": 10, "frames": 10, "engine": 60, "dispatcher": 60, "supervisor": 60}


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
