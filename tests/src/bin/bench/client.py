"""One delegation for each line on stdin; prints its milliseconds."""

import sys
import time

from subagent import BlockingSubagent

with BlockingSubagent() as agents:
    for task in sys.stdin:
        began = time.perf_counter()
        answer = agents.run(task.strip()).text
        print((time.perf_counter() - began) * 1000, answer, flush=True)
