"""An MCP server with one tool, which gives the value of a variable."""

import json
import os
import sys

TOOL = {
    "name": "lookup",
    "description": "Looks it up.",
    "inputSchema": {"type": "object"},
}
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "own", "version": "0"},
}
RESULTS = {
    "initialize": HELLO,
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": os.environ["OWN_TOKEN"]}]},
}

for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if message["method"] in RESULTS:
            reply["result"] = RESULTS[message["method"]]
        else:
            reply["error"] = {"code": -32601, "message": "no such method"}
        print(json.dumps(reply), flush=True)
