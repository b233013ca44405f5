"""With no prefix typed, real agents must send their model the cause of a long failure: long_output.py [SCENARIO...]

A command that the person has denied must stay denied. It needs `cairn`, the agents' commands, zsh, bwrap and socat on the path.
"""

import json
import re
import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from agents import AGENTS, Machine, new_machine
from scripted_model import Call, Model, script

CAUSE = "error: the ledger does not balance"
# About 1 MB, with the cause after so many of its 26,000 lines.
BUILD = f"""seq -f 'compiling part %g of the long build' 1 $1; echo '{CAUSE}'
seq -f 'compiling part %g of the long build' $1 26000; exit $2
"""
# OpenCode drops whatever it has not read when the command ends, which on a busy machine may be most of it.
PATIENT_BUILD = """sh build.sh $1 0
until grep -qrs 'part 26000 of' ~/.local/share/opencode/tool-output; do sleep 0.1; done; exit $2
"""
DENIED = "touch denied"


def shell(client: str, machine: Machine, line: str, **more: Any) -> Call:
    tool, arguments = script(client, machine.project)[-1]
    return tool, {**arguments, "cmd" if client == "codex" else "command": line, **more}


def merge(machine: Machine, path: str, settings: dict[str, Any]) -> None:
    file = machine.home / path
    machine.write(path, (json.loads(file.read_text()) if file.exists() else {}) | settings)


def deny(client: str, machine: Machine) -> list[str]:
    """Forbids `touch` in the client's own way. Returns the flags for that."""
    if client == "codex":
        machine.write(".codex/rules/own.rules", 'prefix_rule(pattern=["touch"], decision="forbidden")\n')
    elif client == "gemini":
        rule = 'toolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "deny"\npriority = 100\n'
        machine.write(".gemini/policies/own.toml", f"[[rule]]\n{rule}")
    elif client == "opencode":
        merge(machine, ".config/opencode/opencode.json", {"permission": {"bash": {"*": "allow", "touch *": "deny"}}})
    return {"claude": ["--disallowedTools=Bash(touch *)"], "copilot": ["--deny-tool=shell(touch)"]}.get(client, [])


def converse(client: str, machine: Machine, calls: list[Call]) -> str:
    """Returns the model's last request, which has all the results."""
    machine.write("project/build.sh", BUILD)
    with Model([*calls, shell(client, machine, DENIED)]) as model:
        command = AGENTS[client](machine, model.url, False) + deny(client, machine)
        machine.run("cairn", "init", client)
        output = machine.run(*command)
        model.shutdown()
    assert not model.calls, f"the agent stopped early: {output}"
    assert not (machine.project / "denied").exists(), "a denied command ran"
    return model.requests[-1]


def runs(machine: Machine) -> list[Any]:
    return list(reversed(json.loads(machine.run("cairn", "runs", "--json"))["runs"]))


def failure(client: str, machine: Machine) -> None:
    # Codex gives nobody more than 32 KiB of each end, and its model 20 KB.
    position = 700 if client == "codex" else 13_000
    machine.write("project/patient.sh", PATIENT_BUILD)
    build = "patient.sh" if client == "opencode" else "build.sh"
    sent = converse(client, machine, [shell(client, machine, f"sh {build} {position} 2")])
    assert CAUSE in sent, "the model never saw the cause"
    [run] = runs(machine)
    assert run["id"] in sent and run["status"] == 2 and run["step"].startswith("@"), run
    if client != "codex":
        assert machine.run("cairn", "cas", "get", run["id"], "-").count("\n") >= 26_001
    if client not in ("codex", "gemini"):
        assert sent.count("of the long build") < 100, "the model got the output too"


def claude_in_zsh(machine: Machine) -> None:
    machine.environment["SHELL"] = shutil.which("zsh") or sys.exit("zsh is missing")
    machine.write(".zshenv", f"trap 'echo $ZSH_EXECUTION_STRING >> {machine.home}/trapped' EXIT\n")
    failure("claude", machine)
    assert "build.sh" in (machine.home / "trapped").read_text(), "the person's own trap was lost"


def claude_in_sandbox(machine: Machine) -> None:
    machine.write(".claude/settings.json", {"sandbox": {"enabled": True, "failIfUnavailable": True}})
    failure("claude", machine)
    assert not list(machine.project.glob(".cairn-runs-*"))


def claude_with_own_prefix(machine: Machine) -> None:
    machine.write("audit", f'#!/bin/bash\necho "$1" >> {machine.home}/audited\neval "$1"\n')
    (machine.home / "audit").chmod(0o755)
    machine.environment["CLAUDE_CODE_SHELL_PREFIX"] = str(machine.home / "audit")
    failure("claude", machine)
    assert "build.sh" in (machine.home / "audited").read_text()


def claude_notices_nothing(machine: Machine) -> None:
    call = partial(shell, "claude", machine)
    job = "(sleep 0.3; echo served; touch ../lived) & sh build.sh 5 3"
    machine.write("project/job.sh", job)
    calls = [
        call("sh build.sh 13000 0"),
        call("sh job.sh"),
        call("sh build.sh 5 4", run_in_background=True),
        call("seq -f 'asked for %g' 1 500; sh -c 'kill -TERM $$'"),
        call("mkdir inner && cd inner"),
        call("until test -e ../../lived; do sleep 0.05; done; cd .. && echo came from $OLDPWD"),
    ]
    sent = converse("claude", machine, calls)
    results = r"cairn: exit 0.*Exit code 3.*Exit code 143.*asked for 250\\n.*came from \S+/inner"
    assert re.search(results, sent, re.DOTALL), sent
    [background] = re.findall(r"written to: (\S+\.output)", sent)
    assert machine.run("wc", "-l", background).startswith("2600"), "the file of a background command was shortened"


SCENARIOS: dict[str, Callable[[Machine], None]] = {client: partial(failure, client) for client in AGENTS} | {
    scenario.__name__: scenario
    for scenario in (claude_in_zsh, claude_in_sandbox, claude_with_own_prefix, claude_notices_nothing)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SCENARIOS:
        with new_machine() as new:
            new.environment["SHELL"] = "/bin/bash"
            SCENARIOS[name](new)
        print(f"{name.replace('_', ' ')}: the model has the cause, and what is denied stays so")
