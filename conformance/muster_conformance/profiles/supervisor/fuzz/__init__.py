"""The targets: lives of scripted workers, runs of failed starts, and conversations with the port's own agent."""

from hypothesis import strategies as st

from muster_conformance.fuzz.targets import Check, Example, Setting, Target
from muster_conformance.profiles.supervisor.fuzz import conversations, lives


def targets(setting: Setting) -> list[Target]:
    starts = st.builds(_failed_starts, st.integers(0, 4), st.sampled_from(["a b", "; exit 9", "*"]))
    found = [Target("starts", starts, "SUP-10", independent=True, batch=3, share=0.1, shrink_seconds=1)]
    if setting.has("test-agent"):
        talks = conversations.examples(setting)
        found.append(Target("conversations", talks, "SUP-11", batch=6, share=0.4, shrink_seconds=4))
    if setting.has("envelope") and setting.has("manual-timers"):
        found.insert(0, Target("lives", lives.examples(), "SUP-1", batch=25, shrink_seconds=4))
    return found


def _failed_starts(count: int, argument: str) -> Example:
    """The command exits with the number of its arguments, or with none, does not exist."""
    command = ["/bin/sh", "-c", "exit $#", "sh", *[argument] * count] if count else ["${dir}/missing"]
    start = {"do": "supervisor.start", "args": {"worker": "once", "command": command}, "refused": ["start-failed"]}
    status = {"do": "supervisor.status", "args": {"worker": "once"}, "expect": {"exit_code": count or None}}
    leaks = {"do": "supervisor.leaks", "steps": [start | {"args": {"worker": "${round}", "command": command}}]}
    checks = [Check({"do": "supervisor.stage"}), Check(start), Check(leaks, "SUP-27")]
    return Example([*checks, Check(status, "SUP-5", (), ["envelope"])])
