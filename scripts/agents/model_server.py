"""A scripted stand-in for Anthropic's Messages API and OpenAI's Responses API, on loopback.

A script is a function from the conversation so far to the model's next move. The APIs are stateless
and every request carries the whole conversation, so a script needs no state either.
"""

from __future__ import annotations

import json
import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    """What the CLI told the model about one tool call."""

    text: str
    is_error: bool


@dataclass(frozen=True)
class Conversation:
    """One request, reduced to what a script or an assertion needs."""

    system: str
    prompt: str
    results: list[ToolResult]
    tools: list[str]
    raw: str


@dataclass(frozen=True)
class Call:
    """Use a tool. One that takes free text, such as a patch, has a string for its arguments."""

    tool: str
    arguments: Mapping[str, object] | str
    namespace: str | None = None


@dataclass(frozen=True)
class Say:
    """End the turn with some text."""

    text: str


@dataclass(frozen=True)
class Refuse:
    """Answer with an API error."""

    status: int
    kind: str
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Stall:
    """Never answer."""


Move = Call | Say | Refuse | Stall
Script = Callable[[Conversation], Move]


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"].endswith("text"))


def _read_messages(request: Json) -> Conversation:
    blocks = [
        block
        for message in request["messages"]
        if message["role"] == "user"
        for block in _blocks(message["content"])
    ]
    return Conversation(
        system=_text(_blocks(request.get("system", ""))),
        prompt=_text(blocks),
        results=[
            ToolResult(_text(_blocks(block.get("content", ""))), bool(block.get("is_error")))
            for block in blocks
            if block["type"] == "tool_result"
        ],
        tools=[tool["name"] for tool in request.get("tools", [])],
        raw=json.dumps(request, ensure_ascii=False),
    )


def _messages_events(model: str, move: Call | Say) -> list[Json]:
    block: Json
    if isinstance(move, Call):
        call_id = f"toolu_{uuid.uuid4().hex}"
        block = {"type": "tool_use", "id": call_id, "name": move.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(move.arguments)}
        stop_reason = "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": move.text}
        stop_reason = "end_turn"
    message: Json = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {"input_tokens": 100, "output_tokens": 0},
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason, "stop_sequence": None},
            "usage": {"output_tokens": 20},
        },
        {"type": "message_stop"},
    ]


def _read_responses(request: Json) -> Conversation:
    items = request["input"]
    outputs = [_text(_blocks(item["output"])) for item in items if "output" in item]
    # This API has no mark for a failed call, so it has to be read from Codex's words.
    success = re.compile(r"^(Process exited with code|Exit code:) 0$|^Success\.", re.MULTILINE)
    tools = [tool for holder in [request, *items] for tool in holder.get("tools") or []]
    tools = [inner for tool in tools for inner in tool.get("tools", [tool])]

    def said_by(role: str) -> str:
        messages = [item.get("content", []) for item in items if item.get("role") == role]
        return "\n".join(_text(_blocks(message)) for message in messages)

    return Conversation(
        system=said_by("developer"),
        prompt=said_by("user"),
        results=[ToolResult(text, not success.search(text)) for text in outputs],
        tools=[tool.get("name", tool["type"]) for tool in tools],
        raw=json.dumps(request, ensure_ascii=False),
    )


def _responses_events(model: str, move: Call | Say) -> list[Json]:
    item: Json
    if isinstance(move, Say):
        content = [{"type": "output_text", "text": move.text}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"call_id": f"call_{uuid.uuid4().hex}", "name": move.tool}
        if move.namespace:
            item["namespace"] = move.namespace
        if isinstance(move.arguments, str):
            item |= {"type": "custom_tool_call", "input": move.arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(move.arguments)}
    response = {"id": f"resp_{uuid.uuid4().hex}", "model": model}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


_APIS = {
    "/v1/messages": (_read_messages, _messages_events),
    "/v1/responses": (_read_responses, _responses_events),
}


@contextmanager
def serve(script: Script) -> Iterator[tuple[str, list[Conversation]]]:
    """Run the server; yield its base URL and the growing list of requests it has had."""
    seen: list[Conversation] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
            api = _APIS.get(self.path.partition("?")[0])
            if api is None:
                self.refuse(Refuse(404, "not_found_error", f"no such path: {self.path}"))
                return
            read, events = api
            request = json.loads(body)
            conversation = read(request)
            seen.append(conversation)
            try:
                move = script(conversation)
            except LookupError as error:
                # A 400 is not retried, so a script that is out of date fails at once.
                print(f"the script has no move: {error!r}", file=sys.stderr)
                move = Refuse(400, "invalid_request_error", f"the script has no move: {error}")
            if isinstance(move, Refuse):
                self.refuse(move)
            elif isinstance(move, Stall):
                with suppress(ConnectionResetError):
                    self.rfile.read()  # Returns when the CLI hangs up.
            else:
                stream = "".join(
                    f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
                    for event in events(request["model"], move)
                )
                self.answer(200, stream, {"Content-Type": "text/event-stream"})

        def refuse(self, move: Refuse) -> None:
            error = {"type": move.kind, "message": move.message, **move.details}
            body = {"type": "error", "error": error}
            headers = {"Content-Type": "application/json", **move.headers}
            self.answer(move.status, json.dumps(body), headers)

        def answer(self, status: int, body: str, headers: Mapping[str, str]) -> None:
            data = body.encode()
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, format: str, *args: object) -> None:
            """Stay quiet: the requests are in `seen`."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
