"""A model on loopback that edits app.toml, deletes old.txt by shell, and says that it is done. It speaks four protocols."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PATCH = "*** Begin Patch\n*** Update File: app.toml\n@@\n-port = 80\n+port = 8080\n*** End Patch\n"
Call = tuple[str, Any]


def script(client: str, project: Path) -> list[Call]:
    file, old, new = str(project / "app.toml"), "port = 80", "port = 8080"
    shell = {"command": "rm old.txt", "description": "Delete old.txt"}
    scripts: dict[str, list[Call]] = {
        "claude": [
            ("Read", {"file_path": file}),
            ("Edit", {"file_path": file, "old_string": old, "new_string": new}),
            ("Bash", shell),
        ],
        # Codex offers a server's tools only when they are searched for.
        "codex": [
            ("list_mcp_resources", {"server": "cairn"}),
            ("apply_patch", PATCH),
            ("exec_command", {"cmd": "rm old.txt"}),
        ],
        "copilot": [("edit", {"path": file, "old_str": old, "new_str": new}), ("bash", shell)],
        "gemini": [
            ("replace", {"file_path": file, "instruction": "Set the port", "old_string": old, "new_string": new}),
            ("run_shell_command", shell),
        ],
        "opencode": [
            ("read", {"filePath": file}),
            ("edit", {"filePath": file, "oldString": old, "newString": new}),
            ("bash", shell),
        ],
    }
    return scripts[client]


def responses(call: Call | None, number: int) -> list[Any]:
    item: dict[str, Any] = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done."}],
    }
    if call and isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": call[0], "input": call[1]}
    elif call:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": call[0], "arguments": json.dumps(call[1])}
        if "/" in call[0]:
            item["namespace"], item["name"] = call[0].split("/")
    response = {"id": f"response_{number}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def completions(call: Call | None, number: int) -> list[Any]:
    delta: dict[str, Any] = {"role": "assistant", "content": "Done."}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        delta = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}],
        }
    choices: list[dict[str, Any]] = [
        {"delta": delta, "finish_reason": None},
        {"delta": {}, "finish_reason": "tool_calls" if call else "stop"},
    ]
    chunk = {"id": f"completion_{number}", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return [{**chunk, "choices": [{"index": 0, **choice}]} for choice in choices] + ["[DONE]"]


def gemini(call: Call | None, _number: int) -> list[Any]:
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def messages(call: Call | None, number: int) -> list[Any]:
    block: dict[str, Any] = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


class Model(ThreadingHTTPServer):
    def __init__(self, calls: list[Call]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls = calls
        self.requests: list[str] = []
        self.numbers = itertools.count(1)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, _request: Any) -> Call | None:
        return self.calls.pop(0) if self.calls else None


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        body, model = self.rfile.read(int(self.headers["Content-Length"])).decode(), self.server
        model.requests.append(body)
        request, number = json.loads(body), next(model.numbers)
        # A request without tools asks for a title or the like.
        call = model.next_call(request) if request.get("tools") else None
        protocols = {"/responses": responses, "/completions": completions, "/messages": messages}
        protocol = next((protocols[path] for path in protocols if path in self.path), gemini)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol(call, number):
            if protocol is messages:
                self.wfile.write(f"event: {event['type']}\n".encode())
            self.wfile.write(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())

    def log_message(self, *_: Any) -> None:
        pass
