// Searching all that is kept. Each hit leads to its line.

/** @import { Hit } from "./types.js" */
/** @import { Arguments, Open, View } from "./views.js" */

import { call } from "./api.js";
import { empty, h, heading, problem, warning } from "./dom.js";
import { row } from "./lists.js";
import { address, choice, field, form } from "./route.js";
import { badge, passedOver, withoutStamp } from "./words.js";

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
function target({ kind, stash_id, hash, subject = "", turn, file, line }, heads) {
  if (kind === "turn" && !file) return stash_id ? address("turn", { n: turn }) : undefined;
  if (stash_id) return address("file", { source: stash_id, path: kind === "run" ? "" : file, line });
  // A hash is that of the file itself, unless it is a blob's, which may be an archive.
  if (hash) return address("file", { source: hash, path: kind === "blob" ? file : "", line });
  return heads.get(subject)
    ? address("file", { source: heads.get(subject), path: file, line })
    : address("plan", { subject });
}

/** @param {Open<Hit>} hit */
function origin({ kind, stash_id, command, subject, turn, part, prompt, hash }) {
  if (kind === "turn") return `Turn ${turn}${part === "prompt" ? "" : `, ${part}`}: ${prompt}`;
  return command ?? subject ?? (stash_id ? withoutStamp(stash_id) : hash?.slice(0, 10));
}

/**
 * @param {string} query
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function hits(query, params, signal) {
  const filters = {
    // The server refuses a kind that it does not know.
    kinds: /** @type {Arguments<"fcheap_search">["kinds"]} */ (params.getAll("kind")),
    since: params.get("since") ?? "",
    path: params.get("path") ?? "",
  };
  const [found, { notes }] = await Promise.all([
    call("fcheap_search", { query, limit: HITS, ...filters }, signal),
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
    const title = [origin(hit), place && h("span", { class: "path quiet" }, ` ${place}`)];
    return row(
      target(hit, heads) ?? location.hash,
      title,
      h("span", { class: "code" }, hit.text),
      hit.project && h("bdi", {}, hit.project),
      badge(hit.kind ?? "stash"),
    );
  };
  return [
    warning(found.warning),
    found.result.length === 0
      ? empty("Nothing has these words", "Try fewer words, or clear the filters.")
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
