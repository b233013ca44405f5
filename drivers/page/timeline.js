// The project's turns, newest first.

/** @import { ListedTurn, TimelinePage } from "./types.js" */
/** @import { View } from "./views.js" */

import { call } from "./api.js";
import { empty, h, heading, more, rowLink, warning } from "./dom.js";
import { live } from "./live.js";
import { address, choice, field, form } from "./route.js";
import { redoButton } from "./undo.js";
import { AUTHORS, author, changeName, count, lineCounts, marks, prompt, time } from "./words.js";

const PAGE_TURNS = 30;
const NAMED_FILES = 4;
const SUGGESTED_PATHS = 500;

/**
 * @param {ListedTurn} turn
 * @param {string} file It opens at this file or directory.
 */
function row(turn, file) {
  const named = turn.changes.slice(0, NAMED_FILES).map((change) => h("span", {}, changeName(change)));
  const others =
    turn.files > named.length && h("span", {}, `and ${count(turn.files - named.length, "more file")}`);
  const what = [h("bdi", { class: "title" }, prompt(turn)), h("span", { class: "files" }, named, others)];
  const extent = [h("span", {}, count(turn.files, "file")), lineCounts(turn)];
  const cells = [
    h("span", { class: "number" }, String(turn.turn)),
    h("span", { class: "what" }, what),
    h("span", { class: "facts" }, marks(turn), author(turn), extent, time(turn.at)),
  ];
  // The turn may have it by an earlier name.
  const isNamed = turn.changes.some(({ path, from }) => path.includes(file) || from?.includes(file));
  const href = address("turn", {
    n: turn.turn,
    file: isNamed || turn.files > turn.changes.length ? file : "",
  });
  return h("li", {}, rowLink(href, cells, turn.undone ? "turn undone" : "turn"));
}

/**
 * @param {TimelinePage} page
 * @param {boolean} isFiltered
 */
function nothing(page, isFiltered) {
  if (isFiltered) return empty("No turn matches", "Give any part of a path, or clear the filters.");
  if (page.first)
    return empty(
      "No turn has changed a file yet",
      "Ask an agent for a change. It appears here while it works.",
    );
  return empty(
    "This project has no checkpoints",
    "Set up your agents once, and each of their turns appears here.",
    "cairn init",
  );
}

/** @param {TimelinePage} page */
const doubts = (page) => [
  page.gaps
    ?.slice(0, 3)
    .map((gap) =>
      warning([
        `${count(gap.count, "checkpoint")} not taken in time or at all (${gap.cause.replaceAll("_", " ")}), `,
        time(gap.at),
      ]),
    ),
  typeof page.skipped_count === "number" &&
    warning(`The latest checkpoint lacks ${count(page.skipped_count, "file")}. cairn timeline names them.`),
];

/** @type {View} */
export async function timeline(screen) {
  const { params, signal } = screen;
  const filters = { path: params.get("path") ?? "", author: params.get("author") ?? undefined };
  const suggestions = h("datalist", { id: "paths" });
  const fetchPage = (/** @type {string | null} */ cursor = null) =>
    call("page_turns", { ...filters, limit: PAGE_TURNS, cursor }, signal);
  const rowsOf = (/** @type {TimelinePage} */ { turns }) => turns.map((turn) => row(turn, filters.path));

  /** @param {TimelinePage} page */
  function draw(page) {
    const paths = new Set(page.turns.flatMap((turn) => turn.changes.map((change) => change.path)));
    suggestions.replaceChildren(
      ...[...paths].slice(0, SUGGESTED_PATHS).map((value) => h("option", { value })),
    );
    if (page.turns.length === 0)
      return [doubts(page), nothing(page, Boolean(filters.path || filters.author))];
    const rows = h("ol", { class: "rows" }, rowsOf(page));
    let cursor = page.next_cursor;
    const older = async () => {
      const next = await fetchPage(cursor);
      rows.append(...rowsOf(next));
      cursor = next.next_cursor;
      return cursor !== undefined;
    };
    return [doubts(page), rows, cursor && more("Older turns", older)];
  }

  // An undo that the filter hides may change the mark of an older turn, so each version of the store counts.
  const load = async () => ({ page: await fetchPage(), version: screen.version() });
  const list = await live(screen, load, ({ page }) => draw(page));
  return [
    heading("Timeline", redoButton(screen), h("a", { class: "button", href: address("compare") }, "Compare")),
    form("Filter", [
      field("File or directory", "path", { placeholder: "any part of it", list: "paths" }),
      suggestions,
      choice("By", "author", { "": "Anyone", ...AUTHORS }),
    ]),
    list,
  ];
}
