"""The words of a report and of a receipt."""

from muster.core.edits import REASON_LIMIT
from muster.core.engine.names import file_name
from muster.core.registry.numbers import parse_count
from muster.core.registry.row import Row, Status
from muster.core.registry.text import fold, is_blank

REPLY_LIMIT = 200
HINT = "Your last answer is reported for you when this turn ends, so you need not send it to anyone."

_VERDICT_WORDS = {Status.DONE: "OK", Status.FAILED: "ERR"}


def opening(brief: str, report_to: str | None) -> str:
    """The text of the brief turn."""
    return f"{brief}\n\n{HINT}" if report_to else brief


def report_name(row: Row, title: str) -> str:
    return file_name(f"{row.wid}-", title, f"-a{parse_count(row.get('retries')) or 0}.md")


def report(row: Row, brief: str, reply: str, error: str | None) -> str:
    """The status comes before anything that a user or an agent wrote, so nothing can forge it."""
    status = "- status: OK" if error is None else f"- status: ERR: {fold(error, REASON_LIMIT, ' ').rstrip()}"
    header = f"# Worker {row.wid}\n\n{status}\n- started_at: {row.started_at}\n"
    ending = f"## Reply\n\n{reply}" if error is None else f"## Error\n\n{error}"
    return f"{header}\n## Brief\n\n{brief}\n\n{ending}\n"


def receipt(row: Row, reason: str = "", report_path: str = "", reply: str = "") -> str:
    """The line that tells of a verdict. It is made from the terminal row, and so cannot contradict it."""
    words = [f"WORKER_{fold(row.wid)}_{row.status}", _VERDICT_WORDS.get(row.status)]
    words.append(fold(reason, REASON_LIMIT, " "))
    if report_path:
        words.append(f"(report: {fold(report_path, joiner=' ')})")
    if not is_blank(reply):
        answer = fold(reply, REPLY_LIMIT + 1, " ")
        words.append(f"答复: {answer[:REPLY_LIMIT]}{'…' if len(answer) > REPLY_LIMIT else ''}")
    return " ".join(filter(None, words))
