"""The connection to `subagent acp`."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar, cast, overload

import acp
from acp.client.connection import ClientSideConnection
from acp.schema import AllowedOutcome, McpServerStdio, RequestPermissionResponse
from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python
from typing_extensions import Self, Unpack

from . import types
from ._errors import SubagentError, translated
from ._run import Answer, ApprovalHandler, Run

M = TypeVar("M", bound=BaseModel)
Path = str | os.PathLike[str]

# The longest line from the server, which holds a whole answer.
MAX_LINE_BYTES = 256 << 20
# How long the server may take to end its runs once it is left, in seconds.
SHUTDOWN_LIMIT = 30


def _on_the_wire(options: Mapping[str, Any]) -> dict[str, Any]:
    return {to_camel(key): to_jsonable_python(value) for key, value in options.items()}


def _installed_command() -> str:
    return shutil.which("subagent", path=sysconfig.get_path("scripts")) or "subagent"


class _Listener:
    """Takes what the server sends unasked to the run that it is about."""

    def __init__(self) -> None:
        self.runs: dict[str, Run[Any]] = {}

    async def ext_notification(self, method: str, params: dict[str, Any]) -> None:
        run = self.runs.get(params.get("sessionId", ""))
        if run and method == "subagent/event":
            run._add(types.EventParams.model_validate(params).event)

    async def session_update(self, **_: Any) -> None:
        """Nothing comes this way that the events lack."""

    async def request_permission(
        self, session_id: str, **request: Any
    ) -> RequestPermissionResponse:
        handler = self.runs[session_id]._on_approval
        approval = types.Approval.model_validate(request["subagent"])
        choice = "allow" if handler and await handler(approval) is True else "deny"
        outcome = AllowedOutcome(outcome="selected", option_id=choice)
        return RequestPermissionResponse(outcome=outcome)


class Subagent:
    """One server, for any number of runs in `cwd`. Use it with `async with`.

    Leaving it ends its runs, and so does the death of this process.
    """

    def __init__(
        self,
        cwd: Path = ".",
        *,
        config: Path | None = None,
        provider: str | None = None,
        tool: str | None = None,
        command: Path | None = None,
    ) -> None:
        flags = {"config": config, "provider": provider, "tool": tool}
        self._arguments = [f"--{k}={os.fspath(v)}" for k, v in flags.items() if v]
        self._command = os.fspath(command or _installed_command())
        self._cwd = os.path.abspath(cwd)
        self._listener = _Listener()
        self._stack = AsyncExitStack()
        self._server: ClientSideConnection

    async def __aenter__(self) -> Self:
        limits = {"limit": MAX_LINE_BYTES, "shutdown_timeout": SHUTDOWN_LIMIT}
        spawning = acp.spawn_agent_process(
            cast(acp.Client, self._listener),
            self._command,
            "acp",
            *self._arguments,
            env=os.environ,
            transport_kwargs=limits,
        )
        async with AsyncExitStack() as stack:
            self._server, _ = await stack.enter_async_context(spawning)
            await translated(self._server.initialize(protocol_version=1))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @overload
    async def start(
        self,
        task: str,
        *,
        output: type[M],
        on_approval: ApprovalHandler | None = None,
        mcp_servers: Sequence[McpServerStdio] = (),
        **options: Unpack[types.RunOptions],
    ) -> Run[M]: ...

    @overload
    async def start(
        self,
        task: str,
        *,
        output: None = None,
        on_approval: ApprovalHandler | None = None,
        mcp_servers: Sequence[McpServerStdio] = (),
        **options: Unpack[types.RunOptions],
    ) -> Run[str]: ...

    async def start(
        self,
        task: str,
        *,
        output: type[BaseModel] | None = None,
        on_approval: ApprovalHandler | None = None,
        mcp_servers: Sequence[McpServerStdio] = (),
        **options: Any,
    ) -> Run[Any]:
        """Starts a run with the options of `subagent run`.

        Its answer must fit the pydantic model `output`, if that is given. In the mode
        `ask`, a request is allowed only if `on_approval` gives `True`.
        """
        options = {"keep": False, "events": True, **options}
        read: Callable[[str], Any] = str
        if output:
            options["output_schema"] = output.model_json_schema()
            read = output.model_validate_json
        opening = self._server.new_session(
            self._cwd, mcp_servers=[*mcp_servers], subagent=_on_the_wire(options)
        )
        session = (await translated(opening)).session_id

        async def close() -> None:
            if not options["keep"]:
                with suppress(SubagentError):
                    await translated(self._server.close_session(session))
                del self._listener.runs[session]

        run = self._listener.runs[session] = Run(
            self._server, session, read, on_approval, bool(options["keep"])
        )
        await run._begin(task, close)
        return run

    @overload
    async def run(
        self,
        task: str,
        *,
        output: type[M],
        on_approval: ApprovalHandler | None = None,
        mcp_servers: Sequence[McpServerStdio] = (),
        **options: Unpack[types.RunOptions],
    ) -> Answer[M]: ...

    @overload
    async def run(
        self,
        task: str,
        *,
        output: None = None,
        on_approval: ApprovalHandler | None = None,
        mcp_servers: Sequence[McpServerStdio] = (),
        **options: Unpack[types.RunOptions],
    ) -> Answer[str]: ...

    async def run(self, task: str, **arguments: Any) -> Answer[Any]:
        """Like `start`, and waits for the answer. Cancelling this cancels the run."""
        run: Run[Any] = await self.start(task, **arguments)
        return await run._answer_or_cancel()

    async def runs(self, limit: int = 50) -> list[types.ListedRun]:
        """The recorded runs of the workspace, newest first."""
        return (
            await self._call(types.RunList, "list", cwd=self._cwd, limit=limit)
        ).runs

    async def diff(self, run: int) -> str:
        """The edits of a run in a copy, as a patch."""
        return (await self._call(types.Diff, "diff", run=run)).patch

    async def check(self, run: int, command: str | None = None) -> types.Verdict:
        """Checks those edits on today's checkout, by default with the run's own check."""
        return await self._call(
            types.Verdict, "check", run=run, cwd=self._cwd, check=command
        )

    async def apply(self, run: int) -> types.Applied:
        """Merges those edits into the checkout, all or nothing."""
        return await self._call(types.Applied, "apply", run=run, cwd=self._cwd)

    async def undo(self, run: int) -> types.Changes:
        """Takes them back, and keeps what was changed since."""
        return await self._call(types.Changes, "undo", run=run, cwd=self._cwd)

    async def review(
        self,
        focus: str = "",
        *,
        base: str | None = None,
        commit: str | None = None,
        staged: bool = False,
        paths: Sequence[str] = (),
        fail_on: int = 3,
        **options: Unpack[types.RunOptions],
    ) -> types.Reviewed:
        """Reviews the uncommitted changes, or those that are named."""
        return await self._call(
            types.Reviewed,
            "review",
            cwd=self._cwd,
            focus=focus,
            base=base,
            commit=commit,
            staged=staged,
            paths=paths,
            fail_on=fail_on,
            options=_on_the_wire(options),
        )

    async def _call(self, result: type[M], method: str, **params: Any) -> M:
        calling = self._server.ext_method(f"subagent/{method}", _on_the_wire(params))
        return result.model_validate(await translated(calling))
