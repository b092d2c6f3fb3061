"""What a call raises."""

from collections.abc import Awaitable
from typing import TypeVar

from acp import RequestError

from .types import ErrorData, FailureClass, RunResult

T = TypeVar("T")


class SubagentError(Exception):
    """Its text has causes and paths, and is for you. `diagnostic` is for a parent model."""

    def __init__(self, message: str, result: RunResult | None = None) -> None:
        super().__init__(message)
        self.result = result
        failure = result.failure if result else None
        self.failure_class: FailureClass | None = failure.class_ if failure else None
        self.diagnostic = result.diagnostic if result else None


class Refused(SubagentError):
    """It cannot be done as it was asked. No task was sent, and nothing was changed."""


class Failed(SubagentError):
    """The run went wrong. `failure_class` says whether to try again."""


class Conflict(SubagentError):
    """The edits do not fit the checkout, which is as it was."""


class Cancelled(SubagentError):
    """The run was cancelled."""


async def translated(call: Awaitable[T]) -> T:
    """Awaits a call of the server, and raises its error as one of ours."""
    try:
        return await call
    except RequestError as error:
        if not isinstance(error.data, dict) or "subagent" not in error.data:
            raise Failed(str(error)) from error
        data = ErrorData.model_validate(error.data["subagent"])
        kind = {"refused": Refused, "conflict": Conflict}.get(data.kind, Failed)
        raise kind(str(error), data.result) from None
    except ConnectionError as error:
        raise Failed("`subagent acp` has ended; its stderr says why") from error
