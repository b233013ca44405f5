// One turn: its steps, and what it or one of them changed.

/** @import { ChangedFile, ListedTurn } from "./types.js" */
/** @import { View } from "./views.js" */

import { call } from "./api.js";
import { changes } from "./changes.js";
import { button, h, heading, refill } from "./dom.js";
import { address, altered, reload } from "./route.js";
import { undoButton } from "./undo.js";
import { author, count, lineCounts, marks, prompt, time } from "./words.js";

/**
 * @param {ListedTurn} turn
 * @param {string} chosen
 */
function steps(turn, chosen) {
  const link = (/** @type {string} */ step, /** @type {string} */ label, /** @type {number} */ files) =>
    h(
      "a",
      { href: altered({ step, file: "" }), "aria-current": step === chosen && "true" },
      label,
      " ",
      h("span", { class: "quiet" }, count(files, "file")),
    );
  const each = turn.step_list?.map(({ step, tool, command, files }) => {
    const number = step.split(".")[1] ?? "";
    return link(number, `${number}. ${command?.slice(0, 60) || tool || "Step"}`, files);
  });
  return (
    each && h("nav", { class: "steps", "aria-label": "Steps" }, link("", "Whole turn", turn.files), each)
  );
}

/** @type {View} */
export async function turn(screen) {
  const { params, status, signal } = screen;
  const [number, step] = [Number(params.get("n")), params.get("step") ?? ""];
  const point = step ? `@${number}.${step}` : `@${number}`;
  const target = { turn: number, step: step ? Number(step) : undefined };
  const fileActions = (/** @type {ChangedFile} */ { path, from, change, old }) => [
    h(
      "a",
      { href: address("file", change === "deleted" ? { source: old?.hash } : { source: point, path }) },
      "View",
    ),
    h("a", { href: address("timeline", { path }) }, "History"),
    undoButton(status, "Undo this file", {
      ...target,
      paths: from ? [from, path] : [path],
    }),
  ];
  const describe = async () =>
    (await call("page_turns", { cursor: String(number + 1), limit: 1, steps: true }, signal)).turns.find(
      (it) => it.turn === number,
    );
  const [listed, diff] = await Promise.all([describe(), changes(screen, { turn: point }, fileActions)]);

  const facts = h("div");
  const tell = (/** @type {ListedTurn | undefined} */ it) =>
    refill(
      facts,
      it && [
        h(
          "p",
          { class: "facts" },
          author(it),
          marks(it),
          time(it.at),
          h("span", {}, count(it.files, "file")),
          lineCounts(it),
        ),
        steps(it, step),
      ],
    );
  tell(listed);
  screen.onChange(async () => {
    const now = await describe();
    tell(now);
    // A diff that changed by itself would move under the reader's eyes.
    const isStale = !step && now?.steps !== listed?.steps;
    if (isStale)
      facts.append(
        h("p", { class: "warning" }, "This turn has gone on. ", button("Show its new diff", reload)),
      );
  });
  return [
    heading(
      [h("span", { class: "quiet" }, `Turn ${number} `), h("bdi", {}, listed && prompt(listed))],
      h("a", { class: "button", href: address("compare", { from: `@${number}^`, to: point }) }, "Compare"),
      undoButton(status, step ? "Undo this step" : "Undo this turn", target, "primary"),
    ),
    facts,
    diff,
  ];
}
