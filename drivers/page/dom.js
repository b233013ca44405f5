// Making elements. Every string becomes a text node, so nothing that is stored can become markup.

/** @import { Child } from "./views.js" */

import { keep } from "./place.js";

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

/** @param {Child} text */
export const success = (text) => h("p", { class: "success" }, text);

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
  const content = nodes(text);
  const dismiss = content.length > 0 && [h("div", {}, content), button("Dismiss", () => announce())];
  document.getElementById("notice")?.replaceChildren(...nodes(dismiss));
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
 * @param {string} key It tells the button from others in the view.
 */
export function more(label, fetchMore, key = label) {
  let [presses, last] = [0, Promise.resolve()];
  const reach = async (/** @type {number} */ wanted) => {
    // oxlint-disable-next-line no-await-in-loop -- each part names the next
    for (; presses < wanted && !element.hidden; presses++) element.hidden = !(await fetchMore());
  };
  const queue = (/** @type {number} */ wanted) => (last = last.catch(() => {}).then(() => reach(wanted)));
  const press = () => queue(presses + 1);
  const element = button(label, press, { class: "more" });
  return Object.assign(
    keep(element, key, () => presses, queue),
    { press },
  );
}

/**
 * @param {string} key
 * @param {Record<string, string | boolean | undefined>} attributes
 */
export function checkbox(key, attributes = {}) {
  const box = h("input", { type: "checkbox", ...attributes });
  return keep(
    box,
    key,
    () => Number(box.checked),
    (state) => (box.checked = state > 0),
  );
}

/**
 * A button, and the part that it shows and hides. That is made when it is first shown.
 * @param {string} key
 * @param {Child} label
 * @param {() => Child | Promise<Child>} make
 */
export function folding(key, label, make) {
  const body = h("div", { hidden: true });
  /** @type {Promise<void> | undefined} */
  let made;
  const fill = async () => body.replaceChildren(...nodes(await make()));
  const setOpen = async (/** @type {boolean} */ isOpen) => {
    [toggle.ariaExpanded, body.hidden] = [String(isOpen), !isOpen];
    if (!isOpen) return;
    await (made ??= fill().catch((error) => {
      made = undefined;
      body.replaceChildren(problem(error));
    }));
  };
  const attributes = { class: "fold", "aria-expanded": "false", "data-row": true };
  const toggle = button(label, () => setOpen(Boolean(body.hidden)), attributes);
  keep(
    toggle,
    key,
    () => Number(!body.hidden),
    (state) => setOpen(state > 0),
  );
  return { toggle, body, setOpen };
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
 * A button that ends a dialog with this answer.
 * @param {string} label
 * @param {string} value
 * @param {string} style
 */
export function answer(label, value = "yes", style = "primary") {
  const element = button(label, () => element.closest("dialog")?.close(value), { class: style });
  return element;
}

/**
 * Resolves to the answer, which is empty if the person gives none. Without `answers` it only informs.
 * @param {string} title
 * @param {Child} content
 * @param {Child[]} answers
 * @returns {Promise<string>}
 */
export function ask(title, content, ...answers) {
  const cancel = answer(nodes(answers).length > 0 ? "Cancel" : "Close", "", "");
  cancel.autofocus = true;
  const dialog = h(
    "dialog",
    { "aria-labelledby": "dialog-title" },
    h("h2", { id: "dialog-title" }, title),
    h("div", { class: "content", tabindex: "0" }, content),
    h("div", { class: "actions" }, cancel, answers),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}
