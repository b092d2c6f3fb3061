"""Has each agent start a command that never ends."""

import asyncio

from subagent import Subagent


async def main() -> None:
    async with Subagent() as agents:
        for name in ["codex", "claude"]:
            task = f"Run: echo > {name}; sleep 1000"
            run = await agents.start(
                task, provider=name, permission_mode="workspace-write"
            )
        await run.answer()


asyncio.run(main())
