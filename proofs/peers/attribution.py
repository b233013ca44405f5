"""Measures whose change undo takes back: attribution.py CAIRN [--count N] [--first SEED] [--held-back] [--at-least SHARE]

Real programs run as the commands of two agents, while a person saves files. Each history is made up from its seed. The
three work on files of their own, so the generator knows who wrote what, and the commands are not told. It needs the
programs of programs.py on the path.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from programs import HELD_BACK, TUNED, Program, project_files

TURNS = 6
# cairn takes a command for too short for a person below 1.5 s. A save that lasts until here is clearly beyond that.
LONG = 1.8

# The person's. They are of the kinds that the agents' programs also write, and the first half are committed.
SAVED = [f"mine/{name}.{kind}" for name in ("old", "new") for kind in ("md", "py", "js", "txt", "rs")]

Files = dict[str, bytes]


class Company(Enum):
    NONE = "no concurrent edit"
    BETWEEN = "a save between tools"
    DURING = "a save during a command"
    AGENT = "another conversation's command"


@dataclass
class Step:
    command: str
    seconds: float
    changed: set[str]


@dataclass
class Turn:
    label: str
    company: Company
    steps: list[Step] = field(default_factory=list)
    # Each file that someone else changed meanwhile, and the step during which they did.
    others: dict[str, Step | None] = field(default_factory=dict)


class History:
    def __init__(self, cairn: str, home: Path, seed: int, programs: list[Program]) -> None:
        self.cairn, self.top, self.random, self.programs = cairn, home / "project", random.Random(seed), programs
        self.environment = os.environ | {"HOME": str(home), "npm_config_offline": "true", "UV_OFFLINE": "1"}
        self.environment |= {name: str(Path.home() / f".{name[:-5].lower()}") for name in ("CARGO_HOME", "RUSTUP_HOME")}
        self.environment |= {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        for name, text in project_files().items():
            self.write(name, text)
        for name in SAVED[: len(SAVED) // 2]:
            self.save(name)
        self.shell("git init -q && git add -A && git commit -qm Start")
        self.run("init", "claude")
        self.hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]

    def write(self, name: str, text: str) -> None:
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        (self.top / name).write_text(text)

    def shell(self, command: str, given: str = "") -> subprocess.CompletedProcess[str]:
        options: dict[str, Any] = {"cwd": self.top, "env": self.environment, "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", command], check=False, input=given, timeout=120, **options)

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.shell(" ".join([self.cairn, *arguments, "--json"]))

    def files(self) -> Files:
        """Those that git sees."""
        names = self.shell("git ls-files -z --cached --others --exclude-standard").stdout.split("\0")
        return {name: (self.top / name).read_bytes() for name in names if (self.top / name).is_file()}

    def fire(self, conversation: str, event: str, **fields: Any) -> None:
        payload = {"session_id": conversation, "cwd": str(self.top), "hook_event_name": event} | fields
        self.shell(self.hooks[event][0]["hooks"][0]["command"], json.dumps(payload))

    def begin(self, conversation: str, command: str) -> dict[str, Any]:
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": uuid.uuid4().hex}
        self.fire(conversation, "PreToolUse", **call)
        return call

    def end(self, conversation: str, call: dict[str, Any], done: subprocess.CompletedProcess[str], took: float) -> None:
        response = {"stdout": done.stdout, "stderr": done.stderr}
        self.fire(conversation, "PostToolUse", **call, tool_response=response, duration_ms=int(took * 1000))

    def save(self, name: str | None = None) -> str:
        name = name or self.random.choice(SAVED)
        self.write(name, f"{'#' if name.endswith('.py') else '//'} {uuid.uuid4().hex}\n")
        return name

    def command(self, turn: Turn, program: Program) -> None:
        """Its changes are those that no one else made meanwhile."""
        before, step = self.files(), Step(program.command, 0, set())
        call, began = self.begin("one", program.command), time.monotonic()
        other = None
        if turn.company == Company.AGENT:
            name = f"theirs/{uuid.uuid4().hex[:6]}.txt"
            command = self.random.choice([f"echo x > {name}", f"python3 -c \"open('{name}', 'w').write('x')\""])
            other = self.begin("two", command), self.shell(command)
            turn.others[name] = step
        done = self.shell(program.command)
        assert done.returncode in program.statuses, f"{program.command}: {done.stdout}{done.stderr}"
        if turn.company == Company.DURING:
            # A save falls within a command mostly when that is slow, as it is on a project of a real size.
            time.sleep(LONG / 2)
            turn.others[self.save()] = step
            time.sleep(LONG / 2)
        step.seconds = time.monotonic() - began
        if other:
            self.end("two", *other, step.seconds)
        self.end("one", call, done, step.seconds)
        step.changed = differences(before, self.files()) - turn.others.keys()
        turn.steps.append(step)

    def turn(self, number: int) -> Turn:
        turn = Turn(f"turn {number}", self.random.choice([Company.NONE] * 3 + list(Company)[1:]))
        self.fire("one", "UserPromptSubmit", prompt=turn.label)
        self.fire("two", "UserPromptSubmit", prompt="elsewhere")
        for program in self.random.sample(self.programs, self.random.randint(1, 3)):
            self.command(turn, program)
            if turn.company == Company.BETWEEN:
                turn.others[self.save()] = None
        for conversation in ("one", "two"):
            self.fire(conversation, "Stop")
        return turn

    def judge(self, turn: Turn, before: Files, tally: Counter[str], findings: list[str]) -> None:
        own, after = differences(before, self.files()) - turn.others.keys(), self.files()
        if not own:
            return
        numbers = [it["turn"] for it in json.loads(self.run("timeline").stdout)["turns"] if it["label"] == turn.label]
        status = self.run("undo", str(numbers[0])).returncode if numbers else 0
        now, commands = self.files(), "; ".join(step.command for step in turn.steps)
        stays = own & differences(before, now)
        tally["turns"] += 1
        tally["changes of others"] += len(turn.others)
        for name in turn.others.keys() & differences(after, now):
            step = turn.others[name]
            # A linter may rewrite any source file in any way, so nothing tells a save in its first seconds from a fix.
            is_like_fix = step and "--fix" in step.command and name.startswith("mine/old")
            tally["taken for a fix" if is_like_fix else "taken back"] += 1
            findings.append(f"took back {name} ({turn.company.value}): {step.command if step else commands}")
        if stays and status == 0:
            tally["stays with exit 0"] += 1
            findings.append(f"left {sorted(stays)} with exit 0: {commands}")
        if turn.company == Company.NONE:
            tally["alone"] += 1
            tally["alone and whole"] += status == 0 and not stays
            if status:
                slow = [f"{step.command} ({step.seconds:.1f} s)" for step in turn.steps if step.changed & stays]
                findings.append(f"exit {status} about {sorted(stays)}: {'; '.join(slow) or commands}")


def differences(one: Files, other: Files) -> set[str]:
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}


def play(cairn: str, seed: int, programs: list[Program]) -> tuple[Counter[str], list[str]]:
    tally: Counter[str] = Counter()
    findings: list[str] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        history = History(cairn, Path(home).resolve(), seed, programs)
        for number in range(TURNS):
            before = history.files()
            history.judge(history.turn(number), before, tally, findings)
            history.shell("git reset -q --hard $(git rev-list --max-parents=0 HEAD) && git clean -qfd")
    return tally, [f"seed {seed}: {finding}" for finding in findings]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cairn", type=os.path.abspath)
    parser.add_argument("--count", type=int, default=4)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--held-back", action="store_true")
    parser.add_argument("--at-least", type=float, default=0.95, help="of the lone turns, undone whole")
    options = parser.parse_args()
    programs, total = HELD_BACK if options.held_back else TUNED, Counter[str]()
    seeds = range(options.first, options.first + options.count)
    with ThreadPoolExecutor(2) as pool:
        for tally, findings in pool.map(lambda seed: play(options.cairn, seed, programs), seeds):
            total += tally
            print(*findings, sep="\n", end="\n" if findings else "")
    print(f"{total['turns']} turns that changed something")
    print(f"others' changes taken back with no question: {total['taken back']} of {total['changes of others']}")
    print(f"besides, saves that were taken for a linter's fix: {total['taken for a fix']}")
    print(f"turns with a change that stays while undo exits with 0: {total['stays with exit 0']}")
    print(
        f"turns with no concurrent edit, undone whole with no question: {total['alone and whole']} of {total['alone']}"
    )
    assert total["alone"] and total["changes of others"], "too few histories to measure"
    assert not total["taken back"] and not total["stays with exit 0"]
    assert total["alone and whole"] >= options.at_least * total["alone"]


if __name__ == "__main__":
    main()
