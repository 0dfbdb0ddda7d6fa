// Lays JSON out by its tokens. Parsing and dumping it again would round large numbers, reorder
// numeric keys and drop repeated ones.
import { formatHex } from "./format.js";

/** @typedef {{kind: "key" | "string" | "literal" | "mark", text: string}} Token */

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:]|[^\s"[\]{},:]+/g;
/** Past it the indentation would take more room than the text, without bound. */
const INDENT_MAX_DEPTH = 20;

/** Whether it is a JSON object or array. @param {string} text */
export function isJson(text) {
  if (!/^\s*[[{]/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} json Valid. @returns {Generator<Token>} */
export function* layOut(json) {
  const open = /** @type {string[]} */ ([]);
  let previous = "";
  for (const [text] of json.matchAll(TOKEN)) {
    const closes = text === "}" || text === "]";
    const isFirst = previous === "{" || previous === "[";
    if (closes) open.pop();
    if (closes ? !isFirst : isFirst || previous === ",")
      yield { kind: "mark", text: `\n${"  ".repeat(Math.min(open.length, INDENT_MAX_DEPTH))}` };
    if (text[0] === '"') yield { kind: open.at(-1) === "{" && previous !== ":" ? "key" : "string", text };
    else if ("[]{},:".includes(text)) yield { kind: "mark", text: text === ":" ? ": " : text };
    else yield { kind: "literal", text };
    if (text === "{" || text === "[") open.push(text);
    previous = text;
  }
}

/** Lines of offset, bytes and ASCII. @param {Uint8Array} bytes @returns {Generator<Token>} */
export function* hexDump(bytes) {
  for (let at = 0; at < bytes.length; at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const hex = row.map(formatHex).join(" ");
    const ascii = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    yield { kind: "key", text: `${at ? "\n" : ""}${at.toString(16).padStart(4, "0")}  ` };
    yield { kind: "mark", text: `${hex.padEnd(47)}  ${ascii}` };
  }
}
