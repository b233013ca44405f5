// Two checkpoints, stashes or files beside each other.

/** @import { ChangedFile } from "./types.js" */
/** @import { Part, Screen, View } from "./views.js" */

import { call } from "./api.js";
import { changes } from "./changes.js";
import { empty, h, heading, problem } from "./dom.js";
import { address, field, form } from "./route.js";
import { sourceFacts, sourceName } from "./sources.js";
import { lastName, prompt, stashName } from "./words.js";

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
