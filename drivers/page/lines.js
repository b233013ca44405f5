// A window of the lines of a text of any length.

/** @import { Genre, PaintedLine } from "./types.js" */
/** @import { Child, Place, Screen } from "./views.js" */
/** @typedef {{ at: Place, name: string, genre: Genre, isGrowing: boolean }} Subject */

import { call } from "./api.js";
import { button, empty, h, more, nodes, warning } from "./dom.js";
import { altered } from "./route.js";
import { colour } from "./syntax.js";
import { count, grouped } from "./words.js";

const WINDOW_LINES = 200;
const LINES_BEFORE = 40;

/** @param {PaintedLine} line */
export const painted = ({ strokes, truncated }) => [
  strokes.map(({ text, colour: ink, background, bold, marked }) => {
    const classes = [ink && `ink-${ink}`, background && `paper-${background}`, bold && "bold"]
      .filter(Boolean)
      .join(" ");
    if (marked) return h("mark", {}, text);
    return classes ? h("span", { class: classes }, text) : text;
  }),
  truncated && " …",
];

/**
 * @param {Screen} screen
 * @param {Subject} subject
 * @param {number} wanted The line to go to. It is 0 for none, and infinite for the end.
 * @returns {Promise<Child>}
 */
export async function windowAround({ params, signal }, { at, name, genre, isGrowing }, wanted) {
  const grep = params.get("grep") || undefined;
  const fetchLines = (/** @type {number | null} */ start_line, line_count = WINDOW_LINES, is_whole = false) =>
    call("page_lines", { at, genre, start_line, line_count, grep, is_whole }, signal);
  const isEnd = wanted === Infinity;
  let window = await fetchLines(wanted > Number.MAX_SAFE_INTEGER ? null : Math.max(wanted - LINES_BEFORE, 1));
  // Long lines may have filled the reply before it.
  if (wanted <= window.total_lines && wanted > (window.lines.at(-1)?.n ?? 0))
    window = await fetchLines(wanted);
  const { lines, total_lines: total, flaw } = window;
  if (total === 0) return empty(isGrowing ? "Nothing is printed yet" : "This is empty", "It has no lines.");
  // What was sought may lie late in its line.
  const cut = lines.findIndex((line) => line.n === wanted && line.truncated);
  if (cut >= 0) lines.splice(cut, 1, ...(await fetchLines(wanted, 1, true)).lines);
  let [first, last] = [lines[0]?.n ?? 1, lines.at(-1)?.n ?? 0];

  const row = (/** @type {PaintedLine} */ line) => {
    const text = h("span", { "data-line": String(line.n) }, painted(line));
    const showWhole = async () => {
      const [whole] = (await fetchLines(line.n, 1, true)).lines;
      text.replaceChildren(
        ...nodes(whole && [painted(whole), whole.truncated && " Download the file for all of it."]),
      );
      text.nextSibling?.remove();
    };
    const isGoal = line.n === Math.min(wanted, total);
    // A tab stop on each line would bury all that follows them.
    const link = h(
      "a",
      { href: altered({ line: line.n }), tabindex: "-1", "data-row": true },
      String(line.n),
    );
    return h(
      "tr",
      { class: line.n === wanted && "wanted", "data-wanted": isGoal, tabindex: isGoal && "-1" },
      h("td", { class: "n" }, link),
      h(
        "td",
        { class: "code" },
        text,
        line.truncated && button("Whole line", showWhole, { class: "inline" }),
      ),
    );
  };
  const body = (/** @type {PaintedLine[]} */ some) => {
    const element = h("tbody", {}, some.map(row));
    if (genre !== "log") colour(element, "data-line", at, name);
    return element;
  };
  const table = h("table", { class: "lines" }, body(lines));
  const earlier = async () => {
    const start = Math.max(first - WINDOW_LINES, 1);
    const found = [];
    for (let next = start; next < first; next = start + found.length) {
      // oxlint-disable-next-line no-await-in-loop -- long lines fill a reply before the window is full
      found.push(...(await fetchLines(next, first - next)).lines);
    }
    table.prepend(body(found));
    first = start;
    return first > 1;
  };
  const further = async () => {
    const next = await fetchLines(last + 1);
    const added = next.lines.filter((line) => line.n > last);
    table.append(body(added));
    last += added.length;
    return isGrowing || last < next.total_lines;
  };
  const ends = [
    h("a", { href: altered({ line: 1 }) }, "Start"),
    h("a", { href: altered({ line: "end" }) }, "End"),
  ];
  return [
    flaw && warning(`Some of it is missing: ${flaw}.`),
    wanted > total && !isEnd && warning(`There is no line ${grouped(wanted)}. These are the last ones.`),
    h(
      "section",
      // What follows the end keeps no place.
      {
        class: "card window",
        "aria-label": "Lines",
        tabindex: "0",
        "data-pane": isEnd && isGrowing ? "" : `lines ${wanted}`,
      },
      h(
        "header",
        {},
        h("span", { class: "quiet" }, count(total, "line"), isGrowing && " so far"),
        h("span", { class: "actions" }, ends),
      ),
      first > 1 && more("Earlier lines", earlier),
      table,
      (last < total || (isGrowing && !isEnd)) && more("Later lines", further),
    ),
  ];
}
