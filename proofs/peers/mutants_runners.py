"""Labels failing logs for mutants.py, with a strict parser of each runner's format that shares nothing with cairn."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
JS_FRAME = r"^\s+(?:at )?(?:.*\()?(?:file://)?([^\s()]+):(\d+):\d+\)?(?: \{)?$"
# A failed test: the text that starts with its final error, and its frames (path, line) from the innermost outwards.
Failure = tuple[str, list[tuple[str, str]]]


class Label(NamedTuple):
    message: str
    file: str
    line: int

    def is_in(self, text: str) -> bool:
        text = COLOUR.sub("", text)
        # Surefire's summary has Class.method:line.
        name = re.escape(self.file).replace(r"\.java", r"\.\w+")
        place = rf'(?<![\w-]){name}(:|:\[|\(|"?,? line ){self.line}\b'
        return self.message in " ".join(text.split()) and re.search(place, text) is not None


def find(pattern: str, text: str) -> list[tuple[str, ...]]:
    return [match.groups("") for match in re.finditer(pattern, text, re.MULTILINE)]


def frames(pattern: str, text: str) -> list[tuple[str, str]]:
    return [(path, line) for path, line in find(pattern, text)]


def split(pattern: str, text: str) -> list[str]:
    return re.split(pattern, text, flags=re.MULTILINE)


def last_of_chain(text: str) -> str:
    return split(r"^(?:During handling of the above exception|The above exception was the direct cause).*", text)[-1]


def pytest(log: str) -> Iterator[Failure]:
    for part in split(r"^(?==+ .+ =+$)", log):
        if re.match(r"=+ (FAILURES|ERRORS) =", part):
            for test in split(r"^_+ (?!_ )\S.* _+$", part)[1:]:
                error = last_of_chain(split(r"^-+ Captured .* -+$", test)[0])
                message = "\n".join(line for (line,) in find(r"^E +(.*)", error))
                yield message, frames(r"^([^\s:]+):(\d+):(?: \w*| in \S+)?$", error)[::-1]


def unittest(log: str) -> Iterator[Failure]:
    for test in split(r"^={70}\n(?:FAIL|ERROR): .*\n(?:.*\n)??-{70}\n", log)[1:]:
        trace = last_of_chain(test).partition("Traceback (most recent call last):\n")[2]
        stack, *message = split(r"^(?=\S)", trace)
        yield "".join(message), frames(r'^  File "(.+)", line (\d+)', stack)[::-1]


def jest(log: str) -> Iterator[Failure]:
    """A bullet comes before a test's name, or with one more space before the error that ended the process."""
    for test in split(r"^  ● (?!Console$)(?: |.*\n)", log.partition("\nSummary of all failing tests")[0])[1:]:
        error = split(r"^(?:PASS|FAIL) ", test)[0]
        yield error, frames(JS_FRAME, error)


def node(log: str) -> Iterator[Failure]:
    for test in split(r"^test at .*\n✖ .*\n", log.partition("\n✖ failing tests:\n")[2])[1:]:
        yield test, frames(JS_FRAME, test)
    for _, test in find(r"^( *)not ok .*\n\1  ---\n((?:.*\n)*?)\1  \.\.\.$", log):
        if error := find(r"^ +error: (?:\|-\n((?:.*\n)+)|['\"`](.*)['\"`]$)", test):
            yield "".join(error[0]), frames(JS_FRAME, test.partition(" stack: |-\n")[2])


def cargo(log: str) -> Iterator[Failure]:
    for test in split(r"^---- .* stdout ----$", log)[1:]:
        for path, line, message in find(r"^thread .* panicked at (.+):(\d+):\d+:\n(.*)", test)[-1:]:
            yield message, [(path, line)]


def go(log: str) -> Iterator[Failure]:
    """A Go test goes on after an error, so each one that it reports counts."""
    for path, line, message in find(r"^ {4,}(\w+\.go):(\d+): (.*(?:\n {8}.*){0,3})", log):
        yield message, [(path, line)]
    for trace in split(r"^(?=panic: |fatal error: )", log)[1:]:
        yield split(r" \[recovered", trace)[0], frames(r"^\t(\S+\.go):(\d+)", trace)


def maven(log: str) -> Iterator[Failure]:
    for test in split(r"^\[ERROR\] (?!Tests run).* <<< (?:FAILURE|ERROR)!\n", log)[1:]:
        error = split(r"^(?:Caused by: |\[(?:INFO|ERROR|WARNING)\] )", test)[0]
        stack = find(r"^\tat ([\w.]+)\.[\w$]+\.[\w$<>]+\((\w+\.java):(\d+)\)", error)
        # The summary gives the message without the class.
        message = re.sub(r"\A[\w.$]+: (?!\s*\n\tat )", "", error)
        yield message, [(f"{package.replace('.', '/')}/{file}", line) for package, file, line in stack]


def compiler(log: str) -> Iterator[Failure]:
    for message, path, line in find(r"^error(?:\[E\d+\])?: (.*)\n +--> (.+):(\d+):\d+$", log):
        yield message, [(path, line)]
    for path, line, message in find(r"^(?:\[ERROR\] )?(\S+\.(?:go|java)):\[?(\d+)[:,]\d+[:\]] (.*)", log):
        yield message, [(path, line)]


RUNNERS: dict[str, Callable[[str], Iterator[Failure]]] = {
    "pytest": pytest,
    "unittest": unittest,
    "jest": jest,
    "node --test": node,
    "cargo test": cargo,
    "go test": go,
    "maven": maven,
}


def ran_no_tests(log: str) -> bool:
    signs = r"could not compile|\[build failed\]|COMPILATION ERROR|during collection|_FailedTest|suite failed to run"
    return re.search(signs, log) is not None


def labels(runner: str, log: str, tree: Path, files: list[str]) -> list[Label]:
    """The most frequent final errors, each at its innermost frame in one of the project's `files`."""
    log = COLOUR.sub("", log)
    endings = {"/".join(file.split("/")[start:]) for file in files for start in range(file.count("/") + 1)}
    counts: Counter[Label] = Counter()
    for text, stack in list(RUNNERS[runner](log)) or compiler(log):
        message = next((line for line in text.splitlines() if re.search(r"\w", line)), "")
        own = [(path, line) for path, line in stack if path.removeprefix(f"{tree}/").removeprefix("./") in endings]
        if message and own:
            counts[Label(" ".join(message.split())[:80].strip(), Path(own[0][0]).name, int(own[0][1]))] += 1
    most = max(counts.values(), default=0)
    return [label for label, count in counts.items() if count == most]
