// What was asked in a turn, each command and edit with its output, and the reply.

/** @import { Act, Conversation, ListedRun } from "./types.js" */
/** @import { Child, Open } from "./views.js" */

import { call } from "./api.js";
import { folding, h, warning } from "./dom.js";
import { painted } from "./lines.js";
import { address, altered } from "./route.js";
import { count, outcome } from "./words.js";

const LAST_LINES = 6;
/** With more, the outputs are folded. */
const OPEN_OUTPUTS = 3;

/**
 * @param {ListedRun} run
 * @param {AbortSignal} signal
 */
async function output({ id }, signal) {
  const { lines, total_lines } = await call(
    "page_lines",
    { at: { source: id }, genre: "log", line_count: LAST_LINES },
    signal,
  );
  if (total_lines === 0) return h("p", { class: "output quiet" }, "It printed nothing.");
  const all = h("a", { href: address("file", { source: id }) }, `All ${count(total_lines, "line")}`);
  return h(
    "div",
    { class: "output" },
    total_lines > lines.length && all,
    lines.map((line) => h("div", { class: "code" }, painted(line))),
  );
}

/**
 * @param {Act} act
 * @param {number | undefined} chosen
 */
function stepLink({ step }, chosen) {
  const number = Number(step?.step.split(".")[1]);
  const href = altered({ step: number, file: "", line: "", text: "" });
  return (
    step &&
    h(
      "a",
      { href, "aria-current": number === chosen && "true" },
      `Step ${number}: ${count(step.files, "file")}`,
    )
  );
}

/**
 * @param {string} label
 * @param {Child} text
 */
const said = (label, text) =>
  text &&
  h("div", { class: "said" }, h("h2", {}, label), h("bdi", { tabindex: "0", "data-pane": label }, text));

/**
 * @param {Conversation} turn
 * @param {number | undefined} chosen The step whose diff is shown.
 * @param {AbortSignal} signal
 */
export async function conversation({ text, acts }, chosen, signal) {
  if (!text.prompt && !text.reply && !text.text_damaged && acts.length === 0) return null;
  const isShort = acts.filter((act) => act.run).length <= OPEN_OUTPUTS;
  const item = async (/** @type {Act} */ act, /** @type {number} */ at) => {
    const { command, step, run } = act;
    const edited = step?.changes
      .slice(0, 3)
      .map((change) => change.path)
      .join(", ");
    const label = h("bdi", { class: "code" }, command ? `$ ${command}` : `${step?.tool || "Edit"} ${edited}`);
    const fold = run && folding(`act ${at}`, label, () => output(run, signal));
    if (isShort) await fold?.setOpen(true);
    const facts = h(
      "span",
      { class: "facts" },
      run && outcome(/** @type {Open<ListedRun>} */ (run)),
      stepLink(act, chosen),
    );
    return h("li", {}, h("div", { class: "act" }, fold?.toggle ?? label, facts), fold?.body);
  };
  const items = await Promise.all(acts.map(item));
  const whole = chosen !== undefined && h("a", { href: altered({ step: "", file: "" }) }, "Whole turn");
  return h(
    "section",
    { class: "card conversation", "aria-label": "Conversation" },
    text.text_damaged && warning("The store has lost some of this text. cairn verify says more."),
    said("Before", text.answers?.text),
    said("Prompt", text.prompt),
    items.length > 0 &&
      h(
        "div",
        { class: "said" },
        h("div", {}, h("h2", {}, "Steps"), whole),
        h("ol", { class: "plain", tabindex: "0", "data-pane": "acts" }, items),
      ),
    said("Reply", text.reply),
  );
}
