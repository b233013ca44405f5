// Saving any file. A link could not carry the token, so the page fetches it in pieces.

/** @import { Place } from "./views.js" */

import { call } from "./api.js";
import { button, h } from "./dom.js";
import { lastName } from "./words.js";

const SAVING_MILLISECONDS = 60_000;

/**
 * @param {Place} at
 * @param {string} name
 */
async function download(at, name) {
  const pieces = [];
  for (let offset = /** @type {number | null} */ (0); offset !== null;) {
    // oxlint-disable-next-line no-await-in-loop -- each piece names the next
    const { base64, next_offset } = await call("page_bytes", { at, offset });
    const text = atob(base64);
    pieces.push(new Blob([new Uint8Array(text.length).map((_, index) => text.charCodeAt(index))]));
    offset = next_offset;
  }
  // No browser shows or runs a file of this type.
  const href = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
  h("a", { href, download: lastName(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MILLISECONDS);
}

/**
 * @param {Place} at
 * @param {string} name
 */
export const downloadButton = (at, name, label = "Download") => button(label, () => download(at, name));
