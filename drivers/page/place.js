// Keeping a person's place: when a view is drawn anew, and when they come back to it.

/** @import { Bookmark } from "./views.js" */
/** @typedef {{ id: string, depth: number }} Entry One of the browser's history. `depth` counts those before it. */

const LAST_KEY = "cairn-last";
const SOUGHT_PARTS = 10;

/** @type {WeakMap<Element, { read: () => number, write: (state: number) => unknown }>} */
const keepers = new WeakMap();

/**
 * Has an element's state outlive it. `write` brings its successor to that state.
 * @template {HTMLElement} Kept
 * @param {Kept} element
 * @param {string} key
 * @param {() => number} read
 * @param {(state: number) => unknown} write
 */
export function keep(element, key, read, write) {
  element.dataset.key = key;
  keepers.set(element, { read, write });
  return element;
}

/**
 * @param {ParentNode} root
 * @param {string} selector
 */
const all = (root, selector) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/** @param {Element | null} element */
const keyOf = (element) => element?.getAttribute("data-key") ?? element?.getAttribute("href") ?? undefined;

/** @param {Element} root */
const anchors = (root) => all(root, ".rows > li > a, .changed > [data-key]");

/**
 * @param {Element} root
 * @returns {Bookmark}
 */
export function bookmark(root) {
  const first = anchors(document.body).find((it) => it.getBoundingClientRect().bottom > 0);
  const top = first?.getBoundingClientRect().top ?? innerHeight;
  const states = all(root, "[data-key]").map((it) => [keyOf(it), keepers.get(it)?.read()]);
  return {
    states: Object.fromEntries(states),
    panes: Object.fromEntries(all(root, "[data-pane]").map((it) => [it.dataset.pane, it.scrollTop])),
    scroll: scrollY,
    anchor: scrollY > 0 && top < innerHeight ? [String(keyOf(first ?? null)), top] : undefined,
    last:
      scrollY > 0
        ? keyOf(anchors(root).findLast((it) => it.getBoundingClientRect().top < innerHeight) ?? null)
        : undefined,
    focus: root.contains(document.activeElement) ? keyOf(document.activeElement) : undefined,
  };
}

/**
 * Opens, ticks and lengthens what was so. It need not be in the document yet.
 * @param {Element} root
 * @param {Bookmark} mark
 */
export async function reopen(root, { states, last }) {
  const done = new Set();
  const isDue = (/** @type {HTMLElement} */ it) =>
    !done.has(it) && keepers.has(it) && String(keyOf(it)) in states;
  for (let due; (due = all(root, "[data-key]").filter(isDue)).length > 0;) {
    for (const element of due) done.add(element);
    // oxlint-disable-next-line no-await-in-loop -- what opens may hold more
    await Promise.allSettled(due.map(async (it) => keepers.get(it)?.write(states[String(keyOf(it))] ?? 0)));
  }
  // New rows may have pushed those that were in sight into a later part of their list.
  const more = /** @type {HTMLElement | null} */ (root.querySelector(":is(.rows, .changed) + .more"));
  const keeper = more && last && keepers.get(more);
  const isLacking = () => !more?.hidden && !anchors(root).some((it) => keyOf(it) === last);
  for (let tries = 0; keeper && tries < SOUGHT_PARTS && isLacking(); tries++) {
    // oxlint-disable-next-line no-await-in-loop -- each part names the next
    await keeper.write(keeper.read() + 1);
  }
}

/**
 * Scrolls each pane to where it was, or else to what is wanted in it.
 * @param {Element} root
 * @param {Bookmark} [mark]
 */
export function scrollPanes(root, mark) {
  for (const pane of all(root, "[data-pane]")) {
    const wanted = pane.querySelector("[data-wanted], [aria-current]")?.getBoundingClientRect();
    const below = wanted ? wanted.top - pane.getBoundingClientRect().top - pane.clientHeight / 2 : 0;
    const known = pane.dataset.pane ? mark?.panes[pane.dataset.pane] : undefined;
    pane.scrollTop = known ?? pane.scrollTop + below;
  }
}

/**
 * @param {Element} root
 * @param {Bookmark} mark
 */
export function scrollBack(root, mark) {
  const [key, top = 0] = mark.anchor ?? [];
  const anchor = anchors(document.body).find((it) => keyOf(it) === key);
  scrollPanes(root, mark);
  scrollTo(0, anchor ? scrollY + anchor.getBoundingClientRect().top - top : mark.scroll);
  if (mark.focus)
    all(root, "a, [data-key]")
      .findLast((it) => keyOf(it) === mark.focus)
      ?.focus({ preventScroll: true });
}

/** @type {Entry | undefined} */
let entry;

/** @returns {[Entry | null, string]} With its address. */
const lastEntry = () => JSON.parse(sessionStorage.getItem(LAST_KEY) ?? '[null, "#/timeline"]');

/** @param {Element} root The view that is being left. */
export function leaveEntry(root) {
  if (entry) sessionStorage.setItem(entry.id, JSON.stringify(bookmark(root)));
}

/** @returns {Bookmark | undefined} Where the person was, if they have been at this entry before. */
export function enterEntry() {
  // Another project's page is another document.
  const [before] = lastEntry();
  const own = (entry = history.state ?? {
    id: `cairn-${Math.random()}`,
    depth: before ? before.depth + 1 : 0,
  });
  history.replaceState(own, "");
  sessionStorage.setItem(LAST_KEY, JSON.stringify([own, location.href]));
  return JSON.parse(sessionStorage.getItem(own.id) ?? "null") ?? undefined;
}

/** For an address that only signs in: it stands for wherever this tab was. */
export function returnToLastEntry() {
  const [last, href] = lastEntry();
  history.replaceState(last, "", href);
}

export const canGoBack = () => Boolean(entry?.depth);
