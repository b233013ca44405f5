// Things have names, input is taken as it is typed, and advice works in the page.

import assert from "node:assert/strict";

import { answer, enter, job, lacks, press, shows, visit } from "./rig.mjs";

const DATE = /\d+ \w+ \d{4}, \d\d:\d\d/;

job("things have a name, a date and a source", async (page, project) => {
  await visit(page, "#/file?source=evidence&path=before.png");
  await press(page, "button", "Pick to compare");
  await press(page, "link", "Runs");
  await shows(page, "#picked", "Picked evidence / before.png");
  await press(page, "button", "Cancel the pick");
  await lacks(page, "#picked *");
  await visit(page, "#/file?source=evidence&path=before.png");
  await press(page, "button", "Pick to compare");
  await press(page, "link", "after.png");
  await press(page, "button", "Compare with the picked file");
  await shows(page, ".sides p", new RegExp(`^Fromevidence / before.pngstash${DATE.source}.*/out/shots$`));
  await shows(page, ".changed h2", "after.png");

  await visit(page, "#/turn?n=2");
  await press(page, "link", "View");
  await shows(page, "h1", "Before turn 2 / src / coupons.js");
  await shows(page, "p.facts", DATE);
  await visit(page, "#/plan?subject=plan");
  await press(page, "link", /^Version 1/);
  await shows(page, "h1", "plan, version 1");
  await shows(page, "p.facts", DATE);

  project.cairn(["save", "src", "--name", "nightly"]);
  project.cairn(["save", "test", "--name", "nightly"]);
  const id = project.cairn(["save", "README.md", "--name", "发布 证据"]);
  await visit(page, `#/file?source=${id}`);
  await shows(page, "h1", "发布 证据");
  await visit(page, "#/search?q=summary&kind=stash");
  await shows(page, ".row .title", "发布 证据");
  await visit(page, "#/space");
  await page.locator("tr", { hasText: "shop/test" }).getByRole("checkbox").check();
  await press(page, "button", "Drop the ticked ones");
  await shows(page, "dialog li", new RegExp(`nightly of ${DATE.source}.*shop/test`));
  await answer(page, "Drop for good");
  await lacks(page, "tr", "shop/test");
  await shows(page, "tr", "shop/src");
});

job("paths, turns and tags are taken as they are typed", async (page, project) => {
  for (const typed of ["./src/cart.js", "CART.j", ` ${project.top}/src/cart.js `]) {
    await visit(page, `#/timeline?path=${encodeURIComponent(typed)}`);
    assert.deepEqual(await page.locator(".turn .number").allTextContents(), ["3"], typed);
    await visit(page, `#/turn?n=3&file=${encodeURIComponent(typed)}`);
    assert.deepEqual(await page.locator(".changed h2").allTextContents(), ["Msrc/cart.js"], typed);
  }
  await visit(page, "#/compare");
  await page.getByLabel("From").fill("1");
  await enter(page, "To", "turn 2");
  await shows(page, ".sides", /After turn 1.*After turn 2/);
  await shows(page, ".totals", "1 deleted");
  await visit(page, "#/stashes?tag=CI");
  assert.deepEqual(await page.locator(".row .title").allTextContents(), ["evidence"]);
});

job(
  "the page's advice works in the page",
  async (page, project) => {
    const said = async (/** @type {string} */ view) => {
      await visit(page, view);
      const text = await page.locator("main").innerText();
      assert.doesNotMatch(text, /fcheap_|cas_|byte_count|`tail`|undefined/, view);
      return text;
    };
    project.write({
      "d/broken.png": Buffer.from("89504e470d0a1a0a0000000d49484452", "hex"),
      "d/short": "one\nzebra\n",
    });
    project.cairn(["save", "d", "--name", "d"]);
    assert.match(await said("#/file?source=d&path=broken.png"), /the image is broken[^]*Download it/);
    assert.match(await said("#/file?source=d&path=short&line=900"), /There is no line 900[^]*zebra/);
    assert.match(await said("#/file?source=nothing"), /nothing here is called[^]*Go to the timeline/);
    assert.match(await said("#/file?source=d&path=nothing"), /Go to the timeline/);
    assert.match(await said("#/compare?from=d&to=e"), /a name from Stashes/);
    const [, command = ""] = /`cairn (search .*)`/.exec(await said("#/search?q=zebra")) ?? [];
    project.cairn(command.replace("WORDS", "zebra").split(" "));
    assert.match(await said("#/search?q=zebra"), /short:2/);
  },
  { prepare: () => {}, flags: ["--read-only"] },
);

job(
  "a search of an empty store says how to fill it",
  async (page) => {
    await enter(page, "Search everything", "anything");
    await shows(page, ".empty", /Nothing is kept.*cairn init/);
  },
  { prepare: () => {} },
);
