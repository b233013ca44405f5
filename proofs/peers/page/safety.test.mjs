// What is stored stays text, and the page serves only the person who started it.

import assert from "node:assert/strict";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { job, settled, visit } from "./rig.mjs";
import { VIEWS } from "./scene.mjs";

const MARKUP = `"'><img class=planted src=x onerror=alert(1)>&amp;`;
const SVG = `<svg class="planted" xmlns="http://www.w3.org/2000/svg" onload="alert(1)"><script>alert(1)</script></svg>`;

job(
  "names and contents full of markup stay text",
  async (page) => {
    const name = encodeURIComponent(MARKUP);
    const views = {
      "#/timeline": MARKUP,
      "#/turn?n=1": SVG,
      "#/uncommitted": MARKUP,
      [`#/blame?path=d/${name}`]: MARKUP,
      "#/runs": "<img class=planted",
      "#/stashes": MARKUP,
      "#/file?source=latest": "evil‹U+202E›gnp.exe",
      [`#/file?source=latest&path=${name}`]: MARKUP,
      "#/file?source=latest&path=page.html": SVG,
      "#/file?source=latest&path=picture.svg": SVG,
      "#/file?source=latest&grep=planted": MARKUP,
      [`#/file?source=latest&path=no${name}`]: "<img class=planted",
      "#/plans": MARKUP,
      [`#/plan?subject=${name}`]: MARKUP,
      [`#/search?q=${name}`]: MARKUP,
      "#/space": MARKUP,
    };
    for (const [view, text] of Object.entries(views)) {
      await visit(page, view);
      const shown = await page.locator("main").innerText();
      assert.ok(shown.includes(text), `${view} shows ${shown}`);
      assert.equal(await page.locator(".planted, main script, main svg").count(), 0, view);
    }
  },
  {
    prepare(project) {
      const files = {
        [`d/${MARKUP}`]: MARKUP,
        "d/page.html": `<html>${SVG}`,
        "d/picture.svg": SVG,
        "d/evil\u202egnp.exe": "x",
      };
      project.turn("claude", MARKUP, files);
      project.cairn(["run", "--", "echo", MARKUP]);
      project.cairn(["evo", "add", "--subject", MARKUP, "--content", MARKUP]);
      project.cairn(["save", "d", "--name", MARKUP]);
    },
  },
);

job("the browser itself refuses to make markup of a string", async (page, _, faults) => {
  await assert.rejects(
    page.evaluate((markup) => (document.body.innerHTML = markup), MARKUP),
    /Trusted|Sink type mismatch/,
  );
  await page.waitForTimeout(100);
  faults.length = 0;
});

job(
  "--read-only offers no change",
  async (page) => {
    for (const view of VIEWS) {
      await visit(page, view);
      assert.equal(
        await page.getByRole("button", { name: /undo|redo|drop|vacuum|commit/i }).count(),
        0,
        view,
      );
    }
  },
  { flags: ["--read-only"] },
);

job("the browser is opened with a code that lets it in", async (page, project) => {
  const [opener, opened] = [join(project.home, "browser"), join(project.home, "opened")];
  writeFileSync(opener, `#!/bin/sh\necho "$1" > '${opened}'\n`);
  writeFileSync(opened, "");
  chmodSync(opener, 0o755);
  const printed = await project.serve([], { BROWSER: opener });
  while (readFileSync(opened, "utf8") === "") await page.waitForTimeout(20);
  const given = readFileSync(opened, "utf8").trim();
  assert.ok(!given.includes(String(printed.split("=")[1])), "other users can read a command line");
  await page.goto(given);
  await settled(page);
  assert.equal(await page.locator(".turn").count(), 4);
});
