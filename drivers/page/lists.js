// The lists of runs, stashes and plans, and one plan's history.

/** @import { ListedRun, Logged, Note, Summary } from "./types.js" */
/** @import { Child, Open, Screen, View } from "./views.js" */

import { call } from "./api.js";
import { empty, h, heading, more, rowLink } from "./dom.js";
import { live } from "./live.js";
import { address, field, form } from "./route.js";
import { badge, count, date, outcome, size, stashName, time } from "./words.js";

const PAGE_ROWS = 50;

/**
 * @param {string} href
 * @param {Child} title
 * @param {Child} detail
 * @param {Child[]} facts
 */
export function row(href, title, detail, ...facts) {
  const what = [h("bdi", { class: "title" }, title), detail && h("bdi", { class: "files" }, detail)];
  const cells = [h("span", { class: "what" }, what), h("span", { class: "facts" }, facts)];
  return h("li", {}, rowLink(href, cells));
}

/**
 * A list that follows the store, and can be made longer.
 * @template Item
 * @param {Screen} screen
 * @param {(limit: number) => Promise<[Item[], boolean]>} fetchItems With whether there are more.
 * @param {(item: Item) => HTMLElement} rowOf
 * @param {Child} nothing
 * @param {(item: Item) => boolean} [isMoving]
 */
function liveList(screen, fetchItems, rowOf, nothing, isMoving = () => false) {
  const draw = (/** @type {[Item[], boolean]} */ [items, hasMore]) => {
    const rows = h("ul", { class: "rows" }, items.map(rowOf));
    const longer = async () => {
      const [all, isCut] = await fetchItems(rows.childElementCount + PAGE_ROWS);
      rows.append(...all.slice(rows.childElementCount).map(rowOf));
      return isCut;
    };
    return items.length === 0 ? nothing : [rows, hasMore && more("Older ones", longer)];
  };
  return live(
    screen,
    () => fetchItems(PAGE_ROWS),
    draw,
    ([items]) => items.some(isMoving),
  );
}

/** @type {View} */
export async function runs(screen) {
  const list = await liveList(
    screen,
    async (limit) => {
      const listed = await call("page_runs", { limit }, screen.signal);
      return [listed.runs, listed.total > limit];
    },
    (/** @type {Open<ListedRun>} */ run) =>
      row(
        address("file", { source: run.id }),
        run.command,
        null,
        outcome(run),
        typeof run.printed_bytes === "number" && h("span", {}, size(run.printed_bytes)),
        time(run.started_at),
      ),
    empty(
      "No run is kept of this project",
      "Put this before a noisy command, or tell your agent to. All its output is then kept here.",
      "cairn run -- make test",
    ),
    // That a run has ended shows in no version of the store.
    (run) => run.is_running,
  );
  return [heading("Runs"), list];
}

/** @param {Summary} stash */
export const stashMarks = ({ tags, secrets_found, expires_at }) => [
  tags.map((tag) => badge(tag)),
  secrets_found && badge("may hold a secret", "bad"),
  expires_at && Date.parse(expires_at) < Date.now() && badge("expired", "caution"),
];

/** @type {View} */
export async function stashes(screen) {
  const tag = screen.params.get("tag") ?? "";
  const list = await liveList(
    screen,
    async (limit) => {
      /** @type {Summary[]} */
      const result = [];
      /** @type {string | null | undefined} */
      let cursor;
      do {
        // oxlint-disable-next-line no-await-in-loop -- each page names the next
        const page = await call(
          "page_stashes",
          { tag, limit: limit + 1 - result.length, cursor },
          screen.signal,
        );
        result.push(...page.result);
        cursor = page.next_cursor;
      } while (cursor && result.length <= limit);
      return [result.slice(0, limit), result.length > limit];
    },
    (/** @type {Summary} */ stash) =>
      row(
        address("file", { source: stash.id }),
        stashName(stash),
        stash.source_path,
        stashMarks(stash),
        h("span", {}, count(stash.file_count, "file")),
        h("span", {}, size(stash.total_size)),
        h("span", {}, date(stash.created_at)),
      ),
    empty(
      tag ? "No stash has this tag" : "There are no stashes",
      "A stash is a snapshot of a file or directory, such as logs or screenshots.",
      "cairn save test-output --tag ci",
    ),
  );
  return [
    heading("Stashes", h("a", { class: "button", href: address("compare") }, "Compare")),
    form("Filter", [field("Tag", "tag")]),
    list,
  ];
}

/** @param {Pick<Note, "at" | "by" | "message">} credit */
const credited = ({ by, at }) => [by && badge(by), time(at)];

/** @type {View} */
export async function plans(screen) {
  const list = await liveList(
    screen,
    async () => [(await call("page_notes", {}, screen.signal)).notes, false],
    (/** @type {Note} */ note) => {
      const forked = note.heads.length > 1 && badge("forked", "caution");
      return row(address("plan", { subject: note.name }), note.name, note.message, forked, credited(note));
    },
    empty(
      "This project has no plans or notes",
      "Agents write them with the tool evo_add, and you can too.",
      'cairn evo add --subject plan --content "First step"',
    ),
  );
  return [heading("Plans and notes"), list];
}

/** @type {View} */
export async function plan(screen) {
  const subject = screen.params.get("subject") ?? "";
  const list = await liveList(
    screen,
    async (limit) => {
      const { revisions, heads, next_cursor } = await call("evo_log", { subject, limit }, screen.signal);
      return [revisions.map((it) => ({ ...it, isHead: heads.includes(it.hash) })), next_cursor !== undefined];
    },
    (/** @type {Logged & { isHead: boolean }} */ revision) => {
      const { hash, parents, message, generation, isHead } = revision;
      const href = address("file", { source: hash });
      const item = row(
        href,
        `Version ${generation + 1}`,
        message,
        isHead && badge("newest", "good"),
        credited(revision),
      );
      for (const [at, from] of parents.entries()) {
        const label = parents.length > 1 ? `Changes from side ${at + 1}` : "Changes";
        item.append(h("a", { class: "button", href: address("compare", { from, to: hash }) }, label));
      }
      return item;
    },
    empty("There is no such plan", "The list of plans has those of this project."),
  );
  return [heading(h("bdi", {}, subject)), list];
}
