// A project with a store of its own, `cairn ui` on it, and Chromium. Both programs are found on PATH.

/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { fill } from "./scene.mjs";

export const launch = () =>
  chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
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

  constructor() {
    execFileSync("git", ["init", "-q", this.top], { env: this.env });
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
    (request) => new URL(request.url()).hostname === "127.0.0.1" || faults.push(request.url()),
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
  await page.goto(new URL(view, page.url()).href);
  await page.reload();
  await settled(page);
}

/**
 * A test that starts at the timeline of a project of its own, and fails on any fault that it leaves in the list.
 * @param {string} name
 * @param {(page: Page, project: Project, faults: string[]) => Promise<void>} work
 * @param {{ prepare?: (project: Project, browser: Browser) => unknown, flags?: string[] }} options
 */
export function job(name, work, { prepare = fill, flags = [] } = {}) {
  test(name, async (context) => {
    const [project, browser] = [new Project(), await launch()];
    context.after(() => browser.close().then(() => project.remove()));
    await prepare(project, browser);
    const { page, faults } = await open(browser, await project.serve(["--no-open", ...flags]));
    await work(page, project, faults);
    assert.deepEqual(faults, []);
  });
}
