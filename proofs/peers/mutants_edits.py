"""Makes one-line bugs and harmless edits in Python, JavaScript, Rust, Go and Java, for mutants.py."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

STRING = r'"(?:\\.|[^"\\\n])*"'
QUOTED = r"'(?:\\.|[^'\\\n])*'"
COMMENT = r"//[^\n]*|/\*.*?\*/"
NOT_CODE = {
    ".py": rf"#[^\n]*|\"\"\".*?\"\"\"|'''.*?'''|{STRING}|{QUOTED}",
    ".js": rf"{COMMENT}|`(?:\\.|[^`\\])*`|{STRING}|{QUOTED}",
    ".rs": rf"{COMMENT}|'(?:\\.|[^'\\])'|\"(?:\\.|[^\"\\])*\"|#\[cfg\(test\)\]\nmod.*",
    ".go": rf"{COMMENT}|`[^`]*`|{STRING}|{QUOTED}",
    ".java": rf"{COMMENT}|{STRING}|{QUOTED}",
}
# What follows a blank line where a definition may go, and two unused definitions.
UNUSED = {
    ".py": (r"def |class ", "_MAX_{0} = {2}\n\n", "def _clamp_{1}(value):\n    return min(value, {2})\n\n"),
    ".js": (
        r"function |class |module\.|/\*\*|test\(|describe\(",
        "const MAX_{0} = {2};\n",
        "function clamp{3}(value) {{\n  return Math.min(value, {2});\n}}\n",
    ),
    ".rs": (
        r"(pub\S* )?fn |impl|///|#\[test",
        "#[allow(dead_code)]\nconst MAX_{0}: usize = {2};\n",
        "#[allow(dead_code)]\nfn clamp_{1}(value: usize) -> usize {{\n    value.min({2})\n}}\n",
    ),
    ".go": (
        r"func |// [A-Z]\w+ ",
        "const max{3} = {2}\n",
        "func over{3}(value int) bool {{\n\treturn value > {2}\n}}\n",
    ),
    ".java": (
        r"    (/\*\*|@Test)",
        "    private static final int MAX_{0} = {2};\n",
        "    private static int clamp{3}(final int value) {{\n        return Math.min(value, {2});\n    }}\n",
    ),
}
FLIPPED = {"==": "!=", "!=": "==", "===": "!==", "!==": "===", "<": ">=", ">": "<=", "<=": ">", ">=": "<"}
FLIPPED |= {"is not": "is", "is": "is not", "not in": "in", "and": "or", "or": "and", "&&": "||", "||": "&&"}
MIRRORED = {"==": "==", "!=": "!=", "===": "===", "!==": "!==", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
BOOLEANS = {"True": "False", "False": "True", "true": "false", "false": "true"}
NOUNS = ("depth", "width", "items", "retries", "length", "entries", "indent", "nesting", "tokens", "size")
REMARKS = ("The order matters here.", "TODO: simplify this.", "Callers rely on this.", "This is the common case.")


@dataclass(frozen=True)
class Edit:
    """Replaces the lines `old`, which start at `line` of the clean file."""

    kind: str
    file: str
    line: int
    old: list[str]
    new: list[str]

    def near(self, other: "Edit") -> bool:
        gap = max(self.line - other.line - len(other.old), other.line - self.line - len(self.old))
        return self.file == other.file and gap < 7


def apply(tree: Path, edits: list[Edit]) -> None:
    for edit in sorted(edits, key=lambda edit: -edit.line):
        lines = (tree / edit.file).read_bytes().decode().split("\n")
        span = slice(edit.line - 1, edit.line - 1 + len(edit.old))
        assert lines[span] == edit.old, edit
        lines[span] = edit.new
        (tree / edit.file).write_bytes("\n".join(lines).encode())


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def blank(match: re.Match[str]) -> str:
    """A one-line string becomes quoted tildes, a longer one only tildes, and a comment spaces."""
    text = match[0]
    if text[0] in "#/":
        return re.sub(r".", " ", text)
    return re.sub(r".", "~", text) if "\n" in text or text[:3] in ('"""', "'''") else f'"{"~" * (len(text) - 2)}"'


class Source:
    """A file's lines, and the same lines with only the code left."""

    def __init__(self, tree: Path, path: Path, random: Random) -> None:
        text = path.read_bytes().decode()
        self.file, self.suffix, self.random = str(path.relative_to(tree)), path.suffix, random
        self.lines = text.split("\n")
        self.code = re.sub(NOT_CODE.get(path.suffix, ".+"), blank, text, flags=re.DOTALL).split("\n")
        self.python = path.suffix == ".py"

    def replace(self, kind: str, pattern: str, new: Callable[[list[str]], str | None]) -> Iterator[Edit]:
        """An edit for each match in indented code. `new` gets the real text of the groups, and replaces the first."""
        for at, (line, code) in enumerate(zip(self.lines, self.code, strict=True)):
            if not re.match(r"\s+(?!def |fn |pub |import |from |use |@|#)\S", code):
                continue
            for match in re.finditer(pattern, code):
                text = new([line[match.start(group) : match.end(group)] for group in range(1, match.re.groups + 1)])
                changed = f"{line[: match.start(1)]}{text}{line[match.end(1) :]}"
                if text is not None and changed != line:
                    yield Edit(kind, self.file, at + 1, [line], changed.split("\n") if changed else [])

    def bugs(self) -> Iterator[Edit]:
        code, pick = "\n".join(self.code), self.random.choice
        negation = "not ({})" if self.python else "!({})"
        members: dict[str, list[str]] = {}
        for owner, member, call in re.findall(r"\b(\w+)\.([A-Za-z_]\w+)(\(?)", code):
            members.setdefault(owner + call, []).append(member)
        yield from self.replace(
            "flipped operator", rf" ({'|'.join(map(re.escape, FLIPPED))}) ", lambda g: FLIPPED[g[0]]
        )
        yield from self.replace("off by one", r"(?<![\w.])(0|[1-9]\d*)(?![\w.])", lambda g: str(int(g[0]) + 1))
        yield from self.replace("changed constant", rf"\b({'|'.join(BOOLEANS)})\b", lambda g: BOOLEANS[g[0]])
        yield from self.replace("changed constant", r'"(~{2,})"', lambda g: g[0][:-1] if "\\" not in g[0] else None)
        yield from self.replace("swapped arguments", r"\w\((([\w.]+), ([\w.]+))[,)]", lambda g: f"{g[2]}, {g[1]}")
        yield from self.replace(
            "negated condition", r"if (?!let )([^;=]+)(?::| \{)$", lambda g: self.negate(negation, g[0])
        )
        yield from self.replace("removed statement", r"^(\s+[\w.\[\]]+(?:\(.*\)| [+-]?= .*[\w)\]\"]);?)$", lambda _: "")
        yield from self.replace(
            "wrong name",
            r"\b(?=((\w+)\.[A-Za-z_]\w+(\(?)))",
            lambda g: f"{g[1]}.{pick(members.get(g[1] + g[2], ['size']))}{g[2]}",
        )

    def negate(self, form: str, condition: str) -> str:
        return f"(!{condition})" if self.suffix in (".js", ".java") else form.format(condition)

    def refactorings(self) -> Iterator[Edit]:
        operand, operators = r"([\w.]+|\"~*\")", "|".join(MIRRORED)
        yield from self.replace(
            "mirrored comparison",
            rf"(?:if \(?|&& |\|\| | and | or )({operand} ({operators}) {operand})(?=:$|\)? \{{$| &&| \|\|| and | or )",
            lambda g: f"{g[3]} {MIRRORED[g[2]]} {g[1]}",
        )
        # Rust would warn of these, and so name them in the log.
        if self.suffix != ".rs":
            yield from self.replace(
                "parentheses",
                r"^\s+(?:return|(?:const |let |final \w+ )?[\w.]+ :?=) (\w[^,;]*[\w)\]]);?$",
                lambda g: f"({g[0]})" if g[0].count("(") == g[0].count(")") else None,
            )
        yield from self.renamings()
        start, *forms = UNUSED[self.suffix]
        for at, line in enumerate(self.lines):
            if at and not self.lines[at - 1] and re.match(start, line) and "~" not in self.code[at][:1]:
                noun = self.random.choice(NOUNS)
                text = self.random.choice(forms).format(
                    noun.upper(), noun, 2 ** self.random.randint(3, 9), noun.title()
                )
                yield Edit("unused definition", self.file, at + 1, [line], [*text.split("\n"), line])

    def renamings(self) -> Iterator[Edit]:
        """Renames locals whose few uses are close together, and plainly no fields, keywords or parts of strings."""
        declaration = r"\s+(\w+) = " if self.python else r"\s+(?:(?:let mut|let|const|final \w+) |(?=\w+ :=))(\w+) :?= "
        for at, code in enumerate(self.code):
            if not (match := re.match(declaration, code)):
                continue
            outside = [n for n, line in enumerate(self.code) if line.strip() and indent(line) < indent(code)]
            start = max((n for n in outside if n < at), default=0)
            end = min((n for n in outside if n > at), default=len(self.code))
            word = re.compile(rf"(?<![\w.]){match[1]}\b")
            uses = [n for n in range(start, end) if word.search(self.lines[n])]
            unclear = re.compile(rf"\b{match[1]}(=|: )|\.\.{match[1]}|\{{.*\b{match[1]}\b.*\}}|^\s+{match[1]},?$")
            if (
                (not self.python or self.code[start].lstrip().startswith("def "))
                and uses[0] == at < uses[-1] < at + 8
                and len(word.findall(code)) == 1
                and all(len(word.findall(self.lines[n])) == len(word.findall(self.code[n])) for n in uses)
                and not any(unclear.search(self.code[n]) for n in uses)
            ):
                name = f"new_{match[1]}" if self.suffix in (".py", ".rs") else f"new{match[1].title()}"
                old = self.lines[at : uses[-1] + 1]
                if not any(name in line for line in self.code):
                    yield Edit("renamed local", self.file, at + 1, old, [word.sub(name, line) for line in old])

    def comments(self) -> Iterator[Edit]:
        mark, pick = "#" if self.python else "//", self.random.choice
        yield from self.replace(
            "comment", r"^(\s+)(?:if|for|return) ", lambda g: f"{g[0]}{mark} {pick(REMARKS)}\n{g[0]}"
        )

    def prose(self) -> Iterator[Edit]:
        for at, line in enumerate(self.lines):
            if re.fullmatch(r"[A-Za-z].* .*[a-z)`]\.", line):
                yield Edit("documentation", self.file, at + 1, [line], [f"{line} See the examples for more."])

    def parses(self, edit: Edit) -> bool:
        """Saves running the tests of Python that has a syntax error."""
        try:
            if self.python:
                compile("\n".join(self.lines[: edit.line - 1] + edit.new + self.lines[edit.line :]), self.file, "exec")
        except SyntaxError:
            return False
        return True


def shuffled(edits: list[Edit], random: Random) -> Iterator[Edit]:
    """Yields every edit, with each kind as likely as any other while it lasts."""
    kinds: dict[str, list[Edit]] = {}
    for edit in random.sample(edits, len(edits)):
        kinds.setdefault(edit.kind, []).append(edit)
    while left := [kind for kind in kinds.values() if kind]:
        yield random.choice(left).pop()
