// A project with a store of its own, `cairn ui` on it, and a browser. The programs are found on PATH.
// The browser is Chromium, or Firefox if CAIRN_BROWSER says "firefox".

/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";

import { chromium, firefox } from "playwright-core";

import { fill } from "./scene.mjs";

const onPath = (/** @type {string} */ name) => execFileSync("which", [name], { encoding: "utf8" }).trim();

/** @param {string} [downloadsPath] */
export const launch = (downloadsPath) =>
  process.env.CAIRN_BROWSER === "firefox"
    ? firefox.launch({ channel: "moz-firefox", executablePath: onPath("firefox-esr"), downloadsPath })
    : chromium.launch({
        executablePath: onPath("chromium"),
        downloadsPath,
        args: [
          "--disable-background-networking",
          "--disable-component-update",
          "--disable-sync",
          "--disable-quic",
        ],
      });

/** A command whose target is the whole project, so that every change is plainly its own. */
export const COPY = { tool_name: "Bash", tool_input: { command: "cp -R ../new/. ." } };

export class Project {
  home = realpathSync(mkdtempSync(join(tmpdir(), "cairn-")));
  top = join(this.home, "shop");
  env = {
    PATH: process.env.PATH,
    HOME: this.home,
    CAIRN_STORE: join(this.home, "store"),
    GIT_CEILING_DIRECTORIES: tmpdir(),
  };
  /** @type {import("node:child_process").ChildProcess[]} */
  #servers = [];
  #calls = 0;

  constructor() {
    execFileSync("git", ["init", "-q", this.top], { env: this.env });
    this.write({ "../.gitconfig": "[user]\nname = Shopkeeper\nemail = shop@example.com\n" });
  }

  /** @param {string} line */
  shell = (line) =>
    execFileSync("sh", ["-c", line], { cwd: this.top, env: this.env, encoding: "utf8" }).trim();

  /** @param {string} name */
  read = (name) => readFileSync(join(this.top, name), "utf8");

  /**
   * @param {string} name
   * @param {string} old
   * @param {string} replacement
   */
  replaced = (name, old, replacement) => ({ [name]: this.read(name).replace(old, replacement) });

  /** @param {Parameters<Project["write"]>[0]} files */
  commit(files) {
    this.write(files);
    this.shell("git add -A && git commit -qm 'Open the shop'");
  }

  /**
   * One of Claude Code's commands, which really runs.
   * @param {string} command
   */
  command(command) {
    const call = { tool_name: "Bash", tool_input: { command }, tool_use_id: `${this.#calls++}` };
    this.hook("claude", "PreToolUse", call);
    this.hook("claude", "PostToolUse", {
      ...call,
      tool_response: { stdout: this.shell(command), stderr: "" },
    });
  }

  /** @param {Record<string, string | Uint8Array | null>} files `null` deletes one. */
  write(files) {
    for (const [name, content] of Object.entries(files)) {
      const path = join(this.top, name);
      mkdirSync(dirname(path), { recursive: true });
      if (content === null) rmSync(path);
      else writeFileSync(path, content);
    }
  }

  /**
   * @param {string[]} args
   * @param {{ input?: string, status?: number }} expected
   */
  cairn(args, { input, status = 0 } = {}) {
    const ran = spawnSync("cairn", args, { cwd: this.top, env: this.env, input, encoding: "utf8" });
    assert.equal(ran.status, status, ran.stderr);
    return ran.stdout.trim();
  }

  /**
   * @param {"claude" | "codex"} client
   * @param {string} hook_event_name
   */
  hook(client, hook_event_name, more = {}) {
    this.cairn(["hook", client], {
      input: JSON.stringify({ session_id: client, cwd: this.top, hook_event_name, ...more }),
    });
  }

  /**
   * An agent's turn, as its hooks report it.
   * @param {"claude" | "codex"} client
   * @param {string} prompt
   * @param {Parameters<Project["write"]>[0][]} steps
   */
  turn(client, prompt, ...steps) {
    this.hook(client, "UserPromptSubmit", { prompt });
    for (const files of steps) {
      this.write(files);
      this.hook(client, "PostToolUse", COPY);
    }
    this.hook(client, "Stop");
  }

  /** The address that `cairn ui` prints. */
  async serve(flags = ["--no-open"], env = {}) {
    const server = spawn("cairn", ["ui", "--quiet", ...flags], {
      cwd: this.top,
      env: { ...this.env, ...env },
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.#servers.push(server);
    const [url] = await once(createInterface(server.stdout), "line", { signal: AbortSignal.timeout(10_000) });
    return String(url);
  }

  async stopServers() {
    await Promise.all(this.#servers.splice(0).map((server) => server.kill() && once(server, "exit")));
  }

  async remove() {
    await this.stopServers();
    // A hook's upkeep may still be writing.
    rmSync(this.home, { recursive: true, maxRetries: 20 });
  }
}

/**
 * A tab at an address. `faults` collects what no view may cause: errors, alerts, and requests to other sites.
 * @param {Browser} browser
 * @param {string} url
 * @param {BrowserContextOptions} options
 */
export async function open(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(15_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on(
    "request",
    (request) => /^(data:|blob:|http:..127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()),
  );
  await page.goto(url);
  await settled(page);
  return { page, faults };
}

/**
 * Waits until the view and all its parts are shown.
 * @param {Page} page
 */
export async function settled(page) {
  await page.locator("main:not([aria-busy]):not(:has([aria-busy])) h1").waitFor();
}

/**
 * @param {Page} page
 * @param {string} view Its address, from the `#`.
 */
export async function visit(page, view) {
  await page.evaluate((hash) => {
    const changed = new Promise((resolve) =>
      addEventListener("hashchange", () => setTimeout(resolve), { once: true }),
    );
    if (location.hash === hash) dispatchEvent(new HashChangeEvent("hashchange"));
    else location.hash = hash;
    return changed;
  }, view);
  await settled(page);
}

/**
 * @param {Page} page
 * @param {"link" | "button"} role
 * @param {string | RegExp} name
 */
export const press = (page, role, name) => page.getByRole(role, { name, exact: true }).first().click();

/**
 * @param {Page} page
 * @param {string | RegExp} name That of a dialog's button.
 */
export const answer = (page, name) =>
  page.getByRole("dialog").getByRole("button", { name, exact: true }).click();

/**
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export const shows = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/**
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export const lacks = (page, selector, text = "") =>
  page.locator(selector, { hasText: text }).first().waitFor({ state: "detached" });

/**
 * @param {Page} page
 * @param {string} label
 * @param {string} text
 */
export async function enter(page, label, text) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

/**
 * It must be on the screen, and nothing may lie over it.
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export async function assertInSight(page, selector, text) {
  const isSeen = await page
    .locator(selector, { hasText: text })
    .first()
    .evaluate((element) => {
      const { left, top } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(left + 5, top + 5));
    });
  assert.ok(isSeen, `${selector} with ${text} is out of sight`);
}

/**
 * The line that the view has gone to must be this one.
 * @param {Page} page
 * @param {number} number
 * @param {string} text
 */
export async function assertAtLine(page, number, text) {
  await shows(page, ".wanted", text);
  assert.ok(
    (await page.locator("tr:is(.wanted, :has(.wanted)) .n").allTextContents()).includes(String(number)),
  );
  await assertInSight(page, ".wanted", text);
}

/** Firefox does not tell Playwright of a download, so a test looks here. */
export const DOWNLOADS = join(tmpdir(), `cairn-downloads-${process.pid}`);

/** @type {Promise<Browser> | undefined} The tests of a file share it. */
let shared;

/**
 * A test that starts at the timeline of a project of its own, and fails on any fault that it leaves in the list.
 * @param {string} name
 * @param {(page: Page, project: Project, faults: string[]) => Promise<void>} work
 * @param {{ prepare?: (project: Project, browser: Browser) => unknown, flags?: string[] }} options
 */
export function job(name, work, { prepare = fill, flags = [] } = {}) {
  if (!shared) {
    mkdirSync(DOWNLOADS);
    shared = launch(DOWNLOADS);
    after(() =>
      shared
        ?.then((browser) => browser.close())
        .then(() => rmSync(DOWNLOADS, { recursive: true, force: true })),
    );
  }
  test(name, async (context) => {
    const [project, browser] = [new Project(), /** @type {Browser} */ (await shared)];
    context.after(() => Promise.all(browser.contexts().map((it) => it.close())).then(() => project.remove()));
    await prepare(project, browser);
    const { page, faults } = await open(browser, await project.serve(["--no-open", ...flags]));
    await work(page, project, faults).catch(async (error) => {
      context.diagnostic(`${page.url()} shows: ${(await page.locator("body").innerText()).slice(0, 1500)}`);
      throw error;
    });
    assert.deepEqual(faults, []);
  });
}
