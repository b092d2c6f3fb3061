"""Hand a task to a coding agent, and get back one answer.

A thin client of `subagent acp`. It needs the extra `client` of this package.
"""

from . import types
from ._blocking import BlockingSubagent
from ._client import Subagent
from ._errors import Cancelled, Conflict, Failed, Refused, SubagentError
from ._run import Answer, Run

__all__ = [
    "Answer",
    "BlockingSubagent",
    "Cancelled",
    "Conflict",
    "Failed",
    "Refused",
    "Run",
    "Subagent",
    "SubagentError",
    "types",
]
