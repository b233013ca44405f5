// Whatever is at one path of a stash, a checkpoint, a run or a blob, beside the tree that leads to it.

/** @import { Described, Entry } from "./types.js" */
/** @import { Child, Directory, Place, Screen, View } from "./views.js" */

import { call, callOnce } from "./api.js";
import { announce, button, empty, h, heading, later, more, problem, rowLink } from "./dom.js";
import { grepForm, matches, text } from "./lines.js";
import { picture } from "./pictures.js";
import { address, go } from "./route.js";
import { count, passedOver, size, withoutStamp } from "./words.js";

const PICKED_KEY = "cairn-picked";

/**
 * @param {Place} at
 * @param {string} name
 */
const inside = ({ source, path }, name) => ({ source, path: path ? `${path}/${name}` : name });

/** @param {Entry} entry */
const entryName = ({ name, is_directory }) => h("bdi", { class: "path" }, name, is_directory && "/");

/**
 * The directories on the way to a path are open.
 * @param {Place} at
 * @param {string[]} rest
 * @returns {Promise<Child>}
 */
async function tree(at, [next, ...rest]) {
  const found = await callOnce("page_files", { at });
  if (found.kind !== "directory") return null;
  const below = next !== undefined && (await tree(inside(at, next), rest));
  const item = (/** @type {Entry} */ entry) => {
    const isOnTheWay = entry.name === next;
    const href = address("file", inside(at, entry.name));
    const link = h(
      "a",
      { href, "aria-current": isOnTheWay && rest.length === 0 && "true" },
      entryName(entry),
    );
    return h("li", {}, entry.link === null ? link : entryName(entry), isOnTheWay && below);
  };
  const unlisted = found.entry_count - found.entries.length;
  const all =
    unlisted > 0 &&
    h("li", {}, h("a", { href: address("file", { ...at }) }, `and ${count(unlisted, "more file")}`));
  return h("ul", { class: "plain" }, found.entries.map(item), all);
}

/**
 * @param {Screen} screen
 * @param {Place} at
 * @param {Directory} directory
 */
async function listing(screen, at, { entries, entry_count, passed_over }) {
  const grep = screen.params.get("grep");
  if (grep) return [grepForm(), await matches(screen, at, grep).catch(problem)];
  if (entry_count === 0) return [passedOver(passed_over), empty("This is empty", "It has no files.")];
  const row = (/** @type {Entry} */ entry) => {
    const name = entryName(entry);
    if (entry.link !== null)
      return h("li", {}, h("div", { class: "row" }, name, h("bdi", { class: "quiet" }, `→ ${entry.link}`)));
    const facts = h("span", { class: "facts" }, !entry.is_directory && size(entry.size));
    const href = address("file", inside(at, entry.name));
    return h("li", {}, rowLink(href, [h("span", { class: "what" }, name), facts]));
  };
  const rows = h("ul", { class: "rows" }, entries.map(row));
  const goOn = async () => {
    const next = await call("page_files", { at, first_entry: rows.childElementCount }, screen.signal);
    if (next.kind === "directory") rows.append(...next.entries.map(row));
    return rows.childElementCount < entry_count;
  };
  const moreFiles = entries.length < entry_count && more("More files", goOn);
  return [grepForm(), passedOver(passed_over), rows, moreFiles];
}

/**
 * The first click picks a file, and one on another file compares the two.
 * @param {Place} at
 * @param {string} hash
 */
function compareButton(at, hash) {
  const own = address("file", { ...at });
  const [picked, place] = sessionStorage.getItem(PICKED_KEY)?.split(" ") ?? [];
  if (picked === undefined || place === own) {
    return button("Pick to compare", () => {
      sessionStorage.setItem(PICKED_KEY, `${hash} ${own}`);
      announce(h("p", { class: "success" }, "Picked. Now open the file to compare it with."));
    });
  }
  return button("Compare with the picked file", () => {
    sessionStorage.removeItem(PICKED_KEY);
    go(address("compare", { from: picked, to: hash }));
  });
}

/**
 * @param {Screen} screen
 * @param {Place} at
 * @param {Described} found
 * @returns {Promise<Child>}
 */
function content(screen, at, found) {
  switch (found.kind) {
    case "directory":
      return listing(screen, at, found);
    case "text":
      return text(screen, at, found);
    case "image":
      return picture(at, at.path || "The image").then(
        (figure) => h("div", { class: "pictures card" }, figure),
        problem,
      );
    case "closed":
      return Promise.resolve(
        empty(
          `This cannot be shown: ${found.reason}`,
          `It has ${size(found.size)}. cairn restore writes it out.`,
        ),
      );
  }
}

/** @type {View} */
export async function file(screen) {
  let at = { source: screen.params.get("source") ?? "", path: screen.params.get("path") ?? "" };
  const top = await callOnce("page_files", { at: { ...at, path: "" } });
  // A stash of one file opens at that file.
  const only = top.kind === "directory" && top.entry_count === 1 ? top.entries[0] : undefined;
  if (!at.path && only && !only.is_directory && only.link === null) at = inside(at, only.name);
  // A run grows, and nothing else in the store shows that.
  const found = await (top.command === null ? callOnce : call)("page_files", { at });

  const names = at.path.split("/").filter(Boolean);
  const crumb = (/** @type {string} */ name, /** @type {number} */ depth) => {
    const href = address("file", { ...at, path: names.slice(0, depth).join("/") });
    return depth === names.length ? h("bdi", {}, name) : [h("a", { href }, h("bdi", {}, name)), " / "];
  };
  const turn = /^@(\d+)/.exec(at.source)?.[1];
  return [
    heading(
      [found.command ?? withoutStamp(at.source), ...names].map(crumb),
      turn && h("a", { class: "button", href: address("turn", { n: turn }) }, `Turn ${turn}`),
      found.kind !== "directory" && found.hash && compareButton(at, found.hash),
    ),
    h(
      "div",
      { class: "beside" },
      names.length > 0 &&
        !(only && names.length === 1) &&
        h(
          "nav",
          { class: "side tree", "aria-label": "Files" },
          later("Loading…", tree({ ...at, path: "" }, names)),
        ),
      h("div", {}, await content(screen, at, found)),
    ),
  ];
}
