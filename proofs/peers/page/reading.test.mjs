// Finding a place and reading it: hits, matches, logs, big changes, pictures and long lines.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { assertAtLine, assertInSight, DOWNLOADS, enter, job, press, settled, shows, visit } from "./rig.mjs";
import { passing, picture } from "./scene.mjs";

/**
 * @param {number} length
 * @param {(at: number) => string} line
 */
const lines = (length, line) => Array.from({ length }, (_, at) => `${line(at + 1)}\n`).join("");

/**
 * @param {number} length
 * @param {(at: number) => [string, string | null]} file
 */
const files = (length, file) => Object.fromEntries(Array.from({ length }, (_, at) => file(at)));

job(
  "a hit leads to its turn's diff, at the line",
  async (page) => {
    await enter(page, "Search everything", "legacyPricing");
    await press(page, "link", /Turn 1, removed/);
    await assertAtLine(page, 1501, "function legacyPricing");
    await shows(page, "h1", "Tidy up");
    await enter(page, "Search everything", "keptHelper");
    await shows(page, ".empty", "Nothing has these words");
  },
  {
    prepare(project) {
      const helper = `function keptHelper() {}\n${lines(30, (at) => `help(${at});`)}`;
      project.commit({
        "big.js": `${lines(1500, (at) => `old(${at});`)}function legacyPricing() {}\n`,
        "helper.js": helper,
      });
      project.turn("claude", "Tidy up", {
        "big.js": "fresh();\n",
        "helper.js": null,
        "lib/help.js": `${helper}more();\n`,
      });
    },
  },
);

job(
  "matches are marked and counted, and lead to each other and back",
  async (page) => {
    await visit(page, "#/file?source=logs");
    await enter(page, "Grep", "timeout(");
    await shows(page, "header", "251 matching lines");
    await assertInSight(page, ".matches mark", "Timeout(");
    await press(page, "link", "20");
    await assertAtLine(page, 20, "Timeout(20)");
    await shows(page, ".wanted mark", "Timeout(");
    await shows(page, ".match-bar", "2 of 250 matching lines");
    await press(page, "link", "Next");
    await assertAtLine(page, 30, "Timeout(30)");
    await press(page, "link", "Previous");
    await assertAtLine(page, 20, "Timeout(20)");
    await press(page, "link", "All matches");
    await shows(page, "header", "251 matching lines");
  },
  {
    prepare(project) {
      project.write({
        [`logs/a/${"very-long-name/".repeat(20)}first.log`]: "Timeout(0)\n",
        "logs/b.log": lines(2500, (at) => (at % 10 ? `fine ${at}` : `\x1b[33mTimeout(${at})\x1b[0m`)),
      });
      project.cairn(["save", "logs", "--name", "logs"]);
    },
  },
);

job(
  "a failed run shows the cause that cairn run showed, and what has passed shows none",
  async (page) => {
    await press(page, "link", "Runs");
    await press(page, "link", /failed with 1/);
    await shows(page, ".digest .cause", "checksum mismatch");
    await shows(page, ".wanted", "checksum mismatch");
    await press(page, "link", "the last run that passed");
    await shows(page, ".badge", "passed");
    await settled(page);
    assert.equal(await page.locator(".cause, .wanted").count(), 0);
    await visit(page, "#/file?source=latest&path=LICENSE.txt");
    assert.equal(await page.locator(".digest, .wanted").count(), 0);
    await visit(page, "#/file?source=latest&path=build-log.txt");
    assert.equal(await page.locator(".digest").count(), 1);
  },
  {
    prepare(project) {
      const traceback =
        'Traceback (most recent call last):\n  File "probe.py", line 3, in <module>\nImportError: no module named optional\n';
      const [start, end] = [`${passing(0, 300)}${traceback}${passing(300, 300)}`, passing(600, 300)];
      const run = ["run", "--", "sh", "-c", "cat ../log; ! grep -q mismatch ../log"];
      project.write({
        "../log": start + end,
        "d/LICENSE.txt": `No liability for any error.\n${traceback}`,
        "d/build-log.txt": start,
      });
      project.cairn(run);
      project.write({ "../log": `${start}checksum mismatch: got 3\n${end}` });
      assert.match(project.cairn(run, { status: 1 }), /\+checksum mismatch/);
      project.cairn(["save", "d"]);
    },
  },
);

job(
  "a big change is seen at a glance",
  async (page) => {
    await press(page, "link", /Move the package/);
    await shows(page, ".changed section", /pkg\/ → src\/pkg\/.*68 files moved/);
    assert.equal(await page.locator(".changed section").count(), 1);
    await shows(page, ".totals", "68 renamed");
    await press(page, "link", /pkg\/ → src/);
    await shows(page, "h2", "pkg/__init__.py → src/pkg/__init__.py");

    await visit(page, "#/turn?n=2");
    await shows(page, ".totals", "1 added, 1 modified, 3 deleted");
    await assertInSight(page, "ins", "edited");
    assert.equal(await page.locator(".diff").count(), 1);
    const list = page.getByRole("navigation", { name: "Changed files" });
    await list.getByRole("link", { name: /1\.ipynb/ }).click();
    await shows(page, "del", "cell 1 of 1");
    await enter(page, "Path", "main");
    await shows(page, "a", "All files");
    assert.equal(await list.getByRole("link").count(), 5);
  },
  {
    prepare(project) {
      const module = (/** @type {string} */ top, /** @type {number} */ at) =>
        `${top}/${at % 2 ? "sub/" : ""}m${at}.py`;
      const notebooks = files(3, (at) => [`${at}.ipynb`, lines(900, (n) => `cell ${n} of ${at}`)]);
      project.commit({
        "pkg/__init__.py": "",
        ...files(67, (at) => [module("pkg", at), `m = ${at}\n`]),
        ...notebooks,
        "main.py": "one\n",
      });
      project.hook("claude", "UserPromptSubmit", { prompt: "Move the package" });
      project.command("mkdir src && mv pkg src/pkg");
      project.hook("claude", "Stop");
      project.turn("codex", "Drop the notebooks", {
        ...files(3, (at) => [`${at}.ipynb`, null]),
        "big.lock": lines(2000, String),
        "main.py": "edited\n",
      });
    },
  },
);

/** @param {string[]} pixels One a frame: 44 is the first colour, and 4c the second. */
const gif = (...pixels) =>
  Buffer.from(
    `47494638396101000100800000000000ffffff${pixels.map((it) => `21f90400000000002c0000000001000100000202${it}0100`).join("")}3b`,
    "hex",
  );

job(
  "pictures show their difference and can be zoomed, and nothing is cut for good",
  async (page, project) => {
    const [long, data] = [`${"word ".repeat(1800)}the end`, randomBytes(4_300_000)];
    const png = await picture(page, "image/png", "#ccc");
    project.write({
      "a.jpg": await picture(page, "image/jpeg", "#ccc"),
      "b.gif": gif("44", "44"),
      "c.png": png,
      "d.txt": "",
    });
    project.turn("claude", "Redraw", {
      "a.jpg": await picture(page, "image/jpeg", "#c2c2c2"),
      "b.gif": gif("44", "4c"),
      "c.png": "text\n",
      "d.txt": `${long}\n`,
      "e.bin": data,
    });
    await press(page, "link", /Redraw/);
    await shows(page, "figcaption", "Difference 1,024 pixels faintly");
    await shows(page, "figcaption", "Difference in frame 2: 1 pixel");
    await shows(page, "figure", "This is no picture");
    assert.doesNotMatch(await page.locator("main").innerText(), /undefined/);
    await press(page, "button", "100%");
    assert.equal(
      await page
        .getByRole("img", { name: "Before" })
        .first()
        .evaluate((image) => image.clientWidth),
      1920,
    );
    await press(page, "button", "Whole line");
    await shows(page, "ins", "the end");
    await visit(page, "#/file?source=@1&path=d.txt");
    await press(page, "button", "Whole line");
    assert.equal(await page.locator("td.code", { hasText: "the end" }).textContent(), long);

    await visit(page, "#/file?source=@1&path=d.txt&grep=end&line=1");
    await shows(page, ".wanted mark", "end");

    await visit(page, "#/file?source=@1&path=e.bin");
    await press(page, "button", "Download");
    const isSaved = () =>
      readdirSync(DOWNLOADS).some(
        (name) => !/\.(part|crdownload)$/.test(name) && readFileSync(join(DOWNLOADS, name)).equals(data),
      );
    for (let tries = 0; tries < 150 && !isSaved(); tries++) await page.waitForTimeout(100);
    assert.ok(isSaved());
  },
  { prepare: () => {} },
);
