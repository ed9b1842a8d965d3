"""Offers a server's tools over the Model Context Protocol. Only `muster mcp` imports this, as `mcp` is slow to load."""

import math
from importlib.metadata import version
from typing import Any

import anyio
import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from muster.core.dispatcher.messages import Answer
from muster.core.refusal import Refusal
from muster.core.server import tools
from muster.core.server.messages import Progress
from muster.runtime.server.client import Client

_NAMED_IN_PROGRESS = 10


def answer_on_stdio(client: Client) -> None:
    """Returns when the host has closed our stdin, or has stopped reading."""

    async def answer() -> None:
        server = _server(client)
        async with stdio_server() as (requests, responses):
            await server.run(requests, responses, server.create_initialization_options())

    try:
        anyio.run(answer)
    except* BrokenPipeError:
        pass


def _server(client: Client) -> Server[Any]:
    # Reading stdin takes one of anyio's usual threads, which no number of waits may use up.
    threads = anyio.CapacityLimiter(math.inf)

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool) for tool in tools.TOOLS.values()])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tools.tool_named(call.name)
        except Refusal as refusal:
            raise MCPError(types.INVALID_PARAMS, str(refusal)) from None
        steps, reports = client.call_in_steps(call.name, call.arguments or {}), 0
        while True:
            step = await anyio.to_thread.run_sync(steps.__next__, abandon_on_cancel=True, limiter=threads)
            if not isinstance(step, Progress):
                return _result(step)
            # The protocol wants each report to be higher than the last, even if no worker has finished meanwhile.
            total, reports = len(set((call.arguments or {})["wids"])), reports + 1
            if step.unfinished:
                await context.session.report_progress(reports, None, _told(step, total))

    return Server(
        "muster",
        version=version("muster-spec"),
        instructions=tools.INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(tool: tools.Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.effect == "reads", destructive_hint=tool.effect == "destroys")
    return types.Tool(name=tool.name, description=tool.about, input_schema=tool.schema(), annotations=hints)


def _result(answer: Answer) -> types.CallToolResult:
    text = types.TextContent(type="text", text=msgspec.json.encode(answer).decode())
    return types.CallToolResult(content=[text], structured_content=msgspec.to_builtins(answer), is_error=not answer.ok)


def _told(progress: Progress, total: int) -> str:
    asking = {plan.wid for plan in progress.approvals}
    names = [
        f"{wid} (waits for approval)" if wid in asking else wid for wid in progress.unfinished[:_NAMED_IN_PROGRESS]
    ]
    return f"{total - len(progress.unfinished)} of {total} finished; waiting for {', '.join(names)}"
