"""The two accounts of how a task ended: its report and its receipt."""

from muster.core.edits import REASON_LIMIT
from muster.core.engine.mail import MailQueues, Message
from muster.core.engine.names import file_name
from muster.core.engine.sessions import Sessions
from muster.core.registry.numbers import parse_count
from muster.core.registry.row import Row, Status
from muster.core.registry.text import fold, is_blank

REPLY_LIMIT = 200
HINT = "Your last answer is reported for you when this turn ends, so you need not send it to anyone."

_VERDICT_WORDS = {Status.DONE: "OK", Status.FAILED: "ERR"}


def opening(brief: str, report_to: str | None) -> str:
    """Gives the text of the brief turn, which has a hint if the worker has a recipient (ENG-62)."""
    return f"{brief}\n\n{HINT}" if report_to else brief


def report_name(row: Row, title: str) -> str:
    """Names the report after the wid, which no other worker has, and the attempt (ENG-23, ENG-66)."""
    return file_name(f"{row.wid}-", title, f"-a{parse_count(row.get('retries')) or 0}.md")


def report(row: Row, brief: str, reply: str, error: str | None) -> str:
    """Puts the status line before anything that a user or an agent wrote, so that nothing can forge it (ENG-23)."""
    status = "- status: OK" if error is None else f"- status: ERR: {fold(error, REASON_LIMIT, ' ').rstrip()}"
    header = f"# Worker {row.wid}\n\n{status}\n- started_at: {row.started_at}\n"
    ending = f"## Reply\n\n{reply}" if error is None else f"## Error\n\n{error}"
    return f"{header}\n## Brief\n\n{brief}\n\n{ending}\n"


def receipt(row: Row, reason: str = "", report_path: str = "", reply: str = "") -> str:
    """Tells of a verdict in one line (ENG-24). That is made from the terminal row, and so agrees with it (ENG-25)."""
    words = [f"WORKER_{fold(row.wid)}_{row.status}", _VERDICT_WORDS.get(row.status)]
    words.append(fold(reason, REASON_LIMIT, " "))
    if report_path:
        words.append(f"(report: {fold(report_path, joiner=' ')})")
    if not is_blank(reply):  # ENG-63
        answer = fold(reply, REPLY_LIMIT + 1, " ")
        words.append(f"答复: {answer[:REPLY_LIMIT]}{'…' if len(answer) > REPLY_LIMIT else ''}")
    return " ".join(filter(None, words))


class Receipts:
    """`folder` is the name by which a receipt calls the results folder."""

    def __init__(self, folder: str, sessions: Sessions, mail: MailQueues) -> None:
        self._folder = folder
        self._sessions = sessions
        self._mail = mail

    def send_receipt(self, row: Row, reason: str = "", report: str = "", reply: str = "") -> None:
        """Tells the recipient that a terminal row names, if any. Raises `Refusal` if it cannot be reached."""
        if recipient := row.get("report_to"):
            path = f"{self._folder}/{report}" if report else ""
            message = Message(receipt(row, reason, path, reply), row.wid, is_receipt=True)
            self._mail.send(self._sessions.recipient(recipient).id, message)
