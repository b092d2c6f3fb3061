"""The same client for code without an event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

from pydantic import BaseModel
from typing_extensions import Self, Unpack

from . import types
from ._client import Path, Subagent
from ._run import Answer

P = ParamSpec("P")
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
Decider = Callable[[types.Approval], bool]


def _blocking(
    method: Callable[Concatenate[Subagent, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingSubagent", P], T]:
    def call(self: "BlockingSubagent", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(method(self._client, *args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class BlockingSubagent:
    """A `Subagent` whose calls block. Use it with `with`, from any number of threads."""

    def __init__(
        self,
        cwd: Path = ".",
        *,
        config: Path | None = None,
        provider: str | None = None,
        tool: str | None = None,
        command: Path | None = None,
    ) -> None:
        self._client = Subagent(
            cwd, config=config, provider=provider, tool=tool, command=command
        )

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._wait(self._client.__aenter__())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._wait(self._client.__aexit__())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @overload
    def run(
        self,
        task: str,
        *,
        output: type[M],
        on_approval: Decider | None = None,
        **options: Unpack[types.RunOptions],
    ) -> Answer[M]: ...

    @overload
    def run(
        self,
        task: str,
        *,
        output: None = None,
        on_approval: Decider | None = None,
        **options: Unpack[types.RunOptions],
    ) -> Answer[str]: ...

    def run(
        self, task: str, *, on_approval: Decider | None = None, **arguments: Any
    ) -> Answer[Any]:
        """One delegation, to its answer. `on_approval` is called on another thread."""

        async def decide(approval: types.Approval) -> bool:
            if on_approval is None:
                return False
            return await asyncio.to_thread(on_approval, approval)

        return self._wait(self._client.run(task, on_approval=decide, **arguments))

    runs = _blocking(Subagent.runs)
    diff = _blocking(Subagent.diff)
    check = _blocking(Subagent.check)
    apply = _blocking(Subagent.apply)
    undo = _blocking(Subagent.undo)
    review = _blocking(Subagent.review)

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        finally:
            # After a KeyboardInterrupt, this ends the run.
            future.cancel()
