// Numbers, times and changes as people read them.

/** @import { ListedRun, ListedTurn, NamedTurn, PassedOver, PathChange } from "./types.js" */
/** @import { Child, Open } from "./views.js" */

import { h, warning } from "./dom.js";
import { address } from "./route.js";

export const AUTHORS = {
  claude: "Claude Code",
  codex: "Codex",
  gemini: "Gemini CLI",
  copilot: "Copilot CLI",
  cursor: "Cursor",
  opencode: "OpenCode",
  outside: "You",
  manual: "Checkpoint",
  undo: "Undo",
};

/** @param {number} number */
export const grouped = (number) => number.toLocaleString("en");

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) =>
  `${grouped(number)} ${noun}${number === 1 ? "" : /[sc]h$/.test(noun) ? "es" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${"KMGTPE"[power - 1]}iB`;
}

/** @param {string} at */
export function age(at) {
  const minutes = Math.floor((Date.now() - Date.parse(at)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 120) return `${minutes} min ago`;
  if (minutes < 2880) return `${Math.floor(minutes / 60)} hours ago`;
  const days = Math.floor(minutes / 1440);
  if (days < 62) return `${days} days ago`;
  return days < 730 ? `${Math.floor(days / 30.4)} months ago` : `${Math.floor(days / 365)} years ago`;
}

/** @param {string} at */
export const date = (at) =>
  new Date(at).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** @param {string | null | undefined} at */
export const time = (at) => at && h("time", { datetime: at, title: at }, age(at));

/** @param {string} path */
export const lastName = (path) => path.split("/").pop() || path;

/**
 * @param {string} text
 * @param {string} [tone]
 */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {Pick<ListedTurn, "client" | "kind">} turn */
export const author = ({ client, kind }) =>
  badge(AUTHORS[/** @type {keyof typeof AUTHORS} */ (client ?? kind)] ?? "Agent", kind);

/** @param {Pick<ListedTurn, "label" | "kind">} turn */
export const prompt = ({ label, kind }) =>
  label || (kind === "outside" ? "Edits outside any agent's turn" : "No prompt was recorded");

/** @param {NamedTurn} turn */
export const turnLink = (turn) => [
  h("a", { href: address("turn", { n: turn.turn }) }, `Turn ${turn.turn}`),
  " ",
  author(turn),
  " ",
  h("bdi", {}, prompt(turn)),
];

/** @param {Open<ListedRun>} run */
export function outcome({ status, signal, is_running, ended_at }) {
  if (is_running) return badge("running", "caution");
  if (status === 0) return badge("passed", "good");
  if (status !== undefined) return badge(`failed with ${status}`, "bad");
  if (signal === undefined && ended_at !== undefined) return badge("ended");
  return badge(signal === undefined ? "interrupted" : `signal ${signal}`, "bad");
}

/** @param {ListedTurn} turn */
export const marks = (turn) => [
  turn.running && badge("running", "caution"),
  turn.undone && badge("undone", "caution"),
  turn.uncertain !== undefined && badge(`${turn.uncertain} uncertain`, "caution"),
  turn.changed_git && badge("git"),
  turn.protected && badge(`also ${turn.protected}`),
  turn.wrote_unseen && badge("cannot all be undone", "caution"),
  turn.overlapping && badge("overlaps another turn", "caution"),
  turn.gaps?.map((gap) => badge(gap.replaceAll("_", " "), "caution")),
];

/** @param {{ added?: number, removed?: number }} lines */
export const lineCounts = ({ added, removed }) =>
  added !== undefined &&
  removed !== undefined &&
  h(
    "span",
    { class: "counts" },
    h("span", { class: "added" }, `+${grouped(added)}`),
    " ",
    h("span", { class: "deleted" }, `−${grouped(removed)}`),
  );

/** @param {PathChange & { file_count?: number | null }} change A folder has a count. */
export function changeName({ change, path, from, file_count }) {
  const slash = file_count ? "/" : "";
  return [
    h("abbr", { class: `letter ${change}`, title: change }, change.charAt(0).toUpperCase()),
    h("bdi", { class: "path" }, typeof from === "string" && `${from || "."}${slash} → `, path, slash),
  ];
}

/**
 * @param {string} title
 * @param {{ path: string, reason: string }[] | undefined} files
 * @returns {Child}
 */
export function explained(title, files = []) {
  const items = files.map(({ path, reason }) =>
    h("li", {}, h("bdi", { class: "path" }, path), `: ${reason}`),
  );
  return items.length > 0 && h("div", { class: "warning" }, title, h("ul", {}, items));
}

/** @param {PassedOver | undefined} passed */
export function passedOver(passed) {
  if (!passed?.count) return null;
  const named = passed.files.slice(0, 3).map(({ path, reason }) => `${path} (${reason})`);
  return warning(
    `Passed over ${count(passed.count, "file")}: ${named.join(", ")}${passed.count > named.length ? ", …" : ""}`,
  );
}

/** @param {{ name: string, id: string, source_path?: string | null }} stash */
export const stashName = ({ name, id, source_path }) => name || lastName(source_path ?? id);
