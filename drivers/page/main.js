// Opens the view that the address names, and keeps it fresh.

/** @import { Status } from "./types.js" */
/** @import { Bookmark, View } from "./views.js" */
/** @typedef {{ refresh: () => Promise<void>, isMoving?: () => boolean }} Follower */
/** @typedef {{ controller: AbortController, status?: Status, followers: Follower[], isCutOff?: boolean }} Shown */

import { call, CutOff, forgetAnswers, signIn } from "./api.js";
import { blame } from "./blame.js";
import { compare } from "./compare.js";
import { announce, h, heading, nodes, problem } from "./dom.js";
import { file } from "./file.js";
import { onKey } from "./keys.js";
import { plan, plans, runs, stashes } from "./lists.js";
import { showPick } from "./pick.js";
import { enterEntry, leaveEntry, reopen, scrollBack, scrollPanes } from "./place.js";
import { pickProject } from "./projects.js";
import { address, current, go } from "./route.js";
import { search } from "./search.js";
import { space } from "./space.js";
import { timeline } from "./timeline.js";
import { turn } from "./turn.js";
import { uncommitted } from "./uncommitted.js";
import { age, lastName } from "./words.js";

/** @type {Map<string, View>} */
const VIEWS = new Map(
  Object.entries({
    timeline,
    turn,
    uncommitted,
    blame,
    compare,
    file,
    search,
    space,
    runs,
    stashes,
    plans,
    plan,
  }),
);
const POLL_MILLISECONDS = 1000;
/** The parts that come late get so long to take their room. */
const SETTLING_MILLISECONDS = 3000;

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [main, query] = [element("main"), /** @type {HTMLInputElement} */ (element("query"))];

/** @type {Shown} */
let shown = { controller: new AbortController(), followers: [] };

/** A view that was never drawn has no place to keep. */
const leave = () => !main.ariaBusy && !shown.isCutOff && leaveEntry(main);

async function show() {
  leave();
  shown.controller.abort();
  /** @type {Shown} */
  const own = (shown = { controller: new AbortController(), status: shown.status, followers: [] });
  const { signal } = own.controller;
  main.ariaBusy = "true";
  let content, mark;
  try {
    await signIn();
    mark = enterEntry();
    const { view, params } = current();
    const open = VIEWS.get(view);
    if (!open) throw new Error(`There is no view called ${view}.`);
    // The last status will do, since a poll follows. Only the view of a file goes by answers that it has kept.
    const known = view === "file" ? undefined : own.status;
    const status = (own.status = known ?? (await askStatus(own.status)));
    const onChange = (
      /** @type {Follower["refresh"]} */ refresh,
      /** @type {Follower["isMoving"]} */ isMoving,
    ) => own.followers.push({ refresh, isMoving });
    content = h(
      "div",
      {},
      await open({ params, status, signal, onChange, version: () => own.status?.version }),
    );
    if (mark) await reopen(content, mark);
  } catch (error) {
    own.isCutOff = error instanceof CutOff;
    const way =
      !own.isCutOff &&
      h("p", {}, h("a", { href: address("timeline"), "data-row": true }, "Go to the timeline"));
    content = [heading("This cannot be shown"), problem(error), way];
  }
  if (signal.aborted) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.replaceChildren(...nodes(content));
  main.ariaBusy = null;
  nameView();
  place(mark, signal);
}

let hasLostServer = false;

/** @param {Status | undefined} earlier */
async function askStatus(earlier) {
  const status = await call("page_status", {});
  if (status.version !== earlier?.version) forgetAnswers();
  if (hasLostServer) announce();
  hasLostServer = false;
  if (element("project").title !== status.project || status.read_only !== earlier?.read_only)
    element("project").replaceChildren(
      h("bdi", {}, lastName(status.project), status.read_only && " (read-only)"),
    );
  element("project").title = status.project;
  return status;
}

/** Brings the bar and the title into line with the new view. */
function nameView() {
  const { view, params } = current();
  for (const tab of element("tabs").querySelectorAll("a"))
    tab.ariaCurrent = tab.hash === address(view) ? "page" : null;
  query.value = view === "search" ? (params.get("q") ?? "") : "";
  document.title = `${main.querySelector("h1")?.textContent?.slice(0, 80)} · cairn`;
  showPick();
}

/**
 * Goes to where the person was, or else to what the address points at. It holds that while the late parts come.
 * @param {Bookmark | undefined} mark
 * @param {AbortSignal} signal
 */
function place(mark, signal) {
  const wanted = main.querySelector("[data-wanted]");
  const scroll = () => {
    if (mark) return scrollBack(main, mark);
    scrollTo(0, 0);
    scrollPanes(main);
    const pane = wanted?.closest("[data-pane]");
    (pane ?? wanted)?.scrollIntoView({ block: pane ? "nearest" : "center" });
  };
  /** @type {HTMLElement | null} */ (wanted ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  scroll();
  if (!main.querySelector("[aria-busy]")) return;
  let reached = scrollY;
  const observer = new ResizeObserver(() => {
    if (signal.aborted || scrollY !== reached || (!mark && !wanted)) return;
    scroll();
    reached = scrollY;
  });
  observer.observe(main);
  setTimeout(() => observer.disconnect(), SETTLING_MILLISECONDS);
}

async function poll() {
  const own = shown;
  if (document.hidden || main.ariaBusy || (!own.status && !own.isCutOff)) return;
  try {
    const status = await askStatus(own.status);
    if (own.isCutOff) return await show();
    const isChanged = status.version !== own.status?.version;
    own.status = status;
    await Promise.all(own.followers.filter((it) => isChanged || it.isMoving?.()).map((it) => it.refresh()));
    for (const time of main.querySelectorAll("time")) time.textContent = age(time.dateTime);
  } catch (error) {
    if (own.controller.signal.aborted || own.isCutOff) return;
    // So the next poll tries again.
    own.status &&= { ...own.status, version: "" };
    hasLostServer = error instanceof CutOff;
    if (!element("notice").textContent?.includes(problem(error).textContent ?? "")) announce(problem(error));
  }
}

history.scrollRestoration = "manual";
element("skip").addEventListener("click", () => main.focus());
element("project").addEventListener("click", () =>
  pickProject(shown.status).catch((error) => announce(problem(error))),
);
element("find").addEventListener("submit", (event) => {
  event.preventDefault();
  go(address("search", { q: query.value }));
});
addEventListener("keydown", (event) => onKey(event, main, query));
addEventListener("hashchange", show);
addEventListener("pagehide", leave);
// What an action has announced stays for the view that it leads to, and goes when the person moves on.
addEventListener(
  "click",
  (event) => event.target instanceof Element && event.target.closest("a:not([download])") && announce(),
);

await show();
const pollForever = () => setTimeout(() => poll().then(pollForever), POLL_MILLISECONDS);
pollForever();
