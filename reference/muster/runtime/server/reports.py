"""Holds each task's result in memory until its report is on the disk and its row has the verdict."""

import asyncio
import os
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path

from muster.core.registry.row import Row
from muster.core.registry.text import well_formed
from muster.core.server.results import TurnResult, brief_with_output
from muster.runtime.engine.reports import write_report


@dataclass
class _Report:
    row: Row
    brief: str
    result: TurnResult
    path: Path | None = None
    is_being_written: bool = False
    has_failed: bool = False

    @property
    def is_on_disk(self) -> bool:
        return self.path is not None and os.path.exists(self.path)


class Reports:
    """Writes reports into `results`, and calls `on_written` with the wid of each."""

    def __init__(self, results: Path, alert: Callable[[str], None], on_written: Callable[[str], None]) -> None:
        self._results = results
        self._alert = alert
        self._on_written = on_written
        self._held: dict[str, _Report] = {}

    def is_held(self, wid: str) -> bool:
        return wid in self._held

    def unwritten(self) -> list[str]:
        """Gives the wids whose results exist only in memory."""
        return [wid for wid, report in self._held.items() if not report.is_on_disk]

    async def hold(self, row: Row, brief: str, result: TurnResult) -> None:
        """Makes the first try at a report. If that fails, `keep` makes the others."""
        self._held[row.wid] = report = _Report(row, brief, result)
        await self._write(report)

    async def keep(self, without_verdict: Container[str]) -> None:
        """Writes each report that is missing, even if it was there before, and lets go of those that have served."""
        for wid, report in list(self._held.items()):
            if report.path and wid not in without_verdict:
                self._held.pop(wid, None)
            elif not (report.is_on_disk or report.is_being_written):
                await self._write(report)

    async def _write(self, report: _Report) -> None:
        wid, result = report.row.wid, report.result
        brief = well_formed(brief_with_output(report.brief, result))
        reply, error = ("", well_formed(result.reason)) if result.reason else (well_formed(result.output), None)
        report.is_being_written = True
        try:
            name = await asyncio.to_thread(write_report, self._results, report.row, brief, reply, error)
        except Exception as trouble:
            if not report.has_failed:
                self._alert(f"{wid}: its report cannot be written, so its result waits in memory: {trouble}")
            report.has_failed = True
        else:
            if report.has_failed:
                self._alert(f"{wid}: its report has now been written")
            report.path, report.has_failed = self._results / name, False
            self._on_written(wid)
        finally:
            report.is_being_written = False
