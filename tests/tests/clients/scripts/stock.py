"""The official client, with no knowledge of us."""

import asyncio
import os
from typing import Any, cast

import acp
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock

updates: list[Any] = []


class Editor:
    async def session_update(self, update: Any, **_: Any) -> None:
        updates.append(update)

    async def request_permission(
        self, options: Any, **_: Any
    ) -> RequestPermissionResponse:
        print("asked")
        allow = next(it for it in options if it.kind == "allow_once")
        outcome = AllowedOutcome(outcome="selected", option_id=allow.option_id)
        return RequestPermissionResponse(outcome=outcome)


async def main() -> None:
    editor = cast(acp.Client, Editor())
    async with acp.spawn_agent_process(editor, "subagent", "acp", env=os.environ) as (
        agent,
        _,
    ):
        await agent.initialize(protocol_version=1)
        session = (await agent.new_session(os.getcwd(), mcp_servers=[])).session_id
        await agent.set_config_option(
            config_id="provider", session_id=session, value="claude"
        )
        response = await agent.prompt(
            session, [TextContentBlock(text="Run: touch approved")]
        )
        chunks = [it for it in updates if it.session_update == "agent_message_chunk"]
        text = "".join(chunk.content.text for chunk in chunks)
        print(response.stop_reason, text, updates[0].session_update)
        try:
            await agent.prompt(session, [TextContentBlock(text="Fail.")])
        except acp.RequestError:
            print("error")


asyncio.run(main())
