"""Real agents and recorded payloads must each leave one turn that can be undone: agents.py PAYLOADS [CLIENT...]

Each agent is set up once by `cairn init` and once by its plugin, and talks to a scripted model. Two must also show it an image. It needs `cairn` and the
agents' commands on the path.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image
from scripted_model import Model, script

PACKAGING = Path(__file__).resolve().parents[2] / "packaging"
PROMPT = "Set the port to 8080 and delete old.txt"
FILES = {"app.toml": "port = 80\n", "old.txt": "old\n"}


class Machine:
    """A new home, with a repository in it."""

    def __init__(self, home: Path) -> None:
        self.home, self.project = home, home / "project"
        # Whatever an agent would send elsewhere finds nobody listening.
        nowhere = "http://127.0.0.1:9"
        self.environment = {"HOME": str(home), "PATH": os.environ["PATH"], "NO_PROXY": "127.0.0.1"}
        self.environment |= {"HTTP_PROXY": nowhere, "HTTPS_PROXY": nowhere, "npm_config_offline": "true"}
        for name, text in FILES.items():
            self.write(f"project/{name}", text)
        self.run("git", "init", "-q")
        self.run("git", "add", "-A")
        self.run("git", "-c", "user.name=peers", "-c", "user.email=peers@example.com", "commit", "-qm", "Start")

    def write(self, path: str, content: Any) -> None:
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(content if isinstance(content, str) else json.dumps(content))

    def run(self, *command: str | Path, given: str = "") -> str:
        environment = {**self.environment, "PWD": str(self.project)}
        done = subprocess.run(
            command,
            check=False,
            input=given,
            cwd=self.project,
            env=environment,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, f"{command} ended with {done.returncode}: {done.stdout}{done.stderr}"
        return done.stdout

    def check_turn(self, client: str) -> None:
        assert (self.project / "app.toml").read_text() == "port = 8080\n" and not (self.project / "old.txt").exists()
        timeline = json.loads(self.run("cairn", "timeline", "--json"))
        seen = [
            [turn.get(key) for key in ("kind", "client", "label", "changes", "steps", "gaps")]
            for turn in timeline["turns"]
        ]
        changes = [{"path": "app.toml", "change": "modified"}, {"path": "old.txt", "change": "deleted"}]
        assert seen == [["agent", client, PROMPT, changes, 2, None]] and "gaps" not in timeline, timeline
        self.run("cairn", "undo")
        assert {name: (self.project / name).read_text() for name in FILES} == FILES
        assert self.run("git", "status", "--porcelain") == ""


@contextmanager
def new_machine() -> Iterator[Machine]:
    # Codex refuses a home in the temporary directory.
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix=".cairn-agents-", ignore_cleanup_errors=True) as home:
        yield Machine(Path(home).resolve())


def claude(machine: Machine, url: str, uses_plugin: bool) -> list[str]:
    machine.environment |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": url}
    for feature in ("AUTOUPDATER", "TELEMETRY", "ERROR_REPORTING"):
        machine.environment[f"DISABLE_{feature}"] = "1"
    for feature in ("NONESSENTIAL_TRAFFIC", "OFFICIAL_MARKETPLACE_AUTOINSTALL"):
        machine.environment[f"CLAUDE_CODE_DISABLE_{feature}"] = "1"
    if uses_plugin:
        machine.run("claude", "plugin", "marketplace", "add", PACKAGING / "plugins")
        machine.run("claude", "plugin", "install", "cairn@cairn")
    permissions = ["--permission-mode", "acceptEdits", "--allowedTools=Bash,mcp__cairn"]
    return ["claude", "--model", "claude-sonnet-4-5", *permissions, "-p", PROMPT]


def codex(machine: Machine, url: str, uses_plugin: bool) -> list[str]:
    machine.environment["MOCK_KEY"] = "dummy"
    machine.write(
        ".codex/config.toml",
        f"""model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
projects."{machine.project}".trust_level = "trusted"
model_providers.mock = {{ name = "mock", base_url = "{url}/v1", env_key = "MOCK_KEY", wire_api = "responses" }}
""",
    )
    if uses_plugin:
        machine.run("codex", "plugin", "marketplace", "add", PACKAGING / "plugins")
        machine.run("codex", "plugin", "add", "cairn@cairn")
    return ["codex", "exec", "-s", "workspace-write", "--dangerously-bypass-hook-trust", PROMPT]


def copilot(machine: Machine, url: str, uses_plugin: bool) -> list[str]:
    machine.environment |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_MODEL": "mock",
    }
    machine.write(".copilot/config.json", {"trustedFolders": [str(machine.project)]})
    if uses_plugin:
        machine.run("copilot", "plugin", "marketplace", "add", PACKAGING / "plugins")
        machine.run("copilot", "plugin", "install", "cairn@cairn")
    return ["copilot", "--allow-all-tools", "-p", PROMPT]


def gemini(machine: Machine, url: str, uses_plugin: bool) -> list[str]:
    machine.environment |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    machine.write(".gemini/settings.json", settings)
    machine.write(
        ".gemini/trustedFolders.json", {str(folder): "TRUST_FOLDER" for folder in (machine.project, PACKAGING)}
    )
    if uses_plugin:
        machine.run("gemini", "extensions", "install", PACKAGING / "plugins/gemini", "--consent")
    return ["gemini", "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", PROMPT]


def opencode(machine: Machine, url: str, uses_plugin: bool) -> list[str]:
    for feature in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
        machine.environment[f"OPENCODE_DISABLE_{feature}"] = "1"
    options = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
    abilities = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": abilities}}
    plugins = [(PACKAGING / "plugins/opencode/cairn.js").as_uri()] if uses_plugin else []
    machine.write(
        ".config/opencode/opencode.json", {"model": "mock/mock", "provider": {"mock": provider}, "plugin": plugins}
    )
    return ["opencode", "run", PROMPT]


AGENTS: dict[str, Callable[[Machine, str, bool], list[str]]] = {
    agent.__name__: agent for agent in (claude, codex, copilot, gemini, opencode)
}


def watch_server(machine: Machine) -> Path:
    """Puts a `cairn` first on the path that notes where each server is rooted."""
    log = machine.home / "servers.log"
    noting = f'[ "$1" != mcp ] || (cd "$3" && pwd) >>{log}'
    machine.write("bin/cairn", f'#!/bin/sh\n{noting}\nexec {shutil.which("cairn")} "$@"\n')
    (machine.home / "bin/cairn").chmod(0o755)
    machine.environment["PATH"] = f"{machine.home}/bin:{machine.environment['PATH']}"
    return log


def run_agent(client: str, uses_plugin: bool) -> None:
    with new_machine() as machine:
        model, log = Model(script(client, machine.project)), watch_server(machine)
        command = AGENTS[client](machine, model.url, uses_plugin)
        if not uses_plugin:
            machine.run("cairn", "init", client)
        output = machine.run(*command)
        assert not model.calls, f"the agent stopped early: {output}"
        machine.check_turn(client)
        offer = "fcheap://stashes" if client == "codex" else "timeline_undo"
        assert any(offer in request for request in model.requests), "the model never heard of cairn's server"
        if uses_plugin:
            assert set(log.read_text().split()) == {str(machine.project)}, log.read_text()
        model.shutdown()
    print(f"{client}, set up by {'its plugin' if uses_plugin else 'init'}: one turn, undone")


def show_image(client: str, is_brief: bool) -> None:
    with new_machine() as machine:
        picture = machine.project / "shot.png"
        Image.effect_noise((40, 30), 60).save(picture)
        tool = {"codex": "mcp__cairn/cas_read", "opencode": "cairn_cas_read"}[client]
        model = Model([(tool, {"hash": machine.run("cairn", "cas", "add", picture).strip()})])
        command = AGENTS[client](machine, model.url, False)
        machine.run("cairn", "init", client)
        if not is_brief:
            settings = (
                machine.project / {"codex": ".codex/config.toml", "opencode": ".opencode/plugins/cairn.js"}[client]
            )
            registration, count = re.subn(r', ?"--brief"', "", settings.read_text())
            assert count == 1
            settings.write_text(registration)
        output = machine.run(*command)
        image = f"data:image/png;base64,{base64.b64encode(picture.read_bytes()).decode()}"
        assert any(image in request for request in model.requests), f"the model saw no image: {output}"
        model.shutdown()
    print(f"{client}, {'with' if is_brief else 'without'} --brief: the model sees an image")


def ask_first(client: str) -> None:
    """With nobody there to answer, a question comes to a refusal."""
    with new_machine() as machine:
        machine.write("project/huge", "x" * 300_000)
        machine.environment |= {f"CAIRN_CHECKPOINT_{limit}_LIMIT": "100 KB" for limit in ("FILE", "PROTECTED")}
        tool, arguments = script(client, machine.project)[-1]
        model = Model([(tool, {**arguments, "command": "rm huge"}), (tool, arguments)])
        command = AGENTS[client](machine, model.url, False)
        machine.run("cairn", "init", client)
        output = machine.run(*command)
        assert (machine.project / "huge").exists() and not (machine.project / "old.txt").exists(), output
        model.shutdown()
    print(f"{client}: asks before it destroys what cairn cannot keep")


def replay(payloads: Path) -> None:
    client = payloads.stem.split("-")[0]
    with new_machine() as machine:
        for line in payloads.read_text().splitlines():
            # The files change just before the first payload that reports a tool's result.
            is_result = any(
                mark in line for mark in ("PostToolUse", "AfterTool", "toolResult", "execute.after", '"after')
            )
            if is_result and "rm old.txt" in line:
                (machine.project / "old.txt").unlink(missing_ok=True)
            elif is_result:
                machine.write("project/app.toml", "port = 8080\n")
            assert machine.run("cairn", "hook", client, given=line.replace('"/project', f'"{machine.project}')) == ""
        machine.check_turn(client)
    print(f"{payloads.name}: one turn, undone")


if __name__ == "__main__":
    recorded = sorted(Path(sys.argv[1]).glob("*.jsonl"))
    assert len(recorded) == 7, recorded
    for file in recorded:
        replay(file)
    for name in sys.argv[2:] or AGENTS:
        for with_plugin in (False, True):
            run_agent(name, with_plugin)
            if name in ("codex", "opencode"):
                show_image(name, is_brief=with_plugin)
        if name in ("claude", "copilot"):
            ask_first(name)
