// Undo and redo, each after a preview.

/** @import { Status, Undone } from "./types.js" */
/** @import { Arguments } from "./views.js" */

import { call } from "./api.js";
import { announce, button, confirmIn, h, problem, warning } from "./dom.js";
import { address, go } from "./route.js";
import { changeName, count, explained } from "./words.js";

/** @param {Undone} undone */
const listed = (undone) => [...undone.changes, ...(undone.protected ?? [])];

/** @param {Undone} undone */
const details = (undone) => [
  (listed(undone).length > 0 || undone.git) &&
    h(
      "ul",
      { class: "plain" },
      listed(undone).map((change) => h("li", {}, changeName(change))),
      undone.git?.map((line) => h("li", {}, `git ${line}`)),
    ),
  undone.files > listed(undone).length &&
    h("p", {}, `and ${count(undone.files - listed(undone).length, "more file")}`),
  explained("Left as they are:", undone.left_alone),
  undone.unseen?.map((path) => warning(`Not taken back: ${path}, which cairn could not keep.`)),
  undone.lasting?.map((what) => warning(`Not taken back: ${what}.`)),
  undone.failed?.map(warning),
  undone.warnings?.map(warning),
];

/**
 * The next step that takes back the other files is its button.
 * @param {Arguments<"page_undo">} request
 * @param {Undone} undone
 * @returns {Promise<unknown>}
 */
async function showConflict(request, undone) {
  const conflicts = undone.conflicts?.map(({ path, reason }) => {
    const turns = h("a", { href: address("timeline", { path }) }, "See which turns changed it");
    return h("li", {}, h("bdi", { class: "path" }, path), `: ${reason}. `, turns);
  });
  const content = [
    h("p", {}, "Nothing was changed."),
    h("div", { class: "problem" }, h("ul", {}, conflicts)),
    undone.files > 0 && h("p", {}, "These could be taken back:"),
    details(undone),
  ];
  const others = undone.next?.find((step) => step.action === "undo");
  const isConfirmed = await confirmIn("Later changes are in the way", content, others && "Only these files…");
  return isConfirmed && undo({ ...request, paths: others?.paths });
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

/** @param {Arguments<"page_undo">} request */
async function undo(request) {
  const [preview, verb] = [
    await call("page_undo", { ...request, dry_run: true }),
    request.redo ? "Redo" : "Undo",
  ];
  if (preview.status === "conflict") return showConflict(request, preview);
  const title = request.redo ? `Redo, taking back ${preview.of}?` : `Undo ${preview.of}?`;
  if (preview.files === 0 && !preview.git && !preview.uncertain)
    return confirmIn("There is nothing to take back", [
      h("p", {}, "No file would change."),
      details(preview),
    ]);
  const effect = `This changes ${count(preview.files, "file")}${preview.git ? " and git" : ""}. Later edits stay, and it can be taken back.`;
  const box = h("input", { type: "checkbox" });
  if (!(await confirmIn(title, [h("p", {}, effect), details(preview), question(preview, box)], verb))) return;
  const done = await call("page_undo", { ...request, all: box.matches(":checked"), plan: preview.plan });
  if (done.status === "conflict") return showConflict(request, done);
  announce(
    done.status === "done"
      ? h("p", { class: "success" }, `${verb} changed ${count(done.files, "file")}.`)
      : problem(`${verb} could not change every file.`),
    done.status !== "done" && details({ ...done, changes: [], protected: [], git: [], files: 0 }),
  );
  return go(address("timeline"));
}

/**
 * @param {Status} status
 * @param {string} label
 * @param {Arguments<"page_undo">} request
 * @param {string} [style]
 */
export const undoButton = (status, label, request, style) =>
  !status.read_only && button(label, () => undo(request), { class: style });
