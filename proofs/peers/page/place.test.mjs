// Views follow what happens, and the person keeps their place.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";

import { assertInSight, COPY, enter, job, lacks, press, settled, shows, visit } from "./rig.mjs";

const empty = { prepare: () => {} };

/**
 * How far down the screen it stands.
 * @param {Page} page
 * @param {string} selector
 * @returns {Promise<number>}
 */
async function topOf(page, selector) {
  const top = await page
    .locator(selector)
    .first()
    .evaluate((it) => it.isConnected && it.getBoundingClientRect().top);
  // A live view may replace it between the two calls.
  return top === false ? topOf(page, selector) : Math.round(top);
}

job(
  "a run is followed as it prints, and says how it ended",
  async (page, project) => {
    const until = (/** @type {string} */ name) => `until [ -e ../${name} ]; do sleep .05; done`;
    project.write({
      "../build.sh": `seq 300; ${until("1")}; seq 301 900; ${until("2")}; echo 'error: out of stock'; exit 3`,
    });
    const run = spawn("cairn", ["run", "--", "sh", "../build.sh"], {
      cwd: project.top,
      env: project.env,
      stdio: "ignore",
      timeout: 60_000,
    });
    await press(page, "link", "Runs");
    await press(page, "link", /running/);
    await shows(page, "td.code", /^300$/);
    project.write({ "../1": "" });
    await assertInSight(page, "td.code", /^900$/);
    project.write({ "../2": "" });
    await shows(page, ".badge", "failed with 3");
    await assertInSight(page, ".wanted", "out of stock");
    run.kill();
  },
  empty,
);

job(
  "a running turn's diff follows it, with no file twice and nothing moved",
  async (page, project) => {
    const write = (/** @type {string} */ prefix) => {
      project.write(
        Object.fromEntries(
          Array.from({ length: 15 }, (_, at) => [`${prefix}${at + 10}`, `${prefix} ${at}\n`.repeat(9)]),
        ),
      );
      project.hook("codex", "PostToolUse", COPY);
    };
    project.hook("codex", "UserPromptSubmit", { prompt: "Write files" });
    write("m");
    await press(page, "link", /Write files/);
    await page
      .locator("h2", { hasText: "m15" })
      .evaluate((element) => element.scrollIntoView({ block: "center" }));
    const before = await topOf(page, "h2:has-text('m15')");
    write("a");
    await shows(page, ".totals", "30 added");
    await shows(page, "h2", "a10");
    assert.ok(Math.abs((await topOf(page, "h2:has-text('m15')")) - before) <= 1);
    await page.locator("main").evaluate((element) => element.scrollIntoView(false));
    await shows(page, "h2", "m24");
    const names = await page.locator(".changed h2").allTextContents();
    assert.deepEqual([names.length, new Set(names).size], [30, 30]);
  },
  empty,
);

job("Space follows a save, keeps its ticks, and no notice hides its button", async (page, project) => {
  await press(page, "link", "Space");
  await page.getByLabel(/^Drop recording/).check();
  project.cairn(["save", "src", "--name", "sources"]);
  await shows(page, "td", "sources");
  await page.reload();
  assert.ok(await page.getByLabel(/^Drop recording/).isChecked());
  await page.setViewportSize({ width: 500, height: 400 });
  await press(page, "button", "Vacuum");
  await shows(page, "#notice", "Freed");
  await settled(page);
  await page
    .getByRole("button", { name: "Drop the ticked ones" })
    .evaluate((it) => it.closest("section")?.scrollIntoView());
  await assertInSight(page, "button", "Drop the ticked ones");
  await page.keyboard.press("Escape");
  await lacks(page, "#notice *");
});

job(
  "Back, a reload and a restart come to the same place",
  async (page, project, faults) => {
    const row = ".turn:has-text('Task 4 of')";
    await press(page, "button", "Older turns");
    await page.locator(row).scrollIntoViewIfNeeded();
    const top = await topOf(page, row);
    const assertSame = async () => {
      await page.locator(row).waitFor();
      await settled(page);
      assert.ok(Math.abs((await topOf(page, row)) - top) <= 1);
    };
    await page.locator(row).click();
    await shows(page, "ins", "needle 4");
    await page.goBack();
    await assertSame();
    await page.reload();
    await assertSame();

    const { port } = new URL(page.url());
    await project.stopServers();
    await shows(page, "#notice", `cairn ui --port ${port}`);
    const url = await project.serve(["--no-open", "--port", port]);
    await shows(page, "#notice", "Open the address that cairn ui printed");
    await page.goto(url);
    await lacks(page, "#notice *");
    await assertSame();
    assert.doesNotMatch(page.url(), /token/);

    await enter(page, "Search everything", "needle");
    const hit = page.locator("a.row:not(.turn)").nth(25);
    await hit.click();
    await page.locator(".wanted").waitFor();
    await page.goBack();
    await assertInSight(page, "a.row:focus", "needle");

    await project.stopServers();
    const next = await project.serve(["--no-open", "--port", port]);
    await visit(page, "#/turn?n=7");
    await shows(page, ".problem", "Open the address that cairn ui printed");
    await page.goto(next);
    await shows(page, "h1", "Task 7 of");
    assert.deepEqual(
      faults.splice(0).filter((fault) => !fault.startsWith("Failed to load resource")),
      [],
    );
  },
  {
    prepare(project) {
      for (let number = 1; number <= 40; number++)
        project.turn("claude", `Task ${number} of 40`, { [`f${number}`]: `needle ${number}\n` });
    },
  },
);
