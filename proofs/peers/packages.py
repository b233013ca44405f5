"""Installs the packages for this machine away from the checkout, and runs the README with each: packages.py DIRECTORY

Nothing is fetched, and no Rust is on the path. It needs node, npm and uv.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PACKAGES = Path(sys.argv[1]).resolve()
REPOSITORY = Path(__file__).resolve().parents[2]
README = (REPOSITORY / "README.md").read_text("utf-8")
NAME = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["metadata"]["packaging"]["name"]
SECONDS = 120


class Machine:
    """A new home, with only the system's programs and the three installers on its path."""

    def __init__(self, home: Path) -> None:
        self.home = home
        for folder in ("bin", "project"):
            (home / folder).mkdir()
        for program in ("node", "npm", "npx", "uv", "uvx"):
            found = shutil.which(program)
            assert found, f"{program} is not installed"
            (home / "bin" / program).symlink_to(found)
        self.environment = {
            "HOME": str(home),
            "PATH": f"{home}/installed/bin:{home}/bin:/usr/bin:/bin",
            "GIT_CEILING_DIRECTORIES": str(home.parent),
            "npm_config_prefix": str(home / "installed"),
            "npm_config_audit": "false",
            "npm_config_update_notifier": "false",
            "UV_PYTHON": sys.executable,
        }
        for program in ("cargo", "rustc", "cairn"):
            assert not shutil.which(program, path=self.environment["PATH"]), f"{program} is on the path"

    def start(self, *command: str | Path) -> subprocess.Popen[str]:
        pipe, project = subprocess.PIPE, self.home / "project"
        return subprocess.Popen(
            command,
            cwd=project,
            env=self.environment,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *command: str | Path, given: str = "", status: int = 0) -> str:
        process = self.start(*command)
        output, _ = process.communicate(given, timeout=SECONDS)
        assert process.returncode == status, f"{command} ended with {process.returncode}: {output}"
        return output


@contextmanager
def new_machine(title: str) -> Iterator[Machine]:
    with tempfile.TemporaryDirectory(prefix="a user ") as home:
        yield Machine(Path(home).resolve())
    print("ok", title)


def block(language: str) -> str:
    return README.split(f"```{language}\n")[1].split("```")[0]


def ask(server: subprocess.Popen[str], method: str, **params: Any) -> Any:
    assert server.stdin and server.stdout
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]


def serve(machine: Machine, *cairn: str) -> subprocess.Popen[str]:
    server = machine.start(*cairn, "mcp", "--root", ".")
    ask(server, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "x", "version": "1"})
    return server


def exchange_of_the_readme(machine: Machine, *cairn: str) -> None:
    server = serve(machine, *cairn)
    calls = re.findall(r"→ (\w+) (.*)\n← (.*)", README)
    assert calls
    for tool, arguments, result in calls:
        answer = ask(server, "tools/call", name=tool, arguments=json.loads(arguments))
        assert answer["structuredContent"] == json.loads(result), answer
    server.communicate(timeout=SECONDS)
    assert server.returncode == 0


def commands_of_the_readme(machine: Machine) -> None:
    for example in f"\n{block('console')}".split("\n$ ")[1:]:
        line, *expected = example.splitlines()
        output = machine.run("sh", "-ec", line)
        assert all(part in output for text in expected for part in text.split("…")), f"{line}: {output}"
    assert (machine.home / "project/app.toml").read_text() == "port = 80\n"


def launcher_is_transparent(machine: Machine, cairn: str) -> None:
    text = "a line\n" * 200_000
    assert machine.run(cairn, "cas", "get", machine.run(cairn, "cas", "add", "-", given=text).strip(), "-") == text
    assert "two  words; $HOME" in machine.run(cairn, "info", "two  words; $HOME", status=1)
    machine.run(cairn, "--no-such-flag", status=2)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # A client signals the process that it started, and a terminal the whole group.
        for send in (os.kill, os.killpg):
            server = serve(machine, cairn)
            send(server.pid, number)
            assert server.wait(SECONDS) == 0, f"{send.__name__} of {number.name} gave {server.returncode}"
            assert_nothing_is_left(server)
    # cairn does not catch this one, so it must be what the launcher dies by.
    server = serve(machine, "sh", "-c", 'ulimit -c 0; exec "$@"', "sh", cairn)
    server.send_signal(signal.SIGQUIT)
    assert server.wait(SECONDS) == -signal.SIGQUIT
    assert_nothing_is_left(server)


def assert_nothing_is_left(leader: subprocess.Popen[str]) -> None:
    for _ in range(100):
        try:
            os.killpg(leader.pid, 0)
        except ProcessLookupError:
            return
        time.sleep(0.05)
    raise AssertionError("the binary outlived its launcher")


def main_job(machine: Machine) -> None:
    commands_of_the_readme(machine)
    exchange_of_the_readme(machine, "cairn")
    launcher_is_transparent(machine, "cairn")


def manifest_of(tarball: Path) -> Any:
    with tarfile.open(tarball) as archive:
        file = archive.extractfile("package/package.json")
        assert file
        return json.load(file)


class Registry(BaseHTTPRequestHandler):
    """Serves the tarballs as npm's registry would, so that npm itself chooses the one for this machine."""

    def do_GET(self) -> None:
        for tarball in PACKAGES.glob("*.tgz"):
            manifest = manifest_of(tarball)
            if self.path == f"/{tarball.name}":
                return self.answer(tarball.read_bytes())
            if self.path == f"/{manifest['name']}":
                digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
                dist = {"tarball": f"http://{self.headers['host']}/{tarball.name}", "integrity": f"sha512-{digest}"}
                version = manifest["version"]
                versions = {version: manifest | {"dist": dist}}
                listing = {"name": manifest["name"], "dist-tags": {"latest": version}, "versions": versions}
                return self.answer(json.dumps(listing).encode())
        return self.send_error(404)

    def answer(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def npm() -> None:
    (launcher,) = PACKAGES.glob(f"{NAME}-[0-9]*.tgz")
    assert not any("scripts" in manifest_of(tarball) for tarball in PACKAGES.glob("*.tgz"))
    with new_machine("npm, offline") as machine:
        platform = machine.run("node", "-p", "`${process.platform}-${process.arch}`").strip()
        (binary,) = PACKAGES.glob(f"{NAME}-{platform}-*.tgz")
        machine.run("npm", "install", "--global", "--offline", launcher)
        assert f"{NAME}-{platform} is missing" in machine.run("cairn", "--version", status=1)
        machine.run("npm", "install", "--global", "--offline", launcher, binary)
        main_job(machine)
        (machine.home / "older.js").write_text("delete process.execve;")
        machine.environment["NODE_OPTIONS"] = f'--require "{machine.home}/older.js"'
        launcher_is_transparent(machine, "cairn")
    with new_machine("npx, from a registry") as machine, ThreadingHTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        machine.environment["npm_config_registry"] = f"http://127.0.0.1:{registry.server_port}"
        exchange_of_the_readme(machine, "npx", "--yes", "--silent", NAME)
        installed = {package.name for package in machine.home.glob(f".npm/_npx/*/node_modules/{NAME}*")}
        assert installed == {NAME, f"{NAME}-{platform}"}, installed
        registry.shutdown()


def wheel() -> None:
    here = ("--no-index", "--find-links", str(PACKAGES))
    with new_machine("pip, offline") as machine:
        machine.run(sys.executable, "-m", "venv", machine.home / "installed")
        machine.run("python", "-m", "pip", "install", *here, NAME)
        main_job(machine)
        launcher_is_transparent(machine, NAME)
    with new_machine("uvx, offline") as machine:
        exchange_of_the_readme(machine, "uvx", "--quiet", "--offline", *here, NAME)


# A shell makes its background jobs ignore this signal, and the launchers would inherit that.
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
npm()
wheel()
