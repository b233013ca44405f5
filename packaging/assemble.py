"""Wraps built binaries as plain archives, npm packages and Python wheels. build.sh runs it."""

import argparse
import base64
import gzip
import hashlib
import io
import json
import os
import shutil
import struct
import tarfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKSPACE = tomllib.loads((HERE.parent / "Cargo.toml").read_text("utf-8"))["workspace"]
NAME: str = WORKSPACE["metadata"]["packaging"]["name"]
VERSION: str = WORKSPACE["package"]["version"]
DESCRIPTION: str = tomllib.loads((HERE.parent / "drivers/Cargo.toml").read_text("utf-8"))["package"]["description"]
README = (HERE.parent / "README.md").read_bytes()

# Every file gets this time, so that equal binaries give equal packages. It is the first that zip can hold.
EPOCH = 315532800


@dataclass(frozen=True)
class Platform:
    """`os` and `cpu` are as Node names them, and `machine` is as a wheel's tag does."""

    os: str
    cpu: str
    machine: str

    @property
    def npm_name(self) -> str:
        return f"{NAME}-{self.os}-{self.cpu}"


PLATFORMS = {
    "x86_64-unknown-linux-musl": Platform("linux", "x64", "x86_64"),
    "aarch64-unknown-linux-musl": Platform("linux", "arm64", "aarch64"),
    "x86_64-apple-darwin": Platform("darwin", "x64", "x86_64"),
    "aarch64-apple-darwin": Platform("darwin", "arm64", "arm64"),
}


@dataclass(frozen=True)
class Member:
    path: str
    content: bytes
    mode: int = 0o644


def write_tarball(path: Path, top: str, members: list[Member]) -> None:
    with gzip.GzipFile(path, "wb", mtime=EPOCH) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for member in members:
            header = tarfile.TarInfo(f"{top}/{member.path}")
            header.size, header.mode, header.mtime = len(member.content), member.mode, EPOCH
            archive.addfile(header, io.BytesIO(member.content))


def write_npm_package(out: Path, name: str, fields: dict[str, object], members: list[Member]) -> None:
    manifest = {"name": name, "version": VERSION, "description": DESCRIPTION, **fields}
    # npm accepts a statement of provenance only if the package names the repository that built it.
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        manifest["repository"] = {"type": "git", "url": f"git+https://github.com/{repository}.git"}
    described = Member("package.json", json.dumps(manifest, indent=2).encode() + b"\n")
    write_tarball(out / f"{name}-{VERSION}.tgz", "package", [described, *members])


def write_npm_launcher(out: Path) -> None:
    fields: dict[str, object] = {
        "bin": {"cairn": "bin/cairn.js"},
        "engines": {"node": ">=18"},
        "optionalDependencies": {platform.npm_name: VERSION for platform in PLATFORMS.values()},
    }
    launcher = Member("bin/cairn.js", (HERE / "npm/cairn.js").read_bytes(), 0o755)
    write_npm_package(out, NAME, fields, [launcher, Member("README.md", README)])


def write_npm_binary(out: Path, platform: Platform, binary: bytes) -> None:
    # Yarn would otherwise leave the package zipped, where nothing can be run.
    fields: dict[str, object] = {"os": [platform.os], "cpu": [platform.cpu], "preferUnplugged": True}
    write_npm_package(out, platform.npm_name, fields, [Member("bin/cairn", binary, 0o755)])


def oldest_macos(binary: bytes) -> tuple[int, int]:
    """The version that a Mach-O file's load commands ask for."""
    version_offsets = {0x24: 8, 0x32: 12}  # LC_VERSION_MIN_MACOSX, LC_BUILD_VERSION
    (count,), at = struct.unpack_from("<I", binary, 16), 32
    for _ in range(count):
        command, size = struct.unpack_from("<II", binary, at)
        if command in version_offsets:
            _, minor, major = struct.unpack_from("<BBH", binary, at + version_offsets[command])
            return major, minor
        at += size
    raise SystemExit("a macOS binary does not say which version it needs")


def wheel_platforms(platform: Platform, binary: bytes) -> list[str]:
    if platform.os == "linux":
        # A static binary runs beside either C library.
        return [f"{family}_{platform.machine}" for family in ("manylinux2014", "manylinux_2_17", "musllinux_1_1")]
    major, minor = oldest_macos(binary)
    return [f"macosx_{major}_{minor}_{platform.machine}"]


def write_wheel(out: Path, platform: Platform, binary: bytes) -> None:
    module = NAME.replace("-", "_")
    stem, platforms = f"{module}-{VERSION}", wheel_platforms(platform, binary)
    metadata = (
        f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\nSummary: {DESCRIPTION}\n"
        "Requires-Python: >=3.8\nDescription-Content-Type: text/markdown\n\n"
    )
    tags = "".join(f"Tag: py3-none-{name}\n" for name in platforms)
    members = [
        Member(f"{module}.py", (HERE / "python/launcher.py").read_bytes()),
        Member(f"{stem}.data/scripts/cairn", binary, 0o755),
        Member(f"{stem}.dist-info/METADATA", metadata.encode() + README),
        Member(f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{tags}".encode()),
        # uvx and `pipx run` start the command that has the package's name.
        Member(f"{stem}.dist-info/entry_points.txt", f"[console_scripts]\n{NAME} = {module}:main\n".encode()),
    ]
    record = f"{stem}.dist-info/RECORD"
    members.append(Member(record, f"{''.join(map(record_line, members))}{record},,\n".encode()))
    with zipfile.ZipFile(out / f"{stem}-py3-none-{'.'.join(platforms)}.whl", "w") as archive:
        for member in members:
            header = zipfile.ZipInfo(member.path)
            header.external_attr = (0o100000 | member.mode) << 16
            archive.writestr(header, member.content, zipfile.ZIP_DEFLATED)


def record_line(member: Member) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(member.content).digest()).rstrip(b"=").decode()
    return f"{member.path},sha256={digest},{len(member.content)}\n"


def assemble(target_dir: Path, targets: list[str]) -> None:
    out = target_dir / "packages"
    # What an earlier run left may be of another version, and must not be published with these.
    if out.exists():
        shutil.rmtree(out)
    out.mkdir()
    write_npm_launcher(out)
    for target in targets:
        binary = (target_dir / target / "release/cairn").read_bytes()
        stem = f"cairn-{VERSION}-{target}"
        write_tarball(out / f"{stem}.tar.gz", stem, [Member("cairn", binary, 0o755), Member("README.md", README)])
        write_npm_binary(out, PLATFORMS[target], binary)
        write_wheel(out, PLATFORMS[target], binary)
    sums = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in sorted(out.iterdir())]
    (out / "SHA256SUMS").write_text("".join(sums))
    print("".join(sums), end="")


def main() -> None:
    parser = argparse.ArgumentParser(prog="packaging/build.sh", usage="%(prog)s [TARGET...]", add_help=False)
    parser.add_argument("targets", nargs="*")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--check", action="store_true", help="only print the targets, if all are known")
    action.add_argument("--target-dir", type=Path)
    arguments = parser.parse_args()
    targets: list[str] = arguments.targets or list(PLATFORMS)
    if unknown := [target for target in targets if target not in PLATFORMS]:
        parser.error(f"unknown target {unknown[0]!r}; choose from {', '.join(PLATFORMS)}")
    if arguments.check:
        print(*targets)
    else:
        assemble(arguments.target_dir, targets)


if __name__ == "__main__":
    main()
