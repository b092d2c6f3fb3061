"""One delegation for each line on stdin; prints its milliseconds."""

import sys
import time

from openai_codex import ApprovalMode, Codex

with Codex() as codex:
    for task in sys.stdin:
        began = time.perf_counter()
        thread = codex.thread_start(ephemeral=True, approval_mode=ApprovalMode.deny_all)
        answer = thread.run(task.strip()).final_response
        print((time.perf_counter() - began) * 1000, answer, flush=True)
