// Reviewing an agent's work: its conversation, blame, what is not committed, and other projects.

/** @import { Page } from "playwright-core" */
/** @import { Project } from "./rig.mjs" */

import assert from "node:assert/strict";

import { answer, assertAtLine, assertInSight, job, lacks, press, settled, shows, visit } from "./rig.mjs";

const CODE = Array.from({ length: 40 }, (_, at) => `value_${at + 1} = ${at + 1}\n`).join("");

/**
 * Two agents' turns, the person's edits between them, and a change that may be either's.
 * @param {Project} project
 */
function prepare(project) {
  project.commit({ "app/main.py": CODE, "app/old.py": "gone = True\n", "notes.md": "# Notes\n" });
  project.shell("chmod 600 app/old.py");
  project.turn("claude", "Raise two values", {
    "app/main.py": CODE.replace("= 5\n", "= 500\n").replace("= 35\n", "= 3500\n"),
  });
  project.write(project.replaced("app/main.py", "= 20\n", "= 'mine'\n"));
  project.turn("codex", "Tidy the app", {
    "app/old.py": null,
    "app/new/util.py": 'def help():\n    return "soon"\n',
  });
  project.hook("claude", "UserPromptSubmit", { prompt: "Build it" });
  project.hook("claude", "PreToolUse", { tool_name: "Bash", tool_input: { command: "make" } });
  project.write({ "notes.md": "# Notes\nwhose?\n" });
  project.hook("claude", "Stop");
}

/**
 * @param {Page} page
 * @param {string} path
 */
const card = (page, path) => page.locator(".changed section", { has: page.locator("h2", { hasText: path }) });

job(
  "a turn shows its prompt, each step with its output, and its reply",
  async (page) => {
    await press(page, "link", /Count the words/);
    await shows(page, ".said", "Count the words.\nThen say how many.");
    assert.deepEqual(await page.locator(".act .code").allTextContents(), [
      "$ sh count.sh",
      "$ echo one two > words",
      "$ sh weigh.sh",
    ]);
    await shows(page, ".output", "2 words");
    await shows(page, ".said", "There are two.");
    await press(page, "link", /^Step \d: 1 file/);
    await shows(page, "button", "Undo this step");
    await press(page, "link", "All 100 lines");
    await shows(page, "h1", "sh count.sh");
    await press(page, "link", "Turn 1");
    await shows(page, "h1", "Count the words");
  },
  {
    prepare(project) {
      project.write({ "count.sh": "seq 100", "weigh.sh": "wc -w words" });
      project.hook("claude", "UserPromptSubmit", { prompt: "Count the words.\nThen say how many." });
      for (const command of ["sh count.sh", "echo one two > words", "sh weigh.sh"]) project.command(command);
      project.hook("claude", "Stop", { last_assistant_message: "There are two." });
    },
  },
);

job(
  "blame leads from each line to its turn, and code has colours",
  async (page) => {
    await press(page, "link", /Raise two values/);
    await shows(page, "ins .token-constant", "500");
    await press(page, "link", "Blame");
    await shows(page, "tr:has-text('mine') .origin", "You");
    await shows(page, "tr:has-text('value_1 ') .origin", "Open the shop");
    await shows(page, ".blame .token-string", "'mine'");
    await press(page, "link", "35");
    await assertAtLine(page, 35, "3500");
    await shows(page, "h1", "Raise two values");
    await visit(page, "#/file?source=3&path=app/new/util.py");
    await shows(page, ".token-keyword", "return");
  },
  { prepare },
);

job(
  "what is not committed is told apart, and a hunk, a file and a folder are undone",
  async (page, project) => {
    await press(page, "link", "Uncommitted");
    await shows(page, ".hunk", "Build it");
    const bars = (await page.locator(".hunk .title").allTextContents()).map((text) => text.trim());
    assert.deepEqual(bars, [
      "agent 1 Raise two values",
      "you 2 Edits outside any agent's turn",
      "agent 1 Raise two values",
      "agent 3 Tidy the app",
      "may be yours 4 Build it",
    ]);

    await press(page, "button", "Undo this hunk");
    await shows(page, "dialog del", "= 500");
    await answer(page, "Undo");
    await lacks(page, "main ins", "= 500");
    assert.equal(
      project.read("app/main.py"),
      CODE.replace("= 20\n", "= 'mine'\n").replace("= 35\n", "= 3500\n"),
    );

    await card(page, "notes.md").getByRole("button", { name: "Undo this file" }).click();
    await shows(page, "dialog", "No file would change");
    await page.getByRole("checkbox", { name: /may be yours/ }).check();
    await answer(page, "Undo");
    await lacks(page, "main ins", "whose?");
    assert.equal(project.read("notes.md"), "# Notes\n");

    await press(page, "button", "Undo the changes in app/");
    await shows(page, "dialog", "This changes 3 files");
    project.turn("codex", "One more", { "app/more.py": "more = 1\n" });
    await answer(page, "Undo");
    await shows(page, "dialog", /has changed since the last preview.*This changes 4 files/);
    await answer(page, "Undo");
    await shows(page, "#notice", "Undo changed 4 files");
    assert.equal(project.read("app/main.py"), CODE.replace("= 20\n", "= 'mine'\n"));
    assert.equal(project.shell("echo app/*; stat -c %a app/old.py"), "app/main.py app/old.py\n600");

    await press(page, "button", "Redo");
    await answer(page, "Redo");
    await shows(page, "main ins", "more = 1");
  },
  { prepare },
);

job(
  "an agent's change stays if the person's builds on it",
  async (page, project) => {
    project.write(project.replaced("app/main.py", "= 500\n", "= 501\n"));
    await press(page, "link", "Uncommitted");
    await card(page, "app/main.py").getByRole("button", { name: "Undo this file" }).click();
    await shows(page, "dialog .warning", /later changes build on it.*Turn 5 You/);
    await answer(page, "Undo");
    await shows(page, "#notice", "Undo changed 1 file");
    assert.equal(
      project.read("app/main.py"),
      CODE.replace("= 20\n", "= 'mine'\n").replace("= 5\n", "= 501\n"),
    );
  },
  { prepare },
);

job(
  "a hunk is undone in a file that the person has renamed since",
  async (page, project) => {
    project.shell("mv main.py shop.py");
    await press(page, "link", "Uncommitted");
    await card(page, "shop.py").getByRole("button", { name: "Undo this hunk" }).click();
    await answer(page, "Undo");
    await shows(page, "#notice", "Undo changed 1 file");
    assert.deepEqual([project.shell("ls"), project.read("shop.py")], ["shop.py", CODE]);
  },
  {
    prepare: (project) => {
      project.commit({ "main.py": CODE });
      project.turn("claude", "Raise the fifth value", project.replaced("main.py", "= 5\n", "= 500\n"));
    },
  },
);

job(
  "turns are committed, and a hook that refuses is heard",
  async (page, project) => {
    project.write({ ".git/hooks/pre-commit": "#!/bin/sh\necho 'lint: 1 problem'; rm $0; exit 1\n" });
    project.shell("chmod +x .git/hooks/pre-commit");
    await press(page, "link", "Uncommitted");
    await page.getByLabel("Commit turn 3").uncheck();
    await page.getByLabel("Commit turn 4").uncheck();
    await press(page, "button", "Commit the ticked turns…");
    assert.equal(await page.getByLabel("Message").inputValue(), "Raise two values");
    await page.getByLabel("Message").fill("Raise the values");
    await answer(page, "Commit");
    await shows(page, "dialog .problem", "lint: 1 problem");
    await answer(page, "Commit");
    await shows(page, "#notice", /Committed \w{7}: Raise the values/);
    await lacks(page, ".open-turns li", "Raise two values");
    assert.equal(project.shell("git show HEAD:app/main.py | grep -c -e 500 -e mine"), "2");

    project.turn("codex", "Quote it", project.replaced("app/main.py", "'mine'", '"mine"'));
    await page.getByLabel("Commit turn 3").check();
    await page.getByLabel("Commit turn 5").waitFor();
    await press(page, "button", "Commit each by itself…");
    await shows(page, "dialog", "@5 builds on your @2");
    await answer(page, "Add turn 2…");
    await answer(page, "Commit");
    await shows(page, "#notice", "Quote it");
    assert.equal(
      project.shell("git log --format=%s -3; git status --short"),
      "Quote it\nTidy the app\nChanges of turn 2\n M notes.md",
    );
  },
  { prepare },
);

job(
  "the picker moves to another project, and each shows only its own",
  async (page, project) => {
    const shop = project.top;
    project.top = `${project.home}/blog`;
    project.write({ post: "draft\n" });
    project.shell("git init -q");
    project.turn("claude", "Write a post", { post: "hello\n" });
    project.cairn(["save", "post", "--name", "first post"]);
    project.top = shop;
    await press(page, "button", "shop");
    await page.getByRole("dialog").getByRole("link", { name: /^blog/ }).click();
    await shows(page, "#project", "blog");
    await settled(page);
    assert.deepEqual(await page.locator(".turn .title").allTextContents(), ["Write a post"]);
    await press(page, "link", "Stashes");
    await assertInSight(page, ".row", "first post");
    await press(page, "button", "blog");
    await page.getByRole("dialog").getByRole("link", { name: /^shop/ }).click();
    await shows(page, ".turn", "Build it");
    await press(page, "link", "Stashes");
    await shows(page, ".empty", "There are no stashes");
    await page.goto(new URL("?project=/nowhere#/timeline", page.url()).href);
    await shows(page, ".problem", "is no project of this store");
    await press(page, "button", "Project");
    await shows(page, "dialog", "blog");
  },
  { prepare },
);
