// One turn: its conversation, and what it or one of its steps changed.

/** @import { ChangedFile, Conversation } from "./types.js" */
/** @import { Part, View } from "./views.js" */

import { call } from "./api.js";
import { changes } from "./changes.js";
import { conversation } from "./conversation.js";
import { empty, h, heading, problem } from "./dom.js";
import { live } from "./live.js";
import { address } from "./route.js";
import { undoButton } from "./undo.js";
import { author, badge, count, lineCounts, marks, prompt, time } from "./words.js";

/** @param {Conversation} said */
const facts = ({ turn: named, listed, text }) =>
  h(
    "p",
    { class: "facts" },
    author(named),
    text.model && badge(text.model),
    listed && marks(listed),
    time(named.at),
    listed && [h("span", {}, count(listed.files, "file")), lineCounts(listed)],
  );

/** @type {View} */
export async function turn(screen) {
  const { params, status, signal } = screen;
  const [number, step] = [Number(params.get("n")?.replace("@", "")), Number(params.get("step")) || undefined];
  if (!Number.isInteger(number)) throw new Error("This address names no turn.");
  const point = step ? `@${number}.${step}` : `@${number}`;
  const before = step && step > 1 ? `@${number}.${step - 1}` : `@${number}^`;
  const target = { turn: number, step };
  const actions = (/** @type {ChangedFile} */ { path, from, change, file_count }) => [
    h("a", { href: address("file", { source: change === "deleted" ? before : point, path }) }, "View"),
    !file_count && change !== "deleted" && h("a", { href: address("blame", { path }) }, "Blame"),
    h("a", { href: address("timeline", { path }) }, "History"),
    undoButton(status, file_count ? "Undo this folder" : "Undo this file", {
      ...target,
      paths: from ? [from, path] : [path],
    }),
  ];
  const fetchPart = (/** @type {Part} */ part) => call("page_changes", { turn: point, part }, signal);
  const nothing = empty(
    "No file was changed",
    "A turn's changes to git, and to what git ignores, show in its undo's preview.",
  );
  const title = h("bdi");
  const offers = h(
    "span",
    { class: "actions" },
    h("a", { class: "button", href: address("compare", { from: `@${number}^`, to: point }) }, "Compare"),
    undoButton(status, step ? "Undo this step" : "Undo this turn", target, "primary"),
  );
  const draw = async (/** @type {Conversation} */ said) => {
    offers.hidden = step ? !said.acts.some((act) => act.step?.step === point) : said.listed === null;
    title.replaceChildren(h("span", {}, prompt(said.turn)));
    return [facts(said), await conversation(said, step, signal)];
  };
  const [told, diff] = await Promise.all([
    live(screen, () => call("page_turn", { turn: number }, signal), draw),
    changes(screen, { fetchPart, actions, nothing }).catch(problem),
  ]);
  return [heading([h("span", { class: "quiet" }, `Turn ${number} `), title], offers), told, diff];
}
