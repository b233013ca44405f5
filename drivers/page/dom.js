// Making elements. Every string becomes a text node, so nothing that is stored can become markup.

/** @import { Child } from "./views.js" */

/** These would reorder the text around them, or hide in it. */
const INVISIBLE = /[\u202a-\u202e\u2066-\u2069]|(?![\t\n])\p{Cc}/gu;

/** @param {string} text */
const visible = (text) =>
  text.replace(
    INVISIBLE,
    (found) => `‹U+${found.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}›`,
  );

/** @type {(child: Child) => (Node | string)[]} */
export function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [typeof child === "string" ? visible(child) : child];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {unknown} error */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const problem = (error) => h("p", { class: "problem", role: "alert" }, messageOf(error));

/** @param {Child} text */
export const warning = (text) => text && h("p", { class: "warning" }, text);

/**
 * The link that fills a row of a list. The keys j and k step through these.
 * @param {string} href
 * @param {Child} cells
 * @param {string} [tone]
 */
export const rowLink = (href, cells, tone = "") =>
  h("a", { class: `row ${tone}`.trim(), href, "data-row": true }, cells);

/**
 * Says what has happened, also to a screen reader.
 * @param {Child[]} text
 */
export function announce(...text) {
  document.getElementById("notice")?.replaceChildren(...nodes(text));
}

/**
 * It takes no second click while its work runs, and a failure is announced.
 * @param {Child} label
 * @param {() => unknown} work
 * @param {Record<string, string | boolean | undefined>} attributes
 */
export function button(label, work, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      // Another view has been opened.
      if (!(error instanceof DOMException && error.name === "AbortError")) announce(problem(error));
    }
    element.ariaBusy = null;
  });
  return element;
}

/**
 * A button that fetches the next part of a list. `fetchMore` adds that, and says whether there is still more.
 * @param {string} label
 * @param {() => Promise<boolean>} fetchMore
 */
export function more(label, fetchMore) {
  const element = button(label, async () => (element.hidden = !(await fetchMore())), { class: "more" });
  return element;
}

/**
 * Shows a part of a view when it is ready, without holding up the rest.
 * @param {string} meanwhile
 * @param {Promise<Child>} content
 */
export function later(meanwhile, content) {
  const holder = h("div", {}, h("p", { class: "quiet", "aria-busy": "true" }, meanwhile));
  content.catch(problem).then((ready) => holder.replaceChildren(...nodes(ready)));
  return holder;
}

/**
 * Puts new content in place of the old, and the keyboard's focus back on the same link.
 * @param {Element} holder
 * @param {Child} content
 */
export function refill(holder, content) {
  const focused = holder.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  holder.replaceChildren(...nodes(content));
  if (focused)
    [...holder.querySelectorAll("a")]
      .find((link) => link.getAttribute("href") === focused)
      ?.focus({ preventScroll: true });
}

/**
 * What a view shows when it has nothing.
 * @param {string} what
 * @param {string} how
 * @param {string} [command]
 */
export const empty = (what, how, command) =>
  h("div", { class: "empty" }, h("h2", {}, what), h("p", {}, how), command && h("code", {}, command));

/**
 * @param {Child} title
 * @param {Child[]} actions
 */
export const heading = (title, ...actions) =>
  h("div", { class: "heading" }, h("h1", { tabindex: "-1" }, title), h("div", { class: "actions" }, actions));

/**
 * Resolves to whether the person agreed. Without `action` it only informs.
 * @param {string} title
 * @param {Child} content
 * @param {string} [action]
 * @returns {Promise<boolean>}
 */
export function confirmIn(title, content, action) {
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, h("h2", { id: "dialog-title" }, title));
  const agree = action && button(action, () => dialog.close("yes"), { class: "primary" });
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close(), { autofocus: true });
  dialog.append(
    h("div", { class: "content", tabindex: "0" }, content),
    h("div", { class: "actions" }, cancel, agree),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
