// Images, alone or before and after. The server sends only PNG, JPEG, GIF and WebP, so none can hold a script.

/** @import { ChangedFile, Marked, Version } from "./types.js" */
/** @import { Child, Place } from "./views.js" */

import { call } from "./api.js";
import { button, h, later, problem } from "./dom.js";
import { downloadButton } from "./download.js";
import { keep } from "./place.js";
import { address } from "./route.js";
import { count, size } from "./words.js";

/** 0 fits a picture into its room. */
const ZOOMS = [0, 1, 2, 4];

/**
 * @param {string} title
 * @param {Child} detail
 * @param {Child} content
 */
const figure = (title, detail, content) =>
  h(
    "figure",
    {},
    h("figcaption", {}, h("bdi", {}, title), " ", h("span", { class: "quiet" }, detail)),
    content,
  );

/**
 * @param {string} src
 * @param {string} alt
 * @param {number} width That of the original.
 */
function image(src, alt, width) {
  const element = h("img", { src, alt });
  element.style.setProperty("--width", `${width}px`);
  return h("div", { class: "frame", tabindex: "0" }, element);
}

/**
 * @param {Place} at
 * @param {string} title
 * @param {string} name The file's.
 */
export async function picture(at, title, name) {
  try {
    const {
      address: src,
      size: [width, height],
      is_scaled,
    } = await call("page_picture", { at });
    return figure(title, `${width} × ${height}${is_scaled ? ", scaled down" : ""}`, image(src, title, width));
  } catch (error) {
    return figure(title, null, [problem(error), downloadButton(at, name, "Download it")]);
  }
}

/**
 * Pictures that are zoomed and scrolled together.
 * @param {string} key
 * @param {Child} figures
 */
export function gallery(key, figures) {
  const all = h("div", { class: "pictures" }, figures);
  let chosen = 0;
  const zoomTo = (/** @type {number} */ zoom) => {
    chosen = zoom;
    all.classList.toggle("zoomed", zoom > 0);
    all.style.setProperty("--zoom", String(zoom));
    for (const [at, it] of buttons.entries()) it.ariaPressed = String(ZOOMS[at] === zoom);
  };
  const buttons = ZOOMS.map((zoom) =>
    button(zoom ? `${zoom * 100}%` : "Fit", () => zoomTo(zoom), { "data-row": zoom > 0 }),
  );
  zoomTo(0);
  all.addEventListener("click", ({ target }) => target instanceof HTMLImageElement && zoomTo(chosen ? 0 : 1));
  /** @param {Event} event */
  const follow = ({ target }) => {
    if (!(target instanceof Element) || !target.matches(":hover, :focus")) return;
    for (const other of all.querySelectorAll(".frame")) other.scrollTo(target.scrollLeft, target.scrollTop);
  };
  all.addEventListener("scroll", follow, { capture: true });
  const zooms = h("div", { class: "zooms", role: "group", "aria-label": "Zoom" }, buttons);
  return [keep(zooms, `zoom ${key}`, () => chosen, zoomTo), all];
}

/** @param {Marked} marked */
function extent({ changed_pixels, faint_pixels, region_count, frame }) {
  const parts = [
    changed_pixels > 0 && `${count(changed_pixels, "pixel")} in ${count(region_count, "region")}`,
    faint_pixels && `${count(faint_pixels, "pixel")} faintly, in blue`,
  ];
  return `${frame ? `in frame ${frame}: ` : ""}${parts.filter(Boolean).join(", and ")}`;
}

/**
 * @param {Version} old
 * @param {Version} current
 */
async function difference(old, current) {
  const marked = await call("page_difference", { from: { source: old.hash }, to: { source: current.hash } });
  const width = Math.max(marked.from_size[0] ?? 0, marked.to_size[0] ?? 0);
  if (marked.address) return figure("Difference", extent(marked), image(marked.address, "Difference", width));
  return figure("Difference", null, h("p", {}, "The files differ, but no pixel does."));
}

/** @param {ChangedFile} file One side at least is an image. */
export function comparedPictures({ path, old, new: current }) {
  const side = (/** @type {Version | null} */ version, /** @type {string} */ title) => {
    if (!version) return null;
    if (version.is_image) return later("Loading…", picture({ source: version.hash, path: "" }, title, path));
    const link = h("a", { href: address("file", { source: version.hash, name: path }) }, "Open it");
    return figure(title, size(version.size), h("p", {}, "This is no picture. ", link));
  };
  const marked = old?.is_image && current?.is_image && later("Comparing…", difference(old, current));
  return gallery(path, [side(old, "Before"), side(current, "After"), marked]);
}
