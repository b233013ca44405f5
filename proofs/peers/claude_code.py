"""Undo must take back what the real Claude Code did, and nothing else: claude_code.py [SCENARIO...]

Claude Code talks to a scripted model. It needs `cairn` and `claude` on the path.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agents import PROMPT, Machine, claude, new_machine
from scripted_model import Call, Model

PATIENCE = 60
Script = list[Call | Callable[[], object]]


class PromptedModel(Model):
    """Has a script for each prompt, and follows that of a conversation's newest. A function in it is waited for."""

    def __init__(self) -> None:
        super().__init__([])
        self.scripts: dict[str, Script] = {}

    def next_call(self, request: Any) -> Call | None:
        steps: Script = []
        for content in (message["content"] for message in request["messages"] if message["role"] == "user"):
            for text in [content] if isinstance(content, str) else [block.get("text", "") for block in content]:
                steps = self.scripts.get(text.strip(), steps)
        while steps:
            step = steps.pop(0)
            if isinstance(step, tuple):
                return step
            step()
        return None


class Conversation:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.input, self.output = process.stdin, process.stdout

    def send(self, **message: Any) -> None:
        print(json.dumps(message), file=self.input, flush=True)

    def start(self, prompt: str) -> None:
        self.send(type="user", message={"role": "user", "content": prompt})

    def interrupt(self) -> None:
        self.send(type="control_request", request_id="escape", request={"subtype": "interrupt"})

    def finish(self) -> list[Any]:
        """Waits until Claude stops, and returns the results of the tools that failed."""
        failures: list[Any] = []
        for event in map(json.loads, self.output):
            if event["type"] == "result":
                return failures
            if event["type"] == "user" and isinstance(blocks := event["message"]["content"], list):
                failures += [block["content"] for block in blocks if block.get("is_error")]
        raise AssertionError("Claude Code ended in the middle of a turn")

    def ask(self, prompt: str) -> None:
        self.start(prompt)
        assert not (failures := self.finish()), failures


@contextmanager
def conversation(machine: Machine, model: Model) -> Iterator[Conversation]:
    command = [word for word in claude(machine, model.url, uses_plugin=False) if word != PROMPT]
    command += ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    environment, pipe = {**machine.environment, "PWD": str(machine.project)}, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=machine.project, env=environment, text=True) as process:
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            yield Conversation(process)
            process.communicate()
        finally:
            watchdog.cancel()
            process.terminate()


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def bash(command: str) -> Call:
    return "Bash", {"command": command}


def write(file: Path) -> Call:
    return "Write", {"file_path": str(file), "content": "new\n"}


def check_turns(machine: Machine, expected: dict[str, list[str]]) -> dict[str, int]:
    """Checks that the timeline has just these turns of Claude's, with these files. Returns their numbers."""
    turns = json.loads(machine.run("cairn", "timeline", "--json"))["turns"]
    assert all((turn["kind"], turn.get("client")) == ("agent", "claude") for turn in turns), turns
    seen = [(turn.get("label", ""), sorted(change["path"] for change in turn["changes"])) for turn in turns]
    assert sorted(seen) == sorted(expected.items()), turns
    return {turn["label"]: turn["turn"] for turn in turns}


def interrupt(machine: Machine, model: PromptedModel) -> None:
    good, fixtures = machine.project / "good.txt", machine.project / "fixtures"
    model.scripts = {"Do some good": [write(good)], "Tidy up": [bash("rm -r fixtures; sleep 30")]}
    with conversation(machine, model) as agent:
        agent.ask("Do some good")
        agent.start("Tidy up")
        wait_until(lambda: not fixtures.exists())
        agent.interrupt()
        assert agent.finish(), "the command was not interrupted"
        machine.run("cairn", "undo")
        assert good.exists(), "undo took back the good turn"
        assert (fixtures / "users.csv").read_text() == "ada\n"


def worktree(machine: Machine, model: PromptedModel) -> None:
    good, draft = machine.project / "good.txt", machine.project / ".claude/worktrees/trial/draft.txt"
    was_written: list[bool] = []
    model.scripts["Do some good"] = [write(good)]
    model.scripts["Try it in a worktree, then undo"] = [
        ("EnterWorktree", {"name": "trial"}),
        write(draft),
        lambda: was_written.append(draft.exists()),
        ("mcp__cairn__timeline_undo", {}),
    ]
    with conversation(machine, model) as agent:
        agent.ask("Do some good")
        agent.ask("Try it in a worktree, then undo")
    assert was_written == [True]
    assert good.exists(), "undo took back a turn in the main checkout"
    assert not draft.exists() and (draft.parent / "app.toml").exists(), "undo did not take back just the edit"


def subagent(machine: Machine, model: PromptedModel) -> None:
    notes, has_stopped = machine.project / "notes.txt", threading.Event()
    task = {"description": "Notes", "prompt": "Write the notes", "run_in_background": True}
    model.scripts = {"Have notes written": [("Agent", task)], "Write the notes": [has_stopped.wait, write(notes)]}
    with conversation(machine, model) as agent:
        agent.ask("Have notes written")
        has_stopped.set()
        # The subagent's end prompts Claude again.
        assert not agent.finish() and notes.exists()
    check_turns(machine, {"Have notes written": ["notes.txt"]})
    machine.run("cairn", "undo")
    assert machine.run("git", "status", "--porcelain") == ""


def release_together(pipes: list[Path]) -> None:
    """Waits until each named pipe has a reader, then lets them all go on."""
    writers: dict[Path, int] = {}

    def all_have_readers() -> bool:
        for pipe in pipes - writers.keys():
            with suppress(OSError):
                writers[pipe] = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        return len(writers) == len(pipes)

    wait_until(all_have_readers)
    for writer in writers.values():
        os.close(writer)


def two_conversations(machine: Machine, model: PromptedModel) -> None:
    edits = {"port": "sed -i s/80/8080/ app.toml", "notes": "rm old.txt"}
    starts, ends = ([machine.home / f"{point}-{name}" for name in edits] for point in ("start", "end"))
    for pipe in starts + ends:
        os.mkfifo(pipe)
    for name, edit in edits.items():
        command = f"cat ../start-{name}; {edit}; echo new > {name}.txt; cat ../end-{name}"
        model.scripts[f"See to the {name}"] = [bash(command)]
    with conversation(machine, model) as first, conversation(machine, model) as second:
        first.start("See to the port")
        second.start("See to the notes")
        # Both commands have started before either writes, and both have written before either ends.
        release_together(starts)
        release_together(ends)
        assert not (failures := first.finish() + second.finish()), failures
    status = machine.run("git", "status", "--porcelain").splitlines()
    assert status == [" M app.toml", " D old.txt", "?? notes.txt", "?? port.txt"], status
    files = {"See to the port": ["app.toml", "port.txt"], "See to the notes": ["notes.txt", "old.txt"]}
    machine.run("cairn", "undo", str(check_turns(machine, files)["See to the port"]))
    assert machine.run("git", "status", "--porcelain").splitlines() == [" D old.txt", "?? notes.txt"]


SCENARIOS = {scenario.__name__: scenario for scenario in (interrupt, worktree, subagent, two_conversations)}


def run(name: str) -> None:
    with new_machine() as machine, PromptedModel() as model:
        machine.write("project/fixtures/users.csv", "ada\n")
        machine.run("git", "add", "-A")
        machine.run("git", "-c", "user.name=peers", "-c", "user.email=peers@example.com", "commit", "-qm", "Fixtures")
        machine.run("cairn", "init", "claude")
        SCENARIOS[name](machine, model)
        assert not any(model.scripts.values()), f"Claude stopped early: {model.scripts}"
        model.shutdown()
    print(f"claude, {name.replace('_', ' ')}: undone, and nothing else")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SCENARIOS:
        run(chosen)
