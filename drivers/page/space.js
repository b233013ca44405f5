// What takes the space in the store, and giving it back.

/** @import { Portion, Space, Status, Summary } from "./types.js" */
/** @import { View } from "./views.js" */

import { call } from "./api.js";
import { announce, answer, ask, button, checkbox, empty, h, heading, success, warning } from "./dom.js";
import { stashMarks } from "./lists.js";
import { live } from "./live.js";
import { address, reload } from "./route.js";
import { count, date, size, stashName } from "./words.js";

/** In the order of their colours. What is none of these comes last. */
const KINDS = ["stashes", "checkpoints", "runs", "revisions", "undo stashes", "blobs", "caches"];

/** @param {Portion[]} portions */
const total = (portions) => portions.reduce((sum, { bytes }) => sum + bytes, 0);

/** @param {string} kind */
const shade = (kind) => `kind-${KINDS.indexOf(kind) + 1}`;

/** @param {Portion[]} portions */
function chart(portions) {
  const projects = [...Map.groupBy(portions, ({ project }) => project)].toSorted(
    ([, a], [, b]) => total(b) - total(a),
  );
  const largest = total(projects[0]?.[1] ?? []);
  const segment = (/** @type {Portion} */ { kind, bytes }) => {
    const element = h("span", { class: shade(kind) });
    element.style.width = `${(100 * bytes) / largest}%`;
    return element;
  };
  const legend = (/** @type {Portion} */ { kind, bytes }) =>
    h("li", {}, h("span", { class: `swatch ${shade(kind)}` }), `${kind} ${size(bytes)}`);
  const bar = (/** @type {[string | null, Portion[]]} */ [project, own]) =>
    h(
      "li",
      {},
      h(
        "div",
        { class: "toolbar" },
        h("bdi", { class: "path" }, project ?? "Shared, or of no project"),
        h("strong", {}, size(total(own))),
      ),
      h("div", { class: "stack", "aria-hidden": "true" }, own.map(segment)),
      h("ul", { class: "legend" }, own.map(legend)),
    );
  return h("ul", { class: "card chart plain", "aria-label": "Space by project and kind" }, projects.map(bar));
}

/** @param {number} freedBefore */
async function vacuum(freedBefore) {
  const vacuumed = await call("fcheap_vacuum", {});
  announce(success(`Freed ${size(freedBefore + vacuumed.freed_bytes)}.`), warning(vacuumed.warning));
}

/** @param {Summary} stash Two may have one name. */
const origin = ({ source_path }) => h("div", {}, h("bdi", { class: "path quiet" }, source_path));

/** @param {string[]} ids */
async function drop(ids) {
  if (ids.length === 0) throw new Error("Tick the stashes to drop first.");
  const { stashes, frees } = await call("page_weigh", { ids });
  const names = stashes.map((stash) =>
    h(
      "li",
      {},
      h("bdi", {}, stashName(stash)),
      ` of ${date(stash.created_at)}, ${size(stash.total_size)} `,
      stashMarks(stash),
      origin(stash),
    ),
  );
  const content = [h("p", {}, `This frees about ${size(frees)}. It cannot be undone.`), h("ul", {}, names)];
  if (!(await ask(`Drop ${count(stashes.length, "stash")}?`, content, answer("Drop for good")))) return;
  const { failed, freed_bytes } = await call("page_drop", { ids });
  await vacuum(freed_bytes).finally(reload);
  if (failed.length > 0) throw new Error(failed.map(({ id, error }) => `${id}: ${error}`).join("\n"));
}

/**
 * @param {Status} status
 * @param {Space} space
 */
function draw(status, { portions, stashes, stash_count }) {
  if (portions.length === 0)
    return [
      heading("Space"),
      empty("The store is empty", "Checkpoints, runs and stashes show here, by project.", "cairn init"),
    ];
  const row = (/** @type {Summary} */ stash) =>
    h(
      "tr",
      {},
      h(
        "td",
        {},
        !status.read_only &&
          checkbox(stash.id, {
            value: stash.id,
            "aria-label": `Drop ${stashName(stash)} of ${date(stash.created_at)}`,
            "data-row": true,
          }),
        h(
          "a",
          { href: address("file", { source: stash.id }), "data-row": status.read_only },
          h("bdi", {}, stashName(stash)),
        ),
        " ",
        stashMarks(stash),
        origin(stash),
      ),
      h("td", {}, date(stash.created_at)),
      h("td", {}, size(stash.total_size)),
      h("td", {}, size(stash.frees ?? 0)),
    );
  const titles = ["Stash", "Saved", "Size", "Dropping frees"];
  const headers = titles.map((name) => h("th", { scope: "col" }, name));
  const head = h("tr", {}, headers);
  const table = h("table", { class: "sheet" }, h("thead", {}, head), h("tbody", {}, stashes.map(row)));
  const ticked = () =>
    [...table.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
  const title =
    stash_count > stashes.length
      ? `The ${stashes.length} largest of ${count(stash_count, "stash")}`
      : "Stashes";
  const dropButton = !status.read_only && button("Drop the ticked ones", () => drop(ticked()));
  const header = h("header", {}, h("h2", {}, title), h("span", { class: "actions" }, dropButton));
  return [
    heading(
      ["Space ", h("span", { class: "quiet" }, size(total(portions)))],
      !status.read_only && button("Vacuum", () => vacuum(0).finally(reload)),
    ),
    chart(portions),
    h(
      "p",
      { class: "quiet" },
      "Checkpoints and runs expire by themselves. What several things share counts once.",
    ),
    stashes.length > 0 && h("section", { class: "card" }, header, table),
  ];
}

/** @type {View} */
export const space = (screen) =>
  live(
    screen,
    () => call("page_space", {}, screen.signal),
    (found) => draw(screen.status, found),
  );
