// The diff of one file, side by side or unified.

/** @import { Cell, ChangedFile, Row } from "./types.js" */
/** @import { Child, DiffSource, Part } from "./views.js" */
/** @typedef {(cell: Cell, side: number) => boolean} IsWanted */
/** @typedef {{ source: DiffSource, isSplit: boolean, isWanted?: IsWanted }} Options */
/** @typedef {Row & { at: number }} Placed */

import { button, h, more, nodes } from "./dom.js";
import { comparedPictures } from "./pictures.js";
import { colour } from "./syntax.js";
import { count, size } from "./words.js";

/** @param {Cell} cell */
export const textOf = (cell) => cell.words.map((words) => words.text).join("");

/** @param {Cell} cell */
const words = (cell) => [
  cell.begins_late && "… ",
  cell.words.map(({ text, marked }) => (marked ? h("mark", {}, text) : text)),
  cell.truncated && " …",
];

/**
 * @param {ChangedFile} file
 * @param {Options} options
 * @param {Part["rows"]} rows
 */
async function fetchRows(file, { source }, rows) {
  const { files } = await source.fetchPart({ filter: file.path, rows });
  const same = files.find(
    (it) => it.path === file.path && it.old?.hash === file.old?.hash && it.new?.hash === file.new?.hash,
  );
  if (same?.content !== "text")
    throw new Error("This file has changed again. Its new diff comes in a moment.");
  return same;
}

/**
 * The cells of one side of a row: its number, and its text.
 * @param {ChangedFile} file
 * @param {Options} options
 * @param {Placed} row
 * @param {number} side
 */
function cells(file, options, row, side) {
  const cell = side === 0 ? row.old : row.new;
  if (!cell) return [h("td", { class: "n" }), h("td", { class: "code void" })];
  const tag = row.changed ? (side === 0 ? "del" : "ins") : "span";
  const whose =
    row.changed &&
    file.line_attributions[side]?.find(([first, last]) => first <= cell.n && cell.n <= last)?.[2].whose;
  const isWanted = row.changed && options.isWanted?.(cell, side);
  const line =
    row.changed && side === 0 ? { "data-old": String(cell.n) } : { "data-new": String(row.new?.n) };
  const text = h(tag, line, words(cell));
  const showWhole = async () => {
    const [whole] = (await fetchRows(file, options, { whole: row.at })).rows;
    const own = side === 0 ? whole?.old : whole?.new;
    text.replaceChildren(
      ...nodes(own && [words(own), own.truncated && " View the file to download all of it."]),
    );
    text.nextSibling?.remove();
  };
  return [
    h("td", { class: `n ${whose ? `by-${whose}` : ""}` }, String(cell.n)),
    h(
      "td",
      {
        class: `code ${row.changed ? tag : ""} ${isWanted ? "wanted" : ""}`,
        "data-wanted": isWanted,
        tabindex: isWanted && "-1",
      },
      text,
      (cell.truncated || cell.begins_late) && button("Whole line", showWhole, { class: "inline" }),
    ),
  ];
}

/**
 * @param {ChangedFile} file
 * @param {Options} options
 * @param {Placed[]} rows
 */
function body(file, options, rows) {
  const across = (/** @type {string} */ kind, /** @type {Child} */ content) =>
    content && h("tr", { class: kind }, h("td", { colspan: options.isSplit ? "4" : "3" }, content));
  const side = (/** @type {Placed} */ row, /** @type {number} */ which) => cells(file, options, row, which);
  const blank = () => h("td", { class: "n" });
  /** @type {Placed[][]} */
  const runs = [];
  for (const row of rows) {
    if (row.changed && !row.skipped && runs.at(-1)?.[0]?.changed) runs.at(-1)?.push(row);
    else runs.push([row]);
  }
  const unified = (/** @type {Placed[]} */ run) => [
    run.map((row) => row.changed && row.old && h("tr", {}, side(row, 0).toSpliced(1, 0, blank()))),
    run.map(
      (row) =>
        row.new &&
        h("tr", {}, row.changed ? blank() : h("td", { class: "n" }, String(row.old?.n)), side(row, 1)),
    ),
  ];
  const lines = runs.map((run) => [
    across("gap", Boolean(run[0]?.skipped) && count(run[0]?.skipped ?? 0, "unchanged line")),
    across("hunk", run[0]?.changed && options.source.hunkBar?.(file, run)),
    options.isSplit ? run.map((row) => h("tr", {}, side(row, 0), side(row, 1))) : unified(run),
  ]);
  const element = h("tbody", {}, lines);
  if (file.old) colour(element, "data-old", { source: file.old.hash, path: "" }, file.from ?? file.path);
  if (file.new) colour(element, "data-new", { source: file.new.hash, path: "" }, file.path);
  return element;
}

/** @param {ChangedFile} file */
export const isFolded = (file) => file.content === "text" && file.next_row === 0;

/**
 * @param {ChangedFile} file
 * @param {Options} given
 * @returns {Promise<Child>}
 */
export async function diffOf(file, given) {
  const note = (/** @type {string} */ text) => h("p", { class: "note" }, text);
  if (file.old && file.old.hash === file.new?.hash)
    return note(
      file.old.mode === file.new.mode
        ? "The content is the same."
        : `The content is the same, and the mode becomes ${file.new.mode}.`,
    );
  if (file.content === "image") return comparedPictures(file);
  if (file.content === "omitted") return note(`Not shown: ${file.reason}.`);
  if (file.content !== "text")
    return note(`Not text: ${size(file.old?.size ?? 0)} before, and ${size(file.new?.size ?? 0)} after.`);
  const options = { ...given, isSplit: given.isSplit && file.old !== null && file.new !== null };
  const columns = (options.isSplit ? ["n", "", "n", ""] : ["n", "n", ""]).map((name) =>
    h("col", { class: name }),
  );
  const table = h("table", { class: "lines diff" }, h("colgroup", {}, columns));
  let next = 0;
  const add = (/** @type {{ rows: Row[], next_row: number | null }} */ { rows, next_row }) => {
    table.append(
      body(
        file,
        options,
        rows.map((row, at) => ({ ...row, at: next + at })),
      ),
    );
    next = next_row ?? 0;
    return next_row !== null;
  };
  const goOn = async () => add(await fetchRows(file, options, { from: next }));
  const hasMore = isFolded(file) ? await goOn() : add(file);
  if (!table.querySelector("tr")) return note("The file is empty.");
  const rest = hasMore && more("More of this file", goOn, `more ${file.path}`);
  if (rest && options.isWanted) {
    // oxlint-disable-next-line no-await-in-loop -- each part names the next
    while (!rest.hidden && !table.querySelector("[data-wanted]")) await rest.press();
  }
  return [table, rest];
}
