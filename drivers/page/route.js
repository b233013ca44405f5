// Addresses. All that a view shows follows from the part after the `#`.

/** @import { Child } from "./views.js" */
/** @typedef {Record<string, string | number | undefined | null>} Params */

import { h } from "./dom.js";

export function current() {
  const [, view = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view: view || "timeline", params: new URLSearchParams(query) };
}

/**
 * @param {string} view
 * @param {Params} params
 */
export function address(view, params = {}) {
  const given = Object.entries(params).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `#/${view}${given.length > 0 ? "?" : ""}${new URLSearchParams(given)}`;
}

/**
 * @param {string} project Its top.
 * @param {string} target
 */
export const inProject = (project, target) => `?${new URLSearchParams({ project })}${target}`;

/**
 * The current view, with some parameters changed.
 * @param {Params} changes
 */
export function altered(changes) {
  const { view, params } = current();
  return address(view, { ...Object.fromEntries(params), ...changes });
}

export function reload() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} target */
export function go(target) {
  if (location.hash === target) reload();
  else location.hash = target;
}

/**
 * Its fields become parameters of the current view.
 * @param {string} label
 * @param {Child[]} fields
 * @param {Params} cleared
 */
export function form(label, fields, cleared = {}) {
  const element = h("form", { class: "filters", "aria-label": label }, fields, h("button", {}, label));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const given = [...new FormData(element)].map(([name, value]) => [name, String(value)]);
    go(altered({ ...cleared, ...Object.fromEntries(given) }));
  });
  return element;
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Record<string, string | boolean>} attributes
 */
export function field(label, name, attributes = {}) {
  const value = current().params.get(name) ?? "";
  const input = h("input", { name, value, spellcheck: "false", autocomplete: "off", ...attributes });
  return h("label", {}, label, input);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Record<string, string>} options By their values.
 */
export function choice(label, name, options) {
  const chosen = current().params.get(name) ?? "";
  const items = Object.entries(options).map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h("label", {}, label, h("select", { name }, items));
}
