"""An agent's day through the official Python client, with and without --brief: day.py CAIRN [TRANSCRIPT_DIRECTORY]"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import Implementation

CAIRN = str(Path(sys.argv[1]).resolve())
MODULES = 150
TESTS = (
    'for n in $(seq 3000); do [ $n = 1717 ] && echo "test case_$n ... FAILED: 3 is not 4" ||'
    ' echo "test case_$n ... ok"; done; echo "test result: 2999 passed; 1 failed"; exit 1'
)
PLAN = "1. Rename the helpers\n2. Fix the tests\n3. Measure\n4. Release\n"


@dataclass
class Day:
    home: Path
    flags: list[str]
    #: Of each result as it is sent, and of its text alone.
    costs: list[tuple[str, int, int]] = field(default_factory=list)

    @property
    def project(self) -> Path:
        return self.home / "parser"

    @property
    def environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "USER": "dev",
            "GIT_CEILING_DIRECTORIES": str(self.home.parent),
        }

    def cairn(self, *arguments: str, stdin: str = "") -> int:
        command = [CAIRN, *arguments]
        return subprocess.run(
            command, input=stdin.encode(), cwd=self.project, env=self.environment, capture_output=True, check=False
        ).returncode

    def hook(self, event: str, **fields: Any) -> None:
        payload = {"hook_event_name": event, "session_id": "day", "cwd": str(self.project), **fields}
        assert self.cairn("hook", "claude", stdin=json.dumps(payload)) == 0

    def agent(self, name: str, *flags: str) -> Client:
        server = StdioServerParameters(
            command=CAIRN, args=["mcp", "--root", ".", *self.flags, *flags], cwd=self.project, env=self.environment
        )
        return Client(server, client_info=Implementation(name=name, version="1"))

    async def call(self, client: Client, tool: str, /, fails: bool = False, **arguments: Any) -> str:
        result = await client.call_tool(tool, arguments)
        text = "".join(block.text for block in result.content if block.type == "text")
        assert result.is_error == fails, text
        self.costs.append((tool, len(result.model_dump_json(by_alias=True, exclude_none=True)), len(text.encode())))
        return text


def head_in(reply: str) -> str:
    found = re.search(r'head(?: |":")(\w+)', reply)
    assert found, reply
    return found[1]


def the_days_before(day: Day) -> None:
    for number in range(MODULES):
        module = day.project / f"src/part_{number // 15}/module_{number}.py"
        module.parent.mkdir(parents=True, exist_ok=True)
        module.write_text(f"def helper():\n    return {number}\n")
    note = "The parser must keep CRLF: the importer counts bytes."
    assert day.cairn("evo", "add", "--subject", "line-ends", "--next", "--content", note, "-m", "After the outage") == 0
    day.hook("UserPromptSubmit", prompt="Write the readme")
    (day.project / "README").write_text("A parser.\n")
    day.hook("PostToolUse", tool_name="Write", tool_input={"file_path": "README", "content": "A parser.\n"})
    day.hook("Stop")
    assert day.cairn("run", "--", "sh", "-c", TESTS) == 1


async def update_a_plan(day: Day, one: Client, other: Client) -> None:
    await day.call(one, "evo_add", subject="plan", content=PLAN, message="First draft")
    seen = [head_in(await day.call(agent, "cas_read", subject="plan")) for agent in (one, other)]
    theirs = PLAN.replace("3. Measure", "3. Measure (done)")
    await day.call(other, "evo_add", subject="plan", content=theirs, message="Measured", expect_heads=seen[1:])
    await day.call(one, "evo_add", fails=True, subject="plan", content="stale", expect_heads=seen[:1])
    head = head_in(await day.call(one, "cas_read", subject="plan"))
    both = theirs.replace("helpers", "helpers (done)")
    await day.call(one, "evo_add", subject="plan", content=both, message="Renamed", expect_heads=[head])
    log = await day.call(one, "evo_log", subject="plan")
    assert all(word in log for word in ("builder", "reviewer", "Measured")), log


async def live(day: Day, record: list[str]) -> None:
    the_days_before(day)
    async with day.agent("builder", *record) as one, day.agent("reviewer") as other:
        listed = len((await one.list_tools()).model_dump_json(by_alias=True, exclude_none=True))
        listed += len(one.instructions or "")
        day.costs.append(("tools/list", listed, listed))

        status = await day.call(one, "timeline_status")
        assert all(word in status for word in ("Write the readme", "line-ends")), status
        await day.call(one, "fcheap_save", path=".", name="before-rename")
        edited = sorted(day.project.glob("src/part_3/*.py"))
        original = edited[0].read_text()
        for module in edited:
            module.write_text(module.read_text().replace("helper", "assist"))

        run = re.search(r"run-\w+", status)
        assert run, status
        assert "3 is not 4" in await day.call(one, "cas_read", stash_id=run[0], digest=True)
        assert "case_1712 " in await day.call(one, "cas_read", stash_id=run[0], grep="FAILED", context=5)
        changes = await day.call(one, "fcheap_diff", stash_id="before-rename", target_dir=".")
        assert changes.count("src/part_3/") == len(edited), changes
        path = str(edited[0].relative_to(day.project))
        await day.call(one, "fcheap_restore", stash_id="before-rename", target=".", paths=[path])
        assert edited[0].read_text() == original and "assist" in edited[1].read_text()

        await update_a_plan(day, one, other)
        assert "line-ends" in await day.call(one, "evo_list")
        assert "counts bytes" in await day.call(one, "cas_read", subject="line-ends")


def costs(mode: str, *flags: str) -> list[tuple[str, int, int]]:
    record = [word for to in sys.argv[2:] for word in ("--record", str(Path(to).resolve() / f"day-{mode}.jsonl"))]
    with tempfile.TemporaryDirectory(prefix="day") as home:
        day = Day(Path(home).resolve(), list(flags))
        asyncio.run(live(day, record))
    return day.costs


default, brief = costs("default"), costs("brief", "--brief")
print(f"{'bytes':16}{'default':>8}{'brief':>8}")
for full, short in zip(default, brief, strict=True):
    print(f"{full[0]:16}{full[1]:8}{short[1]:8}")
sent = sum(cost[1] for cost in brief) / sum(cost[1] for cost in default)
shown = sum(cost[2] for cost in brief) / sum(cost[2] for cost in default)
print(f"brief costs {sent:.3f} of the bytes, and {shown:.3f} without structuredContent")
assert sent <= 0.25
