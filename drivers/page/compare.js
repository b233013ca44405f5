// Two checkpoints, stashes or files beside each other, and picking a file for that.

/** @import { ChangedFile } from "./types.js" */
/** @import { Part, Place, Screen, View } from "./views.js" */
/** @typedef {Place & { name: string }} Pick */

import { call } from "./api.js";
import { changes } from "./changes.js";
import { button, empty, h, heading, nodes, problem } from "./dom.js";
import { address, field, form, go, reload } from "./route.js";
import { sourceFacts, sourceName } from "./sources.js";
import { lastName, prompt, stashName } from "./words.js";

const pickKey = () => `cairn-picked${location.search}`;

/** @returns {Pick | null} */
const picked = () => JSON.parse(sessionStorage.getItem(pickKey()) ?? "null");

/** @param {Pick | null} pick */
const setPick = (pick) => sessionStorage.setItem(pickKey(), JSON.stringify(pick));

/** The picked file stays in sight until it is compared, or the pick is cancelled. */
export function showPick() {
  const pick = picked();
  const cancel = () => {
    setPick(null);
    reload();
  };
  const content = pick && [
    h(
      "span",
      {},
      "Picked ",
      h("a", { href: address("file", { source: pick.source, path: pick.path }) }, h("bdi", {}, pick.name)),
      ". Now open the file to compare it with.",
    ),
    button("Cancel the pick", cancel),
  ];
  document.getElementById("picked")?.replaceChildren(...nodes(content));
}

/**
 * The first click picks a file, and one on another file compares the two.
 * @param {Pick} own
 */
export function pickButton(own) {
  const first = picked();
  if (first === null || (first.source === own.source && first.path === own.path)) {
    return button("Pick to compare", () => {
      setPick(own);
      showPick();
    });
  }
  return button("Compare with the picked file", () => {
    setPick(null);
    go(address("compare", { from: first.source, from_path: first.path, to: own.source, to_path: own.path }));
  });
}

/**
 * Offers the newest checkpoints and stashes, once a field is used.
 * @param {HTMLDataListElement} options
 */
async function suggest(options) {
  const [turns, stashes] = await Promise.allSettled([
    call("page_turns", { limit: 30 }),
    call("page_stashes", { limit: 30 }),
  ]);
  if (turns.status === "fulfilled")
    options.append(...turns.value.turns.map((turn) => h("option", { value: `@${turn.turn}` }, prompt(turn))));
  if (stashes.status === "fulfilled")
    options.append(
      ...stashes.value.result.map((stash) => h("option", { value: stash.id }, stashName(stash))),
    );
}

/**
 * @param {Screen} screen
 * @param {"from" | "to"} which
 */
async function side({ params, signal }, which) {
  const at = { source: params.get(which) ?? "", path: params.get(`${which}_path`) ?? "" };
  const found = await call("page_files", { at }, signal);
  const name = [sourceName(found.source, at.source), at.path].filter(Boolean).join(" / ");
  const isFile = found.kind !== "directory";
  const title = h("a", { href: address("file", at), "data-row": true }, h("bdi", {}, name));
  return {
    id: (isFile && at.path && found.hash) || at.source,
    fileName: at.path
      ? lastName(at.path)
      : found.source.kind === "revision"
        ? found.source.subject
        : undefined,
    placeOf: (/** @type {string} */ path) => (isFile || at.path ? at : { ...at, path }),
    line: h(
      "p",
      { class: "facts" },
      h("strong", {}, which === "from" ? "From" : "To"),
      title,
      sourceFacts(found.source),
    ),
  };
}

/** @param {Screen} screen */
async function comparison(screen) {
  const [from, to] = await Promise.all([side(screen, "from"), side(screen, "to")]);
  const sides = { from: from.id, to: to.id, name: to.fileName };
  const diff = await changes(screen, {
    fetchPart: (/** @type {Part} */ part) => call("page_changes", { ...sides, part }, screen.signal),
    actions: (/** @type {ChangedFile} */ { path, change }) =>
      h("a", { href: address("file", (change === "deleted" ? from : to).placeOf(path)) }, "View"),
    nothing: empty("No file differs", "The two sides have the same content."),
  });
  return [h("div", { class: "sides" }, from.line, to.line), diff];
}

/** @type {View} */
export async function compare(screen) {
  const { params } = screen;
  const options = h("datalist", { id: "points" });
  const point = { list: "points", required: true };
  const fields = form("Compare", [field("From", "from", point), field("To", "to", point), options], {
    file: "",
  });
  fields.addEventListener("focusin", () => suggest(options), { once: true });
  const isOfFiles =
    params.has("from_path") || params.has("to_path") || /^[a-z0-9]{52}$/.test(params.get("to") ?? "");
  return [
    heading("Compare"),
    !isOfFiles && fields,
    params.get("from") && params.get("to")
      ? await comparison(screen).catch(problem)
      : empty(
          "Choose two points",
          "Each is a stash's name, or a turn's number: 12 or @12 is the project after turn 12, and 12^ before it.",
        ),
  ];
}
