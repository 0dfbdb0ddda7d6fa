// The part of the address after "#": /VIEW/SEGMENT/...?QUERY
import { formatHex, nameBytes } from "./format.js";

/**
 * @typedef {import("./format.js").Name} Name
 * @typedef {object} Params
 * @property {(string | Uint8Array)[]} path The segments after the view's name, decoded.
 * @property {URLSearchParams} query
 */

/** Percent-encodes bytes, where encodeURIComponent takes only text. @param {Name} name */
function encodeName(name) {
  if (typeof name === "string") return encodeURIComponent(name);
  return Array.from(nameBytes(name), (byte) => `%${formatHex(byte)}`).join("");
}

/** @param {string} text @returns {string | Uint8Array} a string if it is UTF-8 */
export function decodeName(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    const binary = text.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
    return Uint8Array.from(binary, (each) => each.charCodeAt(0));
  }
}

/** @param {"list" | "stream"} type @param {number} db @param {Name} name */
export function queueRoute(type, db, name) {
  return `#/queues/${type}/${db}/${encodeName(name)}`;
}

/** @param {string | {id: string}} which Text that their lines in CLIENT LIST hold, or one client. */
export function clientsRoute(which) {
  return `#/clients?${new URLSearchParams(typeof which === "string" ? { match: which } : which)}`;
}

/** @param {string} hash @returns {{view: string, params: Params}} */
export function parseRoute(hash) {
  const [path, ...query] = hash.split("?");
  const [, view = "", ...segments] = path.split("/");
  return { view, params: { path: segments.map(decodeName), query: new URLSearchParams(query.join("?")) } };
}
