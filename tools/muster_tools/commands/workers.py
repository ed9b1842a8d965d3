"""`muster workers`"""

import codecs
import math
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import click
import msgspec

from muster.core.dispatcher import messages as m
from muster.core.dispatcher.api import MAX_BODY_BYTES
from muster.core.refusal import Code, Refusal
from muster.core.registry.table import Table
from muster.core.server import merging, routes, tools
from muster.core.server import messages as s
from muster.runtime.server import access, records
from muster.runtime.server.client import HOLD_SECONDS, Client, failure
from muster.runtime.server.feed import read_events
from muster.runtime.server.receipts import read_receipts
from muster.runtime.store import FileStore
from muster_conformance.text import visible
from muster_tools import worker_lines as lines

_ENDED = "DONE", "FAILED", "STOPPED"


@dataclass
class _Options:
    """The options that go before or after a subcommand's name."""

    base: Path | None = None
    json: bool = False


def _remember(ctx: click.Context, param: click.Parameter, value: object) -> None:
    if value:
        setattr(ctx.ensure_object(_Options), str(param.name), value)


def _shared_options(**of_base: Any) -> list[click.Parameter]:
    folder, about = click.Path(file_okay=False, path_type=Path), "The folder of `muster serve`."
    return [
        click.Option(["--base"], type=folder, callback=_remember, expose_value=False, help=about, **of_base),
        click.Option(["--json"], is_flag=True, callback=_remember, expose_value=False, help="Print JSON."),
    ]


class _Subcommand(click.Command):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params += _shared_options()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Refusal, OSError) as error:
            _show(failure(error), [])
            raise Refusal(error.code, visible(str(error))) if isinstance(error, Refusal) else error from None


@click.group(params=_shared_options(envvar=access.BASE_VARIABLE, show_envvar=True))
def command() -> None:
    """Spawn, await and look after the workers of a running server.

    Inside a worker, these commands act as that worker.
    """


command.command_class = _Subcommand


def _options() -> _Options:
    return click.get_current_context().ensure_object(_Options)


def _base() -> Path:
    if (base := _options().base) is None:
        raise click.UsageError("name the server's folder with --base DIR, or in MUSTER_BASE")
    return base


def _client() -> Client:
    return Client(_base())


def _folder() -> Path:
    """Gives the folder, for a command that needs no server."""
    if not (base := _base()).is_dir():
        raise FileNotFoundError(f"{base}: there is no such folder; `muster serve --base {base} -- WORKER` makes it")
    return base.resolve()


def _table() -> Table:
    return FileStore(_folder() / "registry.tsv").read()


def _show(answer: object, for_people: Iterable[str]) -> None:
    if _options().json:
        click.echo(msgspec.json.encode(answer))
    elif text := "".join(f"{line}\n" for line in for_people):
        click.echo(text, nl=False)


def _text(argument: str | None, file: BinaryIO | None, what: str) -> str:
    """Gives a text that comes as an argument, in a file, or on stdin."""
    if argument is not None and file:
        raise click.UsageError(f"give the {what} as an argument or with --file, and not both.")
    if argument is None and not file and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError(f"give the {what} as an argument, with --file, or on stdin.")
    text = _read(file or sys.stdin.buffer, what) if argument in (None, "-") else argument
    if not (text and text.strip()):
        raise Refusal(Code.BAD_INPUT, f"the {what} is empty; give it as an argument, with --file, or on stdin")
    return text


def _read(file: BinaryIO, what: str) -> str:
    if len(data := file.read(MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
        raise Refusal(Code.TOO_LARGE, f"a {what} may have 1 MiB at most; give the worker the file's path instead")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeError as error:
        raise Refusal(Code.BAD_INPUT, f"the {what} is not text in UTF-8: {error}") from None
    if "\0" in text:
        raise Refusal(Code.BAD_INPUT, f"the {what} is not text in UTF-8: it has NUL bytes")
    # Line ends of both kinds, as in a quoted patch, are part of what is said.
    return text.replace("\r\n", "\n") if text.count("\r\n") == text.count("\n") else text


def _not_blank(ctx: click.Context, param: click.Parameter, wid: str | None) -> str | None:
    """Keeps a script's unset variable from meaning every worker."""
    if wid is not None and not wid.strip():
        raise click.BadParameter("it is blank.")
    return wid


_any_wid = click.argument("wid", required=False, callback=_not_blank)
_file = click.option("--file", "-f", type=click.File("rb"), help="Read the text from this file.")


# Starting


@command.command()
@click.argument("wid")
@click.argument("brief", required=False)
@_file
@click.option("--title", metavar="TEXT", help="A short name for its report.")
@click.option("--workspace", type=click.Path(), metavar="DIR", help="The folder in which it runs.")
@click.option("--provider", metavar="NAME", help="Passed on as MUSTER_PROVIDER.")
@click.option("--model", metavar="NAME", help="Passed on as MUSTER_MODEL.")
@click.option("--effort", "reasoning_effort", metavar="NAME", help="Passed on as MUSTER_EFFORT.")
@click.option("--preset", "agent_preset", metavar="NAME", help="One of the server's presets.")
@click.option("--report-to", metavar="WID", help="The worker that gets its receipt.")
@click.option("--auto-delete", is_flag=True, help="Archive it once it is DONE.")
def spawn(wid: str, brief: str | None, file: BinaryIO | None, workspace: str | None, **choices: Any) -> None:
    """Start a worker, and print its wid. At the cap, wait for a place first.

    With no BRIEF, or with `-`, the brief is read from stdin.
    """
    client, brief, workspace = _client(), _text(brief, file, "brief"), workspace and os.path.abspath(workspace)
    client.await_server()
    order = s.SpawnOrWait(wid, brief, workspace=workspace, wait_seconds=HOLD_SECONDS, **choices)
    started = client.ask_until_served(routes.SPAWN, order, s.Started, client.url_for(order.report_to))
    _show(started, [started.wid])


@command.command()
@click.argument("wid")
def retry(wid: str) -> None:
    """Run a finished worker's brief again, and print the new wid. At the cap, wait for a place first."""
    client = _client()
    client.await_server()
    started = client.ask_until_served(routes.RETRY, s.Retry(wid, HOLD_SECONDS), s.Started)
    _show(started, [started.wid])


# Waiting


@command.command()
@click.argument("wids", nargs=-1, required=True, metavar="WID...")
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Give up waiting. The workers go on.")
def wait(wids: tuple[str, ...], timeout: float | None) -> None:
    """Wait until the workers have finished, and print each verdict with its reply.

    Exit status: 0 if all are DONE; 1 if one has failed; 3 if the time ran out, and none has.
    """
    client = _client()
    client.await_server()
    waited = _wait(client, wids, math.inf if timeout is None else timeout)
    _show(waited, (line for worker in waited.workers for line in lines.result(worker)))
    if waited.timed_out:
        click.echo(visible(f"muster: the time ran out; these go on: {' '.join(waited.unfinished)}"), err=True)
    has_failure = any(worker.status in _ENDED[1:] for worker in waited.workers)
    sys.exit(0 if waited.all_done else 1 if has_failure else 3)


def _wait(client: Client, wids: Iterable[str], seconds: float) -> s.Waited:
    """Tells of each plan on stderr, since the wait cannot end until somebody decides on it."""
    told = set()
    for step in client.wait(list(wids), seconds):
        if isinstance(step, s.Waited):
            return step
        for plan in step.approvals:
            if plan not in told:
                told.add(plan)
                click.echo(f"muster: {lines.plan(plan)}", err=True)
    raise AssertionError("a wait ends with its result")


@command.command()
@click.argument("wid")
def follow(wid: str) -> None:
    """Print a worker's output and plans until it has no turn left. Ctrl-C closes the view, and nothing else.

    Exit status: 1 if its task or its last turn has failed.
    """
    client, offset, is_busy = _client(), 0, True
    url = client.url_for(wid)
    while is_busy:
        output = client.ask_until_served(
            routes.OUTPUT, s.OutputFrom(wid, str(offset), str(HOLD_SECONDS)), s.Output, url
        )
        offset, is_busy = output.offset, output.busy
        if output.text and _options().json:
            _show(output, [])
        elif output.text:
            click.echo(lines.shown(output.text), nl=False)
    waited = _wait(client, [wid], HOLD_SECONDS)  # the verdict comes a moment after the turn's end
    _show(waited, [])
    [worker] = waited.workers
    if worker.status in _ENDED[1:] or (worker.follow_up and worker.follow_up.reason):
        sys.exit(1)
    if worker.status not in _ENDED:
        click.echo(visible(f"muster: {wid} has no verdict yet; alerts.log may say why"), err=True)
        sys.exit(3)


@command.command()
@_any_wid
@click.option("--follow", "-f", "follows", is_flag=True, help="Go on printing events as they come.")
@click.option("--after", type=click.IntRange(0, 10**15 - 1), default=0, metavar="ID", help="Begin past this event.")
def events(wid: str | None, follows: bool, after: int) -> None:
    """Print the events of all workers, or of one, oldest first. Only --follow needs a running server."""
    base = _folder()
    if wid is not None:
        records.row_of(_table(), wid)
    while (page := read_events(base, after, wid)).end != after:
        after = page.end
        if _options().json:
            click.echo(msgspec.json.Encoder().encode_lines(page.events), nl=False)
        else:
            _show(None, map(lines.event, page.events))
    if follows:
        for event in _client().events(after, wid):
            _show(event, [lines.event(event)])


# Looking


@command.command("list")
@click.option("--archived", is_flag=True, help="List archived workers too.")
@click.option("--all", "of_all", is_flag=True, help="Inside a worker, list those of others too.")
def list_workers(archived: bool, of_all: bool) -> None:
    """List the workers, newest first, and the plans that wait for approval."""
    listing = s.Listing("true" if archived else "false", "true" if of_all else "false")
    answers = _client().ask_all(routes.WORKERS, listing, s.WorkersAndPlans)
    workers = merging.entries([answer.workers for answer in answers])
    plans = [plan for answer in answers for plan in answer.approvals]
    _show(s.WorkersAndPlans(workers=workers, approvals=plans), chain(map(lines.entry, workers), map(lines.plan, plans)))


@command.command()
@_any_wid
def status(wid: str | None) -> None:
    """Count the workers by verdict and by live state, and show those at work. Or show one worker."""
    answer = _client().status(wid)
    details = [line for worker in answer.workers for line in (lines.entry(worker), *_news(worker, is_alone=bool(wid)))]
    _show(answer, details if wid else [*lines.counts(answer), *details])


def _news(worker: s.Details, is_alone: bool) -> Iterable[str]:
    if is_alone:
        return lines.result(worker)
    return [lines.plan(worker.approval)] if worker.approval else []


@command.command()
@click.argument("wid")
@click.option("--reply", "only_reply", is_flag=True, help="Print the reply alone, and exit with 1 if the task failed.")
def report(wid: str, only_reply: bool) -> None:
    """Print a worker's whole report. No server need be running."""
    found = records.read_report(_folder(), _table(), wid)
    text = found.reply if only_reply else found.text
    if _options().json:
        _show(found, [])
    elif sys.stdout.isatty():
        click.echo(lines.shown(text.removesuffix("\n")))
    else:
        click.echo(text.encode(), nl=False)  # a file or a program gets it as it is
    if only_reply and found.status != "DONE":
        click.echo(f"muster: {wid} is {found.status}, so it has no reply; see {visible(found.path)}", err=True)
        sys.exit(1)


@command.command()
@_any_wid
def receipts(wid: str | None) -> None:
    """Print the receipts, oldest first, or that of one worker. No server need be running."""
    found = read_receipts(_folder(), wid)
    if wid is not None and not found:
        records.row_of(_table(), wid)
    _show(s.Receipts(receipts=found), map(visible, found))


@command.command()
@_any_wid
def usage(wid: str | None) -> None:
    """Print what a worker has reported of its use of tokens and time. Inside a worker, WID may be left out."""
    answer = _client().ask(tools.REPORT_USAGE.route, s.UsageOf(wid=wid), m.UsageReport)
    groups = msgspec.to_builtins(answer.usage).items()
    figures = [visible(f"{name}.{key}: {value}") for name, group in groups for key, value in (group or {}).items()]
    _show(answer, figures or ["it has reported no usage"])


# Steering


@command.command()
@click.argument("wid")
@click.argument("text", required=False)
@_file
def send(wid: str, text: str | None, file: BinaryIO | None) -> None:
    """Give a worker one more turn. `wait` and `follow` show its reply."""
    client, mail = _client(), s.SendMessage(wid, _text(text, file, "message"))
    _show(client.ask(tools.SESSION_SEND_MESSAGE.route, mail, s.Sent, client.url_for(wid)), [])


@command.command()
@click.argument("wid")
@click.argument("approval")
def approve(wid: str, approval: str) -> None:
    """Approve a plan, by the id that `list`, `wait` and `follow` show."""
    _show(_client().ask(routes.APPROVE, s.PlanAnswer(wid, approval), m.Answer), [])


@command.command()
@click.argument("wid")
@click.argument("approval")
@click.argument("feedback", default="")
def reject(wid: str, approval: str, feedback: str) -> None:
    """Reject a plan. The worker gets the feedback, and goes on."""
    _show(_client().ask(routes.REJECT, s.PlanAnswer(wid, approval, feedback), m.Answer), [])


@command.command()
@click.argument("wid")
@click.option("--reason", metavar="TEXT", help="Why, for its report.")
def cancel(wid: str, reason: str | None) -> None:
    """Stop a worker, with all that it started, and drop its queued turns. If its task is cut short, it has failed."""
    answer = _client().ask(routes.CANCEL, s.Stop(wid, reason), s.Cancelled)
    told = [f"the turn ended: {answer.outcome}"]
    if answer.dropped:
        told.append(f"queued turns dropped: {answer.dropped}")
    if answer.descendants:
        told.append(f"stopped with it: {' '.join(answer.descendants)}")
    _show(answer, told)


@command.command()
@click.argument("wids", nargs=-1, required=True, metavar="WID...")
def delete(wids: tuple[str, ...]) -> None:
    """End workers, and remove their sessions and logs. Their reports stay, and their wids stay taken.

    If one of them is unknown, none is deleted.
    """
    client, answers = _client(), list[m.Answer]()
    client.url_for(None)
    table = _table()
    for wid in wids:
        records.row_of(table, wid)
    for wid in dict.fromkeys(wids):
        try:
            answers.append(client.ask(routes.DELETE, m.Delete(wid=wid), m.Deleted))
        except Refusal as refusal:
            answers.append(failure(refusal))
            click.echo(visible(f"muster: {wid} was not deleted ({refusal.code}): {refusal}"), err=True)
    is_ok = all(answer.ok for answer in answers)
    _show({"ok": is_ok, "workers": answers}, [])
    sys.exit(0 if is_ok else 1)
