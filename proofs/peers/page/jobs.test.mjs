// What a person comes to the page for, done in a real browser.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { assertAtLine, job, press, settled, shows, visit } from "./rig.mjs";
import { CAUSE, CAUSE_LINE, COUPONS, VIEWS } from "./scene.mjs";

job("find the turn that deleted a file, undo it, and redo", async (page, project) => {
  const file = join(project.top, "src/coupons.js");
  await page.getByLabel("File or directory").fill("src/coupons.js");
  await page.keyboard.press("Enter");
  await page.locator(".turn", { hasText: "README" }).first().waitFor({ state: "detached" });
  assert.equal(await page.locator(".turn").count(), 1);
  await press(page, "link", /Remove the code that nothing uses/);
  await shows(page, "del", "redeemVoucher");
  await press(page, "button", "Undo this turn");
  await shows(page, "dialog", "src/coupons.js");
  assert.ok(!existsSync(file), "a preview changes nothing");
  await press(page, "button", "Undo");
  await shows(page, ".turn.undone", "Remove the code");
  assert.equal(readFileSync(file, "utf8"), COUPONS);

  await press(page, "button", "Redo");
  await page.getByRole("dialog").getByRole("button", { name: "Redo" }).click();
  await shows(page, "#notice", "Redo changed 1 file");
  assert.ok(!existsSync(file));
});

job("read a turn, and undo one of its files", async (page, project) => {
  await press(page, "link", /Keep prices in cents/);
  await shows(page, "ins mark", /^cents$/);
  await shows(page, "h2", "src/money.js → src/price.js");
  await page.getByRole("img", { name: "Difference" }).waitFor();
  await press(page, "link", "Step 1: 1 file");
  await shows(page, "button", "Undo this step");
  assert.equal(await page.locator(".changed section").count(), 1);
  await press(page, "link", /^Whole turn/);
  await page
    .locator("section", { hasText: "src/price.js" })
    .getByRole("button", { name: "Undo this file" })
    .click();
  await press(page, "button", "Undo");
  await shows(page, "#notice", "Undo changed");
  assert.ok(existsSync(join(project.top, "src/money.js")) && !existsSync(join(project.top, "src/price.js")));
  assert.match(readFileSync(join(project.top, "src/cart.js"), "utf8"), /Round once/);
});

job("open a failed run and reach its cause", async (page) => {
  await press(page, "link", "Runs");
  await press(page, "link", /failed with 1/);
  await assertAtLine(page, CAUSE_LINE - 1, "✗ rounds the total");
  await shows(page, "tr.wanted + tr .ink-red.bold", CAUSE);
  await page
    .getByRole("navigation", { name: "Digest" })
    .getByRole("link", { name: /6000 passed/ })
    .click();
  await assertAtLine(page, 6004, "6000 passed");
  await page.getByLabel("Grep").fill("product 4321 ");
  await page.keyboard.press("Enter");
  await press(page, "link", "4325");
  await assertAtLine(page, 4325, "adds product 4321");
});

job("compare two screenshots", async (page) => {
  for (const [name, action] of [
    ["before.png", "Pick to compare"],
    ["after.png", "Compare with the picked file"],
  ]) {
    await press(page, "link", "Stashes");
    await press(page, "link", /^evidence/);
    await press(page, "link", new RegExp(`^${name}`));
    await press(page, "button", String(action));
  }
  for (const name of ["Before", "After", "Difference"]) {
    const width = await page
      .getByRole("img", { name })
      .evaluate(async (/** @type {HTMLImageElement} */ image) => {
        await image.decode();
        return image.naturalWidth;
      });
    assert.ok(width >= 100, `${name} is ${width} wide`);
  }
  await shows(page, "figcaption", /Difference [\d,]+ pixels in \d+ region/);
});

job("search by keyboard, and land on the line", async (page) => {
  const found = /** @type {const} */ ([
    ["gateway_unreachable", 701],
    ["redeemVoucher", 2],
    ["Taxes", 2],
    ["AssertionError", CAUSE_LINE],
  ]);
  for (const [word, line] of found) {
    await page.keyboard.type(`/${word}\n`);
    await shows(page, "a.row", word);
    await page.keyboard.press("j");
    await page.keyboard.press("Enter");
    await assertAtLine(page, line, word);
  }
});

job("free space", async (page, project) => {
  await press(page, "link", "Space");
  await shows(page, ".chart", /stashes 2\.9 MiB/);
  await page.getByLabel(/^Drop recording/).check();
  await press(page, "button", "Drop the ticked ones");
  await shows(page, "dialog", "frees about 2.9 MiB");
  await press(page, "button", "Drop for good");
  await shows(page, "#notice", "Freed 2.9 MiB");
  assert.match(project.cairn(["list"]), /evidence/);
  assert.doesNotMatch(project.cairn(["list"]), /recording/);
});

job("see how a plan has changed", async (page) => {
  await press(page, "link", "Plans");
  await press(page, "link", /^plan/);
  await press(page, "link", "Changes");
  await shows(page, "ins", "2. Taxes");
});

job("a new turn appears by itself, and turns are filtered by agent", async (page, project) => {
  project.turn("codex", "Add a licence", { LICENSE: "MIT\n" });
  await shows(page, ".turn", "Add a licence");
  await page.getByLabel("By").selectOption("Claude Code");
  await press(page, "button", "Filter");
  await page.locator(".turn", { hasText: "Add a licence" }).waitFor({ state: "detached" });
  assert.deepEqual(await page.locator(".turn .number").allTextContents(), ["3", "1"]);
});

job("each view comes back after a reload", async (page) => {
  const content = () => page.locator("main").innerText();
  for (const view of VIEWS) {
    await visit(page, view);
    const before = await content();
    await page.reload();
    await settled(page);
    assert.equal(await content(), before);
    assert.equal(await page.locator(".problem, .empty").count(), 0, view);
  }
});

job(
  "an error that was drawn over a progress bar is shown, and code hides nothing",
  async (page) => {
    await visit(page, "#/file?source=latest&path=get.log");
    await assertAtLine(page, 1, "error: connection reset");
    await visit(page, "#/file?source=latest&path=log.sh");
    await shows(page, "td.code", "rm x‹U+000D›# harmless");
    assert.equal(await page.locator(".digest").count(), 0);
  },
  {
    prepare(project) {
      project.write({
        "d/get.log": `${"12% done\r".repeat(9000)}\x1b[31merror: connection reset\n`,
        "d/log.sh": "rm x\r# harmless\n",
      });
      project.cairn(["save", "d"]);
    },
  },
);
