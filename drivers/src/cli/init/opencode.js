// cairn's plugin for OpenCode: a checkpoint of every turn, and the MCP server. `cairn init --remove` deletes a copy that `cairn init` wrote.
import { spawn } from "node:child_process";

// `cairn init` writes one copy with the hooks for the account, and one with the server for each project.
const HOOK = ["cairn", "hook", "opencode", "--everywhere"];
const SERVER = ["cairn", "mcp"];

// It gives the hook's reply, if there is one. It never fails, since an error here would be reported as the tool's.
function callHook(payload) {
  return new Promise((resolve) => {
    const hook = spawn(HOOK[0], HOOK.slice(1), { stdio: ["pipe", "pipe", "ignore"] });
    let reply = "";
    hook.stdout.setEncoding("utf8").on("data", (text) => (reply += text));
    hook.on("error", resolve).on("close", () => resolve(reply));
    hook.stdin.on("error", () => {}).end(JSON.stringify(payload));
  })
    .then(JSON.parse)
    .catch(() => {});
}

function isReported({ type, properties }) {
  const hasToolFailed = type === "message.part.updated" && properties?.part?.state?.status === "error";
  return hasToolFailed || ["session.created", "session.compacted", "session.idle"].includes(type);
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
  // By session: what the model has last said, and what cairn has to tell it.
  const [answers, briefings] = [new Map(), new Map()];
  const hooks = {
    "chat.message": async (input, { message, parts }) => {
      answers.set(input.sessionID, { model: message?.model?.modelID });
      const texts = parts.filter((part) => part.type === "text");
      const text = (await report("chat.message", { input, output: { parts: texts } }))?.additionalContext;
      if (text && texts.length > 0) {
        const { id, messageID, sessionID } = texts.at(-1);
        parts.push({ id: `${id}c`, messageID, sessionID, type: "text", text, synthetic: true });
      }
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      answers.set(sessionID, { ...answers.get(sessionID), last_assistant_message: text });
    },
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const text = await briefings.get(sessionID);
      if (text) {
        system.push(text);
      }
    },
    "tool.execute.before": (input, { args }) => report("tool.execute.before", { input: { ...input, args } }),
    "tool.execute.after": async (input, result) => {
      const { exit, outputPath } = result?.metadata ?? {};
      const output = { output: result?.output, metadata: { exit, outputPath } };
      const reply = await report("tool.execute.after", { input, output });
      if (reply?.output) {
        result.output = reply.output;
      }
    },
    event: async ({ event }) => {
      if (!isReported(event)) {
        return;
      }
      const { type, properties } = event;
      const reply = report("event", { event, ...(type === "session.idle" && answers.get(properties.sessionID)) });
      if (type === "session.created" || type === "session.compacted") {
        briefings.set(properties.sessionID, reply.then((it) => it?.additionalContext));
      }
      await reply;
    },
    dispose: () => last,
  };
  return { ...(SERVER && server), ...(HOOK && hooks) };
};
