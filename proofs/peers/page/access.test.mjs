// The page in light and dark, wide and narrow, full and empty.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";

import axe from "axe-core";

import { job, press, visit } from "./rig.mjs";
import { VIEWS } from "./scene.mjs";

/** @param {Page} page */
async function assertAccessible(page) {
  await page.evaluate(axe.source);
  const { violations, passes } = /** @type {axe.AxeResults} */ (await page.evaluate("axe.run()"));
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  assert.ok(passes.length > 10, "axe has looked at the page");
  assert.deepEqual(
    serious.map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`),
    [],
    page.url(),
  );
  assert.ok(
    await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
    `${page.url()} is too wide`,
  );
}

for (const [colorScheme, width] of /** @type {const} */ ([
  ["light", 1280],
  ["dark", 380],
])) {
  job(`axe finds no serious fault in ${colorScheme}, ${width} wide`, async (page) => {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    for (const view of VIEWS) {
      await visit(page, view);
      await assertAccessible(page);
    }
    await visit(page, "#/runs");
    await page.getByRole("link", { name: /failed with 1/ }).click();
    await page.locator(".digest .cause").waitFor();
    await assertAccessible(page);
    await visit(page, "#/turn?n=2");
    await page.getByRole("button", { name: "Undo this turn" }).click();
    await page.getByRole("dialog").waitFor();
    await assertAccessible(page);
    await visit(page, "#/uncommitted");
    for (const name of ["Undo this hunk", "Commit the ticked turns…", "shop"]) {
      await press(page, "button", name);
      await page.getByRole("dialog").waitFor();
      await assertAccessible(page);
      await page.keyboard.press("Escape");
    }
  });
}

job(
  "each empty view says how to fill it",
  async (page) => {
    const advice = {
      timeline: "cairn init",
      runs: "cairn run",
      stashes: "cairn save",
      plans: "cairn evo add",
      space: "cairn init",
      search: "few words",
      blame: "the turn that wrote it",
      compare: "@12",
    };
    for (const [view, words] of Object.entries(advice)) {
      await visit(page, `#/${view}`);
      assert.match(await page.locator(".empty").innerText(), new RegExp(words));
      await assertAccessible(page);
    }
  },
  { prepare: () => {} },
);

job("Escape, Enter and j work in every view, 500 wide", async (page) => {
  await page.setViewportSize({ width: 500, height: 800 });
  const state = () =>
    page.evaluate(() => {
      const focused = /** @type {HTMLInputElement} */ (document.activeElement);
      return JSON.stringify([location.hash, focused.ariaExpanded ?? focused.ariaPressed, focused.checked]);
    });
  for (const view of VIEWS) {
    await visit(page, view);
    await page.keyboard.type("/x");
    await page.keyboard.press("Escape");
    await page.keyboard.press("j");
    const focused = await page.locator("main [data-row]:focus").boundingBox({ timeout: 2000 });
    assert.ok(focused && focused.y > -1 && focused.y < 800, view);
    const before = await state();
    await page.keyboard.press("Enter");
    assert.notEqual(await state(), before, view);
  }
  await visit(page, "#/timeline");
  await press(page, "link", /Keep prices/);
  await page.locator(".diff").first().waitFor();
  await page.keyboard.press("Escape");
  await page.locator(".turn:focus", { hasText: "Keep prices" }).waitFor();
});
