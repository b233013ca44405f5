"""Answers cairn's questions at a real terminal: terminal.py CAIRN"""

import os
import pty
import random
import select
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from blame import Project

QUESTION = b"]? "
OLD = [f"line {number}\n" for number in range(30)]


def attend(project: Project, line: str, answer: Callable[[], str] = str, **variables: str) -> str:
    """Runs a command at a terminal, and returns all that was shown there."""
    child, terminal = pty.fork()
    if child == 0:
        os.chdir(project.top)
        inherited = {
            name: value for name, value in project.environment.items() if not name.endswith(("PAGER", "COLOR"))
        }
        os.execve(project.program, ["cairn", *line.split()], inherited | {"TERM": "xterm"} | variables)
    shown = b""
    while True:
        assert select.select([terminal], [], [], 30)[0], f"it hangs after {shown!r}"
        try:
            shown += os.read(terminal, 65536)
        except OSError:
            break
        if shown.endswith(QUESTION):
            os.write(terminal, answer().encode())
    os.waitpid(child, 0)
    os.close(terminal)
    return shown.decode()


def typing(*keys: str) -> Callable[[], str]:
    return iter(keys).__next__


def edit(project: Project, prompt: str, files: dict[str, bytes | None]) -> None:
    def work() -> None:
        for name, content in files.items():
            project.write(name, content)

    project.turn(prompt, "./edit", list(files), work)


def text(project: Project) -> str:
    return (project.top / "f").read_text()


def hunks(project: Project) -> None:
    new = ["A\n", OLD[1], "B\n", *OLD[3:20], "C\n", *OLD[21:]]
    edit(project, "1", {"f": "".join(new).encode(), "picture": b"\0\1\2"})
    attend(project, "undo -p", typing("y\n", "\x03"))
    assert text(project) == "".join(new), "Ctrl-C has changed the file"
    shown = attend(project, "undo -p", typing("?\n", "s\n", "n\n", "yes\n", "y\n", "n\n"))
    assert "\x1b[31m-A" in shown and "s - ask about each" in shown, shown
    assert text(project) == "".join(["A\n", *OLD[1:]]) and (project.top / "picture").exists()


def pager(project: Project) -> None:
    project.git("config", "core.pager", "sed s/^/paged:/")
    shown = attend(project, "show 1")
    assert "paged:\x1b[32m+A" in shown and "picture: binary" in shown and "literal" not in shown, shown
    assert "paged:+A" in attend(project, "show 1", NO_COLOR="1")
    assert "+A" in attend(project, "show 1", GIT_PAGER="no-such-pager")


def editor(project: Project) -> None:
    attend(project, "commit", GIT_EDITOR="sed -i.old '1s/$/, edited/'")
    assert project.git("log", "-1", "--format=%s") == "Make the change 1, edited"
    assert project.git("status", "--short") == ""


def generated(project: Project) -> None:
    """Taking back every hunk of a turn, a few at a time, is taking back the turn."""
    for seed in range(10):
        chance, before = random.Random(seed), text(project)
        lines = before.splitlines(keepends=True)
        for number in range(6):
            at = chance.randint(0, len(lines))
            lines[at : at + chance.randrange(3)] = [f"new {seed}.{number}.{it}\n" for it in range(chance.randrange(3))]
        edit(project, str(seed), {"f": "".join(lines).encode(), "made": b"new\n", "picture": None})
        attend(project, "undo -p", typing(*chance.choices(["y\n", "n\n", "s\n"], k=100)))
        if text(project) != before or project.git("status", "--short"):
            attend(project, "undo -p", lambda: "y\n")
        assert text(project) == before and project.git("status", "--short") == "", f"seed {seed}"


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        project = Project(str(Path(sys.argv[1]).resolve()), Path(home).resolve())
        project.write("f", "".join(OLD).encode())
        project.run("sh", "-c", "git init -q && git add -A && git commit -qm first")
        project.hook("SessionStart", source="startup")
        for check in (hunks, pager, editor, generated):
            check(project)
            print(f"{check.__name__}: right")


if __name__ == "__main__":
    main()
