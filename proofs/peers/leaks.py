"""The secret scan beside detect-secrets and secretlint, which must be on the path: leaks.py CAIRN [CLEAN_TREE...]

Recall is the share of generated files, each with one credential, in which a scanner finds something. In the clean trees
every flagged line counts as a false alarm.
"""

import base64
import json
import os
import random
import shutil
import string
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

CAIRN = str(Path(sys.argv[1]).resolve())
SAMPLES = 5
RANDOM = random.Random(int(os.environ.get("SEED", "1")))
Lines = set[tuple[str, int]]


def noise(length: int, alphabet: str = string.ascii_letters + string.digits) -> str:
    return "".join(RANDOM.choices(alphabet, k=length))


def digits(length: int) -> str:
    return noise(length, string.digits)


def hexadecimal(length: int) -> str:
    return noise(length, "0123456789abcdef")


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


#: Each gives a name and a value.
CREDENTIALS: dict[str, Callable[[], tuple[str, str]]] = {
    "aws-id": lambda: ("id", "AKIA" + noise(16, string.ascii_uppercase + "234567")),
    "aws-secret": lambda: ("aws_secret_access_key", noise(40, string.ascii_letters + string.digits + "+/")),
    "github": lambda: ("credential", "ghp_" + noise(36)),
    "gitlab": lambda: ("credential", "glpat-" + noise(20)),
    "slack": lambda: ("bot", f"xoxb-{digits(12)}-{digits(13)}-{noise(24)}"),
    "stripe": lambda: ("billing", "sk_live_" + noise(24)),
    "anthropic": lambda: ("model", f"sk-ant-api03-{noise(93)}AA"),
    "sendgrid": lambda: ("mail", f"SG.{noise(22)}.{noise(43)}"),
    "npm": lambda: ("publish", "npm_" + noise(36)),
    "twilio": lambda: ("sms", "SK" + hexadecimal(32)),
    "jwt": lambda: ("login", ".".join([encoded('{"alg":"HS256"}'), encoded(f'{{"sub":"{digits(8)}"}}'), noise(43)])),
    "url": lambda: ("database", f"postgres://shop:{noise(14)}@db.internal:5432/orders"),
    "basic": lambda: ("Authorization", "Basic " + encoded("shop:" + noise(14))),
    "bearer": lambda: ("Authorization", "Bearer " + noise(40)),
    "cookie": lambda: ("Cookie", "sessionid=" + noise(32, string.ascii_lowercase + string.digits)),
    "secret-key": lambda: ("SECRET_KEY", noise(50)),
    "api-key": lambda: ("apiKey", hexadecimal(32)),
    "password": lambda: ("password", noise(14, string.ascii_letters + string.digits + "!#%*+")),
    "unnamed": lambda: ("value", noise(40)),
}
SURROUNDINGS: dict[str, Callable[[str, str], str]] = {
    "env": lambda name, value: f"{name}={value}",
    "yaml": lambda name, value: f"service:\n  {name}: {value}",
    "py": lambda name, value: f"{name} = {value!r}",
    "json": lambda name, value: json.dumps({name: value}, indent=2),
    "jsonl": lambda name, value: json.dumps({"body": json.dumps({name: value})}),
    "log": lambda name, value: f"12:00:01 \x1b[36m{name}\x1b[0m=\x1b[33m{value}\x1b[0m",
    "xml": lambda name, value: f"<settings><{name}>{value}</{name}></settings>",
}


def output(tree: Path, *command: str) -> str:
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    return done.stdout


def cairn(tree: Path) -> Lines:
    with tempfile.TemporaryDirectory() as store:
        saved = json.loads(output(tree, CAIRN, "--store", store, "save", ".", "--json"))
    found = saved.get("secrets", [])
    assert len(found) == int(saved["manifest"].get("custom", {}).get("secrets_found", 0))
    return {(finding["file"], finding["line"]) for finding in found}


def detect_secrets(tree: Path) -> Lines:
    # Without --no-verify, it would try each credential at its service.
    found = json.loads(output(tree, "detect-secrets", "scan", "--all-files", "--no-verify"))["results"]
    return {(file, finding["line_number"]) for file, findings in found.items() for finding in findings}


def secretlint(tree: Path) -> Lines:
    rules = json.dumps({"rules": [{"id": "@secretlint/secretlint-rule-preset-recommend"}]})
    with tempfile.NamedTemporaryFile("r") as report:
        command = ["secretlint", "--secretlintrcJSON", rules, "--format", "json", "--output", report.name, "**/*"]
        subprocess.run(command, cwd=tree, check=False)
        found = json.load(report)
    return {
        (os.path.relpath(file["filePath"], tree), message["loc"]["start"]["line"])
        for file in found
        for message in file["messages"]
    }


SCANNERS = [cairn, detect_secrets, secretlint]
assert shutil.which("detect-secrets") and shutil.which("secretlint"), __doc__
print(f"{'':24}" + "".join(f"{scanner.__name__:>16}" for scanner in SCANNERS))
with tempfile.TemporaryDirectory() as directory:
    planted = Path(directory).resolve()
    for kind, make in CREDENTIALS.items():
        for suffix, surround in SURROUNDINGS.items():
            for number in range(SAMPLES):
                (planted / f"{kind}.{number}.{suffix}").write_text(surround(*make()) + "\n")
    hits = [Counter(file.split(".")[0] for file in {file for file, _ in scan(planted)}) for scan in SCANNERS]
each = SAMPLES * len(SURROUNDINGS)
for kind in CREDENTIALS:
    print(f"{kind:24}" + "".join(f"{found[kind] / each:16.2f}" for found in hits))
print(f"{'recall':24}" + "".join(f"{found.total() / each / len(CREDENTIALS):16.3f}" for found in hits))
for clean in map(Path, sys.argv[2:]):
    print(f"{'lines in ' + clean.name:24}" + "".join(f"{len(scan(clean.resolve())):16}" for scan in SCANNERS))
