// The lines that match a pattern, and the way from one to the next.

/** @import { PaintedLine, Tally } from "./types.js" */
/** @import { Child, Place, Screen } from "./views.js" */

import { call } from "./api.js";
import { empty, h, later, more, nodes, warning } from "./dom.js";
import { painted } from "./lines.js";
import { altered, field, form } from "./route.js";
import { count, grouped, passedOver } from "./words.js";

/** @param {Child[]} further */
export const grepForm = (...further) => {
  const element = form("Show", [field("Grep", "grep", { placeholder: "error|FAILED" }), further], {
    within: "",
  });
  // Another pattern starts at its list, and not at the line that was open.
  const [grep, line] = element.querySelectorAll("input");
  grep?.addEventListener("input", () => line && (line.value = ""));
  return element;
};

/** @param {Tally} tally */
const total = (tally) => `${tally.is_partial ? "at least " : ""}${count(tally.count, "matching line")}`;

/**
 * @param {Screen} screen
 * @param {Place} at
 * @param {string} grep
 * @returns {Promise<Child>}
 */
export async function matches({ signal }, at, grep) {
  const fetchMatches = (/** @type {string | null} */ cursor) =>
    call("page_matches", { at, grep, cursor }, signal);
  const page = await fetchMatches(null);
  const [body, doubts] = [h("tbody"), h("div")];
  /** @type {[string | null, string | null]} */
  let [cursor, lastPath] = [null, null];
  const row = (/** @type {PaintedLine} */ line) => {
    const { path, n } = line;
    const title =
      path !== lastPath &&
      h("tr", { class: "gap" }, h("td", { colspan: "2" }, h("bdi", { class: "path" }, path)));
    const href = altered({ line: n, ...(path && { path, within: `/${at.path}` }) });
    lastPath = path;
    const number = h("td", { class: "n" }, h("a", { href, "data-row": true }, String(n)));
    return [title, h("tr", {}, number, h("td", { class: "code" }, painted(line)))];
  };
  const add = (/** @type {typeof page} */ next) => {
    body.append(...nodes(next.lines.map(row)));
    doubts.append(...nodes([warning(next.warning), passedOver(next.passed_over)]));
    cursor = next.next_cursor;
    return cursor !== null;
  };
  const hasMore = add(page);
  if (page.lines.length === 0 && !hasMore) {
    const advice = "The pattern is a regular expression, which minds case only if it has a capital.";
    return [doubts, empty("No line matches", advice)];
  }
  const counted = hasMore
    ? later("Counting…", call("page_tally", { at, grep }, signal).then(total))
    : count(page.lines.length, "matching line");
  const goOn = hasMore && more("More matches", async () => add(await fetchMatches(cursor)));
  const table = h("table", { class: "lines matches" }, body);
  return [
    doubts,
    h("section", { class: "card", "aria-label": "Matches" }, h("header", {}, counted), table, goOn),
  ];
}

/**
 * For a match that is open.
 * @param {Screen} screen
 * @param {Place} at
 * @param {string} grep
 * @param {number} line
 */
export function matchBar({ params, signal }, at, grep, line) {
  const link = (/** @type {string} */ label, /** @type {number | null} */ to) =>
    to === null ? h("span", { class: "quiet" }, label) : h("a", { href: altered({ line: to }) }, label);
  const tell = (/** @type {Tally} */ tally) =>
    h(
      "span",
      { class: "facts" },
      h("span", {}, tally.position === null ? total(tally) : `${grouped(tally.position)} of ${total(tally)}`),
      link("Previous", tally.previous),
      link("Next", tally.next),
    );
  const within = params.get("within");
  const all = altered({ line: "", within: "", ...(within && { path: within.slice(1) }) });
  const tally = call("page_tally", { at, grep, line: Math.min(line, Number.MAX_SAFE_INTEGER) }, signal);
  return h(
    "nav",
    { class: "facts match-bar", "aria-label": "Matches" },
    later("Counting…", tally.then(tell)),
    h("a", { href: all }, "All matches"),
  );
}
