// Drives cairn with both official TypeScript clients, over stdio and HTTP: node clients.mjs CAIRN
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as SdkClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as SdkStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as SdkHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [command, ...before] = process.argv.slice(2);
const readme = readFileSync(new URL("../../README.md", import.meta.url), "utf8");

async function drive(client, subject) {
  const call = async (name, args) => {
    const result = await client.callTool({ name, arguments: args });
    assert.ok(!result.isError, result.content[0].text);
    return result.structuredContent;
  };
  assert.equal((await client.listTools()).tools.length, 31);
  const { hash } = await call("cas_add", { content: readme });
  assert.equal((await call("cas_get", { hash, content: true })).text, readme);
  assert.equal((await client.readResource({ uri: `cas:${hash}` })).contents[0].text, readme);
  assert.ok((await call("cas_list", {})).result.includes(hash));
  const first = await call("evo_add", { subject, parents: [], snapshot: hash });
  const second = await call("evo_add", { parents: [first.hash], content: `${readme}\nMore.\n` });
  assert.deepEqual((await call("evo_head", { subject })).result, [second.hash]);
  assert.equal((await call("evo_revision", { hash: second.hash })).generation, 1);
  assert.ok((await call("evo_list", {})).result.includes(subject));
  assert.ok((await client.callTool({ name: "cas_get", arguments: { hash: "?" } })).isError);
  await client.close();
  console.log(`ok ${subject}`);
}

const store = mkdtempSync(join(tmpdir(), "cairn-"));
const args = [...before, "mcp", "--store", store];
let server;

async function listen(port) {
  server = spawn(command, [...args, "--http", port], { env: { ...process.env, CAIRN_TOKEN: "token" } });
  let said = "";
  while (!/http:\S+/.test(said)) said += await once(server.stderr, "data");
  return new URL(said.match(/http:\S+/)[0]);
}

try {
  const url = await listen("0");
  const authorized = { requestInit: { headers: { Authorization: "Bearer token" } } };
  const info = { name: "proofs", version: "1" };
  const modern = { versionNegotiation: { mode: { pin: "2026-07-28" } } };
  for (const [name, makeClient, Stdio, Http] of [
    ["sdk", () => new SdkClient(info), SdkStdio, SdkHttp],
    ["client with a handshake", () => new Client(info), StdioClientTransport, StreamableHTTPClientTransport],
    ["client in 2026-07-28", () => new Client(info, modern), StdioClientTransport, StreamableHTTPClientTransport],
  ]) {
    const stdio = new Stdio({ command, args, env: process.env });
    for (const [way, transport] of [["stdio", stdio], ["HTTP", new Http(url, authorized)]]) {
      const client = makeClient();
      await client.connect(transport);
      await drive(client, `${name}, over ${way}`);
    }
  }
  // This client never starts a new session by itself.
  const patient = new SdkClient(info);
  await patient.connect(new SdkHttp(url, authorized));
  server.kill();
  await once(server, "close");
  await listen(url.port);
  await drive(patient, "sdk, after a restart of the server");
} finally {
  server.kill();
  rmSync(store, { recursive: true });
}
