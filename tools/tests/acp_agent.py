"""A small Agent Client Protocol agent. Its prompts' first words say what it does."""

import asyncio
import os

import acp
from acp import schema


class Agent:
    def on_connect(self, client):
        self.client, self.prompts = client, []

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        return acp.NewSessionResponse(session_id="one")

    async def cancel(self, session_id, **_):
        self.prompts.append("(cancel)")

    async def prompt(self, session_id, prompt, **_):
        self.prompts.append(text := prompt[0].text)
        if text == "refuse":
            return acp.PromptResponse(stop_reason="refusal")
        if text == "exit":
            os._exit(3)
        if text.startswith("run "):
            self.prompts.append(await self.ask(session_id, text.removeprefix("run ")))
        for words in "x" * 200_000 if text == "long" else os.environ["AGENT_KEY"], ": ", ", ".join(self.prompts):
            content = schema.TextContentBlock(type="text", text=words)
            chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
            await self.client.session_update(session_id=session_id, update=chunk)
        return acp.PromptResponse(stop_reason="end_turn")

    async def ask(self, session_id, command):
        """Describes the call first, and then asks by its id alone."""
        call = schema.ToolCallStart(session_update="tool_call", tool_call_id=command, title="Run", raw_input=[command])
        await self.client.session_update(session_id=session_id, update=call)
        kinds = "allow_always", "allow_once", "reject_always", "reject_once"
        answer = await self.client.request_permission(
            session_id=session_id,
            tool_call=schema.ToolCallUpdate(tool_call_id=command),
            options=[schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds],
        )
        return getattr(answer.outcome, "option_id", answer.outcome.outcome)


asyncio.run(acp.run_agent(Agent()))
