// Takes the README's picture of the page: node picture.mjs docs/ui.png

import { launch, open, Project } from "./rig.mjs";
import { fill } from "./scene.mjs";

const [browser, project] = [await launch(), new Project()];
await fill(project, browser);
project.write({
  "test/cart.test.js": `import assert from "node:assert";
import { test } from "node:test";
import { Cart } from "../src/cart.js";

test("an empty cart says so", () => assert.equal(new Cart().summary(), "Your cart is empty"));
`,
  "package.json": '{ "type": "module" }\n',
});
const edit = (
  /** @type {string} */ name,
  /** @type {string} */ old_string,
  /** @type {string} */ new_string,
) => {
  const call = {
    tool_name: "Edit",
    tool_input: { file_path: `${project.top}/${name}`, old_string, new_string },
  };
  project.hook("claude", "PreToolUse", call);
  project.write(project.replaced(name, old_string, new_string));
  project.hook("claude", "PostToolUse", call);
};
project.hook("claude", "UserPromptSubmit", {
  prompt: "The test for an empty cart fails. Fix it, and say “1 item” for one",
});
edit(
  "src/cart.js",
  "    return `${this.items.length} items,",
  '    const { length } = this.items;\n    if (length === 0) return "Your cart is empty";\n    return `${length} ${length === 1 ? "item" : "items"},',
);
edit("README.md", "to see a summary", "before each commit");
project.command("node --test --test-reporter=spec | sed -n 1,4p");
project.hook("claude", "Stop", {
  last_assistant_message:
    "`summary()` now has a case for an empty cart, and uses the singular. The test passes.",
});
const { page } = await open(browser, await project.serve(), { viewport: { width: 1280, height: 900 } });
await page.locator(".turn").first().click();
await page.locator(".token-keyword").first().waitFor();
await page.mouse.move(0, 0);
await page.screenshot({ path: process.argv[2] });
await browser.close();
await project.remove();
