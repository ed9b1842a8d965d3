"""A worker as it was ordered: its row, its sidecars and the path of its report."""

import hashlib
import posixpath
from collections.abc import Mapping

import msgspec

from muster.core.dispatcher.messages import Spawn
from muster.core.dispatcher.settings import Settings
from muster.core.engine.names import file_name, short_name
from muster.core.refusal import Code, Refusal
from muster.core.registry import tokens
from muster.core.registry.numbers import parse_count
from muster.core.registry.ownership import Process
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import format_stamp
from muster.core.registry.text import is_word

SIDECARS = ".brief", ".taskname", ".workspace", ".retries", ".autoDelete", ".reportTo", ".reportFile"
OWN_RECEIPT, FALLBACK_RECEIPT = ".receipt-ok", ".auto-receipt"
MARKERS = OWN_RECEIPT, FALLBACK_RECEIPT


class Worker(msgspec.Struct, frozen=True, kw_only=True):
    """All that is needed to start a worker. An empty string stands for what was not given."""

    wid: str
    brief: str
    name: str
    workspace: str
    provider: str
    model: str
    effort: str
    preset: str
    recipient: str
    auto_delete: bool

    @property
    def title(self) -> str:
        return f"{self.wid}·{self.name}"

    @property
    def has_model(self) -> bool:
        """Tells whether a model is to be selected (DSP-11)."""
        return bool(self.provider and self.model)


def ordered(order: Spawn, caller: str | None, settings: Settings) -> Worker:
    """Gives the worker that a spawn asks for, with its defaults (DSP-1) and its short name (DSP-11, DSP-57)."""
    if not order.brief:
        raise Refusal(Code.BAD_INPUT, "brief required")
    worker = Worker(
        wid=order.wid,
        brief=order.brief,
        name=(order.title or "").strip().removeprefix(f"{order.wid}·") or short_name(None, order.brief) or order.wid,
        workspace=order.workspace or "",
        provider=order.provider or settings.default_provider,
        model=order.model or settings.default_model,
        effort=order.reasoning_effort or settings.default_effort,
        preset=order.agent_preset or "",
        recipient=(caller or "") if order.report_to is None else order.report_to,
        auto_delete=bool(order.delete_after_report if order.auto_delete is None else order.auto_delete),
    )
    for key, value in _model_tokens(worker).items():
        if not is_word(value):
            raise Refusal(Code.BAD_INPUT, f"the {key} {value[:80]!r} has whitespace in it, so a retry cannot keep it")
    return worker


def remembered(row: Row, sidecars: Mapping[str, str], settings: Settings) -> Worker:
    """Gives the worker of a row again, for a retry (DSP-25), with the model that it had (DSP-27)."""
    get = row.tokens.get
    return Worker(
        wid=row.wid,
        brief=sidecars[".brief"],
        name=sidecars.get(".taskname") or short_name(None, sidecars[".brief"]),
        workspace=sidecars.get(".workspace", ""),
        provider=get("provider", settings.default_provider),
        model=get("model", settings.default_model),
        effort=get("effort", settings.default_effort),
        preset=get("preset", ""),
        recipient=get("report_to", ""),
        auto_delete=get("autodel") == "1",
    )


def retries_made(row: Row, sidecars: Mapping[str, str]) -> int | None:
    """Gives the larger of the two counts of retries, or None if either is malformed (DSP-26)."""
    in_row, in_sidecar = parse_count(row.get("retries")), parse_count(sidecars.get(".retries", "").strip() or None)
    return None if in_row is None or in_sidecar is None else max(in_row, in_sidecar)


def first_row(worker: Worker, caller: str | None, me: Process, now: int) -> Row:
    """Makes the row that a spawn adds before any host call (DSP-10)."""
    values = {
        **me.tokens(),
        "source": caller or "",
        "parent": caller or "",
        "report_to": worker.recipient,
        "autodel": "1" if worker.auto_delete else "",
        **_model_tokens(worker),
        "brief": hashlib.sha1(worker.brief.encode(), usedforsecurity=False).hexdigest()[:12],
        "title": short_name(worker.name, ""),
        "ws": worker.workspace,
    }
    return Row(worker.wid, format_stamp(now), Status.PROVISIONING, tokens.write("", values))


def first_sidecars(worker: Worker, settings: Settings) -> dict[str, str]:
    """Gives the text of each sidecar that a spawn writes (DSP-19)."""
    values = {
        ".brief": worker.brief,
        ".taskname": worker.name,
        ".workspace": worker.workspace,
        ".retries": "0",
        ".autoDelete": "1" if worker.auto_delete else "",
        ".reportTo": worker.recipient,
        ".reportFile": report_path(worker.wid, worker.name, settings),
    }
    return {name: text for name, text in values.items() if text}


def in_results(name: str, settings: Settings) -> str:
    return posixpath.join(settings.worker_base, "results", name)


def report_path(wid: str, name: str, settings: Settings) -> str:
    """Gives the path at which a worker is told to write its report (DSP-17)."""
    return in_results(file_name(f"{wid}-", name, ".md"), settings)


def _model_tokens(worker: Worker) -> dict[str, str]:
    return {"provider": worker.provider, "model": worker.model, "effort": worker.effort, "preset": worker.preset}
