"""Cuts the power after every event of a history, on a model of the disk, and judges what could be left.

The model promises no more than POSIX does, as in ALICE (Pillai and others, 2014). A file's content is on the disk as of
its last sync, and the folder's names as of the folder's. A later rename may have reached the disk or not, whatever
became of the data. So after a cut, the table is any file that has had its name since the folder was last synced, with
the content that was last synced in that file.
"""

from collections.abc import Iterator

from muster_conformance.explore.history import Answered, Called, FileId, History, Violation, wids_in


def violations(history: History) -> Iterator[Violation]:
    """Also judges a history in which a sync failed, since only a power cut shows what ignoring that costs."""
    failed_sync = any(
        isinstance(event, Called) and event.fault and event.verb == "sync" and event.names != (".",)
        for event in history.events
    )
    if failed_sync and history.scenario.trouble == "error":
        for loss in _losses(history):
            if loss.requirements == ("LCK-16",):
                yield Violation(("LCK-30",), f"a sync failed and was ignored, so {loss.message}", loss.fatal)
    elif history.scenario.trouble == "power-cut":
        yield from _losses(history)


def _losses(history: History) -> Iterator[Violation]:
    table = history.table
    on_disk: dict[FileId | None, bytes] = {table.file: table.content}
    may_be_table = [table.file]
    for index, event in enumerate(history.events):
        if isinstance(event, Called):
            if event.table:
                table = event.table
            if event.syncs:
                on_disk.update(event.syncs.items())
            if event.verb in ("sync", "sync-all") and event.names == (".",) and not event.fault:
                may_be_table = [table.file]
            if table.file not in may_be_table:
                may_be_table.append(table.file)
            if event.replaces_table and event.table and on_disk.get(table.file) != table.content:
                message = f"a power cut here can leave the table empty or cut short: {event.writer} has not synced it"
                yield Violation(("LCK-16",), message, index)
        elif isinstance(event, Answered) and event.outcome == "acknowledged":
            may_be_left = [wids_in(on_disk.get(file, b"")) for file in may_be_table]
            if any(event.wid not in wids for wids in may_be_left):
                message = f"a power cut here can lose the row {event.wid}, which {event.writer} has acknowledged"
                yield Violation(("LCK-17",), message, index)
