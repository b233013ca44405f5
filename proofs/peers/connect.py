"""Scores `cairn connect` on real bug reports, beside BM25: connect.py CAIRN CLONES REPORTS.jsonl...

Each report has `repo`, `base_commit`, `problem_statement` and `gold_files`, the files that the real fix changed. CLONES holds
a git clone of each repository, as OWNER/NAME. A report counts if every gold file is among the first so many.

BM25 is SQLite's FTS5 over whole files, with the porter tokenizer and any word matching. It is told the language: it gets
only the files with the extension of a gold file. It is scored with test files, and without.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

TOPS = (1, 5, 10)
TEST = re.compile(r"(^|[/_.-])(tests?|testing|specs?)[/_.-]", re.IGNORECASE)
WORD = re.compile(r"\b(?!(?:an?|and|are|as|at|be|by|for|from|i|if|in|is|it|of|on|or|that|the|this|to|with)\b)[a-z0-9]+")


class Checkout:
    """A directory and an FTS5 table that follow a repository from commit to commit."""

    def __init__(self, clone: Path, top: Path) -> None:
        self.clone, self.top = clone, top
        self.blobs: dict[str, str] = {}
        self.rows: dict[str, int | None] = {}
        self.table = sqlite3.connect(":memory:")
        self.table.execute("create virtual table files using fts5(path, body, tokenize='porter')")

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        return subprocess.run(
            ["git", "-C", self.clone, *arguments], input=given, capture_output=True, check=True
        ).stdout

    def move_to(self, commit: str) -> None:
        entries = (
            os.fsdecode(entry).split(None, 3) for entry in self.git("ls-tree", "-rz", commit).split(b"\0") if entry
        )
        blobs = {path: blob for mode, _, blob, path in entries if mode.startswith("100")}
        for path in [path for path, blob in self.blobs.items() if blobs.get(path) != blob]:
            (self.top / path).unlink(missing_ok=True)
            self.table.execute("delete from files where rowid = ?", [self.rows.pop(path, None)])
        subprocess.run(["find", self.top, "-mindepth", "1", "-type", "d", "-empty", "-delete"], check=True)
        new = [path for path, blob in blobs.items() if self.blobs.get(path) != blob]
        contents, at = self.git("cat-file", "--batch", given="".join(f"{blobs[path]}\n" for path in new).encode()), 0
        for path in new:
            start = contents.index(b"\n", at) + 1
            header, at = contents[at:start].split(), start
            # A partial clone lacks the largest files.
            if header[-1] != b"missing":
                at = start + int(header[-1]) + 1
                self.add(path, contents[start : at - 1])
        self.blobs = blobs

    def add(self, path: str, content: bytes) -> None:
        (self.top / path).parent.mkdir(parents=True, exist_ok=True)
        (self.top / path).write_bytes(content)
        if path.isascii() and path.endswith((".py", ".js", ".jsx", ".mjs", ".ts", ".tsx", ".rs", ".go", ".java", ".c")):
            row = [path, content.decode(errors="replace")]
            self.rows[path] = self.table.execute("insert into files values (?, ?)", row).lastrowid

    def bm25(self, report: str, extensions: tuple[str, ...]) -> list[str]:
        words = WORD.findall(report.lower().replace("_", " "))
        query = " OR ".join(f'"{word}"' for word in words[:500])
        rows = self.table.execute("select path from files where files match ? order by rank", [query])
        return [path for (path,) in rows if path.endswith(extensions)]


def connect(cairn: str, home: Path, report: str) -> list[str]:
    (home / "report").write_text(report)
    command = [cairn, "--store", str(home / "store")]
    subprocess.run([*command, "save", "report"], cwd=home, capture_output=True, check=True)
    reply = subprocess.run([*command, "connect", "latest", "code", "--json"], cwd=home, capture_output=True, check=True)
    return [lead["file"] for lead in json.loads(reply.stdout)["matches"]]


def main(cairn: str, clones: Path, reports: list[Path]) -> None:
    for file in reports:
        by_repository, worst_ranks, silent = defaultdict(list), defaultdict(list), 0
        for line in file.read_text().splitlines():
            by_repository[json.loads(line)["repo"]].append(json.loads(line))
        for repository, bugs in by_repository.items():
            with tempfile.TemporaryDirectory() as home:
                Path(home, "code").mkdir()
                checkout = Checkout(clones / repository, Path(home, "code"))
                for bug in bugs:
                    report, gold = bug["problem_statement"], bug["gold_files"]
                    checkout.move_to(bug["base_commit"])
                    plain = checkout.bm25(report, tuple(Path(path).suffix for path in gold))
                    rankings = {
                        "cairn": connect(cairn, Path(home), report),
                        "BM25": plain,
                        "BM25 without tests": [path for path in plain if not TEST.search(path)],
                    }
                    silent += not rankings["cairn"]
                    for name, ranking in rankings.items():
                        ranks = (ranking.index(path) if path in ranking else sys.maxsize for path in gold)
                        worst_ranks[name].append(max(ranks))
        print(f"{file.stem}: {len(worst_ranks['cairn'])} reports, for {silent} of which nothing was likely")
        for name, worst in worst_ranks.items():
            shares = (f"top {top}: {sum(rank < top for rank in worst) / len(worst):.0%}" for top in TOPS)
            print(f"  {name:20}", *shares, sep="  ", flush=True)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]), [Path(path) for path in sys.argv[3:]])
