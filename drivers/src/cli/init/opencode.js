// cairn's plugin for OpenCode: a checkpoint of every turn, and the MCP server. `cairn init --remove` deletes a copy that `cairn init` wrote.
import { spawn } from "node:child_process";

// `cairn init` writes one copy with the hooks for the account, and one with the server for each project.
const HOOK = ["cairn", "hook", "opencode", "--everywhere"];
const SERVER = ["cairn", "mcp"];

// It never fails, since an error here would be reported as the tool's.
function callHook(payload) {
  return new Promise((resolve) => {
    const hook = spawn(HOOK[0], HOOK.slice(1), { stdio: ["pipe", "ignore", "ignore"] });
    hook.on("error", resolve).on("close", resolve);
    hook.stdin.on("error", () => {}).end(JSON.stringify(payload));
  }).catch(() => {});
}

function mayFollowChange({ type, properties }) {
  const hasToolFailed = type === "message.part.updated" && properties?.part?.state?.status === "error";
  return hasToolFailed || type === "session.created" || type === "session.idle";
}

export const Cairn = async ({ directory, worktree }) => {
  // OpenCode does not wait for `event`, so the calls are kept in order here.
  let last = Promise.resolve();
  const report = (hook, fields) => (last = last.then(() => callHook({ hook, directory, ...fields })));
  const root = worktree && worktree !== "/" ? worktree : directory;
  const server = {
    config: async (config) => {
      config.mcp = { cairn: { type: "local", command: [...SERVER, "--root", root, "--brief"] }, ...config.mcp };
    },
  };
  const hooks = {
    "chat.message": (input, { parts }) =>
      report("chat.message", { input, output: { parts: parts.filter((part) => part.type === "text") } }),
    "tool.execute.before": (input, { args }) => report("tool.execute.before", { input: { ...input, args } }),
    "tool.execute.after": (input, result) => report("tool.execute.after", { input, output: result?.output }),
    event: async ({ event }) => {
      if (mayFollowChange(event)) {
        await report("event", { event });
      }
    },
    dispose: () => last,
  };
  return { ...(SERVER && server), ...(HOOK && hooks) };
};
