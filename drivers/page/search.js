// Searching all that is kept. Each hit leads to its line.

/** @import { Hit } from "./types.js" */
/** @import { Arguments, Open, View } from "./views.js" */

import { call } from "./api.js";
import { empty, h, heading, problem, warning } from "./dom.js";
import { row } from "./lists.js";
import { address, choice, field, form, inProject } from "./route.js";
import { badge, passedOver } from "./words.js";

const HITS = 50;
const KINDS = {
  "": "Everything",
  turn: "Turns",
  run: "Runs",
  stash: "Stashes",
  note: "Plans and notes",
  blob: "Blobs",
};

/**
 * @param {Open<Hit>} hit
 * @param {Map<string, string | undefined>} heads The newest version of each of the project's notes.
 */
function target({ kind, stash_id, hash, subject = "", turn, part, project, file, line }, heads) {
  if (kind === "turn") {
    const own = address("turn", { n: turn, file, line, side: part === "removed" ? "old" : "" });
    return project ? inProject(project, own) : own;
  }
  if (stash_id) return address("file", { source: stash_id, path: kind === "run" ? "" : file, line });
  // A hash is that of the file itself, unless it is a blob's, which may be an archive.
  if (hash) return address("file", { source: hash, path: kind === "blob" ? file : "", name: subject, line });
  return heads.get(subject)
    ? address("file", { source: heads.get(subject), path: file, line })
    : address("plan", { subject });
}

/**
 * @param {Open<Hit>} hit
 * @param {Record<string, string>} names Of the stashes.
 */
function origin({ kind, stash_id, command, subject, turn, part, prompt, hash }, names) {
  if (kind === "turn") return `Turn ${turn}${part === "prompt" ? "" : `, ${part}`}: ${prompt}`;
  return command ?? subject ?? (stash_id ? (names[stash_id] ?? stash_id) : `Blob ${hash?.slice(0, 10)}`);
}

/**
 * @param {string} query
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function hits(query, params, signal) {
  const filters = {
    // The server refuses a kind that it does not know.
    kinds: /** @type {Arguments<"page_search">["kinds"]} */ (params.getAll("kind").filter(Boolean)),
    since: params.get("since") ?? "",
    path: params.get("path") ?? "",
  };
  const [found, { notes }] = await Promise.all([
    call("page_search", { query, limit: HITS, ...filters }, signal),
    call("page_notes", {}, signal),
  ]);
  const heads = new Map(
    notes.map((note) => [note.name, note.heads.length === 1 ? note.heads[0] : undefined]),
  );
  const each = (/** @type {Open<Hit>} */ hit) => {
    const place = [
      hit.kind === "run" ? "" : hit.file,
      hit.line && (hit.file && hit.kind !== "run" ? `:${hit.line}` : `line ${hit.line}`),
    ]
      .filter(Boolean)
      .join("");
    const title = [origin(hit, found.names), place && h("span", { class: "path quiet" }, ` ${place}`)];
    return row(
      target(hit, heads),
      title,
      h("span", { class: "code" }, hit.text),
      hit.project && h("bdi", {}, hit.project),
      badge(hit.kind ?? "stash"),
    );
  };
  if (found.is_nothing_kept)
    return empty(
      "Nothing is kept of this project yet",
      "Set up your agents once. Their turns and runs can then be searched.",
      "cairn init",
    );
  return [
    warning(found.warning),
    found.result.length === 0
      ? found.unsearched
        ? empty("Nothing that was searched has these words", "Do what the warning says, and search again.")
        : empty("Nothing has these words", "Try fewer words, or clear the filters.")
      : h("ol", { class: "rows" }, found.result.map(each)),
    found.result.length === HITS &&
      h("p", { class: "quiet" }, `These are the best ${HITS}. More words, or a filter, narrow them.`),
    passedOver(found.passed_over),
  ];
}

/** @type {View} */
export async function search({ params, signal }) {
  const query = params.get("q")?.trim();
  return [
    heading("Search"),
    form("Search", [
      field("Words", "q", { required: true }),
      choice("In", "kind", KINDS),
      field("Path", "path"),
      field("Since", "since", { placeholder: "24h" }),
    ]),
    query
      ? await hits(query, params, signal).catch(problem)
      : empty(
          "Search all that is kept",
          "An error message, an identifier or a few words find prompts, changed lines, runs, stashes and plans.",
        ),
  ];
}
