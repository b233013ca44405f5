// What to call a stash, a checkpoint, a run or a revision.

/** @import { ListedRun, Source } from "./types.js" */
/** @import { Child, Open } from "./views.js" */

import { h } from "./dom.js";
import { address } from "./route.js";
import { badge, date, outcome } from "./words.js";

/**
 * @param {Source} source
 * @param {string} id
 */
export function sourceName(source, id) {
  switch (source.kind) {
    case "stash":
      return source.name;
    case "checkpoint": {
      const number = source.point.replace(/[@^]/g, "");
      return `${source.point.endsWith("^") ? "Before" : "After"} ${number.includes(".") ? "step" : "turn"} ${number}`;
    }
    case "run":
      return source.command;
    case "revision":
      return `${source.subject}, version ${source.number}`;
    case "blob":
      return id.includes(":") ? id : `Blob ${id.slice(0, 10)}`;
  }
}

/**
 * What kind of thing it is, when it was made, and from what.
 * @param {Source} source
 * @returns {Child}
 */
export function sourceFacts(source) {
  const when = (/** @type {string | undefined} */ at) => at && h("span", {}, date(at));
  const turn = (/** @type {string | null | undefined} */ point) => {
    const n = /\d+/.exec(point ?? "")?.[0];
    return n && h("a", { href: address("turn", { n }) }, `Turn ${n}`);
  };
  switch (source.kind) {
    case "stash":
      return [badge("stash"), when(source.at), source.from && h("bdi", { class: "path" }, source.from)];
    case "checkpoint":
      return [badge("checkpoint"), when(source.at), turn(source.point)];
    case "run":
      return [outcome(/** @type {Open<ListedRun>} */ (source)), when(source.started_at), turn(source.step)];
    case "revision":
      return [
        h("a", { href: address("plan", { subject: source.subject }) }, "All versions"),
        when(source.at),
        source.by && badge(source.by),
        source.message && h("bdi", {}, source.message),
      ];
    case "blob":
      return null;
  }
}
