"""The tools that an agent calls. Each is declared here once, for the library, HTTP and MCP."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from muster.core.dispatcher import messages as m
from muster.core.dispatcher.api import Route
from muster.core.refusal import Code, Refusal
from muster.core.server import messages as s

INSTRUCTIONS = (
    "Muster runs workers for you: separate agents or commands, each with one task. Give each independent task to "
    "spawn_worker, and then collect the answers with one call of wait_for_workers. A worker knows only its brief."
)


class Tool(NamedTuple):
    """`takes` gives the types of the arguments, and `fields` tells a model what each is for."""

    name: str
    about: str
    takes: type[m.Arguments]
    gives: type[m.Answer]
    effect: Literal["reads", "adds", "destroys"]
    fields: Mapping[str, str]

    @property
    def route(self) -> Route:
        return Route("POST", f"/tools/{self.name}", self.about, self.takes, self.gives)

    def schema(self) -> dict[str, Any]:
        """Gives the JSON Schema of the arguments. Some hosts take no union, so null goes unsaid; it means absent."""
        _, definitions = msgspec.json.schema_components([self.takes])
        [declared] = definitions.values()
        properties = {}
        for name, field in declared["properties"].items():
            plain = field["anyOf"][0] if "anyOf" in field else field
            properties[name] = plain | {"description": self.fields[name]}
        required = declared["required"]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def read(self, given: Any) -> m.Arguments:
        """Checks arguments that came as JSON. A refusal says what the faulty one is for."""
        try:
            return m.read_arguments(given, self.takes)
        except Refusal as refusal:
            named = re.search(r"(?:field `|`\$\.)(\w+)", str(refusal))
            advice = f". Give {named[1]}, and not blank: {self.fields[named[1]]}" if named else ""
            raise Refusal(refusal.code, f"{self.name}: {refusal}{advice}") from None


_WID = "The worker's wid, as it was given to spawn_worker."

SPAWN_WORKER = Tool(
    "spawn_worker",
    "Starts a worker on a task, and returns at once, without its answer: get that from wait_for_workers. Spawn all "
    "independent tasks first, so that they run side by side. If the server is full, the worker is queued, and starts "
    "when a place is free. A task is never run twice; to try again, spawn it under a new wid.",
    s.SpawnWorker,
    s.Started,
    "adds",
    {
        "wid": "A name never used before: up to 64 ASCII letters, digits and '_', such as fix_login. Avoid '-', since "
        "fix-login cannot be used beside fix.",
        "brief": "The whole task, with all the context that it needs and what to answer. The worker sees nothing of "
        "your conversation.",
        "title": "A short name for people. By default, the first words of the brief.",
        "workspace": "An existing folder in which the worker runs. By default, your own if you are a worker, or else "
        "the server's. Workers in one folder share its files.",
        "provider": "The model's provider. Leave it out for the server's default.",
        "model": "The model. Leave it out for the server's default.",
        "reasoningEffort": "The model's reasoning effort. Leave it out for the server's default.",
        "agentPreset": "One of the server's presets. By default, your own if you are a worker, or else its first.",
        "reportTo": "The wid of a worker that gets the receipt as a message. By default you, if you are a worker.",
        "autoDelete": "Whether to archive the worker once it is DONE. Its report stays.",
        "deleteAfterReport": "Another name for autoDelete.",
    },
)
WAIT_FOR_WORKERS = Tool(
    "wait_for_workers",
    "Waits until these workers have finished their tasks and any messages, and returns each one's status (DONE or "
    "FAILED) with its reply or its reason. The answer to its last message is in followUp. A long reply is cut; the "
    "file at `report` has all of it. If timedOut is true, the workers in `unfinished` go on unharmed: call again. One "
    "that is waiting-for-approval needs a person to run `muster workers approve`, so show its plan to your user.",
    s.Wait,
    s.Waited,
    "reads",
    {
        "wids": 'A list of the wids to wait for, such as ["fix_login"].',
        "timeoutSeconds": "How long to wait, in seconds. With 0, it only looks.",
    },
)
SESSION_SEND_MESSAGE = Tool(
    "session_send_message",
    "Gives a worker a message, which it takes as one more turn after those that it has. It returns at once; "
    "wait_for_workers gives the answer, as followUp. It does not change the worker's status. If you are a worker, do "
    "not send your own result: your last answer is reported for you.",
    s.SendMessage,
    s.Sent,
    "adds",
    {"target": "The wid or the session id of the worker.", "content": "The text of the message."},
)
WORKER_STATUS = Tool(
    "worker_status",
    "Counts your workers by status (the task's verdict) and by state (queued, starting, in-turn, waiting-for-approval, "
    "idle or gone), and shows those that are at work. With a wid, it shows that worker, with its reply if it has one. "
    "To wait, call wait_for_workers, and not this in a loop.",
    s.AnyWorker,
    s.Status,
    "reads",
    {"wid": f"{_WID} Leave it out for all of yours."},
)
LIST_WORKERS = Tool(
    "list_workers",
    "Lists your workers, newest first, each with its status, state and parent. If you are a worker, yours are those "
    "that you spawned; otherwise they are all in the folder.",
    s.ListWorkers,
    s.WorkerList,
    "reads",
    {
        "all": "Whether to list the workers of others too.",
        "includeDead": "With false, only those that are at work are listed.",
        "limit": "How many to list at most. `count` says how many there are.",
    },
)
REPORT_USAGE = Tool(
    "report_usage",
    "Tells what a worker has said of its use of tokens, context and time. A group that it never reported is null. If "
    "you are a worker, leave both arguments out for your own.",
    s.UsageOf,
    m.UsageReport,
    "reads",
    {"sessionId": "The id of the worker's session, in place of its wid.", "wid": _WID},
)
STOP_WORKER = Tool(
    "stop_worker",
    "Stops a worker, with every process and worker that it started, and returns when they are gone. Its queued "
    "messages are dropped, and an unfinished task is FAILED. A worker may stop only the workers under it.",
    s.Stop,
    s.Cancelled,
    "destroys",
    {"wid": _WID, "reason": "Why, in up to 1,000 characters. It goes into the report."},
)
DELETE_WORKER = Tool(
    "delete_worker",
    "Stops a worker as stop_worker does, and removes its session, log and stored brief for good. Its report stays, "
    "and its wid stays taken. Finished workers need not be deleted. A worker may delete only the workers under it.",
    s.DeleteWorker,
    m.Deleted,
    "destroys",
    {
        "sessionId": "The id of the worker's session, in place of its wid.",
        "wid": _WID,
        "reason": "Why. It goes into the server's log.",
    },
)

TOOLS = {
    tool.name: tool
    for tool in (
        SPAWN_WORKER,
        WAIT_FOR_WORKERS,
        SESSION_SEND_MESSAGE,
        WORKER_STATUS,
        LIST_WORKERS,
        REPORT_USAGE,
        STOP_WORKER,
        DELETE_WORKER,
    )
}


def tool_named(name: str) -> Tool:
    if name not in TOOLS:
        raise Refusal(Code.NOT_FOUND, f"there is no tool {name[:80]!a}, only {', '.join(TOOLS)}")
    return TOOLS[name]


def describe() -> list[dict[str, Any]]:
    """Gives the name, description and JSON Schema of each tool."""
    return [{"name": tool.name, "description": tool.about, "schema": tool.schema()} for tool in TOOLS.values()]
