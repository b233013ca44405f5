// All the files of a diff, beside their list.

/** @import { Attribution, ChangedFile, Changes, Listing } from "./types.js" */
/** @import { Child, DiffSource, Screen } from "./views.js" */
/** @import { IsWanted, Options } from "./diff.js" */

import { diffOf, isFolded, textOf } from "./diff.js";
import { empty, folding, h, more, nodes, warning } from "./dom.js";
import { live } from "./live.js";
import { altered, field, form } from "./route.js";
import { badge, changeName, count, explained, grouped, lastName, lineCounts } from "./words.js";

/** Narrower than this, two columns of code cannot be read. */
const WIDE = "(min-width: 1000px)";
const NO_LINE = { line: "", side: "", text: "" };

export const WHOSE = { agent: "agent", uncertain: "may be yours", person: "you" };

/** @param {Attribution[]} attributions */
const whoseBadges = (attributions) =>
  [...new Set(attributions.map((it) => it.whose))].map((whose) => badge(WHOSE[whose], `by-${whose}`));

/** @param {Listing} listing */
const keyOf = ({ path, file_count }) => `${file_count ? "folder" : "file"} ${path}`;

/**
 * @param {ChangedFile} file
 * @param {Options} options
 */
export async function card(file, options) {
  const href = altered({ ...NO_LINE, file: file.path });
  const fold = file.file_count
    ? undefined
    : folding(`fold ${file.path}`, changeName(file), () => diffOf(file, options));
  await fold?.setOpen(!isFolded(file) && !(file.old && file.old.hash === file.new?.hash));
  const header = h(
    "header",
    {},
    h("h2", {}, fold?.toggle ?? h("a", { href, "data-row": true }, changeName(file))),
    typeof file.file_count === "number" &&
      h(
        "span",
        { class: "quiet" },
        `${count(file.file_count, "file")} ${file.from === undefined ? "deleted" : "moved"}`,
      ),
    file.content === "text" && lineCounts(file),
    file.old &&
      file.new &&
      file.old.mode !== file.new.mode &&
      h("span", { class: "quiet" }, `mode ${file.old.mode} → ${file.new.mode}`),
    whoseBadges(file.attributions),
    h("span", { class: "actions" }, options.source.actions(file)),
  );
  return h("section", { class: "card", "data-key": keyOf(file) }, header, fold?.body);
}

/**
 * A file that is drawn is scrolled to, and any other is shown by itself.
 * @param {Changes} first
 * @param {DiffSource} source
 * @param {string} filter
 * @param {Element} cards
 */
function fileList({ list, unlisted }, source, filter, cards) {
  const link = (/** @type {Listing} */ listing) => {
    const { change, path, file_count, attributions } = listing;
    const dots = [...new Set(attributions.map((it) => it.whose))].map((whose) =>
      h("span", { class: `dot by-${whose}`, role: "img", "aria-label": WHOSE[whose], title: WHOSE[whose] }),
    );
    const attributes = {
      href: altered({ ...NO_LINE, file: path }),
      title: path,
      "aria-current": path === filter && "true",
    };
    const element = h("a", attributes, changeName({ change, path: lastName(path), file_count }), dots);
    element.addEventListener("click", (event) => {
      const drawn = [...cards.children].find((it) => it.getAttribute("data-key") === keyOf(listing));
      if (!drawn || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      drawn.scrollIntoView();
      const toggle = /** @type {HTMLElement | null} */ (drawn.querySelector("[data-row]"));
      toggle?.focus({ preventScroll: true });
      if (toggle?.ariaExpanded === "false") toggle.click();
    });
    return h("li", {}, element);
  };
  const groups = [...Map.groupBy(list, ({ path }) => path.slice(0, Math.max(path.lastIndexOf("/"), 0)))];
  const folders = groups
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([path, listings]) => {
      const attributes = {
        href: altered({ ...NO_LINE, file: path }),
        "aria-current": path === filter && "true",
      };
      const name =
        path &&
        h(
          "div",
          { class: "folder" },
          h("a", attributes, h("bdi", { class: "path" }, `${path}/`)),
          source.folderActions?.(path),
        );
      return h("li", {}, name, h("ul", { class: "plain" }, listings.map(link)));
    });
  return h(
    "nav",
    { class: "side", "aria-label": "Changed files", "data-pane": "files" },
    h("ul", { class: "plain" }, folders),
    unlisted > 0 && h("p", { class: "quiet" }, `and ${count(unlisted, "more file")}, which the filter finds`),
  );
}

/**
 * The changed line that the address points at: by its number, or else by its text.
 * @param {URLSearchParams} params
 * @returns {IsWanted | undefined}
 */
function wantedBy(params) {
  const [line, text, wantedSide] = [
    Number(params.get("line")),
    params.get("text"),
    params.get("side") === "old" ? 0 : 1,
  ];
  if (line) return (cell, side) => side === wantedSide && cell.n === line;
  return text ? (cell, side) => side === 1 && textOf(cell).trim().startsWith(text) : undefined;
}

/** @param {Changes} first */
function totals({ totals: byKind, lines }) {
  const kinds = Object.entries(byKind).map(([kind, number]) => `${grouped(number)} ${kind}`);
  return [h("span", {}, kinds.join(", ")), lines && lineCounts(lines)];
}

/**
 * @param {Screen} screen
 * @param {DiffSource} source
 */
export async function changes(screen, source) {
  const { params } = screen;
  const filter = params.get("file") ?? "";
  const isSplit = (params.get("layout") ?? (matchMedia(WIDE).matches ? "split" : "")) === "split";
  /** @type {Options} */
  const options = { source, isSplit, isWanted: filter ? wantedBy(params) : undefined };
  const sum = h("span", { class: "facts totals" });

  /**
   * @param {Changes} first
   * @returns {Promise<Child>}
   */
  async function draw(first) {
    const cards = h("div", { class: "changed" });
    let after = first.next;
    const add = async (/** @type {Changes} */ { files, next }) => {
      cards.append(...(await Promise.all(files.map((file) => card(file, options)))));
      after = next;
      return next !== null;
    };
    const moreFiles =
      (await add(first)) && more("More files", async () => add(await source.fetchPart({ filter, after })));
    if (moreFiles) {
      const observer = new IntersectionObserver(
        async (seen) => {
          if (!seen.at(-1)?.isIntersecting) return;
          observer.unobserve(moreFiles);
          // Folded files may leave it in sight. If this fails, the button is still there.
          await moreFiles.press().then(
            () => observer.observe(moreFiles),
            () => {},
          );
        },
        { rootMargin: "200px" },
      );
      observer.observe(moreFiles);
    }
    sum.replaceChildren(...nodes(totals(first)));
    const unmatched =
      first.file_count === 0 &&
      empty("No changed file has that in its path", "Pick one from the list, or show all files.");
    const hasList = first.list.length > 1 || Boolean(filter);
    return [
      warning(first.warning),
      explained("Not compared:", first.left_out),
      first.list.length === 0
        ? source.nothing
        : h(
            "div",
            { class: "beside" },
            hasList && fileList(first, source, filter, cards),
            h("div", {}, unmatched, cards, moreFiles),
          ),
    ];
  }

  const layout = (/** @type {string} */ name, /** @type {string} */ label) => {
    const isChosen = (name === "split") === isSplit;
    return h("a", { href: altered({ layout: name }), "aria-current": isChosen && "true" }, label);
  };
  const files = await live(screen, () => source.fetchPart({ filter }), draw, source.isMoving);
  const toolbar = h(
    "div",
    { class: "toolbar" },
    form("Filter", [field("Path", "file", { placeholder: "any part of it" })], NO_LINE),
    filter && h("a", { href: altered({ ...NO_LINE, file: "" }) }, "All files"),
    sum,
    h(
      "nav",
      { class: "steps", "aria-label": "Layout" },
      layout("unified", "Unified"),
      layout("split", "Side by side"),
    ),
  );
  return [toolbar, files];
}
