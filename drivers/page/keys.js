// The keyboard.

import { announce } from "./dom.js";
import { canGoBack } from "./place.js";

/**
 * @param {HTMLElement} main
 * @param {number} direction
 */
function step(main, direction) {
  const rows = /** @type {HTMLElement[]} */ ([...main.querySelectorAll("[data-row]")]).filter((row) =>
    row.checkVisibility(),
  );
  const focused = document.activeElement;
  const isPlaced = focused && focused !== main && main.contains(focused) && !focused.matches("h1");
  if (!isPlaced) return rows.find((row) => row.getBoundingClientRect().bottom > 0)?.focus();
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const beyond = rows.filter((row) => focused.compareDocumentPosition(row) === side);
  beyond.at(direction > 0 ? 0 : -1)?.focus();
}

/**
 * Escape leaves a field, or else dismisses a notice, or else goes back.
 * @param {KeyboardEvent} event
 * @param {HTMLElement} main
 * @param {HTMLInputElement} query
 */
export function onKey(event, main, query) {
  const { key, target } = event;
  if (!(target instanceof Element) || document.querySelector("dialog")) return;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isTyping = target.matches("input:not([type=checkbox]), select, textarea");
  if (key === "Escape") {
    event.preventDefault();
    if (isTyping) main.focus({ preventScroll: true });
    else if (document.querySelector("#notice > *")) announce();
    else if (canGoBack()) history.back();
  } else if (key === "Enter" && target instanceof HTMLInputElement && target.type === "checkbox") {
    target.click();
  } else if (key === "/" && !isTyping) {
    event.preventDefault();
    query.select();
  } else if ((key === "j" || key === "k") && !isTyping) {
    step(main, key === "j" ? 1 : -1);
  }
}
