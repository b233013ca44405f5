// What is confirmed is what happens, and a conflict has a way forward.

/** @import { Project } from "./rig.mjs" */

import assert from "node:assert/strict";

import { answer, COPY, enter, job, lacks, press, shows, visit } from "./rig.mjs";

const LINES = Array.from({ length: 30 }, (_, at) => `line ${at + 1}\n`).join("");

/** @param {Project} project */
function prepare(project) {
  project.commit({ a: LINES, b: `b\n${LINES}` });
  project.turn("claude", "Edit both", {
    ...project.replaced("a", "line 9", "nine"),
    ...project.replaced("b", "line 20", "twenty"),
  });
}

job(
  "an undo that would do more than it showed is shown again",
  async (page, project) => {
    const write = (/** @type {string[]} */ ...names) => {
      project.write(Object.fromEntries(names.map((name) => [name, name])));
      project.hook("codex", "PostToolUse", COPY);
    };
    project.hook("codex", "UserPromptSubmit", { prompt: "Add files" });
    write("c", "d");
    await press(page, "link", /Add files/);
    await press(page, "button", "Undo this turn");
    await shows(page, "dialog", "This changes 2 files");
    write("e", "f");
    await answer(page, "Undo");
    await shows(page, "dialog", /has changed since the last preview.*This changes 4 files/);
    assert.equal(project.shell("echo *"), "a b c d e f");
    await answer(page, "Undo");
    await shows(page, "#notice", "Undo changed 4 files");
    assert.equal(project.shell("echo *"), "a b");

    await press(page, "button", "Redo");
    await shows(page, "dialog", "Add files");
    project.cairn(["undo", "1"]);
    await answer(page, "Redo");
    await shows(page, "dialog", /has changed since the last preview.*Edit both/);
    assert.equal(project.shell("echo *; git status --short"), "a b");
  },
  { prepare },
);

job(
  "undo asks about uncertain changes",
  async (page, project) => {
    project.hook("claude", "UserPromptSubmit", { prompt: "Build it" });
    project.hook("claude", "PreToolUse", { tool_name: "Bash", tool_input: { command: "make" } });
    project.write({ built: "built\n" });
    project.hook("claude", "Stop");
    await press(page, "link", /Build it/);
    await press(page, "button", "Undo this turn");
    await page.getByRole("checkbox", { name: /Take these back too/ }).check();
    await answer(page, "Undo");
    await shows(page, "#notice", "Undo changed 1 file.");
    assert.equal(project.shell("echo *"), "a b");
  },
  { prepare },
);

job(
  "a conflict with a fresh edit names its turn and lines, and each way on works",
  async (page, project) => {
    const attempt = async () => {
      await visit(page, "#/turn?n=1");
      await press(page, "button", "Undo this turn");
    };
    project.write(project.replaced("a", "nine", "my nine"));
    await attempt();
    await shows(page, "dialog .problem", /a, line 9: the same lines.*Turn 2 You/);
    await page.getByRole("dialog").getByRole("link", { name: "Turn 2" }).click();
    await shows(page, "ins", "my nine");

    await attempt();
    await answer(page, "With conflict markers…");
    await answer(page, "Undo");
    await shows(page, "#notice", "Written with conflict markers");
    assert.match(project.read("a"), /<<<<<<< now\nmy nine\n/);
    project.cairn(["redo"]);

    await attempt();
    await answer(page, "Undo turn 2 first…");
    await answer(page, "Undo");
    await shows(page, "dialog", "Undo turn 1?");
    await answer(page, "Undo");
    await shows(page, "#notice", "Undo changed 2 files");
    assert.equal(project.shell("git status --short"), "");
  },
  { prepare },
);

job(
  "the other files can be undone when one was renamed, and when they are 1,500",
  async (page, project) => {
    const many = Object.fromEntries(Array.from({ length: 1500 }, (_, at) => [`f${at}`, `${at}\n`]));
    project.turn("codex", "Generate", {
      ...many,
      ...project.replaced("a", "line 2\n", "two\n"),
      ...project.replaced("b", "line 2\n", "two\n"),
    });
    project.write(project.replaced("a", "two", "mine"));
    project.shell("mv b renamed");
    await press(page, "link", /Generate/);
    await press(page, "button", "Undo this turn");
    await answer(page, "Only these files…");
    await shows(page, "dialog", "This changes 1,501 files");
    await answer(page, "Undo");
    await shows(page, "#notice", "Undo changed 1,501 files");
    assert.equal(
      project.shell("echo *; grep -c -e mine -e two a renamed || true"),
      "a renamed\na:1\nrenamed:0",
    );
  },
  { prepare },
);

job(
  "Redo and the mark of an undone turn are true under any filter",
  async (page, project) => {
    project.turn("codex", "Add c", { c: "c\n" });
    await visit(page, "#/timeline?author=claude");
    assert.equal(await page.getByRole("button", { name: "Redo" }).count(), 0);
    project.cairn(["undo", "1"]);
    await shows(page, ".turn.undone", "Edit both");
    await enter(page, "File or directory", "c");
    await shows(page, ".empty", "No turn matches");
    await press(page, "button", "Redo");
    await answer(page, "Redo");
    await lacks(page, "main button", "Redo");
    await visit(page, "#/timeline");
    assert.deepEqual(await page.locator(".turn.undone .number").allTextContents(), ["3"]);
    assert.equal(await page.getByRole("button", { name: "Redo" }).count(), 0);
  },
  { prepare },
);
