"""Measures whose line blame says each is: blame.py CAIRN REPOSITORY... [--commits N] [--git-ai PATH] [--at-least SHARE]

A repository's last commits are replayed as an agent's turns, and every seventh as a person's. Git's own blame of that
history says who wrote each line: either plain, or with `-w -M -C`, since a moved line may be called either's. So may
one that a commit has only rewrapped or punctuated anew, except with --strict. Then git and a formatter rewrite it all,
and each line must keep its author. Blank lines are not counted. It needs ruff, prettier and rustfmt on the path.
"""

import argparse
import difflib
import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

PERSON = "person"
# It stands for any commit that is no turn's.
GIT = "git"
FORMATTERS = {
    ".py": "ruff format --quiet --no-cache --isolated --line-length 60",
    ".js": "prettier --write --no-config --log-level silent --print-width 60",
    ".rs": "rustfmt --edition 2021 --config-path /dev/null --config max_width=60",
}
HEADERS = {".py": "# Upstream's header\n", ".js": "// Upstream's header\n", ".rs": "// Upstream's header\n"}

# Each line of a file, with those who may be said to have written it.
Truth = list[tuple[str, frozenset[str]]]


class Project:
    """A repository in a home of its own, in which cairn watches."""

    def __init__(self, program: str, home: Path) -> None:
        self.program, self.home, self.top = program, home, home / "project"
        self.top.mkdir()
        self.environment = os.environ | {"HOME": str(home), "RUSTUP_HOME": str(Path.home() / ".rustup")}
        self.environment |= {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}

    def run(self, *words: str, given: str = "", must_pass: bool = True) -> bytes:
        options: dict[str, Any] = {"cwd": self.top, "env": self.environment, "capture_output": True, "timeout": 300}
        done = subprocess.run(words, check=False, input=given.encode(), **options)
        if must_pass and done.returncode != 0:
            raise SystemExit(f"{' '.join(words)}: {done.stderr.decode()}{done.stdout.decode()}")
        return bytes(done.stdout)

    def git(self, *words: str) -> str:
        return self.run("git", *words).decode(errors="replace").strip()

    def lines(self, name: str) -> list[str]:
        return (self.top / name).read_bytes().decode(errors="replace").removesuffix("\n").split("\n")

    def write(self, name: str, content: bytes | None) -> None:
        path = self.top / name
        path.unlink(missing_ok=True)
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def start(self) -> None:
        self.run(self.program, "checkpoint")

    def stop(self) -> None:
        pass

    def hook(self, event: str, **fields: Any) -> None:
        payload = {"session_id": "one", "cwd": str(self.top), "hook_event_name": event} | fields
        self.run(self.program, "hook", "claude", given=json.dumps(payload))

    def turn(self, name: str, command: str, files: list[str], work: Callable[[], object]) -> None:
        """An agent's turn, in which one command changes these files."""
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": name}
        self.hook("UserPromptSubmit", prompt=f"Make the change {name}")
        self.hook("PreToolUse", **call)
        work()
        self.hook("PostToolUse", tool_response={"stdout": "".join(f"wrote {file}\n" for file in files)}, **call)
        self.hook("Stop", last_assistant_message="Done.")

    def look(self, files: list[str]) -> None:
        """The person has changed these files, and goes on to ask the agent something."""
        self.hook("UserPromptSubmit", prompt="What does this project do?")
        self.hook("Stop", last_assistant_message="Much.")

    def undo_and_redo(self) -> None:
        self.run(self.program, "undo", "--all", must_pass=False)
        self.run(self.program, "redo")

    def expire(self) -> None:
        self.run(self.program, "config", "set", "checkpoint_turn_ttl", "1s")
        time.sleep(2)
        self.run(self.program, "vacuum")
        assert json.loads(self.run(self.program, "timeline", "--json"))["turns"] == []

    def authors(self, name: str) -> dict[int, str]:
        blamed = json.loads(self.run(self.program, "blame", name, "--json"))
        turns = {it["turn"]: it["label"].split()[-1] if it["kind"] == "agent" else PERSON for it in blamed["turns"]}
        runs = ((it, turns.get(it.get("turn"), GIT if "commit" in it else "")) for it in blamed["lines"])
        return {line: author for it, author in runs for line in range(it["line"], it["end_line"] + 1)}


class WithGitAi(Project):
    """The same with git-ai, to which each turn is a conversation. It has no undo, and keeps its notes for good."""

    def start(self) -> None:
        (self.home / ".git-ai").mkdir()
        settings = {"telemetry_oss": "off", "disable_version_checks": True, "disable_auto_updates": True}
        settings |= {"api_base_url": "http://127.0.0.1:1", "prompt_storage": "local", "allow_superuser": True}
        (self.home / ".git-ai/config.json").write_text(json.dumps(settings))
        self.run(self.program, "install-hooks")
        self.run(self.program, "bg", "start")

    def stop(self) -> None:
        self.run(self.program, "bg", "shutdown", must_pass=False)

    def git(self, *words: str) -> str:
        output = super().git(*words)
        if words[0] in ("commit", "rebase", "reset", "stash", "switch") and (self.home / ".git-ai").exists():
            self.run(self.program, "await", must_pass=False)
        return output

    def report(self, **fields: Any) -> None:
        payload = json.dumps({"repo_working_dir": str(self.top)} | fields)
        self.run(self.program, "checkpoint", "agent-v1", "--hook-input", "stdin", given=payload)
        self.run(self.program, "await", must_pass=False)

    def turn(self, name: str, command: str, files: list[str], work: Callable[[], object]) -> None:
        self.report(type="human", will_edit_filepaths=files)
        work()
        self.report(type="ai_agent", edited_filepaths=files, agent_name="agent", model="model", conversation_id=name)

    def look(self, files: list[str]) -> None:
        pass

    def undo_and_redo(self) -> None:
        pass

    def expire(self) -> None:
        pass

    def authors(self, name: str) -> dict[int, str]:
        blamed = json.loads(self.run(self.program, "blame", "--json", name, must_pass=False) or '{"lines":{}}')
        authors: dict[int, str] = dict.fromkeys(range(1, len(self.lines(name)) + 1), PERSON)
        for span, key in blamed["lines"].items():
            if agent := blamed["prompts"].get(key):
                first, _, last = span.partition("-")
                authors |= dict.fromkeys(range(int(first), int(last or first) + 1), agent["agent_id"]["id"])
        return authors


def words(lines: list[str]) -> list[tuple[int, str]]:
    return [(at, word) for at, text in enumerate(lines) for word in re.findall(r"\w+", text)]


def reformatted(truth: Truth, lines: list[str], formatter: str) -> Truth:
    """A line is of those who wrote its words. One with none may go with the lines around it."""
    old, new = words([text for text, _ in truth]), words(lines)
    matcher = difflib.SequenceMatcher(None, [word for _, word in old], [word for _, word in new], autojunk=False)
    sources, matched = defaultdict(set), Counter[int]()
    for start, new_start, size in matcher.get_matching_blocks():
        for offset in range(size):
            sources[new[new_start + offset][0]].add(old[start + offset][0])
            matched[new[new_start + offset][0]] += 1
    result: Truth = []
    counts, last = Counter(at for at, _ in new), 0
    for at, text in enumerate(lines):
        if counts[at] == 0:
            following = next((min(sources[later]) for later in range(at, len(lines)) if sources[later]), len(truth) - 1)
            opener = next((it for it in range(at - 1, -1, -1) if indent(lines[it]) <= indent(text)), 0)
            authors = {author for _, own in truth[last : following + 1] for author in own}
            authors |= result[opener][1] if result else set()
        else:
            authors = {author for source in sources[at] for author in truth[source][1]}
            last = max(sources[at], default=last)
        if matched[at] < counts[at]:
            # The formatter has sorted or respelt some words.
            authors |= {formatter} | {it for was, own in truth if was.split() == text.split() for it in own}
        result.append((text, frozenset(authors)))
    return result


def rewrapped(old: list[str], new: list[str]) -> dict[int, list[int]]:
    """The changed lines whose words stand just so in the lines that they replace, each with those lines."""
    sources: dict[int, list[int]] = defaultdict(list)
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if change != "replace":
            continue
        was, now = words(old[start:end]), words(new[new_start:new_end])
        matcher = difflib.SequenceMatcher(None, [word for _, word in was], [word for _, word in now], autojunk=False)
        for first, new_first, size in matcher.get_matching_blocks():
            # Only whole lines count, on both sides.
            pairs = [(was[first + it][0], now[new_first + it][0]) for it in range(size)]
            cut_old = {at for at, _ in was[:first][-1:] + was[first + size :][:1]}
            cut_new = {at for at, _ in now[:new_first][-1:] + now[new_first + size :][:1]}
            cut_new |= {to for at, to in pairs if at in cut_old}
            whole = [(at, to) for at, to in pairs if to not in cut_new]
            if not whole:
                continue
            # Its brackets may have got lines of their own.
            top = max((at + 1 for at, _ in now if at < whole[0][1]), default=0)
            bottom = min((at for at, _ in now if at > whole[-1][1]), default=new_end - new_start)
            for to in range(top, bottom):
                own = [at for at, it in whole if it == to] or [at for at, _ in whole]
                sources[new_start + to] += [start + at for at in own]
    return sources


def indent(text: str) -> int:
    return len(text) - len(text.lstrip()) if text.strip() else 1000


class History:
    def __init__(self, project: Project, source: Path, count: int, is_strict: bool) -> None:
        self.project, self.random, self.is_strict = project, random.Random(0), is_strict
        self.known: dict[tuple[str, str], list[frozenset[str]]] = {}
        self.rewrapped: dict[tuple[str, str], dict[int, list[int]]] = {}
        self.truths: dict[str, Truth] = {}
        self.owners: dict[str, str] = {}
        project.git("init", "--quiet", "--initial-branch=work")
        found = project.git("-C", str(source), "rev-parse", "--path-format=absolute", "--git-common-dir", "HEAD")
        directory, tip = found.splitlines()
        (project.top / ".git/objects/info/alternates").write_text(f"{directory}/objects\n")
        self.commits = project.git("rev-list", "--first-parent", f"--max-count={count + 1}", tip).split()[::-1]
        project.git("reset", "--quiet", "--hard", self.commits[0])
        project.git("branch", "upstream")

    def commit(self, owner: str, *flags: str) -> None:
        self.project.git("add", "--all")
        self.project.git("commit", "--quiet", "--allow-empty", "--message", owner, *flags)
        self.owners[self.project.git("rev-parse", "HEAD")] = owner

    def changes(self, number: int) -> dict[str, bytes | None]:
        """The plain files that a commit changes."""
        fields = self.project.git("diff-tree", "-r", "-z", *self.commits[number - 1 : number + 1]).split("\0")
        rows = ((name, row.split()) for row, name in zip(fields[::2], fields[1::2], strict=False))
        plain = [(name, row) for name, row in rows if {row[0][1:3], row[1][:2]} <= {"00", "10"}]
        return {
            name: None if row[4] == "D" else self.project.run("git", "cat-file", "blob", row[3]) for name, row in plain
        }

    def replay(self) -> None:
        project = self.project
        for number in range(1, len(self.commits)):
            files, owner = self.changes(number), PERSON if number % 7 == 0 else f"#{number}"

            def work(files: dict[str, bytes | None] = files) -> None:
                for name, content in sorted(files.items(), key=lambda file: file[1] is not None):
                    project.write(name, content)

            if owner == PERSON:
                work()
                project.look(list(files))
            else:
                project.turn(owner, "./generate", list(files), work)
            self.stir(owner, list(files))

    def stir(self, owner: str, files: list[str]) -> None:
        """Commits the last change, at times after something that takes its lines away and back."""
        project, mishap = self.project, self.random.randrange(10)
        if mishap == 0 and project.git("status", "--porcelain"):
            project.git("stash", "--include-untracked")
            project.look(files)
            project.git("stash", "pop")
            project.look(files)
        elif mishap == 1 and owner != PERSON and files:
            project.undo_and_redo()
        self.commit(owner)
        if mishap == 2:
            self.commit(owner, "--amend", "--date=2020-01-01")
        elif mishap == 3:
            for branch in ("upstream", "work"):
                project.git("switch", branch)
                project.look([])

    def blame(self, name: str, tip: str, *flags: str) -> list[tuple[str, str, int]]:
        """For each line: its commit, and its file and number there."""
        since = f"upstream..{tip}"
        text = self.project.git("-c", "core.quotepath=off", "blame", "--line-porcelain", *flags, since, "--", name)
        found = re.findall(r"^([0-9a-f]{40}) (\d+) .*?^filename ([^\n]*)", text, re.MULTILINE | re.DOTALL)
        return [(commit, file, int(number) - 1) for commit, number, file in found]

    def authors(self, name: str, tip: str) -> list[frozenset[str]]:
        """Those who may be said to have written each line of a file, as a commit has it."""
        if (name, tip) not in self.known:
            origins = zip(*(self.blame(name, tip, *flags) for flags in ([], ["-w", "-M", "-C"])), strict=True)
            self.known[name, tip] = [self.writers(*plain) | self.writers(*moved) for plain, moved in origins]
        return self.known[name, tip]

    def writers(self, commit: str, name: str, number: int) -> frozenset[str]:
        own = frozenset([self.owners.get(commit, GIT)])
        if self.is_strict or commit not in self.owners:
            return own
        if (name, commit) not in self.rewrapped:
            self.rewrapped[name, commit] = rewrapped(*(self.lines_at(it, name) for it in (f"{commit}^", commit)))
        sources = self.rewrapped[name, commit].get(number, [])
        if sources and self.project.git("rev-parse", f"{commit}^") == self.commits[0]:
            return own | {GIT}
        return own.union(*(self.authors(name, f"{commit}^")[source] for source in sources))

    def lines_at(self, commit: str, name: str) -> list[str]:
        text = self.project.run("git", "cat-file", "blob", f"{commit}:{name}", must_pass=False)
        return text.decode(errors="replace").split("\n")

    def find_truths(self) -> None:
        project = self.project
        for row in project.git("diff", "--numstat", "--no-renames", "--diff-filter=d", "-z", "upstream").split("\0"):
            added, _, name = row.split("\t", 2) if row else ("-", "", "")
            if added == "-" or not (project.top / name).read_bytes().strip():
                continue
            self.truths[name] = list(zip(project.lines(name), self.authors(name, "HEAD"), strict=True))

    def sources(self) -> list[str]:
        return [name for name in self.truths if Path(name).suffix in FORMATTERS]

    def squash_and_rebase(self) -> None:
        """Upstream has put a header in some files meanwhile."""
        project = self.project
        project.git("reset", "--soft", "upstream")
        self.commit("squashed")
        elsewhere = ["-C", str(project.home / "upstream")]
        project.git("worktree", "add", elsewhere[1], "upstream")
        for name in self.sources():
            path, header = project.home / "upstream" / name, HEADERS[Path(name).suffix]
            if path.exists() and path.read_text().split("\n")[:4] == project.lines(name)[:4]:
                path.write_text(header + path.read_text())
                self.truths[name].insert(0, (header.strip(), frozenset([GIT])))
        project.git(*elsewhere, "commit", "--all", "--allow-empty", "--message", "Headers")
        project.turn("rebase", "git rebase upstream", [], lambda: project.git("rebase", "upstream"))

    def rename_and_move(self) -> None:
        project, names = self.project, self.sources()
        renamed = {name: str(Path(name).with_stem(Path(name).stem + "_moved")) for name in names[::3]}
        for old, new in renamed.items():
            self.truths[new] = self.truths.pop(old)
        files = [*renamed, *renamed.values()]
        project.turn(
            "rename", "./rename", files, lambda: [(project.top / a).rename(project.top / b) for a, b in renamed.items()]
        )
        self.commit("rename")
        names = self.sources()
        for name in names:
            truth = self.truths[name]
            starts = [at for at in range(1, len(truth)) if not truth[at - 1][0] and re.match(r"\w", truth[at][0])]
            blocks = [(a, b) for a, b in pairwise(starts) if b - a > 4]
            if blocks:
                start, end = self.random.choice(blocks)
                block, target = truth[start:end], self.random.choice([it for it in names if it[-3:] == name[-3:]])
                del truth[start:end]
                self.truths[target].extend(block)

        def move() -> None:
            for name in names:
                project.write(name, "".join(text + "\n" for text, _ in self.truths[name]).encode())

        project.turn("move", "./move", names, move)
        self.commit("move")

    def format(self) -> None:
        project, names = self.project, self.sources()

        def work() -> None:
            for name in names:
                project.run(*FORMATTERS[Path(name).suffix].split(), name, must_pass=False)

        project.turn("format", "./format", names, work)
        self.commit("format")
        for name in names:
            self.truths[name] = reformatted(self.truths[name], project.lines(name), "format")

    def stages(self) -> Iterator[str]:
        self.replay()
        self.find_truths()
        yield "replayed"
        self.squash_and_rebase()
        yield "squashed and rebased"
        self.rename_and_move()
        yield "renamed and moved"
        self.format()
        yield "formatted"
        self.project.expire()
        yield "expired"

    def score(self, is_verbose: bool) -> Counter[str]:
        """Of the lines that a turn or the person wrote, the right ones. Of all, those that name a wrong turn."""
        score = Counter[str]()
        for name, truth in self.truths.items():
            assert [text for text, _ in truth] == self.project.lines(name), name
            authors = self.project.authors(name)
            for number, (text, own) in enumerate(truth, 1):
                author, kind = authors.get(number, ""), "old" if GIT in own else "new"
                if text.strip():
                    score.update([kind] + [f"right {kind}"] * (author in own))
                    score["wrong"] += author not in own | {PERSON, GIT, ""}
                    if is_verbose and author not in own:
                        print(f"  {name}:{number}: {author or 'nobody'}, not {' or '.join(sorted(own))}: {text[:80]}")
        return score


def shares(score: Counter[str]) -> str:
    right, wrong = score["right new"] / score["new"], score["wrong"] / score["new"]
    older = score["right old"] / max(score["old"], 1)
    new = f"{score['new']:6} lines, {right:7.2%} right, {wrong:6.2%} to a wrong turn"
    return f"{new}; {older:7.2%} of {score['old']} older ones to git"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cairn", type=Path)
    parser.add_argument("repositories", type=Path, nargs="+")
    parser.add_argument("--commits", type=int, default=150)
    parser.add_argument("--git-ai", type=Path, help="measure this in place of cairn")
    parser.add_argument("--at-least", type=float, default=0.0)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for source in arguments.repositories:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            kind = WithGitAi if arguments.git_ai else Project
            project = kind(str((arguments.git_ai or arguments.cairn).resolve()), Path(home).resolve())
            history = History(project, source.resolve(), arguments.commits, arguments.strict)
            try:
                project.start()
                for stage in history.stages():
                    totals[stage] += (score := history.score(arguments.verbose))
                    print(f"{source}, {stage + ':':21} {shares(score)}", flush=True)
            finally:
                project.stop()
    for stage, score in totals.items():
        print(f"all, {stage + ':':21} {shares(score)}")
    if any(score["right new"] < arguments.at_least * score["new"] for score in totals.values()):
        raise SystemExit(f"under {arguments.at_least:.1%} of the lines are right")


if __name__ == "__main__":
    main()
