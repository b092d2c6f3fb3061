"""Events, a reply, each kind of error, and the blocking form."""

import asyncio

from subagent import BlockingSubagent, Failed, Refused, Subagent


async def main() -> None:
    async with Subagent(provider="codex") as agents:
        run = await agents.start("Run: echo seen")
        async for event in run:
            if event.type == "command-finished":
                print((event.output or "").strip())
        print((await run.answer()).text)
        kept = await agents.start("Turn a", keep=True)
        await kept.answer()
        print((await kept.reply("Turn b")).text)
        unheard = await agents.start("Turn a", keep=True, codex_path="/bin/false")
        await asyncio.gather(unheard.answer(), return_exceptions=True)
        [refusal] = await asyncio.gather(unheard.reply("Again"), return_exceptions=True)
        assert isinstance(refusal, Refused), refusal


asyncio.run(main())
with BlockingSubagent(provider="codex") as blocking:
    try:
        blocking.run("Fail.")
    except Failed as error:
        assert "wording" in str(error) and "wording" not in str(error.diagnostic)
        print("failed", error.failure_class)
    try:
        blocking.run("Say hello.", provider="nobody")
    except Refused:
        print("refused")

    def deny(_: object) -> bool:
        print("denied")
        return False

    blocking.run("Run: touch denied", permission_mode="ask", on_approval=deny)
