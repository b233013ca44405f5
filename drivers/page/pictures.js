// Images, alone or before and after. The server sends only PNG, JPEG, GIF and WebP, so none can hold a script.

/** @import { Version } from "./types.js" */
/** @import { Place } from "./views.js" */

import { call } from "./api.js";
import { h, later, warning } from "./dom.js";
import { count } from "./words.js";

/**
 * @param {string | undefined} src
 * @param {string} title
 * @param {string} detail
 */
const figure = (src, title, detail) =>
  h(
    "figure",
    {},
    h("figcaption", {}, h("bdi", {}, title), " ", h("span", { class: "quiet" }, detail)),
    h("img", { src, alt: title }),
  );

/**
 * @param {Place} at
 * @param {string} title
 */
export async function picture(at, title) {
  const read = await call("page_picture", { at });
  if (!("width" in read)) throw new Error("This is no picture.");
  const { images, width, height, scaled } = read;
  return figure(images[0], title, `${width} × ${height}${scaled ? ", scaled down" : ""}`);
}

/**
 * @param {Version} old
 * @param {Version} current
 */
async function difference(old, current) {
  const { image, image_error, images } = await call("cas_diff", { from: old.hash, to: current.hash });
  if (!image) return warning(image_error ?? "Only one of the two is an image.");
  if (image.changed_pixels === 0) return h("p", { class: "quiet" }, "No pixel differs.");
  return figure(
    images[0],
    "Difference",
    `${count(image.changed_pixels, "pixel")} in ${count(image.region_count, "region")}`,
  );
}

/**
 * @param {Version | null} old
 * @param {Version | null} current
 */
export function comparedPictures(old, current) {
  const side = (/** @type {Version | null} */ version, /** @type {string} */ title) =>
    version && later("Loading…", picture({ source: version.hash, path: "" }, title));
  return h(
    "div",
    { class: "pictures" },
    side(old, "Before"),
    side(current, "After"),
    old && current && later("Comparing…", difference(old, current)),
  );
}
