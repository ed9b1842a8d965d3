"""The two texts that a dispatcher sends."""

from collections.abc import Callable
from typing import NamedTuple

from muster.core.dispatcher.settings import Settings
from muster.core.dispatcher.workers import OWN_RECEIPT, Worker, in_results, report_path
from muster.core.legacy import BLOCK_MARK, FALLBACK_RECEIPT_MARK
from muster.core.registry.row import Row, Status
from muster.core.registry.text import fold


def prompt(worker: Worker, settings: Settings) -> str:
    """Writes the brief, and the block that tells a worker how to report (DSP-17, DSP-18, DSP-56)."""
    wid = worker.wid
    steps = [
        f"Write your full report, in Markdown, to {report_path(wid, worker.name, settings)} . Write it under a name "
        "that does not end in .md, and then rename it. If the task failed, begin it with `- status: ERR: <reason>`."
    ]
    if worker.recipient:
        steps += [
            f"With the tool session_send_message, send {worker.recipient} one line: "
            f"`WORKER_{wid}_DONE <result>`, or `WORKER_{wid}_FAILED <reason>`.",
            f"Once that is sent, create the empty file {in_results(wid + OWN_RECEIPT, settings)} .",
        ]
    steps.append("You may add to the report what the tool report_usage tells you.")
    numbered = "".join(f"\n{number}) {step}" for number, step in enumerate(steps, 1))
    return f"{worker.brief}\n\n{BLOCK_MARK}When the task is over:{numbered}"


def receipt(row: Row, report: str) -> str:
    """Writes a receipt that agrees with the row (DSP-34), with its key (DSP-37) and its reason (DSP-55)."""
    outcome = "DONE" if row.status is Status.DONE else "FAILED"
    lines = [
        FALLBACK_RECEIPT_MARK,
        f"WORKER_{row.wid}_AUTO_{outcome}",
        f"key: {row.wid}:{row.get('retries') or 0}",
        f"report: {report if report.isprintable() else fold(report, joiner=' ')}",
        f"reason: {row.get('fail') or 'delivered'}",
    ]
    return "\n".join(lines)


class Wording(NamedTuple):
    """The defaults are the chapter's. A host that writes its workers' reports itself wants others."""

    prompt: Callable[[Worker, Settings], str] = prompt
    receipt: Callable[[Row, str], str] = receipt
