// Finding things by name.
import { element } from "./dom.js";
import { formatNumber, nameBytes } from "./format.js";

/** @typedef {import("./format.js").Name} Name */

export const POLL_MS = 2000;
export const LISTED_MAX = 50;
const TYPING_MS = 250;
const GLOB_BYTES = nameBytes("\\*?[]");

/** The glob that matches only this name. @param {Name} name */
export function exactGlob(name) {
  if (typeof name === "string") return name.replace(/[\\*?[\]]/g, "\\$&");
  return Uint8Array.from([...nameBytes(name)].flatMap((byte) => (GLOB_BYTES.includes(byte) ? [GLOB_BYTES[0], byte] : byte)));
}

/** Tells things apart by their database and names. @param {(Name | number)[]} parts */
export function identity(...parts) {
  return parts.map((part) => (typeof part === "number" ? part : nameBytes(part).join())).join("/");
}

/** Finds names that hold the text, or match it if it has a `*`. @param {() => void} onChange */
export function searchBox(onChange) {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(onChange, TYPING_MS);
  };
  const input = element("input", { type: "search", placeholder: "Part of a name, or a glob such as jobs:*", autocapitalize: "none", spellcheck: "false", oninput });
  return {
    element: element("label", { class: "grow" }, "Search", input),
    input,
    /** The options of WEIR.QUEUES and WEIR.CHANNELS. */
    options() {
      const glob = input.value.includes("*") ? input.value : `*${input.value.replace(/[\\?[\]]/g, "\\$&")}*`;
      return ["COUNT", LISTED_MAX, ...(input.value ? ["MATCH", glob] : [])];
    },
  };
}

/** @param {number} shown @param {number} total */
export function shownOf(shown, total) {
  return shown < total ? `the largest ${formatNumber(shown)} of ${formatNumber(total)}` : formatNumber(total);
}
