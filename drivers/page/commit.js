// Committing turns, after a preview.

/** @import { MadeCommit } from "./types.js" */
/** @import { Child } from "./views.js" */

import { call } from "./api.js";
import { announce, answer, ask, h, problem, success, warning } from "./dom.js";
import { CHANGED_SINCE } from "./undo.js";
import { count } from "./words.js";

const NAMED_FILES = 20;

/** @param {MadeCommit} commit */
function planned({ subject, turns, files }) {
  const others = files.length > NAMED_FILES && `, and ${count(files.length - NAMED_FILES, "more file")}`;
  const title = [h("bdi", {}, subject), h("span", { class: "quiet" }, ` turn ${turns.join(", ")}`)];
  return h(
    "li",
    {},
    title,
    h("div", { class: "path quiet" }, files.slice(0, NAMED_FILES).join(", "), others),
  );
}

/**
 * What the person has typed stays through a new preview, and if one of git's hooks refuses.
 * @param {number[]} turns
 * @param {boolean} each
 * @param {HTMLTextAreaElement} message
 * @param {Child} remark
 * @returns {Promise<unknown>}
 */
export async function commit(turns, each, message = h("textarea", { rows: "5" }), remark = null) {
  const preview = await call("page_commit", { turns, each });
  if (preview.status === "needs") {
    const why = h("p", {}, `Nothing was committed, because ${preview.why}.`);
    const isAdded = await ask("Other turns are needed", why, answer(`Add turn ${preview.turns.join(", ")}…`));
    return isAdded && commit([...turns, ...preview.turns], each, message);
  }
  if (preview.status === "made") return;
  message.defaultValue = preview.message;
  const content = [
    remark,
    preview.warnings?.map(warning),
    !each && h("label", { class: "message" }, "Message", message),
    h("ol", {}, preview.commits.map(planned)),
    h(
      "p",
      { class: "quiet" },
      "Your files stay as they are, and so does all that these turns have not changed.",
    ),
  ];
  if (!(await ask(`Make ${count(preview.commits.length, "commit")}?`, content, answer("Commit")))) return;
  const text = each ? undefined : message.value.trim() || undefined;
  announce(h("p", { class: "warning" }, "Committing. Git's hooks may take a while."));
  const made = await call("page_commit", { turns, each, message: text, plan: preview.plan }).catch(problem);
  announce();
  if (made instanceof Element) return commit(turns, each, message, made);
  if (made.status !== "made") return commit(turns, each, message, warning(CHANGED_SINCE));
  const lines = made.commits.map((it) => success(`Committed ${it.commit?.slice(0, 7)}: ${it.subject}`));
  return announce(lines, made.failure && problem(`The rest was not committed: ${made.failure}`));
}
