// Moving between the projects of the store.

/** @import { Offered, Status } from "./types.js" */

import { call } from "./api.js";
import { ask, h } from "./dom.js";
import { address, inProject } from "./route.js";
import { badge, lastName, time } from "./words.js";

/** @param {Status | undefined} status */
export async function pickProject(status) {
  const { projects } = await call("page_projects", {});
  const item = (/** @type {Offered} */ { path, worked_at, has_own_store }) => {
    const isShown = path === status?.project;
    const what = [h("bdi", { class: "title" }, lastName(path)), h("bdi", { class: "files" }, path)];
    const isElsewhere = has_own_store && !isShown;
    const facts = [
      isShown && badge("shown", "good"),
      isElsewhere ? "Has its own store: run cairn ui there" : time(worked_at),
    ];
    const cells = [h("span", { class: "what" }, what), h("span", { class: "facts" }, facts)];
    const href = inProject(path, address("timeline"));
    return h(
      "li",
      {},
      isElsewhere ? h("div", { class: "row" }, cells) : h("a", { class: "row", href }, cells),
    );
  };
  const none = h("p", {}, "The store has no project yet. Run cairn init in one.");
  await ask("Projects", projects.length > 0 ? h("ul", { class: "rows" }, projects.map(item)) : none);
}
