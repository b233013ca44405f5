// A part of a view that follows the store.

/** @import { Child, Screen } from "./views.js" */

import { h } from "./dom.js";
import { bookmark, reopen, scrollBack } from "./place.js";

/**
 * It is drawn anew only when what it shows has changed, and the person keeps their place in it.
 * @template Data
 * @param {Screen} screen
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child | Promise<Child>} draw
 * @param {(data: Data) => boolean} [isMoving] Whether it may change although the store shows no sign of that.
 */
export async function live(screen, load, draw, isMoving = () => false) {
  let data = await load();
  const holder = h("div", {}, h("div", {}, await draw(data)));
  const redraw = async () => {
    const next = await load();
    if (JSON.stringify(next) === JSON.stringify(data)) return;
    const fresh = h("div", {}, await draw(next));
    await reopen(fresh, bookmark(holder));
    // The person may have gone on meanwhile.
    await reopen(fresh, bookmark(holder));
    screen.signal.throwIfAborted();
    const mark = bookmark(holder);
    data = next;
    holder.replaceChildren(fresh);
    scrollBack(holder, mark);
  };
  let last = Promise.resolve();
  const refresh = () => (last = last.then(redraw, redraw));
  screen.onChange(refresh, () => isMoving(data));
  return holder;
}
