// Calls to the server: MCP's stateless requests, with the token that `cairn ui` printed.

/** @import { Calls } from "./types.js" */
/** @import { Arguments, Result } from "./views.js" */

import { returnToLastEntry } from "./place.js";

const PROTOCOL = "2026-07-28";
const TOKEN_KEY = "cairn-token";

/** The server cannot be reached, or does not know this tab. */
export class CutOff extends Error {}

/** The top of the project that was picked, if one was. */
const pickedProject = () => new URLSearchParams(location.search).get("project");

/** Takes the token, or the code that buys it, out of the address. The storage is this port's alone, which a cookie is not. */
export async function signIn() {
  const given = new URLSearchParams(location.hash.slice(1));
  const [token, code] = [given.get("token"), given.get("enter")];
  if (token === null && code === null) return;
  returnToLastEntry();
  if (token !== null) return localStorage.setItem(TOKEN_KEY, token);
  const response = await fetch("enter", { method: "POST", headers: { authorization: `Bearer ${code}` } });
  if (response.ok) localStorage.setItem(TOKEN_KEY, await response.text());
}

/**
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Arguments<Name>} args
 * @param {AbortSignal} [signal] It cancels the work on the server too.
 * @returns {Promise<Result<Name>>}
 */
export async function call(name, args, signal) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": PROTOCOL,
    "io.modelcontextprotocol/clientCapabilities": {},
    // The list of projects is the way out of one that is gone.
    "cairn/project": name === "page_projects" ? null : pickedProject(),
  };
  const response = await fetch("mcp", {
    method: "POST",
    signal,
    headers: {
      authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}`,
      accept: "application/json",
      "content-type": "application/json",
      "mcp-protocol-version": PROTOCOL,
      "mcp-method": "tools/call",
      "mcp-name": name,
    },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name, arguments: args, _meta },
    }),
  }).catch(() => {
    signal?.throwIfAborted();
    throw new CutOff(`cairn ui is not running. To go on here, run: cairn ui --port ${location.port}`);
  });
  if (response.status === 401)
    throw new CutOff("This tab has no token, or an old one. Open the address that cairn ui printed.");
  const { result, error } = await response.json();
  if (!result?.structuredContent) throw new Error(error?.message ?? result.content[0].text);
  return result.structuredContent;
}

/** @type {Map<string, Promise<unknown>>} */
const answers = new Map();

/**
 * The same, for what is slow to work out and is asked again with each click in a file.
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Arguments<Name>} args
 */
export function callOnce(name, args) {
  const key = JSON.stringify([name, args]);
  const answer = /** @type {Promise<Result<Name>>} */ (answers.get(key) ?? call(name, args));
  answers.set(key, answer);
  answer.catch(() => answers.delete(key));
  return answer;
}

export function forgetAnswers() {
  answers.clear();
}
