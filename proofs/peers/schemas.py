"""Validates the replies in the transcripts against MCP's JSON Schemas: schemas.py SCHEMA_DIRECTORY"""

import json
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema.validators import validator_for

RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "ping": "EmptyResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "completion/complete": "CompleteResult",
}


@cache
def validator(revision: str, definition: str) -> Any:
    schema = json.loads((Path(sys.argv[1]) / f"{revision}.json").read_text())
    definitions = "$defs" if "$defs" in schema else "definitions"
    return validator_for(schema)(schema | {"$ref": f"#/{definitions}/{definition}"})


def listed(message: Any) -> list[Any]:
    return [item for item in (message if isinstance(message, list) else [message]) if isinstance(item, dict)]


checked: Counter[str] = Counter()
for path in sorted((Path(__file__).parents[2] / "fixtures/transcripts").glob("*.jsonl")):
    negotiated, requests = "2025-11-25", []
    for line in map(json.loads, path.read_text().splitlines()):
        if "send" in line or "send_raw" in line:
            requests = listed(line.get("send"))
        for reply in listed(line.get("expect")):
            request = next((one for one in requests if one.get("id") == reply.get("id")), {})
            negotiated = reply.get("result", {}).get("protocolVersion", negotiated)
            is_modern = "io.modelcontextprotocol/protocolVersion" in json.dumps(request.get("params"))
            revision = "2026-07-28" if is_modern else negotiated
            # JSON-RPC answers an unreadable id with null, which the older schemas do not provide for.
            if reply.get("id", 0) is None and "error" in reply and revision < "2025-11-25":
                reply["id"] = 0
            validator(revision, "JSONRPCMessage").validate(reply)
            if "result" in reply:
                validator(revision, RESULTS[request["method"]] if request else "Result").validate(reply["result"])
            checked[revision] += 1
print("valid replies:", dict(sorted(checked.items())))
assert len(checked) == 5
