// Picking a file, to compare it with another.

/** @import { Place } from "./views.js" */
/** @typedef {Place & { name: string }} Pick */

import { button, h, nodes } from "./dom.js";
import { address, go, reload } from "./route.js";

const pickKey = () => `cairn-picked${location.search}`;

/** @returns {Pick | null} */
const picked = () => JSON.parse(sessionStorage.getItem(pickKey()) ?? "null");

/** @param {Pick | null} pick */
const setPick = (pick) => sessionStorage.setItem(pickKey(), JSON.stringify(pick));

/** The picked file stays in sight until it is compared, or the pick is cancelled. */
export function showPick() {
  const pick = picked();
  const cancel = () => {
    setPick(null);
    reload();
  };
  const content = pick && [
    h(
      "span",
      {},
      "Picked ",
      h("a", { href: address("file", { source: pick.source, path: pick.path }) }, h("bdi", {}, pick.name)),
      ". Now open the file to compare it with.",
    ),
    button("Cancel the pick", cancel),
  ];
  document.getElementById("picked")?.replaceChildren(...nodes(content));
}

/**
 * The first click picks a file, and one on another file compares the two.
 * @param {Pick} own
 */
export function pickButton(own) {
  const first = picked();
  if (first === null || (first.source === own.source && first.path === own.path)) {
    return button("Pick to compare", () => {
      setPick(own);
      showPick();
    });
  }
  return button("Compare with the picked file", () => {
    setPick(null);
    go(address("compare", { from: first.source, from_path: first.path, to: own.source, to_path: own.path }));
  });
}
