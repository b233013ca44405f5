"""Whom outgoing HTTPS trusts, against a server on loopback with an authority of its own: tls.py CAIRN"""

import json
import ssl
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import trustme

CAIRN = str(Path(sys.argv[1]).resolve())


class Refusing(BaseHTTPRequestHandler):
    """A client that reports this status has got through the handshake."""

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_error(403)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


def attempts(home: Path, port: int, trust: dict[str, str]) -> dict[str, str]:
    """What each of cairn's four users of HTTPS says."""
    url = f"https://127.0.0.1:{port}"
    environment = trust | {
        "HOME": str(home),
        "AWS_ENDPOINT": url,
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "key",
        "CAIRN_OLLAMA_URL": url,
        "HF_ENDPOINT": url,
    }

    def cairn(*arguments: str, given: str = "", **more: str) -> str:
        done = subprocess.run(
            [CAIRN, *arguments], env=environment | more, input=given, capture_output=True, text=True, check=False
        )
        return done.stdout + done.stderr

    add = {"name": "cas_add", "arguments": {"content": f"{url}/file", "type": "url"}}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tls", "version": "1"}}
    requests = "".join(
        json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}) + "\n"
        for method, params in [("initialize", hello), ("tools/call", add)]
    )
    return {
        "download": cairn("mcp", "--allow-url", f"127.0.0.1:{port}", given=requests),
        "remote": cairn("pull", "s3://bucket").replace("access is denied", "403"),
        "embedder": cairn("doctor", CAIRN_EMBEDDER="ollama"),
        "model": cairn("doctor", CAIRN_EMBEDDER="local"),
    }


def main(home: Path) -> None:
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    pem = authority.cert_pem.bytes()
    files = {
        "ours": pem,
        "windows": b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"),
        "other": trustme.CA().cert_pem.bytes(),
        "text": b"no certificate\n",
    }
    for name, content in files.items():
        (home / name).write_bytes(content)
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for file, expected in [
            ("ours", "403"),
            ("windows", "403"),
            (None, "set SSL_CERT_FILE"),
            ("other", "set SSL_CERT_FILE"),
            ("text", "holds no certificate"),
            ("missing", "SSL_CERT_FILE names cannot be read"),
        ]:
            trust = {"SSL_CERT_FILE": str(home / file)} if file else {}
            for user, said in attempts(home, server.server_port, trust).items():
                assert expected in said.replace(str(server.server_port), ""), f"{user} with {file}: {said}"
            print("ok", file or "unset")
        server.shutdown()


with tempfile.TemporaryDirectory() as directory:
    main(Path(directory))
