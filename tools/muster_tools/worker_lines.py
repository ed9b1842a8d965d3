"""What `muster workers` prints for people. Nothing that a worker wrote may reach a terminal as a control code."""

from collections.abc import Iterator

from muster.core.server import messages as s
from muster.core.server.events import Event
from muster_conformance.text import visible


def shown(text: str) -> str:
    """Keeps a text's lines, and spells out every other invisible character."""
    return "\n".join(visible(line.expandtabs()) for line in text.replace("\r\n", "\n").split("\n"))


def entry(worker: s.Entry) -> str:
    parent = f", spawned by {worker.parent}" if worker.parent else ""
    return visible(f"{worker.status:<12}  {worker.started_at}  {worker.title:<32}  ({worker.state}{parent})")


def plan(waiting: s.Plan) -> str:
    return visible(f"{waiting.wid} waits for approval {waiting.approval_id}: {waiting.plan}")


def result(worker: s.Details) -> Iterator[str]:
    """Yields a worker's verdict with its reply or its reason, and then what has happened since."""
    state = f" ({worker.state})" if worker.state in s.AT_WORK else ""
    yield _headed(f"{worker.wid} {worker.status}{state}", worker.reason or worker.reply or "")
    if worker.approval:
        yield plan(worker.approval)
    if last := worker.follow_up:
        yield _headed(f"{worker.wid} follow-up {last.outcome}", last.reason or last.reply)


def counts(status: s.Status) -> Iterator[str]:
    def listed(numbers: dict[str, int] | dict[s.LiveState, int]) -> str:
        return ", ".join(f"{number} {name}" for name, number in numbers.items() if number) or "none"

    yield f"workers: {status.total}"
    yield f"by status: {listed(status.by_status)}"
    yield f"by state: {listed(status.by_state)}"


def event(told: Event) -> str:
    words = [told.wid, told.outcome, told.approval_id, told.by and f"by {told.by}"]
    about = " ".join(filter(None, words))
    return visible(f"{told.time}  {told.kind:<10}  {': '.join(filter(None, [about, told.text.strip()]))}")


def _headed(head: str, text: str) -> str:
    """Indents a text of several lines, so that none of them can pass for another worker's verdict."""
    lines = shown(text.strip("\r\n")).split("\n")
    if len(lines) > 1:
        return "\n  ".join([f"{visible(head)}:", *lines])
    return f"{visible(head)}: {lines[0]}" if lines[0] else visible(head)
