"""Speaks the Agent Client Protocol for the shell script that is its argument.

$TEST_DIR/acp.json can have it misbehave. All that it is sent goes to $TEST_DIR/acp.log.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PARSE_ERROR = -32700
FOLDER = Path(os.environ["TEST_DIR"])
PLAN_FILE = FOLDER / "acp.json"
PLAN: Json = json.loads(PLAN_FILE.read_text()) if PLAN_FILE.exists() else {}


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive() -> Json:
    line = sys.stdin.readline()
    with (FOLDER / "acp.log").open("a") as log:
        log.write(line)
    message: Json = json.loads(line)
    return message


def update(kind: str, /, **fields: object) -> None:
    params = {"sessionId": "only", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def ask_permissions() -> None:
    kinds = ("allow_always", "allow_once", "reject_once")
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    for number, (kind, path) in enumerate(PLAN.get("asks", [])):
        places = [{"path": os.path.expandvars(path)}] if path else []
        call = {"toolCallId": "call", "kind": kind, "locations": places}
        params = {"sessionId": "only", "toolCall": call, "options": options}
        send(id=f"ask-{number}", method="session/request_permission", params=params)
        receive()


def take_turn(prompt: str) -> Json:
    print("Not JSON, as some agents print.", flush=True)
    update("something_new")
    update("tool_call", toolCallId="call", title=PLAN.get("title", "Run the script"), kind="execute")
    ask_permissions()
    cost = {"amount": PLAN.get("cost", 0.25), "currency": "USD"}
    update("usage_update", used=1, size=2, cost=cost)
    if PLAN.get("is_deaf"):
        sys.stdin.read()
    if PLAN.get("stalls"):
        receive()
        return {"stopReason": "cancelled"}
    subprocess.run(sys.argv[1], input=prompt, text=True, stdout=sys.stderr, check=True)
    return {"stopReason": "end_turn"}


def result_of(method: str, params: Json) -> Json:
    if method == "initialize":
        return {"protocolVersion": 1}
    if method == "session/prompt":
        return take_turn(params["prompt"][0]["text"])
    choices = [{"value": name, "name": name} for name in ("small", "large")]
    model = {"id": "brain", "name": "Model", "category": "model", "type": "select"}
    option = {**model, "currentValue": "small", "options": choices}
    return {"sessionId": "only", "configOptions": [option]}


while True:
    request = receive()
    if error := PLAN.get("errors", {}).get(request["method"]):
        send(id=None if error["code"] == PARSE_ERROR else request["id"], error=error)
    else:
        send(id=request["id"], result=result_of(request["method"], request["params"]))
