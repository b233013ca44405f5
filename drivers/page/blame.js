// Who wrote each line of a file, as it is now.

/** @import { BlamedFile, BlamedLines } from "./types.js" */
/** @import { View } from "./views.js" */

import { call } from "./api.js";
import { empty, h, heading, more, problem, warning } from "./dom.js";
import { live } from "./live.js";
import { address, field, form } from "./route.js";
import { colour } from "./syntax.js";
import { author, badge, prompt, time } from "./words.js";

/** So much of a line finds it in its turn's diff. */
const TELLING_CHARACTERS = 100;
const LINES_AT_ONCE = 1000;

/**
 * @param {BlamedFile} blamed
 * @param {BlamedLines} run
 */
function rows({ path, turns, commits }, run) {
  const [turn, commit] = [
    turns.find((it) => it.turn === run.turn),
    commits.find((it) => it.commit === run.commit),
  ];
  const hrefOf = (/** @type {string} */ text) =>
    address("turn", {
      n: run.turn,
      file: path,
      text: text.trim().slice(0, TELLING_CHARACTERS).toWellFormed(),
    });
  const texts = run.text ?? [];
  const origin = turn
    ? [
        h(
          "a",
          { href: hrefOf(texts[0] ?? ""), "data-row": true },
          `${turn.turn} `,
          h("bdi", {}, prompt(turn)),
        ),
        run.uncertain && badge("may be yours", "by-uncertain"),
        author(turn),
        time(turn.at),
      ]
    : commit
      ? [
          h(
            "bdi",
            { title: `${commit.commit} by ${commit.author}` },
            `${commit.commit.slice(0, 7)} ${commit.summary}`,
          ),
          time(commit.at),
        ]
      : h("span", {}, "No checkpoint saw who wrote this");
  return texts.map((text, at) => {
    const n = String(run.line + at);
    return h(
      "tr",
      { class: at === 0 && "first" },
      h("td", { class: turn ? `origin ${turn.kind}` : "origin" }, at === 0 && h("div", {}, origin)),
      h(
        "td",
        { class: "n" },
        turn ? h("a", { href: hrefOf(text), tabindex: "-1", title: `Turn ${turn.turn}` }, n) : n,
      ),
      h("td", { class: "code", "data-line": n }, text),
    );
  });
}

/** @type {View} */
export async function blame(screen) {
  const path = screen.params.get("path") ?? "";
  const fetchFrom = (/** @type {number} */ line) =>
    call("page_blame", { path, line, line_count: LINES_AT_ONCE }, screen.signal);
  const draw = (/** @type {BlamedFile} */ first) => {
    if (first.lines.length === 0) return empty("This is empty", "It has no lines.");
    const columns = h(
      "colgroup",
      {},
      ["origin", "n", ""].map((name) => h("col", { class: name })),
    );
    const table = h("table", { class: "lines blame" }, columns);
    let last = 0;
    const add = (/** @type {BlamedFile} */ blamed) => {
      const body = h(
        "tbody",
        {},
        blamed.lines.map((run) => rows(blamed, run)),
      );
      if (blamed.present)
        colour(body, "data-line", { source: blamed.present, path: blamed.path }, blamed.path);
      table.append(body);
      last = blamed.lines.at(-1)?.end_line ?? blamed.line_count;
      return last < blamed.line_count;
    };
    const later = add(first) && more("Later lines", async () => add(await fetchFrom(last + 1)));
    return [warning(first.warning), h("section", { class: "card", "aria-label": "Lines" }, table, later)];
  };
  const history = h("a", { class: "button", href: address("timeline", { path }) }, "History");
  const advice = h(
    "p",
    {},
    "Blame shows a text file as it is now. History lists the turns that changed any file.",
  );
  return [
    heading([h("span", { class: "quiet" }, "Blame "), h("bdi", {}, path)], history),
    form("Show", [field("File", "path", { required: true })]),
    path
      ? await live(screen, () => fetchFrom(1), draw).catch((error) => [problem(error), advice])
      : empty("Name a file", "Each of its lines then leads to the turn that wrote it."),
  ];
}
