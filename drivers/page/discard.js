// Taking back a hunk, a file or a folder of what is not committed.

/** @import { DiscardOutcome, Whose } from "./types.js" */
/** @import { Arguments } from "./views.js" */
/** @typedef {Pick<Arguments<"page_discard">, "path" | "hunk">} Choice */

import { call } from "./api.js";
import { diffOf, isFolded } from "./diff.js";
import { answer, ask, h, nodes, problem, warning } from "./dom.js";
import { announceDone, CHANGED_SINCE, details } from "./undo.js";
import { count, explained, turnLink } from "./words.js";

const CHANGES_OF = {
  agent: "The agents' changes",
  uncertain: "Changes that may be yours",
  person: "Your own changes",
};

/**
 * @param {string} start
 * @param {string[]} paths
 */
export const stagedWarning = (start, paths) =>
  warning(
    paths.length > 0 &&
      `${start} ${paths.join(", ")}. A git commit would have that; git restore --staged takes it out.`,
  );

/** @param {DiscardOutcome} outcome */
async function describe({ undone, preview, blocked, blockers, reaches_further, staged }) {
  const builders = blocked.map(([path, turns]) => {
    const links = blockers.filter((it) => turns.includes(it.turn)).map((it) => h("li", {}, turnLink(it)));
    return h("li", {}, h("bdi", { class: "path" }, path), h("ul", {}, links));
  });
  const [only] = preview.file_count === 1 ? preview.files : [];
  const source = { fetchPart: async () => preview, actions: () => null, nothing: null };
  const isWhole = only?.content === "text" && !isFolded(only) && only.next_row === null;
  return [
    warning(
      reaches_further && "Other lines go too: they were written together with this hunk, or build on it.",
    ),
    stagedWarning("Git's index keeps what is staged of", staged),
    builders.length > 0 &&
      h(
        "div",
        { class: "warning" },
        "Some of it stays, since later changes build on it:",
        h("ul", {}, builders),
      ),
    explained("In the way:", undone?.conflicts),
    h(
      "p",
      {},
      undone
        ? `This changes ${count(undone.files, "file")}, and it can be taken back.`
        : "No file would change.",
    ),
    undone && details(undone),
    isWhole && h("div", { class: "card" }, await diffOf(only, { source, isSplit: false })),
  ];
}

/**
 * The person's own changes go only if they tick them, or have chosen nothing else. Resolves to whether it was done.
 * @param {string} title
 * @param {Choice} choice
 */
export async function discard(title, choice) {
  const preview = async (/** @type {Whose[]} */ whose) => ({
    whose,
    outcome: await call("page_discard", { ...choice, whose }),
  });
  let shown = await preview(["agent"]);
  if (shown.outcome.whose.join() === "person") shown = await preview(["person"]);
  /* oxlint-disable no-await-in-loop -- each round waits for the person */
  for (let isAgain = false; ; isAgain = true) {
    const [body, confirm] = [h("div"), answer("Undo")];
    const boxes = shown.outcome.whose.map((whose) =>
      h("input", { type: "checkbox", value: whose, checked: shown.whose.includes(whose) }),
    );
    const ticked = () => boxes.filter((box) => box.checked).map((box) => /** @type {Whose} */ (box.value));
    const draw = async (/** @type {typeof shown} */ next) => {
      const content = await describe(next.outcome);
      if (next !== shown && next.whose.join() !== ticked().join()) return;
      shown = next;
      body.replaceChildren(...nodes(content));
      confirm.disabled = !next.outcome.undone?.plan;
    };
    const labels = boxes.map((box) => h("label", {}, box, CHANGES_OF[/** @type {Whose} */ (box.value)]));
    const options = h("div", { class: "options" }, labels);
    options.addEventListener("change", () => {
      confirm.disabled = true;
      preview(ticked())
        .then(draw)
        .catch((error) => body.replaceChildren(problem(error)));
    });
    await draw(shown);
    if (!(await ask(title, [warning(isAgain && CHANGED_SINCE), options, body], confirm))) return false;
    const outcome = await call("page_discard", {
      ...choice,
      whose: shown.whose,
      plan: shown.outcome.undone?.plan,
    });
    if (outcome.undone && !["dry_run", "conflict"].includes(outcome.undone.status)) {
      announceDone("Undo", outcome.undone);
      return true;
    }
    shown = { ...shown, outcome };
  }
  /* oxlint-enable no-await-in-loop */
}
