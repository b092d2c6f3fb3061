"""One delegation while it works, and its answer."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from acp.client.connection import ClientSideConnection
from acp.schema import TextContentBlock

from ._errors import Cancelled, Failed, Refused, translated
from .types import Approval, Event, MissedEvent, RunResult

T = TypeVar("T")
ApprovalHandler = Callable[[Approval], Awaitable[bool]]

# How many events wait for their reader before the oldest is dropped.
KEPT_EVENTS = 2048


@dataclass(frozen=True)
class Answer(Generic[T]):
    """What a completed run gives. `value` is the text, unless an `output` type was named."""

    text: str
    value: T
    result: RunResult

    @property
    def run(self) -> int:
        """The run's number, for `diff`, `check`, `apply` and `undo`."""
        if self.result.run is None:
            raise Refused("that run was not recorded")
        return self.result.run


class Run(Generic[T]):
    """A delegation at work. Iterate it for its events, and await `answer()` for its end."""

    def __init__(
        self,
        server: ClientSideConnection,
        session: str,
        read: Callable[[str], T],
        on_approval: ApprovalHandler | None,
        is_kept: bool,
    ) -> None:
        self._is_kept = is_kept
        self._has_conversation = False
        self._server = server
        self._session = session
        self._read = read
        self._on_approval = on_approval
        self._events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self._missed = 0
        self._has_news = asyncio.Event()
        self._prompt: asyncio.Task[Answer[T]]

    async def answer(self) -> Answer[T]:
        """Waits for the end, and raises unless the run completed."""
        return await asyncio.shield(self._prompt)

    async def steer(self, text: str) -> None:
        """Adds to the running turn, and returns once the agent has the text."""
        prompt = [{"type": "text", "text": text}]
        params = {"sessionId": self._session, "prompt": prompt}
        if not self._prompt.done():
            steering = self._server.ext_method("session/steering", params)
            if (await translated(steering))["outcome"] == "injected":
                return
        raise Refused("that run is over; reply to it if it was kept")

    async def cancel(self) -> None:
        """Asks the run to end. `answer()` then raises `Cancelled`."""
        await translated(self._server.cancel(session_id=self._session))

    async def reply(self, task: str) -> Answer[T]:
        """Has one more turn of a run that is over. Cancelling this cancels the turn."""
        if not self._prompt.done():
            raise Refused("that run is still at work; steer it, or wait for its answer")
        if not self._is_kept:
            raise Refused("that run was not started with keep=True")
        if not self._has_conversation:
            raise Refused("that run ended before its agent got the task; start it anew")
        await self._begin(task, lambda: asyncio.sleep(0))
        return await self._answer_or_cancel()

    async def _answer_or_cancel(self) -> Answer[T]:
        try:
            return await self.answer()
        except asyncio.CancelledError:
            await self.cancel()
            raise

    async def __aiter__(self) -> AsyncIterator[Event]:
        while self._events or not self._prompt.done():
            if self._missed:
                count, self._missed = self._missed, 0
                yield MissedEvent(type="missed", count=count)
            elif self._events:
                yield self._events.popleft()
            else:
                self._has_news.clear()
                await self._has_news.wait()

    def _add(self, event: Event) -> None:
        self._missed += len(self._events) == KEPT_EVENTS
        self._events.append(event)
        self._has_news.set()

    async def _begin(self, task: str, finish: Callable[[], Awaitable[None]]) -> None:
        self._prompt = asyncio.create_task(self._ask(task, finish))
        self._prompt.add_done_callback(self._ended)
        # The prompt is sent first, so that a text or a cancel finds it.
        await asyncio.sleep(0)

    def _ended(self, prompt: "asyncio.Task[Answer[T]]") -> None:
        self._has_news.set()
        if not prompt.cancelled():
            # Whoever cancels a run need not ask for its answer.
            ending = prompt.exception() or prompt.result()
            result: RunResult | None = getattr(ending, "result", None)
            self._has_conversation |= bool(result and result.conversation)

    async def _ask(self, task: str, finish: Callable[[], Awaitable[None]]) -> Answer[T]:
        try:
            asking = self._server.prompt(self._session, [TextContentBlock(text=task)])
            response = await translated(asking)
        finally:
            await finish()
        result = RunResult.model_validate((response.field_meta or {})["subagent"])
        if result.stop_reason == "aborted":
            raise Cancelled("the run was cancelled", result)
        if result.stop_reason != "completed":
            raise Failed(result.diagnostic or result.stop_reason, result)
        text = "\n\n".join(block.text for block in result.output)
        try:
            return Answer(text, self._read(text), result)
        except ValueError as error:
            raise Failed(
                f"the answer does not fit its type: {error}", result
            ) from error
