"""Everyday jobs through the official Python client, checked against git: jobs.py CAIRN [LARGE_TREE]"""

import asyncio
import base64
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from PIL import Image

CAIRN = str(Path(sys.argv[1]).resolve())
REPOSITORY = Path(__file__).resolve().parents[2]
PAGE_BYTES = 32 * 1024


async def call(client: Client, tool: str, /, **arguments: Any) -> Any:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    assert len(result.content[0].text.encode()) <= PAGE_BYTES, f"{tool} is over the page limit"
    return result.structured_content


async def pages(client: Client, tool: str, /, **arguments: Any) -> list[Any]:
    found = [await call(client, tool, **arguments)]
    while "next_cursor" in found[-1]:
        found.append(await call(client, tool, **arguments, cursor=found[-1]["next_cursor"]))
    return found


async def save(client: Client, path: Path, **arguments: Any) -> Any:
    return (await call(client, "fcheap_save", path=str(path), **arguments))["manifest"]


def assert_same(a: Path, b: Path, *ignored: str) -> None:
    subprocess.run(["diff", "-r", "--no-dereference", *(f"-x{name}" for name in ignored), a, b], check=True)


async def blobs_and_revisions(client: Client, subject: str) -> None:
    blob = (await call(client, "cas_add", content=subject))["hash"]
    assert (await call(client, "cas_get", hash=blob, content=True))["text"] == subject
    assert blob in (await call(client, "cas_list"))["result"]
    revision = (await call(client, "evo_add", subject=subject, parents=[], snapshot=blob))["hash"]
    assert (await call(client, "evo_head", subject=subject))["result"] == [revision]
    assert (await call(client, "evo_revision", hash=revision))["snapshot"] == blob
    assert subject in (await call(client, "evo_list"))["result"]
    print("ok", subject)


async def read_a_long_log(client: Client, work: Path) -> None:
    verdict = {True: "\x1b[31mFAILED", False: "\x1b[32mok"}
    lines = (f"test suite::case_{n} ... {verdict[n == 612_345]}\x1b[0m (12 ms)\r\n" for n in range(1, 850_000))
    (work / "ci.log").write_text("".join(lines))
    stash = await save(client, work / "ci.log")
    assert stash["total_size"] > 40e6
    shown = (await call(client, "cas_read", stash_id=stash["id"], grep=r"\.\.\. FAILED", context=30))["lines"]
    assert [line["n"] for line in shown] == list(range(612_315, 612_376))
    assert shown[30]["text"] == "test suite::case_612345 ... FAILED (12 ms)"


async def check_point_and_roll_back(client: Client, work: Path) -> None:
    project, original, edited = work / "project", work / "original", work / "edited"
    subprocess.run(["git", "clone", "-q", REPOSITORY, project], check=True)
    (project / "target").mkdir()
    (project / "target/built").write_text("output")
    shutil.copytree(project, original, symlinks=True)
    stash = (await save(client, project, gitignore=True))["id"]

    def stamps() -> list[tuple[Path, int]]:
        files = (file for name in (".git", "target") for file in (project / name).rglob("*"))
        return sorted((file, file.stat().st_ctime_ns) for file in files)

    untouched = stamps()
    (project / "README.md").write_text("no newline at the end")
    (project / "Cargo.lock").unlink()
    (project / "Cargo.toml").chmod(0o755)
    (project / 'new "file" é\t.txt').write_text("one\r\ntwo\r\n")
    (project / "with space.txt").write_text("text\n")
    (project / "empty").touch()
    (project / "rustfmt.toml").unlink()
    (project / "rustfmt.toml").symlink_to("README.md")
    shutil.copytree(project, edited, symlinks=True)

    compared = await pages(client, "fcheap_diff", stash_id=stash, target_dir=str(project), patch=True)
    patched = shutil.copytree(original, work / "patched", symlinks=True)
    patch = "".join(page["patch"] for page in compared).encode()
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=patched, check=True)
    assert_same(patched, edited, ".git")

    one = await call(client, "fcheap_restore", stash_id=stash, target=str(project), paths=["README.md"])
    assert one["changes"] == [{"path": "README.md", "action": "replace"}]
    everything = await call(client, "fcheap_restore", stash_id=stash, target=str(project), delete=True)
    assert_same(project, original)
    for restore in (everything, one):
        await call(client, "fcheap_restore", stash_id=restore["undo_stash_id"], target=str(project))
    assert_same(project, edited)
    assert stamps() == untouched


async def look_at_a_screenshot(client: Client, work: Path) -> None:
    (work / "shots").mkdir()
    Image.effect_noise((4000, 2250), 60).convert("RGB").save(work / "shots/wide.png")
    Image.new("RGB", (300, 200)).save(work / "shots/small.jpg")
    stash = (await save(client, work / "shots"))["id"]
    image = (await client.call_tool("cas_read", {"stash_id": stash, "path": "wide.png"})).content[1]
    assert len(image.data) <= 1 << 20
    assert 1000 < Image.open(io.BytesIO(base64.b64decode(image.data))).width <= 1568


async def edit_one_document(one: Client, other: Client, work: Path) -> None:
    head = (await call(one, "evo_add", subject="race", parents=[], content="base"))["hash"]
    edit = {"parents": [head], "expect_heads": [head]}
    racers = ((one, other)[n % 2].call_tool("evo_add", edit | {"content": str(n)}) for n in range(20))
    assert sum(not result.is_error for result in await asyncio.gather(*racers)) == 1

    chance, agreed, conflicts = random.Random(1), 0, 0

    def edited(lines: list[str]) -> str:
        lines = lines.copy()
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(lines))
            lines[at : at + chance.randint(0, 2)] = [f"new {chance.randrange(9)}\n"] * chance.randint(0, 2)
        return "".join(lines)

    for case in range(400):
        subject, lines = f"merge {case}", [chance.choice([f"line {n}\n", "\n", "}\n"]) for n in range(30)]
        texts = {"ours": edited(lines), "base": "".join(lines), "theirs": edited(lines)}
        if texts["ours"] == texts["theirs"]:
            continue
        base = (await call(one, "evo_add", subject=subject, parents=[], content=texts["base"]))["hash"]
        await call(one, "evo_add", parents=[base], content=texts["ours"])
        await call(other, "evo_add", parents=[base], content=texts["theirs"])
        merge = await call(one, "evo_merge", subject=subject)
        blob = merge["snapshot"] if merge["merged"] else merge["conflicts"][0]["marked"]
        text = (await call(other, "cas_get", hash=blob, content=True))["text"]
        for name, content in texts.items():
            (work / name).write_text(content)
        git = subprocess.run(["git", "merge-file", "-p", *texts], cwd=work, capture_output=True, check=False)
        if not merge["merged"]:
            assert "<<<<<<< " in text
            conflicts += 1
        elif git.returncode == 0:
            assert text == git.stdout.decode(), json.dumps(texts)
            agreed += 1
    assert agreed > 100 and conflicts > 10
    print(f"{agreed} clean merges agree with git, and {conflicts} conflicts are shown")


async def carry_a_large_tree(client: Client, work: Path, tree: Path) -> None:
    stash = (await save(client, tree))["id"]
    await call(client, "fcheap_info", stash_id=stash)
    await call(client, "fcheap_diff", stash_id=stash, target_dir=str(work / "shots"))
    await call(client, "fcheap_restore", stash_id=stash, target=str(work / "large"))
    assert_same(tree, work / "large")


async def over_http(arguments: list[str]) -> None:
    server = await asyncio.create_subprocess_exec(
        CAIRN, *arguments, "--http", "0", env=os.environ | {"CAIRN_TOKEN": "token"}, stderr=subprocess.PIPE
    )
    try:
        url = (await server.stderr.readline()).split()[-1].decode()
        for mode in ("legacy", "auto"):
            async with (
                httpx2.AsyncClient(headers={"Authorization": "Bearer token"}, trust_env=False) as http,
                Client(streamable_http_client(url, http_client=http), mode=mode) as client,
            ):
                await blobs_and_revisions(client, f"Python in mode {mode}, over HTTP")
    finally:
        server.terminate()
        assert await server.wait() == 0


async def main(home: Path, trees: list[Path]) -> None:
    work = home / "work"
    work.mkdir()
    arguments = ["mcp", "--store", str(home / "store"), *(f"--root={root}" for root in (work, *trees))]
    server = StdioServerParameters(command=CAIRN, args=arguments, env={"GIT_CEILING_DIRECTORIES": str(home.parent)})
    async with Client(server) as client, Client(server, mode="legacy") as legacy:
        await blobs_and_revisions(client, "Python in 2026-07-28, over stdio")
        await blobs_and_revisions(legacy, "Python with a handshake, over stdio")
        for job in (read_a_long_log, check_point_and_roll_back, look_at_a_screenshot):
            await job(client, work)
            print("ok", job.__name__)
        await edit_one_document(client, legacy, work)
        for tree in trees:
            await carry_a_large_tree(client, work, tree)
            print("ok", tree.name)
    await over_http(["mcp", "--store", str(home / "served")])


with tempfile.TemporaryDirectory() as directory:
    asyncio.run(main(Path(directory).resolve(), [Path(tree).resolve() for tree in sys.argv[2:]]))
