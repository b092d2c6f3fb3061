"""Delegates one read-only task from Python: python3 harness.py TASK."""

import json
import subprocess
import sys


class DelegationError(Exception):
    """Its text is safe to show to a parent model."""


def delegate(task: str) -> str:
    """Gives the answer, and after it the label of any notice."""
    command = ["subagent", "run", "--json", "--permission-mode=read-only"]
    # The task goes through stdin, where it cannot be taken for a flag.
    # Stderr, which has the real cause of a failure, stays with the operator.
    done = subprocess.run(
        [*command, "--timeout=10m"],
        input=task,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=False,
    )
    if not done.stdout:
        raise DelegationError("The task was refused.")
    result = json.loads(done.stdout)
    if result["stopReason"] != "completed":
        raise DelegationError(result.get("diagnostic", result["stopReason"]))
    answer: list[str] = [block["text"] for block in result["output"]]
    notices = [f"Notice: {label}" for label in result.get("notices", [])]
    return "\n\n".join(answer + notices)


if __name__ == "__main__":
    try:
        print(delegate(" ".join(sys.argv[1:])))
    except DelegationError as error:
        print(error)
        sys.exit(1)
