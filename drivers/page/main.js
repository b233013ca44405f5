// Opens the view that the address names, keeps it fresh, and listens to the keyboard.

/** @import { Status } from "./types.js" */
/** @import { View } from "./views.js" */

import { call, forgetAnswers, signIn } from "./api.js";
import { compare } from "./changes.js";
import { announce, heading, nodes, problem } from "./dom.js";
import { file } from "./file.js";
import { plan, plans, runs, stashes } from "./lists.js";
import { address, current, go } from "./route.js";
import { search } from "./search.js";
import { space } from "./space.js";
import { timeline } from "./timeline.js";
import { turn } from "./turn.js";
import { age } from "./words.js";

const VIEWS = new Map(
  /** @type {[string, View][]} */ (
    Object.entries({ timeline, turn, compare, runs, stashes, file, plans, plan, search, space })
  ),
);
const POLL_MILLISECONDS = 1000;

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [main, query] = [element("main"), /** @type {HTMLInputElement} */ (element("query"))];

/** @type {{ controller: AbortController, status?: Status, refreshers: (() => Promise<void>)[] }} */
let shown = { controller: new AbortController(), refreshers: [] };

async function show() {
  shown.controller.abort();
  const own = (shown = {
    controller: new AbortController(),
    status: shown.status,
    refreshers: /** @type {typeof shown.refreshers} */ ([]),
  });
  const { signal } = own.controller;
  main.ariaBusy = "true";
  let content;
  try {
    await signIn();
    const status = await askStatus(own.status);
    const { view, params } = current();
    own.status = status;
    const open = VIEWS.get(view);
    if (!open) throw new Error(`There is no view called ${view}.`);
    content = await open({ params, status, signal, onChange: (refresh) => own.refreshers.push(refresh) });
  } catch (error) {
    content = [heading("This cannot be shown"), problem(error)];
  }
  if (signal.aborted) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.replaceChildren(...nodes(content));
  main.ariaBusy = null;
  settle();
}

/** @param {Status | undefined} earlier */
async function askStatus(earlier) {
  const status = await call("page_status", {});
  if (status.version !== earlier?.version) forgetAnswers();
  element("project").replaceChildren(
    ...nodes([status.project.split("/").pop() || "/", status.read_only && " (read-only)"]),
  );
  element("project").title = status.project;
  return status;
}

/** Brings the bar, the title and the focus into line with the new view. */
function settle() {
  const { view, params } = current();
  for (const tab of element("tabs").querySelectorAll("a"))
    tab.ariaCurrent = tab.hash === address(view) ? "page" : null;
  query.value = view === "search" ? (params.get("q") ?? "") : "";
  document.title = `${main.querySelector("h1")?.textContent?.slice(0, 80)} · cairn`;
  const wanted = main.querySelector("[data-wanted]");
  // The line comes to the middle of its pane, and the page moves only as far as it must.
  wanted?.scrollIntoView({ block: "center" });
  scrollTo(0, 0);
  wanted?.closest("section")?.scrollIntoView({ block: "nearest" });
  /** @type {HTMLElement | null} */ (wanted ?? main.querySelector("h1"))?.focus({ preventScroll: true });
}

let isCutOff = false;

async function poll() {
  const own = shown;
  if (document.hidden || !own.status || main.ariaBusy) return;
  try {
    const status = await askStatus(own.status);
    if (status.version !== own.status.version) await Promise.all(own.refreshers.map((refresh) => refresh()));
    own.status = status;
    for (const time of main.querySelectorAll("time")) time.textContent = age(time.dateTime);
    if (isCutOff) announce();
    isCutOff = false;
  } catch (error) {
    if (own.controller.signal.aborted || isCutOff) return;
    isCutOff = true;
    announce(problem(error));
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping =
    event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select, dialog *");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    query.select();
  } else if (event.key === "j" || event.key === "k") {
    const rows = /** @type {HTMLElement[]} */ ([...main.querySelectorAll("[data-row]")]);
    const at = rows.findIndex((row) => row.contains(document.activeElement));
    rows[at < 0 ? 0 : at + (event.key === "j" ? 1 : -1)]?.focus();
  }
}

element("skip").addEventListener("click", () => main.focus());
element("find").addEventListener("submit", (event) => {
  event.preventDefault();
  go(address("search", { q: query.value }));
});
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
// What an action has announced stays for the view that it leads to, and goes when the person moves on.
addEventListener(
  "click",
  (event) => event.target instanceof Element && event.target.closest("a") && announce(),
);

await show();
const pollForever = () => setTimeout(() => poll().then(pollForever), POLL_MILLISECONDS);
pollForever();
