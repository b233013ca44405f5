// An hour's work on a small shop: turns of two agents, runs, stashes and a plan.

/** @import { Browser, Page } from "playwright-core" */
/** @import { Project } from "./rig.mjs" */

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";

export const COUPONS =
  'export const coupons = new Map([["WELCOME", 0.1]]);\nexport const redeemVoucher = (code) => coupons.get(code) ?? 0;\n';
export const CAUSE = "AssertionError: expected 1799 to equal 1800";
export const CAUSE_LINE = 3002;

const CART = `import { formatPrice } from "./money.js";

export class Cart {
  items = [];

  add(product, quantity = 1) {
    this.items.push({ product, quantity });
  }

  total() {
    const sum = this.items.reduce((sum, item) => sum + item.product.price * item.quantity, 0);
    return sum * (1 + TAX);
  }

  summary() {
    return \`\${this.items.length} items, \${formatPrice(this.total())}\`;
  }
}
`;
const CART_IN_CENTS = CART.replace("./money.js", "./price.js")
  .replace("product.price", "product.cents")
  .replace("const sum", "const cents")
  .replace(
    "return sum * (1 + TAX);",
    "// Round once, so that the lines add up to the total.\n    return Math.round(cents * (1 + TAX));",
  );
const MONEY =
  'const format = new Intl.NumberFormat("en", { style: "currency", currency: "EUR" });\n\nexport function formatPrice(amount) {\n  return format.format(amount);\n}\n';

/**
 * A grey picture with a box of this colour.
 * @param {Page} page
 * @param {string} type
 * @param {string} colour
 */
export async function picture(page, type, colour, size = { width: 1920, height: 1080 }) {
  const address = await page.evaluate(
    (wanted) => {
      const canvas = Object.assign(document.createElement("canvas"), wanted.size);
      const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
      pen.fillStyle = "#ccc";
      pen.fillRect(0, 0, canvas.width, canvas.height);
      pen.fillStyle = wanted.colour;
      pen.fillRect(64, 64, 32, 32);
      return canvas.toDataURL(wanted.type);
    },
    { type, colour, size },
  );
  return Buffer.from(address.split(",")[1] ?? "", "base64");
}

/** @param {Browser} browser */
async function drawScreenshots(browser) {
  const [page, size] = [await browser.newPage(), { width: 320, height: 150 }];
  const drawn = {
    before: await picture(page, "image/png", "#555", size),
    after: await picture(page, "image/png", "#1558b8", size),
  };
  await page.close();
  return drawn;
}

/** @type {{ before: Buffer, after: Buffer } | undefined} */
let screenshots;

/**
 * @param {number} from
 * @param {number} length
 */
export const passing = (from, length) =>
  Array.from({ length }, (_, at) => `  \x1b[32m✓\x1b[0m adds product ${from + at} (${at % 9} ms)\n`).join("");

/**
 * @param {Project} project
 * @param {Browser} browser
 */
export async function fill(project, browser) {
  const { before, after } = (screenshots ??= await drawScreenshots(browser));
  project.commit({
    ".gitignore": "out/\n",
    "src/cart.js": CART,
    "src/money.js": MONEY,
    "src/coupons.js": COUPONS,
    "README.md": "# Shop\n",
    "test/cart.png": before,
  });
  project.turn("claude", "Say in the README how to run the tests", {
    "README.md": "# Shop\n\nRun `npm test`.\n",
  });
  project.turn("codex", "Remove the code that nothing uses", { "src/coupons.js": null });
  project.turn(
    "claude",
    "Keep prices in cents, and round the total once",
    { "src/cart.js": CART_IN_CENTS },
    { "src/money.js": null, "src/price.js": MONEY.replace("(amount);", "(amount / 100);") },
    { "test/cart.png": after },
  );
  project.turn("codex", "Say what the cart's summary looks like", {
    "README.md": "# Shop\n\nRun `npm test` to see a summary.\n",
  });

  const failure = `  \x1b[31m✗ rounds the total\x1b[0m\n\x1b[1;31m${CAUSE}\x1b[0m\n    at Cart.total (src/cart.js:13:5)\n`;
  project.write({
    "../test.log": `${passing(0, 3000)}${failure}${passing(3000, 3000)}6000 passed, 1 failed\n`,
  });
  // A run takes a checkpoint, which would hold the files below too.
  project.cairn(["run", "--", "echo", "built"]);
  project.cairn(["run", "--", "sh", "-c", "cat ../test.log; exit 1"], { status: 1 });
  project.write({
    "out/shots/before.png": before,
    "out/shots/after.png": after,
    "out/trace/network.txt": `${"GET /cart 200\n".repeat(700)}POST /checkout 502 gateway_unreachable\n${"GET /cart 200\n".repeat(300)}`,
    "out/recording.bin": randomBytes(3_040_000),
  });
  execFileSync("tar", ["czf", "shots/trace.tar.gz", "trace"], { cwd: `${project.top}/out` });
  project.cairn(["save", "out/shots", "--name", "evidence", "--tag", "ci"]);
  project.cairn(["save", "out/recording.bin", "--name", "recording"]);
  const first = project.cairn(["evo", "add", "--subject", "plan", "--content", "1. Prices in cents\n"]);
  project.cairn(["evo", "add", "--parent", first, "--content", "1. Prices in cents: done\n2. Taxes\n"]);
}

/** Each kind of view, with something in it. */
export const VIEWS = [
  "#/timeline",
  "#/turn?n=3",
  "#/turn?n=3&step=2&layout=unified",
  "#/uncommitted",
  "#/blame?path=src/cart.js",
  "#/compare?from=@1^&to=@4",
  "#/runs",
  "#/stashes",
  "#/file?source=evidence",
  "#/file?source=evidence&path=after.png",
  "#/file?source=evidence&path=trace.tar.gz/trace/network.txt&line=701&grep=checkout",
  "#/file?source=evidence&grep=checkout",
  "#/plans",
  "#/plan?subject=plan",
  "#/search?q=total",
  "#/space",
];
