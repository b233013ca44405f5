// Diffs, side by side or unified.

/** @import { Cell, ChangedFile, Row } from "./types.js" */
/** @import { Child, Screen, Sides, View } from "./views.js" */

import { call } from "./api.js";
import { empty, h, heading, more, problem, warning } from "./dom.js";
import { comparedPictures } from "./pictures.js";
import { altered, field, form } from "./route.js";
import { changeName, count, explained, lineCounts, prompt, size } from "./words.js";

/** Narrower than this, two columns of code cannot be read. */
const WIDE = "(min-width: 1000px)";

/** @param {Cell | null} cell */
const number = (cell) => h("td", { class: "n" }, cell && String(cell.n));

/**
 * @param {Cell | null} cell
 * @param {"del" | "ins" | undefined} tag
 */
function code(cell, tag) {
  const words = cell?.words.map(({ text, marked }) => (marked ? h("mark", {}, text) : text));
  return h(
    "td",
    { class: `code ${cell ? (tag ?? "") : "void"}` },
    cell?.begins_late && "… ",
    tag && cell ? h(tag, {}, words) : words,
    cell?.truncated && " …",
  );
}

/**
 * @param {Row} row
 * @param {number} columns
 */
const gap = ({ skipped }, columns) =>
  skipped > 0 &&
  h("tr", { class: "gap" }, h("td", { colspan: String(columns) }, count(skipped, "unchanged line")));

/** @param {Row[]} rows */
const split = (rows) =>
  rows.map((row) => {
    const before = [number(row.old), code(row.old, row.changed ? "del" : undefined)];
    const after = [number(row.new), code(row.new, row.changed ? "ins" : undefined)];
    return [gap(row, 4), h("tr", {}, before, after)];
  });

/** @param {Row[]} rows */
function unified(rows) {
  /** @type {[Child[], Child[]]} */
  const [lines, added] = [[], []];
  for (const row of rows) {
    if (!row.changed) lines.push(added.splice(0));
    lines.push(gap(row, 3));
    if (!row.changed) lines.push(h("tr", {}, number(row.old), number(row.new), code(row.new, undefined)));
    if (row.changed && row.old) lines.push(h("tr", {}, number(row.old), number(null), code(row.old, "del")));
    if (row.changed && row.new) added.push(h("tr", {}, number(null), number(row.new), code(row.new, "ins")));
  }
  return [lines, added];
}

/**
 * @param {ChangedFile} file
 * @param {boolean} isSplit
 * @param {(firstRow: number) => Promise<ChangedFile | undefined>} fetchRest
 * @returns {Child}
 */
function content(file, isSplit, fetchRest) {
  const note = (/** @type {string} */ text) => h("p", { class: "note" }, text);
  if (file.old && file.old.hash === file.new?.hash && file.content !== "text")
    return note("The content is the same.");
  if (file.content === "image") return comparedPictures(file.old, file.new);
  if (file.content === "omitted") return note(`Not shown: ${file.reason}.`);
  if (file.content !== "text")
    return note(`Not text: ${size(file.old?.size ?? 0)} before, and ${size(file.new?.size ?? 0)} after.`);
  if (file.rows.length === 0)
    return note(file.old && file.new ? "The content is the same." : "The file is empty.");
  const hasTwoColumns = isSplit && file.old !== null && file.new !== null;
  const body = (/** @type {Row[]} */ rows) => h("tbody", {}, hasTwoColumns ? split(rows) : unified(rows));
  const columns = (hasTwoColumns ? ["n", "", "n", ""] : ["n", "n", ""]).map((name) =>
    h("col", { class: name }),
  );
  const table = h("table", { class: "lines diff" }, h("colgroup", {}, columns), body(file.rows));
  let next = file.next_row;
  const goOn = async () => {
    const rest = await fetchRest(next ?? 0);
    if (rest?.content !== "text" || rest.new?.hash !== file.new?.hash)
      throw new Error("This diff has changed. Reload the page.");
    table.append(body(rest.rows));
    next = rest.next_row;
    return next !== null;
  };
  return [table, next !== null && more("More of this file", goOn)];
}

/**
 * The diff of a turn, or between two things.
 * @param {Screen} screen
 * @param {Sides} sides
 * @param {(file: ChangedFile) => Child} actions
 * @returns {Promise<Child>}
 */
export async function changes({ params, signal }, sides, actions) {
  const filter = params.get("file") ?? "";
  const isSplit = (params.get("layout") ?? (matchMedia(WIDE).matches ? "split" : "")) === "split";
  const fetchFrom = (/** @type {number} */ first_file, first_row = 0) =>
    call("page_changes", { ...sides, filter, first_file, first_row }, signal);
  const first = await fetchFrom(0);

  const list = h("div", { class: "changed" });
  const section = (/** @type {ChangedFile} */ file, /** @type {number} */ position) =>
    h(
      "section",
      { class: "card", tabindex: "-1", "data-row": true },
      h(
        "header",
        {},
        h("h2", {}, changeName(file)),
        file.content === "text" && lineCounts(file),
        file.old &&
          file.new &&
          file.old.mode !== file.new.mode &&
          h("span", { class: "quiet" }, `mode ${file.old.mode} → ${file.new.mode}`),
        h("span", { class: "actions" }, actions(file)),
      ),
      content(file, isSplit, async (row) => (await fetchFrom(position, row)).files[0]),
    );
  const add = (/** @type {ChangedFile[]} */ files) => {
    for (const file of files) list.append(section(file, list.childElementCount));
    return files.length > 0 && list.childElementCount < first.file_count;
  };
  const moreFiles =
    add(first.files) && more("More files", async () => add((await fetchFrom(list.childElementCount)).files));
  if (moreFiles)
    new IntersectionObserver(([seen]) => seen?.isIntersecting && moreFiles.click(), {
      rootMargin: "200px",
    }).observe(moreFiles);

  const layout = (/** @type {string} */ name, /** @type {string} */ label) => {
    const isChosen = (name === "split") === isSplit;
    return h("a", { href: altered({ layout: name }), "aria-current": isChosen && "true" }, label);
  };
  const layouts = [layout("unified", "Unified"), layout("split", "Side by side")];
  const links = first.names.map((name) =>
    h("li", {}, h("a", { href: altered({ file: name.path }) }, changeName(name))),
  );
  const names = h(
    "nav",
    { class: "side", "aria-label": "Changed files" },
    h("ul", { class: "plain" }, links),
    first.file_count > first.names.length &&
      h("p", { class: "quiet" }, `and ${count(first.file_count - first.names.length, "more file")}`),
  );
  return [
    h(
      "div",
      { class: "toolbar" },
      form("Filter", [field("Path", "file", { placeholder: "any part of it" })]),
      filter && h("a", { href: altered({ file: "" }) }, "All files"),
      h("nav", { class: "steps", "aria-label": "Layout" }, layouts),
    ),
    warning(first.warning),
    explained("Not compared:", first.left_out),
    first.file_count === 0
      ? empty(
          "No file differs",
          filter
            ? "None has that in its path. Clear the filter to see all."
            : "The two sides have the same files.",
        )
      : h("div", { class: "beside" }, first.file_count > 1 && names, h("div", {}, list, moreFiles)),
  ];
}

/**
 * Offers the newest checkpoints and stashes, once a field is used.
 * @param {HTMLDataListElement} options
 */
async function suggest(options) {
  const [turns, stashes] = await Promise.allSettled([
    call("page_turns", { limit: 30 }),
    call("fcheap_list", { limit: 30 }),
  ]);
  if (turns.status === "fulfilled")
    options.append(...turns.value.turns.map((turn) => h("option", { value: `@${turn.turn}` }, prompt(turn))));
  if (stashes.status === "fulfilled")
    options.append(...stashes.value.result.map((stash) => h("option", { value: stash.id }, stash.name)));
}

/** @type {View} */
export async function compare(screen) {
  const [from, to] = [screen.params.get("from"), screen.params.get("to")];
  const options = h("datalist", { id: "points" });
  const point = { list: "points", required: true };
  const inputs = [field("From", "from", point), field("To", "to", point), options];
  const fields = form("Compare", inputs, { file: "" });
  fields.addEventListener("focusin", () => suggest(options), { once: true });
  return [
    heading("Compare"),
    fields,
    from && to
      ? await changes(screen, { from, to }, () => null).catch(problem)
      : empty(
          "Choose two points",
          "Each is a stash's name or id, or a checkpoint: @12 is the project after turn 12, and @12^ before it.",
        ),
  ];
}
