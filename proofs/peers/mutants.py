"""Scores digests and `cairn connect` on failing test runs of real projects, each with one mutated line.

    mutants.py make DIR [NAME...]
    mutants.py score CAIRN DIR [--held-back] [--verbose] [--only digest|connect]

`make` writes DIR/NAME/tree, passed.log, and for each mutant N.log and N.json: one bug among 20 harmless edits.
`score` replays those logs and runs no tests. The logs hold absolute paths, so do not move DIR.

A digest counts if it has the message and the place of the run's most frequent error. Connect counts if its first
match is within 3 lines of the bug. Some projects are held back: tune on the others, and never read these logs.
"""

import argparse
import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from random import Random

from mutants_edits import Edit, Source, apply, shuffled
from mutants_projects import PROJECTS, Project, environment, fetch
from mutants_runners import RUNNERS, Label, labels, ran_no_tests

BUDGET, LONG = 4096, 10_000
TRIES_PER_MUTANT = 8


class Checkout:
    def __init__(self, project: Project, top: Path) -> None:
        self.project, self.home, self.tree = project, top / project.name, top / project.name / "tree"

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.tree, text=True)

    def labels(self, log: str) -> list[Label]:
        return labels(self.project.runner, log, self.tree, self.git("ls-files").splitlines())

    def sources(self, globs: str, random: Random) -> list[Source]:
        paths = sorted({path for glob in globs.split() for path in self.tree.glob(glob)})
        return [Source(self.tree, path, random) for path in paths]

    @contextmanager
    def edited(self, edits: list[Edit]) -> Iterator[None]:
        try:
            apply(self.tree, edits)
            yield
        finally:
            self.git("checkout", "-q", ".")

    def test(self, edits: list[Edit], timeout: int = 0) -> tuple[int | None, bytes]:
        """The exit status, which is None after a timeout, and the log."""
        with self.edited(edits):
            process = subprocess.Popen(
                ["bash", "-c", self.project.command],
                cwd=self.tree,
                env=environment(self.home),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                log = process.communicate(timeout=timeout or self.project.timeout)[0]
                return process.returncode, log
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return None, b""
            finally:
                # Python would take a file of the same size and second for the same file.
                for path in (self.tree / edit.file for edit in edits):
                    for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
                        cached.unlink()

    def passing(self, kept: list[Edit], new: list[Edit]) -> list[Edit]:
        """Adds those of the new edits that break no test."""
        if self.test(kept + new)[0] == 0:
            return kept + new
        half = len(new) // 2
        return self.passing(self.passing(kept, new[:half]), new[half:]) if half else kept


def harmless(checkout: Checkout, sources: list[Source], random: Random) -> list[Edit]:
    """13 edits of code and 4 comments in the sources, 2 edits of tests, and 1 of documentation."""
    tests = checkout.sources(checkout.project.tests, random)
    documents = checkout.sources("README* Readme.md docs/*.md", random)
    pools = [
        (13, [edit for source in sources for edit in source.refactorings()]),
        (4, [edit for source in sources for edit in source.comments()]),
        (2, [edit for source in tests for edit in source.refactorings()]),
        (1, [edit for source in documents for edit in source.prose()]),
    ]
    streams = [stream for count, pool in pools for stream in [shuffled(pool, random)] * count]
    chosen: list[Edit | None] = [None] * len(streams)
    while None in chosen:
        kept = [edit for edit in chosen if edit]
        for at, stream in enumerate(streams):
            apart = (edit for edit in stream if not any(other and edit.near(other) for other in chosen))
            chosen[at] = chosen[at] or next(apart)
        kept = checkout.passing(kept, [edit for edit in chosen if edit and edit not in kept])
        chosen = [edit if edit in kept else None for edit in chosen]
    return [edit for edit in chosen if edit]


def make(checkout: Checkout) -> None:
    project, home, random = checkout.project, checkout.home, Random(checkout.project.name)
    shutil.rmtree(home, ignore_errors=True)
    fetch(project, checkout.tree)
    status, log = checkout.test([], timeout=300)
    if status != 0:
        raise SystemExit(f"{project.name} fails as it is:\n{log[-3000:].decode(errors='replace')}")
    sources = {
        source.file: source for source in checkout.sources(project.sources, random) if "_test." not in source.file
    }
    sets = [harmless(checkout, list(sources.values()), random) for _ in range(2)]
    (home / "passed.log").write_bytes(checkout.test([])[1])
    # A bug keeps away from the edits, so that a match near it can mean nothing else.
    bugs = shuffled([bug for source in sources.values() for bug in source.bugs()], random)
    seen: list[Edit] = []
    tally: Counter[str] = Counter()
    usable = (
        bug for bug in bugs if not any(map(bug.near, sets[len(seen) % 2] + seen)) and sources[bug.file].parses(bug)
    )
    for bug in islice(usable, project.mutants * TRIES_PER_MUTANT):
        edits = sets[len(seen) % 2]
        status, log = checkout.test([bug, *edits])
        text = log.decode(errors="replace")
        if not status:
            outcome = "survived" if status == 0 else "timed out"
        elif not checkout.labels(text):
            outcome = "had no label"
        elif ran_no_tests(text):
            # At most one mutant in ten may fail to compile or import.
            outcome = "kept unbuilt" if not tally["kept unbuilt"] and project.mutants >= 10 else "dropped unbuilt"
        else:
            outcome = "kept"
        tally[outcome] += 1
        if outcome.startswith("kept"):
            assert all(label.is_in(text) for label in checkout.labels(text)), bug
            above = (edit for edit in edits if edit.file == bug.file and edit.line < bug.line)
            line = bug.line + sum(len(edit.new) - len(edit.old) for edit in above)
            record = {"status": status, "line": line, "mutation": asdict(bug), "edits": list(map(asdict, edits))}
            (home / f"{len(seen)}.log").write_bytes(log)
            (home / f"{len(seen)}.json").write_text(json.dumps(record, indent=1))
            seen.append(bug)
            if len(seen) == project.mutants:
                break
    (home / "tally").write_text(json.dumps(tally))
    print(f"{project.name}:", ", ".join(f"{count} {outcome}" for outcome, count in tally.items()), flush=True)


def claude_code(log: str) -> str:
    """What Claude Code alone sends of a failing command's output."""
    head = log[:30_000]
    return head if len(head) <= 10_000 else f"{head[:5000]}\n{head[-5000:]}"


def score(cairn: Path, checkout: Checkout, only: str | None, verbose: bool) -> Counter[str]:
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, (checkout.home / "tally").open() as lock:
        # Two scorers must not edit one tree at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        checkout.git("checkout", "-q", ".")
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "CAIRN_STORE": f"{scratch}/store", "CAIRN_UPKEEP": "false"}

        def call(*arguments: str, log: Path | None = None, status: int = 0) -> str:
            given = env | {"LOG": str(log), "STATUS": str(status)}
            done = subprocess.run(
                [cairn, *arguments],
                cwd=checkout.tree,
                env=given,
                input=b"",
                capture_output=True,
                check=False,
                timeout=120,
            )
            assert done.returncode == status, done.stderr
            return done.stdout.decode(errors="replace")

        replay = ("run", "--", "sh", "-c", 'cat "$LOG"; exit $STATUS')
        call("init", "claude")
        for path in sorted(checkout.home.glob("[0-9]*.log")):
            record, log = json.loads(path.with_suffix(".json").read_text()), path.read_bytes()
            bug, text = Edit(**record["mutation"]), log.decode(errors="replace")
            wanted, misses = checkout.labels(text), []
            call(*replay, log=checkout.home / "passed.log")
            with checkout.edited([bug, *(Edit(**edit) for edit in record["edits"])]):
                digest = call(*replay, log=path, status=record["status"])
                matches = [] if only == "digest" else json.loads(call("connect", "last-run", "--json"))["matches"]
            file, line = (matches[0]["file"], matches[0]["line"]) if matches else (None, 0)
            shown, alone = (any(label.is_in(sent) for label in wanted) for sent in (digest, claude_code(text)))
            hunk = file == bug.file and abs(line - record["line"]) <= 3
            tally.update({"runs": 1, "digest": shown, "hunk": hunk, "file": file == bug.file})
            if len(log) > BUDGET:
                tally.update({"cut": 1, "cut digest": shown})
            if len(log) > LONG:
                tally.update({"long": 1, "long digest": shown, "long alone": alone})
                tally.update({"digest bytes": len(digest.encode()), "alone bytes": len(claude_code(text).encode())})
            if not shown and only != "connect":
                misses.append(
                    f"digest lacks {wanted[0].file}:{wanted[0].line} {wanted[0].message!r} (1 of {len(wanted)})"
                )
            if not hunk and only != "digest":
                misses.append(f"connect gave {file}:{line}")
            if verbose and misses:
                change = " => ".join(repr("".join(lines).strip()) for lines in (bug.old, bug.new))
                print(f"{path} ({len(log):,} bytes)", f"{bug.file}:{record['line']} {change}", *misses, sep="\n  ")
    return tally


def report(tallies: dict[str, Counter[str]], only: str | None) -> None:
    tables = [
        ("digest", "Digest has the label", {"all logs": ("digest", "runs"), "over 4,096 B": ("cut digest", "cut")}),
        ("connect", "Connect's first match", {"the hunk": ("hunk", "runs"), "the file": ("file", "runs")}),
        ("digest", "Logs over 10,000 B", {"cairn": ("long digest", "long"), "Claude Code": ("long alone", "long")}),
    ]
    for subject, title, columns in tables:
        if only in (None, subject):
            sizes = {"cairn's bytes": "digest bytes", "Claude's bytes": "alone bytes"} if "cairn" in columns else {}
            print(f"\n{title:22}", *(f"{column:>14}" for column in [*columns, *sizes]))
            for name, tally in tallies.items():
                pairs = ((tally[part], tally[whole]) for part, whole in columns.values())
                cells = [f"{part}/{whole} {part / whole:4.0%}" if whole else "-" for part, whole in pairs]
                cells += [f"{tally[size]:,}" for size in sizes.values()]
                print(f"  {name:20}", *(f"{cell:>14}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    maker, scorer = commands.add_parser("make"), commands.add_parser("score")
    maker.add_argument("dir", type=Path)
    maker.add_argument("names", nargs="*", help="projects to make afresh [default: those that are missing]")
    scorer.add_argument("cairn", type=Path)
    scorer.add_argument("dir", type=Path)
    scorer.add_argument("--held-back", action="store_true", help="score the held-back projects instead")
    scorer.add_argument("--verbose", action="store_true", help="list each miss")
    scorer.add_argument("--only", choices=("digest", "connect"))
    options = parser.parse_args()
    checkouts = {project.name: Checkout(project, options.dir.resolve()) for project in PROJECTS}
    made = [name for name, checkout in checkouts.items() if (checkout.home / "tally").exists()]
    if options.command == "make":
        for name in options.names or [name for name in checkouts if name not in made]:
            make(checkouts[name])
        return
    tallies: dict[str, Counter[str]] = defaultdict(Counter, {runner: Counter() for runner in RUNNERS})
    for checkout in (checkouts[name] for name in made):
        if checkout.project.held_back == options.held_back:
            tally = score(options.cairn.resolve(), checkout, options.only, options.verbose)
            tallies[checkout.project.runner].update(tally)
            tallies["total"].update(tally)
    report(tallies, options.only)


if __name__ == "__main__":
    main()
