// A text: its lines or its matches, and beside a log its digest.

/** @import { Digested } from "./types.js" */
/** @import { Child, Place, Screen, Text } from "./views.js" */

import { call } from "./api.js";
import { h, later, problem } from "./dom.js";
import { windowAround } from "./lines.js";
import { matchBar, matches } from "./matches.js";
import { scrollPanes } from "./place.js";
import { address, altered } from "./route.js";
import { grouped } from "./words.js";

/** A shorter log is read as soon as its digest. */
const SHORT_BYTES = 4096;

/** @type {{ key: string, digest: Promise<Digested>, controller: AbortController } | undefined} */
let latest;

/**
 * A digest reads all of a log, so it is kept from click to click, until another log is opened or this one has grown.
 * @param {Place} at
 * @param {Text} file
 */
function digestOf(at, { size, hash }) {
  const key = JSON.stringify([at, size, hash]);
  if (latest?.key === key) return latest.digest;
  latest?.controller.abort();
  const controller = new AbortController();
  const own = (latest = { key, controller, digest: call("page_digest", { at }, controller.signal) });
  own.digest.catch(() => (own.key = ""));
  return own.digest;
}

/**
 * @param {Digested} digest
 * @param {number} wanted
 */
function digestLinks({ lines, cause, against, new: fresh }, wanted) {
  const item = (/** @type {[number, string]} */ [n, line]) => {
    const attributes = {
      href: altered({ line: n }),
      class: n === cause && "cause",
      "aria-current": n === (wanted || cause) && "true",
    };
    const cells = [
      h("span", { class: "n" }, fresh.includes(n) && "+", grouped(n)),
      h("span", { class: "code" }, line),
    ];
    return h("li", {}, h("a", attributes, cells));
  };
  const list = h("ol", { class: "plain" }, lines.map(item));
  requestAnimationFrame(() => scrollPanes(list.closest("aside") ?? list));
  const passing =
    against && h("a", { href: address("file", { source: against }) }, "the last run that passed");
  return [passing && h("p", {}, "Lines with + are new since ", passing, "."), list];
}

/**
 * A log opens at the line that its digest finds most telling. A run without one opens at its end.
 * @param {Screen} screen
 * @param {Place} at
 * @param {string} name
 * @param {Text} file
 * @returns {Promise<Child>}
 */
export async function text(screen, at, name, file) {
  const { genre, source } = file;
  const [grep, line] = [screen.params.get("grep"), screen.params.get("line")];
  const isGrowing = source.kind === "run" && source.is_running;
  const isLog = genre === "log" && !isGrowing;
  const hasDigest = isLog && file.size > SHORT_BYTES;
  const given = line === "end" ? Infinity : Math.max(Math.trunc(Number(line)) || 0, 0);
  const wanted =
    given || (isLog && !grep && (await digestOf(at, file)).cause) || (source.kind === "run" ? Infinity : 0);
  const body =
    grep && !given ? matches(screen, at, grep) : windowAround(screen, { at, name, genre, isGrowing }, wanted);
  const digest =
    hasDigest &&
    h(
      "nav",
      { class: "card digest", "aria-label": "Digest", "data-pane": "" },
      h("header", {}, h("h2", {}, "Digest")),
      later(
        "Reading the log…",
        digestOf(at, file).then((found) => digestLinks(found, given)),
      ),
    );
  return [
    grep && given > 0 && matchBar(screen, at, grep, given),
    h(
      "div",
      { class: hasDigest && "log" },
      digest && h("aside", {}, digest),
      h("div", {}, await body.catch(problem)),
    ),
  ];
}
