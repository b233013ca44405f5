// All that is not committed, and whose each part is.

/** @import { Attribution, ChangedFile, OpenTurn, Reviewed, Row } from "./types.js" */
/** @import { Part, Screen, View } from "./views.js" */

import { call } from "./api.js";
import { changes, WHOSE } from "./changes.js";
import { commit } from "./commit.js";
import { discard, stagedWarning } from "./discard.js";
import { button, checkbox, empty, h, heading, warning } from "./dom.js";
import { live } from "./live.js";
import { address, reload } from "./route.js";
import { redoButton } from "./undo.js";
import { badge, count, prompt, time, turnLink } from "./words.js";

/**
 * The agents' turns are ticked to begin with.
 * @param {Screen} screen
 * @param {OpenTurn[]} turns
 */
function turnList({ status }, turns) {
  const box = (/** @type {OpenTurn} */ { turn, kind }) =>
    checkbox(`tick ${turn}`, {
      value: String(turn),
      checked: kind === "agent",
      "aria-label": `Commit turn ${turn}`,
      "data-row": true,
    });
  const item = (/** @type {OpenTurn} */ turn) =>
    h(
      "li",
      {},
      !status.read_only && box(turn),
      h("span", { class: "title" }, turnLink(turn)),
      h("span", { class: "facts quiet" }, h("span", {}, count(turn.file_count, "file")), time(turn.at)),
    );
  const list = h("ol", { class: "plain open-turns", tabindex: "0", "data-pane": "turns" }, turns.map(item));
  const commitButton = (/** @type {string} */ label, /** @type {boolean} */ each) => {
    const ticked = () =>
      [...list.querySelectorAll("input")].filter((it) => it.checked).map((it) => Number(it.value));
    return button(label, () => commit(ticked(), each).then(reload), { class: !each && "primary" });
  };
  const actions = !status.read_only && [
    commitButton("Commit each by itself…", true),
    commitButton("Commit the ticked turns…", false),
  ];
  const header = h(
    "header",
    {},
    h("h2", {}, count(turns.length, "turn")),
    h("span", { class: "actions" }, actions),
  );
  return turns.length > 0 && h("section", { class: "card", "aria-label": "Turns" }, header, list);
}

/**
 * The first and the last of these rows' lines, on each side.
 * @param {Row[]} rows
 * @returns {[number, number][]}
 */
const extentOf = (rows) =>
  [rows.map((row) => row.old), rows.map((row) => row.new)].map((cells) => {
    const numbers = cells.flatMap((cell) => cell?.n ?? []);
    return [numbers[0] ?? 0, numbers.at(-1) ?? 0];
  });

/**
 * @param {ChangedFile} file
 * @param {[number, number][]} lines
 * @returns {Attribution[]}
 */
function attributionsOf(file, lines) {
  const within = lines.flatMap(
    ([from, to], side) =>
      file.line_attributions[side]?.filter(([first, last]) => first <= to && from <= last) ?? [],
  );
  return [...new Map(within.map(([, , attribution]) => [JSON.stringify(attribution), attribution])).values()];
}

/** @type {View} */
export async function uncommitted(screen) {
  const { params, status, signal } = screen;
  const filter = params.get("file") ?? "";
  const undoButton = (
    /** @type {string} */ label,
    /** @type {string} */ title,
    /** @type {Parameters<typeof discard>[1]} */ choice,
  ) =>
    !status.read_only &&
    button(label, async () => (await discard(title, choice)) && reload(), {
      "aria-label": label === "Undo" && title.slice(0, -1),
    });

  // The list of turns and the diff are drawn from one answer.
  let [version, first] = [
    screen.version(),
    call("page_review", { looks_again: true, part: { filter } }, signal),
  ];
  /** @type {Reviewed} */
  let latest;
  const fetchFirst = async () => {
    if (isBack || version !== screen.version())
      first = call("page_review", { looks_again: isBack, part: { filter } }, signal);
    [version, isBack] = [screen.version(), false];
    return (latest = await first);
  };
  const fetchPart = (/** @type {Part} */ part) =>
    part.after || part.rows ? call("page_review", { part }, signal) : fetchFirst();
  // They may come back from their editor, or from git, which no version of the store shows.
  let isBack = false;
  addEventListener("focus", () => (isBack = true), { signal });

  const hunkBar = (/** @type {ChangedFile} */ file, /** @type {Row[]} */ rows) => {
    const lines = extentOf(rows);
    const attributions = attributionsOf(file, lines);
    const name = (/** @type {Attribution} */ { turn, whose }) => {
      const named = latest.turns.find((it) => it.turn === turn);
      const link =
        named &&
        h(
          "a",
          { href: address("turn", { n: turn, file: file.path }) },
          `${turn} `,
          h("bdi", {}, prompt(named)),
        );
      return h("span", { class: "title" }, badge(WHOSE[whose], `by-${whose}`), " ", link);
    };
    const isOlder = attributions.length === 0 && file.attributions.some((it) => it.turn === null);
    const versions = [file.old?.hash ?? "", file.new?.hash ?? ""];
    const canUndo = attributions.length > 0 && Boolean(file.old && file.new);
    const undo =
      canUndo &&
      undoButton("Undo this hunk", "Undo this hunk?", { path: file.path, hunk: { lines, versions } });
    const older =
      isOlder &&
      h(
        "span",
        { class: "title" },
        badge(WHOSE.uncertain, "by-uncertain"),
        " No kept turn shows this change",
      );
    return (attributions.length > 0 || isOlder) && h("div", {}, attributions.map(name), older, undo);
  };
  const actions = (
    /** @type {ChangedFile} */ { path, change, file_count, content, new: now, attributions },
  ) => [
    content === "text" && change !== "deleted" && h("a", { href: address("blame", { path }) }, "Blame"),
    !file_count && now && h("a", { href: address("file", { source: now.hash, name: path }) }, "View"),
    h("a", { href: address("timeline", { path }) }, "History"),
    attributions.some((it) => it.turn !== null) &&
      undoButton(file_count ? "Undo this folder" : "Undo this file", `Undo the changes to ${path}?`, {
        path,
      }),
  ];
  const folderActions = (/** @type {string} */ path) =>
    undoButton("Undo", `Undo the changes in ${path}/?`, { path });
  const nothing = empty(
    "The files are as they were committed",
    "What you or an agent change next shows here.",
  );
  const [turns, diff] = await Promise.all([
    live(
      screen,
      () => fetchFirst().then(({ turns: open, only_staged }) => ({ open, only_staged })),
      ({ open, only_staged }) => [
        stagedWarning("Git's index has a change that is not in the files, to", only_staged),
        turnList(screen, open),
      ],
      () => isBack,
    ),
    changes(screen, { fetchPart, actions, folderActions, hunkBar, nothing, isMoving: () => isBack }),
  ]);
  const stale =
    status.read_only && warning("This is as of the last checkpoint, since a read-only page takes none.");
  return [heading("Uncommitted", redoButton(screen)), stale, turns, diff];
}
