// Syntax colours. They are laid over lines that are drawn already, once those come into sight.

/** @import { Token } from "./types.js" */
/** @import { Place } from "./views.js" */

import { callOnce } from "./api.js";
import { h } from "./dom.js";

const DELAY_MILLISECONDS = 20;

/**
 * @param {Element} cell
 * @param {[number, Token][]} spans
 */
function tint(cell, spans) {
  const length = spans.reduce((sum, [own]) => sum + own, 0);
  // A line that is cut, or that has something spelled out, is not the one that was parsed.
  if (length !== cell.textContent?.replace(/[⏎␍]+$/, "").length) return;
  const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
  /** @type {Text[]} */
  const texts = [];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  for (let [left, token] of spans) {
    for (let text; left > 0 && (text = texts.shift()); left -= text.length) {
      if (text.length > left) texts.unshift(text.splitText(left));
      if (token === "plain") continue;
      const span = h("span", { class: `token-${token}` });
      text.replaceWith(span);
      span.append(text);
    }
  }
}

/**
 * @param {Element} holder
 * @param {string} attribute That of its cells which has their line's number.
 * @param {Place} at
 * @param {string} name The file's.
 */
export function colour(holder, attribute, at, name) {
  const paint = async () => {
    const cells = Map.groupBy(holder.querySelectorAll(`[${attribute}]`), (cell) =>
      Number(cell.getAttribute(attribute)),
    );
    if (cells.size === 0) return;
    const { lines } = await callOnce("page_syntax", { at, name, lines: [...cells.keys()] });
    for (const [n, spans] of lines) for (const cell of cells.get(n) ?? []) tint(cell, spans);
  };
  const observer = new IntersectionObserver(
    (seen) => {
      if (!seen.some((it) => it.isIntersecting)) return;
      observer.disconnect();
      // The lines come first, and can be read without.
      setTimeout(() => paint().catch(() => {}), DELAY_MILLISECONDS);
    },
    { rootMargin: "400px" },
  );
  observer.observe(holder);
}
