// For the benchmark: node time.mjs SELECTOR VIEW URL VIEW URL
// It prints the median seconds until each view is drawn: when its address is opened, and after a click within the page.

import { launch, open, settled, visit } from "./rig.mjs";

const ROUNDS = 11;
const [selector = "", ...given] = process.argv.slice(2);

/**
 * Runs in the page, and gives its clock at the first frame that shows the view.
 * @param {string} wanted
 * @returns {Promise<number>}
 */
async function drawn(wanted) {
  const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  while (!document.querySelector(wanted)) {
    if (performance.now() > 60_000) throw new Error(`It shows only: ${document.body.innerText}`);
    await new Promise((resolve) => setTimeout(resolve));
  }
  await frame();
  return performance.now();
}

/** @param {import("playwright-core").Page} page It forgets what it has fetched. */
async function afresh(page) {
  await visit(page, "#/plans");
  await page.reload();
  await settled(page);
}

const browser = await launch();
const sides = [];
for (const at of [0, 2]) {
  const { page } = await open(browser, String(given[at + 1]));
  sides.push({
    page,
    view: String(given[at]),
    opened: /** @type {number[]} */ ([]),
    clicked: /** @type {number[]} */ ([]),
  });
}
for (let round = 0; round < ROUNDS; round++) {
  for (const { page, view, opened, clicked } of sides) {
    const site = page.url();
    await page.goto("about:blank");
    await page.goto(new URL(view, site).href, { waitUntil: "commit" });
    opened.push(await page.evaluate(drawn, selector));
    await afresh(page);
    const began = await page.evaluate((hash) => {
      location.hash = hash;
      return performance.now();
    }, view);
    clicked.push((await page.evaluate(drawn, selector)) - began);
    await afresh(page);
  }
}
await browser.close();
const median = (/** @type {number[]} */ times) => Number(times.toSorted((a, b) => a - b)[ROUNDS >> 1]) / 1000;
console.log(
  JSON.stringify([sides.map(({ opened }) => median(opened)), sides.map(({ clicked }) => median(clicked))]),
);
