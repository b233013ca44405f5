// Whatever is at one path of a stash, a checkpoint, a run or a blob, beside the tree that leads to it.

/** @import { Described, Entry } from "./types.js" */
/** @import { Child, Directory, Place, Screen, View } from "./views.js" */

import { call, callOnce } from "./api.js";
import { empty, h, heading, later, more, problem, rowLink } from "./dom.js";
import { downloadButton } from "./download.js";
import { live } from "./live.js";
import { grepForm, matches } from "./matches.js";
import { pickButton } from "./pick.js";
import { gallery, picture } from "./pictures.js";
import { address, field } from "./route.js";
import { sourceFacts, sourceName } from "./sources.js";
import { text } from "./text.js";
import { count, passedOver, size } from "./words.js";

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

/** @param {Described} found */
const isRunning = ({ source }) => source.kind === "run" && source.is_running;

/**
 * A run's lines follow it as it prints, unless the person has gone to one of them. Then they wait for its end.
 * @param {Screen} screen
 * @param {Place} at
 * @param {string} name
 * @param {Described} first
 */
async function following(screen, at, name, first) {
  const isAtEnd = (screen.params.get("line") ?? "end") === "end";
  let found = first;
  /** @type {Element | undefined} */
  let holder;
  const load = async () => {
    const pane = holder?.querySelector(".window");
    const isScrolledBack = isAtEnd && pane && pane.scrollHeight - pane.scrollTop - pane.clientHeight > 40;
    if (holder && isRunning(found) && !isScrolledBack) {
      const now = await call("page_files", { at }, screen.signal);
      if (isAtEnd || !isRunning(now)) found = now;
    }
    return found;
  };
  return (holder = await live(screen, load, (now) => content(screen, at, name, now), isRunning));
}

/**
 * @param {Screen} screen
 * @param {Place} at
 * @param {string} name
 * @param {Described} found
 * @returns {Promise<Child>}
 */
async function content(screen, at, name, found) {
  switch (found.kind) {
    case "directory":
      return listing(screen, at, found);
    case "text":
      return text(screen, at, name, found);
    case "image":
      return h("div", { class: "card" }, gallery(name, await picture(at, name, name)));
    case "closed":
      return empty(
        `This cannot be shown: ${found.reason}`,
        `It has ${size(found.size)}, and can be downloaded.`,
      );
  }
}

/** @type {View} */
export async function file(screen) {
  const { params, signal } = screen;
  let at = { source: params.get("source") ?? "", path: params.get("path") ?? "" };
  const top = await callOnce("page_files", { at: { ...at, path: "" } });
  // A stash of one file opens at that file.
  const only = top.kind === "directory" && top.entry_count === 1 ? top.entries[0] : undefined;
  if (!at.path && only && !only.is_directory && only.link === null) at = inside(at, only.name);
  // A run grows, and nothing else in the store shows that.
  const found = await (top.source.kind === "run" ? call : callOnce)("page_files", { at });

  const names = at.path.split("/").filter(Boolean);
  const title = (found.source.kind === "blob" && params.get("name")) || sourceName(found.source, at.source);
  const name = at.path || (found.source.kind === "run" ? "output.log" : title);
  const crumb = (/** @type {string} */ own, /** @type {number} */ depth) => {
    const href = address("file", { ...at, path: names.slice(0, depth).join("/") });
    return depth === names.length ? h("bdi", {}, own) : [h("a", { href }, h("bdi", {}, own)), " / "];
  };
  const facts = (/** @type {Described} */ { source }) => h("p", { class: "facts" }, sourceFacts(source));
  const hasTree = names.length > 0 && !(only && names.length === 1);
  const treeOf = () => later("Loading…", tree({ ...at, path: "" }, names));
  return [
    heading(
      [title, ...names].map(crumb),
      found.source.kind === "checkpoint" &&
        found.kind === "text" &&
        h("a", { class: "button", href: address("blame", { path: at.path }) }, "Blame"),
      found.kind !== "directory" && found.hash && pickButton({ ...at, name: [title, ...names].join(" / ") }),
      (found.kind !== "directory" || found.is_archive) && downloadButton(at, name),
    ),
    isRunning(found)
      ? await live(screen, () => call("page_files", { at }, signal), facts, isRunning)
      : facts(found),
    h(
      "div",
      { class: "beside" },
      hasTree && h("nav", { class: "side tree", "aria-label": "Files", "data-pane": "tree" }, treeOf()),
      h(
        "div",
        {},
        found.kind === "text" && grepForm(field("Line", "line", { type: "number", min: "1" })),
        await (isRunning(found) ? following : content)(screen, at, name, found),
      ),
    ),
  ];
}
