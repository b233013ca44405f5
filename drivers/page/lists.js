// The lists of runs, stashes and plans, and one plan's history.

/** @import { ListedRun, Note, Summary } from "./types.js" */
/** @import { Child, Open, Screen, View } from "./views.js" */

import { call } from "./api.js";
import { empty, h, heading, more, refill, rowLink } from "./dom.js";
import { address, field, form } from "./route.js";
import { badge, count, size, time, withoutStamp } from "./words.js";

const PAGE_ROWS = 50;
/** That a run has ended shows in no version of the store. */
const RUNNING_MILLISECONDS = 2000;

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
 * @param {Screen} screen
 * @param {(limit: number) => Promise<[HTMLElement[], boolean]>} fetchRows With whether there are more.
 * @param {Child} nothing
 */
async function liveList(screen, fetchRows, nothing) {
  const holder = h("div");
  let limit = PAGE_ROWS;
  const refresh = async () => {
    const [rows, hasMore] = await fetchRows(limit);
    const longer = async () => {
      limit += PAGE_ROWS;
      await refresh();
      holder.querySelectorAll("a")[rows.length]?.focus();
      return true;
    };
    refill(
      holder,
      rows.length === 0 ? nothing : [h("ul", { class: "rows" }, rows), hasMore && more("Older ones", longer)],
    );
  };
  await refresh();
  screen.onChange(refresh);
  return { holder, refresh };
}

/** @param {Open<ListedRun>} run */
function outcome({ status, signal, is_running, ended_at }) {
  if (is_running) return badge("running", "caution");
  if (status === 0) return badge("passed", "good");
  if (status !== undefined) return badge(`failed with ${status}`, "bad");
  if (signal === undefined && ended_at !== undefined) return badge("ended");
  return badge(signal === undefined ? "interrupted" : `signal ${signal}`, "bad");
}

/** @type {View} */
export async function runs(screen) {
  let isAnyRunning = false;
  const { holder, refresh } = await liveList(
    screen,
    async (limit) => {
      const listed = await call("page_runs", { limit }, screen.signal);
      isAnyRunning = listed.runs.some((run) => run.is_running);
      const each = (/** @type {Open<ListedRun>} */ run) =>
        row(
          address("file", { source: run.id }),
          run.command,
          null,
          outcome(run),
          typeof run.printed_bytes === "number" && h("span", {}, size(run.printed_bytes)),
          time(run.started_at),
        );
      return [listed.runs.map(each), listed.total > limit];
    },
    empty(
      "No run is kept of this project",
      "Put this before a noisy command, or tell your agent to. All its output is then kept here.",
      "cairn run -- make test",
    ),
  );
  const timer = setInterval(
    () => isAnyRunning && refresh().catch(() => clearInterval(timer)),
    RUNNING_MILLISECONDS,
  );
  screen.signal.addEventListener("abort", () => clearInterval(timer));
  return [heading("Runs"), holder];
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
  const { holder } = await liveList(
    screen,
    async (limit) => {
      /** @type {Summary[]} */
      const result = [];
      /** @type {string | null | undefined} */
      let cursor;
      do {
        // oxlint-disable-next-line no-await-in-loop -- each page names the next
        const page = await call(
          "fcheap_list",
          { tag, include_expired: true, limit: limit + 1 - result.length, cursor },
          screen.signal,
        );
        result.push(...page.result);
        cursor = page.next_cursor;
      } while (cursor && result.length <= limit);
      const each = (/** @type {Summary} */ stash) =>
        row(
          address("file", { source: stash.id }),
          stash.name || withoutStamp(stash.id),
          stash.source_path,
          stashMarks(stash),
          h("span", {}, count(stash.file_count, "file")),
          h("span", {}, size(stash.total_size)),
          time(stash.created_at),
        );
      return [result.slice(0, limit).map(each), result.length > limit];
    },
    empty(
      tag ? "No stash has this tag" : "There are no stashes",
      "A stash is a snapshot of a file or directory, such as logs or screenshots.",
      "cairn save test-output --tag ci",
    ),
  );
  return [
    heading("Stashes", h("a", { class: "button", href: address("compare") }, "Compare")),
    form("Filter", [field("Tag", "tag")]),
    holder,
  ];
}

/** @param {Pick<Note, "at" | "by" | "message">} credit */
const credited = ({ by, at }) => [by && badge(by), time(at)];

/** @type {View} */
export async function plans(screen) {
  const { holder } = await liveList(
    screen,
    async () => {
      const { notes } = await call("page_notes", {}, screen.signal);
      const rows = notes.map((note) => {
        const forked = note.heads.length > 1 && badge("forked", "caution");
        return row(address("plan", { subject: note.name }), note.name, note.message, forked, credited(note));
      });
      return [rows, false];
    },
    empty(
      "This project has no plans or notes",
      "Agents write them with the tool evo_add, and you can too.",
      'cairn evo add --subject plan --content "First step"',
    ),
  );
  return [heading("Plans and notes"), holder];
}

/** @type {View} */
export async function plan(screen) {
  const subject = screen.params.get("subject") ?? "";
  const { holder } = await liveList(
    screen,
    async (limit) => {
      const { revisions, heads, next_cursor } = await call("evo_log", { subject, limit }, screen.signal);
      const rows = revisions.map((revision) => {
        const { hash, parents, message } = revision;
        const item = row(
          address("file", { source: hash }),
          message || `Version ${hash.slice(0, 8)}`,
          null,
          heads.includes(hash) && badge("newest", "good"),
          credited(revision),
        );
        for (const from of parents) {
          const label = parents.length > 1 ? `Changes from ${from.slice(0, 8)}` : "Changes";
          item.append(h("a", { class: "button", href: address("compare", { from, to: hash }) }, label));
        }
        return item;
      });
      return [rows, next_cursor !== undefined];
    },
    empty("There is no such plan", "The list of plans has those of this project."),
  );
  return [heading(h("bdi", {}, subject)), holder];
}
