"""Has bisect find a planted fault: planted.py CAIRN REPOSITORY FILE OLD NEW [--setup LINE] [--count N] -- COMMAND...

An agent makes 200 turns of one to three steps in a clone. Each step adds a comment to a source file, but one puts NEW in
place of OLD in FILE. Bisect must name that step, in at most log2(steps) + 4 runs.
"""

import argparse
import json
import math
import random
import tempfile
from pathlib import Path

from blame import Project

TURNS = 200


def plant(project: Project, fault: list[str], chance: random.Random) -> str:
    """Returns the step with the fault."""
    name, old, new = fault
    sources = project.git("ls-files", f"*{Path(name).suffix}").splitlines()
    comment, broken_turn, broken = "#" if name.endswith(".py") else "//", chance.randint(1, TURNS), ""
    project.hook("SessionStart", source="startup")
    for turn in range(1, TURNS + 1):
        project.hook("UserPromptSubmit", prompt=f"Make change {turn}")
        count = chance.randint(1, 3)
        broken_step = chance.randint(1, count) if turn == broken_turn else 0
        for step in range(1, count + 1):
            path = project.top / (name if step == broken_step else chance.choice(sources))
            call = {"tool_name": "Edit", "tool_input": {"file_path": str(path)}, "tool_use_id": f"{turn}.{step}"}
            project.hook("PreToolUse", **call)
            if step == broken_step:
                assert old in path.read_text(), f"{name} lacks {old}"
                path.write_text(path.read_text().replace(old, new, 1))
                broken = f"@{turn}.{step}" if count > 1 else f"@{turn}"
            else:
                path.write_text(f"{path.read_text()}{comment} {turn}.{step}\n")
            project.hook("PostToolUse", **call)
        project.hook("Stop")
    return broken


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cairn", type=Path)
    parser.add_argument("repository", type=Path)
    parser.add_argument("fault", nargs=3)
    parser.add_argument("--setup", default="true", help="installs the dependencies")
    parser.add_argument("--count", type=int, default=3)
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_intermixed_args()
    for seed in range(arguments.count):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            project = Project(str(arguments.cairn.resolve()), Path(home).resolve())
            project.git("clone", "--quiet", str(arguments.repository.resolve()), ".")
            project.run("sh", "-c", arguments.setup)
            broken = plant(project, arguments.fault, random.Random(f"{arguments.repository} {seed}"))
            found = json.loads(project.run(project.program, "bisect", "--json", "--", *arguments.command))
            runs, steps = len(found["runs"]), found["steps"]
            print(f"{broken}: found {found['step']} among {steps} steps, in {runs} runs", flush=True)
            if found["step"] != broken or runs > math.log2(steps) + 4:
                raise SystemExit("that is wrong, or took too many runs")


if __name__ == "__main__":
    main()
