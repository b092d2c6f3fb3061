"""Six tasks, two at a time, on Codex and Claude Code. Run it in a git checkout."""

import asyncio
from contextlib import suppress

from pydantic import BaseModel
from subagent import Cancelled, Subagent
from subagent.types import Approval


class Count(BaseModel):
    files: int


async def allow(request: Approval) -> bool:
    return "touch approved" in request.subject


async def main() -> None:
    async with Subagent(provider="codex") as agents:
        plain, typed = await asyncio.gather(
            agents.run("Say hello."),
            agents.run("Count the files.", provider="claude", output=Count),
        )
        steered = await agents.start("Wait for a word, and repeat it.")
        cancelled = await agents.start("Think for ever.", provider="claude")
        await asyncio.gather(steered.steer("The word is plum."), cancelled.cancel())
        with suppress(Cancelled):
            print(await cancelled.answer())
        print(plain.text, typed.value.files, (await steered.answer()).text)
        approved, edit = await asyncio.gather(
            agents.run(
                "Run: touch approved",
                provider="claude",
                permission_mode="ask",
                on_approval=allow,
            ),
            agents.run(
                "Run: echo 42 > answer",
                permission_mode="workspace-write",
                worktree=True,
            ),
        )
        if (await agents.check(edit.run, "grep 42 answer")).passed:
            print(approved.text, (await agents.apply(edit.run)).changes.written)


asyncio.run(main())
