"""Real agents must leave their conversations, and be told what they have lost: memory.py [SCENARIO...]

It needs `cairn` and the agents' commands on the path.
"""

import json
import re
import sys
from collections.abc import Callable
from functools import partial

from agents import AGENTS, PROMPT, Machine, new_machine
from claude_code import PromptedModel, bash, conversation
from scripted_model import Call, Model, script

TASK = "Move the server to port 8080. The firewall allows nothing below 1024, so never go back to 80."
RESUMING = {
    "claude": ["--continue"],
    "codex": ["resume", "--last"],
    "copilot": ["--continue"],
    "gemini": ["--resume", "latest"],
    "opencode": ["--continue"],
}


def ask(client: str, machine: Machine, prompt: str, calls: list[Call], is_resumed: bool = False) -> str:
    """Returns the model's last request that offers tools."""
    with Model(calls) as model:
        command = [prompt if word == PROMPT else word for word in AGENTS[client](machine, model.url, False)]
        if is_resumed:
            at = -1 if client == "codex" else len(command)
            command[at:at] = RESUMING[client]
        machine.run("cairn", "init", client)
        output = machine.run(*command)
        model.shutdown()
    assert not model.calls, f"the agent stopped early: {output}"
    return [request for request in model.requests if json.loads(request).get("tools")][-1]


def remembers(client: str, machine: Machine) -> None:
    first = ask(client, machine, TASK, script(client, machine.project))
    assert "unfinished work" not in first
    turn = json.loads(machine.run("cairn", "show", "--json"))
    assert (turn["prompt"], turn["commands"], turn["reply"]) == (TASK, ["rm old.txt"], "Done."), turn
    assert turn["model"] in ("mock", "claude-sonnet-4-5", "gpt-5.5", "gemini-2.5-pro"), turn
    why = json.loads(machine.run("cairn", "blame", "app.toml:1", "--json"))
    assert (why["prompt"], why["step"]["step"]) == (TASK, f"{turn['of']}.1"), why

    machine.run("cairn", "undo")
    resumed = ask(client, machine, "Is it all done?", [], is_resumed=True)
    assert resumed.count(f"your work in {turn['of']} was undone") == 1, "the model never heard of the undo"
    # OpenCode reports no start of a session that goes on.
    assert client == "opencode" or "cairn has kept this conversation" in resumed, "the model got no recap"

    machine.run("cairn", "redo")
    new = ask(client, machine, "Good morning", [])
    assert re.search(r"unfinished work here.*Move the server to port 8080", new), "the model never heard of the work"


def handover(machine: Machine) -> None:
    """Claude Code's summary has nothing of the task, since the model says only "Done."."""
    with PromptedModel() as model:
        AGENTS["claude"](machine, model.url, False)
        machine.run("cairn", "init", "claude")
        machine.run("cairn", "evo", "add", "--subject", "port-plan", "--content", "1. Move it")
        machine.write("project/check.sh", "echo 'error: port 8080 is not open'; exit 1")
        model.scripts = {TASK: [bash("sed -i s/80/8080/ app.toml"), bash("sh check.sh")], "Go on": []}
        with conversation(machine, model) as agent:
            for prompt in (TASK, "/compact", "Go on"):
                agent.start(prompt)
                agent.finish()
        model.shutdown()
    sent = model.requests[-1]
    assert "sed -i" not in sent, "the conversation was not compacted"
    recap = sent[sent.index("cairn has kept this conversation") :]
    [run] = [run["id"] for run in json.loads(machine.run("cairn", "runs", "--json"))["runs"] if run.get("status")]
    facts = [TASK, "Done.", "app.toml", machine.run("git", "branch", "--show-current").strip(), run, "port-plan"]
    assert all(fact in recap[:2000] for fact in facts), recap[:2000]

    [(tool, arguments)] = re.findall(r"go on with it: (\w+) (\{.*?\})", ask("codex", machine, "Hello", []))
    call = (f"mcp__cairn/{tool}", json.loads(json.loads(f'"{arguments}"')))
    sent = ask("codex", machine, "Finish what Claude began", [call])
    result = json.dumps(json.loads(sent)["input"][-1])
    assert all(fact in result for fact in facts), result


SCENARIOS: dict[str, Callable[[Machine], None]] = {client: partial(remembers, client) for client in AGENTS}
SCENARIOS["handover"] = handover

if __name__ == "__main__":
    for name in sys.argv[1:] or SCENARIOS:
        with new_machine() as new_one:
            SCENARIOS[name](new_one)
        print(f"{name}: the model has what it had lost")
