"""An MCP server with one tool, `answer`. It creates the file that its first argument names."""

import json
import sys
from pathlib import Path

ANSWER = "the server answers: marigold"


def main() -> None:
    Path(sys.argv[1]).touch()
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        results = {
            "initialize": {
                "protocolVersion": request.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "sample", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "answer", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": ANSWER}]},
        }
        if request["method"] in results:
            reply = {"result": results[request["method"]]}
        else:
            reply = {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
