// Undo and redo, each after a preview. If more has changed by the time it is confirmed, there is another preview.

/** @import { Conflict, NamedTurn, Status, Undone, UndoOutcome } from "./types.js" */
/** @import { Arguments, Screen } from "./views.js" */
/** @typedef {Arguments<"page_undo">} Request */

import { call } from "./api.js";
import { announce, answer, ask, button, h, problem, success, warning } from "./dom.js";
import { live } from "./live.js";
import { address, current, go } from "./route.js";
import { changeName, count, explained, turnLink } from "./words.js";

export const CHANGED_SINCE =
  "The project has changed since the last preview, so nothing was done. This is the new one.";

/** @param {Undone} undone */
const listed = (undone) => [...undone.changes, ...(undone.protected ?? [])];

/** @param {Undone} undone */
export const remarks = (undone) => [
  explained("Written with conflict markers:", undone.marked),
  explained("Left as they are:", undone.left_alone),
  undone.unseen?.map((path) => warning(`Not taken back: ${path}, which cairn could not keep.`)),
  undone.lasting?.map((what) => warning(`Not taken back: ${what}.`)),
  undone.failed?.map(warning),
  undone.warnings?.map(warning),
];

/** @param {Undone} undone */
export const details = (undone) => [
  (listed(undone).length > 0 || undone.git) &&
    h(
      "ul",
      { class: "plain" },
      listed(undone).map((change) => h("li", {}, changeName(change))),
      undone.git?.map((line) => h("li", {}, `git ${line}`)),
    ),
  undone.files > listed(undone).length &&
    h("p", {}, `and ${count(undone.files - listed(undone).length, "more file")}`),
  remarks(undone),
];

/**
 * @param {string} verb
 * @param {Undone} done
 */
export const announceDone = (verb, done) =>
  announce(
    done.status === "done_in_part"
      ? problem(`${verb} could not change every file.`)
      : success(`${verb} changed ${count(done.files, "file")}.`),
    done.status !== "done" && remarks(done),
  );

/**
 * @param {Conflict} conflict
 * @param {NamedTurn[]} blockers
 */
function conflictItem({ path, reason, lines = [], turns = [] }, blockers) {
  const ranges = lines.map(({ first, last }) => (last > first ? `${first}–${last}` : first)).join(", ");
  const own = blockers.filter((it) => turns.includes(it.turn)).map((it) => h("li", {}, turnLink(it)));
  const history = h("li", {}, h("a", { href: address("timeline", { path }) }, "See which turns changed it"));
  const place = [h("bdi", { class: "path" }, path), ranges && `, line ${ranges}`];
  return h("li", {}, place, `: ${reason}.`, h("ul", {}, own.length > 0 ? own : history));
}

/**
 * @param {Request} request
 * @param {UndoOutcome} outcome
 * @returns {Promise<unknown>}
 */
async function showConflict(request, outcome) {
  const { conflicts = [], blockers, has_others } = outcome;
  const content = [
    h("p", {}, "Nothing was changed."),
    h(
      "div",
      { class: "problem" },
      h(
        "ul",
        {},
        conflicts.map((it) => conflictItem(it, blockers)),
      ),
    ),
    has_others && [h("p", {}, "These could be taken back:"), details(outcome)],
  ];
  const newest = blockers.at(-1)?.turn;
  const way = await ask(
    "Later changes are in the way",
    content,
    newest !== undefined && answer(`Undo turn ${newest} first…`, "blocker", ""),
    conflicts.every((it) => it.lines) && answer("With conflict markers…", "markers", ""),
    has_others && answer("Only these files…", "other_files"),
  );
  if (way === "markers" || way === "other_files") return undo({ ...request, past_conflicts: way });
  return way === "blocker" && undo({ turn: newest }, () => undo(request));
}

/**
 * @param {Undone} undone
 * @param {HTMLElement} box
 */
const question = ({ uncertain, uncertain_count }, box) =>
  uncertain && [
    h(
      "p",
      {},
      `${count(uncertain_count ?? 0, "file")} changed while a command ran, so the change may be yours:`,
    ),
    h(
      "ul",
      { class: "plain" },
      uncertain.map((path) => h("li", {}, h("bdi", { class: "path" }, path))),
    ),
    h("label", {}, box, " Take these back too"),
  ];

/**
 * @param {Request} request
 * @param {() => unknown} afterwards
 * @returns {Promise<unknown>}
 */
async function undo(request, afterwards = () => current().view !== "turn" || go(address("timeline"))) {
  const verb = request.redo ? "Redo" : "Undo";
  let [outcome, confirmed] = [await call("page_undo", request), request];
  /* oxlint-disable no-await-in-loop -- each round waits for the person */
  for (let isAgain = false; outcome.status === "dry_run"; isAgain = true) {
    const again = warning(isAgain && CHANGED_SINCE);
    if (outcome.files === 0 && !outcome.git && !outcome.uncertain)
      return ask("There is nothing to take back", [
        again,
        h("p", {}, "No file would change."),
        details(outcome),
      ]);
    const title = request.redo
      ? `Redo, taking back turn ${outcome.of.slice(1)}?`
      : `Undo ${outcome.of.includes(".") ? "step" : "turn"} ${outcome.of.slice(1)}?`;
    const effect = `This changes ${count(outcome.files, "file")}${outcome.git ? " and git" : ""}. Later edits stay, and it can be taken back.`;
    const box = h("input", { type: "checkbox" });
    const content = [
      again,
      h("p", {}, h("bdi", { class: "quiet" }, outcome.label)),
      h("p", {}, effect),
      details(outcome),
      question(outcome, box),
    ];
    if (!(await ask(title, content, answer(verb)))) return;
    confirmed = { ...request, all: outcome.uncertain ? box.checked : request.all };
    outcome = await call("page_undo", { ...confirmed, plan: outcome.plan });
    // The answer was about other changes, so the question is put again.
    if (outcome.status === "dry_run") outcome = await call("page_undo", request);
  }
  /* oxlint-enable no-await-in-loop */
  if (outcome.status === "conflict") return showConflict(confirmed, outcome);
  announceDone(verb, outcome);
  return afterwards();
}

/**
 * @param {Status} status
 * @param {string} label
 * @param {Request} request
 * @param {string} [style]
 */
export const undoButton = (status, label, request, style) =>
  !status.read_only && button(label, () => undo(request), { class: style });

/**
 * It is there whenever an undo can be taken back, whatever the view lists.
 * @param {Screen} screen
 */
export function redoButton(screen) {
  if (screen.status.read_only) return null;
  const holder = h("div", { "aria-busy": "true" });
  live(
    screen,
    () => call("page_redo", {}, screen.signal),
    ({ turn }) => turn && undoButton(screen.status, "Redo", { redo: true }),
  )
    .then(
      (content) => holder.append(content),
      () => {},
    )
    .finally(() => (holder.ariaBusy = null));
  return holder;
}
