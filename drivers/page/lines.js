// A text of any length: a window of its lines, the lines that match, and a log's digest.

/** @import { Genre, PaintedLine } from "./types.js" */
/** @import { Child, Place, Result, Screen, Text } from "./views.js" */

import { call } from "./api.js";
import { empty, h, later, more, nodes, problem, warning } from "./dom.js";
import { altered, field, form } from "./route.js";
import { count, grouped, passedOver } from "./words.js";

const WINDOW_LINES = 200;
const LINES_BEFORE = 40;

/**
 * @param {PaintedLine} line
 * @param {boolean} [isWanted]
 */
function row({ path, n, strokes, truncated }, isWanted) {
  const painted = strokes.map(({ text, colour, background, bold }) => {
    const classes = [colour && `ink-${colour}`, background && `paper-${background}`, bold && "bold"]
      .filter(Boolean)
      .join(" ");
    return classes ? h("span", { class: classes }, text) : text;
  });
  // A tab stop on each line of a window would bury all that follows it. Matches have one, since they lead somewhere.
  const isMatch = isWanted === undefined;
  const href = altered({ line: n, grep: "", ...(path && { path }) });
  const link = h(
    "a",
    { href, tabindex: !isMatch && "-1", "data-row": isMatch },
    path && `${path}:`,
    String(n),
  );
  return h(
    "tr",
    { class: isWanted && "wanted", "data-wanted": isWanted, tabindex: isWanted && "-1" },
    h("td", { class: "n" }, link),
    h("td", { class: "code" }, painted, truncated && " …"),
  );
}

/**
 * @param {Screen} screen
 * @param {Place} at
 * @param {Genre} genre
 * @param {number} wanted The line to go to, or 0.
 * @returns {Promise<Child>}
 */
async function windowAround({ signal }, at, genre, wanted) {
  const fetchLines = (/** @type {number} */ start_line, line_count = WINDOW_LINES) =>
    call("page_lines", { at, genre, start_line, line_count }, signal);
  const { lines, total_lines, passed_over } = await fetchLines(Math.max(wanted - LINES_BEFORE, 1));
  let [first, last] = [lines[0]?.n ?? 1, lines.at(-1)?.n ?? 0];
  const total = total_lines ?? last;
  if (total === 0) return empty("This is empty", "It has no lines.");
  const rows = lines.map((line) => row(line, line.n === wanted));
  const body = h("tbody", {}, rows);
  const earlier = async () => {
    const start = Math.max(first - WINDOW_LINES, 1);
    const found = [];
    for (let next = start; next < first; next = start + found.length) {
      // oxlint-disable-next-line no-await-in-loop -- long lines fill a reply before the window is full
      found.push(...(await fetchLines(next, first - next)).lines);
    }
    body.prepend(...found.map((line) => row(line, false)));
    first = start;
    return first > 1;
  };
  const further = async () => {
    const next = await fetchLines(last + 1);
    body.append(...next.lines.map((line) => row(line, false)));
    last += next.lines.length;
    return last < (next.total_lines ?? 0);
  };
  const ends = [
    h("a", { href: altered({ line: 1 }) }, "Start"),
    h("a", { href: altered({ line: total }) }, "End"),
  ];
  return [
    passedOver(passed_over),
    h(
      "section",
      { class: "card window", "aria-label": "Lines" },
      h(
        "header",
        {},
        h("span", { class: "quiet" }, count(total, "line")),
        h("span", { class: "actions" }, ends),
      ),
      first > 1 && more("Earlier lines", earlier),
      h("table", { class: "lines" }, body),
      last < total && more("Later lines", further),
    ),
  ];
}

/**
 * @param {Screen} screen
 * @param {Place} at
 * @param {string} grep
 * @returns {Promise<Child>}
 */
export async function matches({ signal }, at, grep) {
  const fetchMatches = (/** @type {string} */ cursor) => call("page_lines", { at, grep, cursor }, signal);
  const page = await fetchMatches("");
  const rows = page.lines.map((line) => row(line));
  const body = h("tbody", {}, rows);
  const doubts = h("div", {}, warning(page.warning), passedOver(page.passed_over));
  let cursor = page.next_cursor;
  const goOn = async () => {
    const next = await fetchMatches(cursor ?? "");
    body.append(...next.lines.map((line) => row(line)));
    doubts.append(...nodes([warning(next.warning), passedOver(next.passed_over)]));
    cursor = next.next_cursor;
    return cursor !== null;
  };
  return [
    doubts,
    page.lines.length === 0 && cursor === null
      ? empty(
          "No line matches",
          "The pattern is a regular expression, which minds case only if it has a capital.",
        )
      : h(
          "section",
          { class: "card", "aria-label": "Matches" },
          h("table", { class: "lines" }, body),
          cursor !== null && more("More matches", goOn),
        ),
  ];
}

/** @param {Child[]} further */
export const grepForm = (...further) =>
  form("Show", [field("Grep", "grep", { placeholder: "error|FAILED" }), further]);

/** @typedef {Result<"page_digest">} Digest */
/** @type {{ key: string, digest: Promise<Digest>, controller: AbortController } | undefined} */
let latest;

/**
 * A digest reads all of a log, so it is kept from click to click, until another log is opened or this one has grown.
 * @param {Place} at
 * @param {Text} file
 */
function digestOf(at, { size, hash }) {
  const key = JSON.stringify([at, size, hash]);
  if (latest?.key === key) return latest.digest;
  latest?.controller.abort();
  const controller = new AbortController();
  const own = (latest = { key, controller, digest: call("page_digest", { at }, controller.signal) });
  own.digest.catch(() => (own.key = ""));
  return own.digest;
}

/**
 * @param {Digest} digest
 * @param {number} wanted
 */
function digestLinks({ lines, cause }, wanted) {
  const item = (/** @type {[number, string]} */ [n, text]) => {
    const attributes = {
      href: altered({ line: n, grep: "" }),
      class: n === cause && "cause",
      "aria-current": n === (wanted || cause) && "true",
      "data-row": true,
    };
    const cells = [h("span", { class: "n" }, grouped(n)), h("span", { class: "code" }, text)];
    return h("li", {}, h("a", attributes, cells));
  };
  const list = h("ol", { class: "plain" }, lines.map(item));
  requestAnimationFrame(() => {
    const [pane, chosen] = [list.closest("nav"), list.querySelector("a[aria-current]")];
    if (pane && chosen instanceof HTMLElement) pane.scrollTop = chosen.offsetTop - pane.clientHeight / 3;
  });
  return list;
}

/**
 * A log opens at the line that its digest finds most telling.
 * @param {Screen} screen
 * @param {Place} at
 * @param {Text} file
 * @returns {Promise<Child>}
 */
export async function text(screen, at, file) {
  const isLog = file.genre === "log";
  const grep = screen.params.get("grep");
  const given = Math.max(Math.trunc(Number(screen.params.get("line"))) || 0, 0);
  const wanted = given || (isLog && !grep && (await digestOf(at, file)).cause) || 0;
  const body = await (grep ? matches(screen, at, grep) : windowAround(screen, at, file.genre, wanted)).catch(
    problem,
  );
  return [
    grepForm(field("Line", "line", { type: "number", min: "1" })),
    h(
      "div",
      { class: isLog && "log" },
      isLog &&
        h(
          "nav",
          { class: "card digest", "aria-label": "Digest" },
          h("header", {}, h("h2", {}, "Digest")),
          later(
            "Reading the log…",
            digestOf(at, file).then((digest) => digestLinks(digest, given)),
          ),
        ),
      h("div", {}, body),
    ),
  ];
}
