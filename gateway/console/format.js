// Values as text for people.

/** @typedef {string | Uint8Array | {b64: string}} Name A name or payload, as a command or the client gives it. */

const UNKNOWN = "–";
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const BRIEF = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\" };

/** 12,345. @param {number | null | undefined} value */
export function formatNumber(value) {
  return typeof value === "number" ? WHOLE.format(value) : UNKNOWN;
}

/** 12.3K. @param {number} value */
export function formatCompact(value) {
  return COMPACT.format(value);
}

/** "1 job" or "2 jobs". @param {number} count @param {string} one */
export function formatCount(count, one, many = `${one}s`) {
  return `${formatNumber(count)} ${count === 1 ? one : many}`;
}

/** @param {number | null | undefined} bytes */
export function formatBytes(bytes) {
  if (typeof bytes !== "number") return UNKNOWN;
  let unit = 0;
  for (; bytes >= 1024 && unit < BYTE_UNITS.length - 1; unit++) bytes /= 1024;
  return `${(bytes < 1000 ? BRIEF : WHOLE).format(bytes)} ${BYTE_UNITS[unit]}`;
}

/** @param {number | null | undefined} ms */
export function formatDuration(ms) {
  if (typeof ms !== "number") return UNKNOWN;
  if (ms < 1000) return `${BRIEF.format(ms)} ms`;
  if (ms < 10_000) return `${BRIEF.format(Math.floor(ms / 100) / 10)} s`;
  const [seconds, minutes, hours, days] = [1, 60, 3600, 86_400].map((unit) => Math.floor(ms / 1000 / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

/** @param {Name} name @returns {Uint8Array} */
export function nameBytes(name) {
  if (typeof name === "string") return new TextEncoder().encode(name);
  return name instanceof Uint8Array ? name : Uint8Array.from(atob(name.b64), (each) => each.charCodeAt(0));
}

/** @param {number} byte */
export function formatHex(byte) {
  return byte.toString(16).padStart(2, "0");
}

/**
 * Escapes what would be invisible or would reorder the text around it, and bytes that are not
 * UTF-8, so that one name cannot pass for another.
 * @param {Name} name
 */
export function formatName(name) {
  if (name === "") return '""';
  if (typeof name === "string")
    return name.replace(/[\\\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
      (each) => ESCAPES[each] ?? `\\u{${each.codePointAt(0)?.toString(16)}}`);
  return Array.from(nameBytes(name), (byte) => {
    const character = String.fromCharCode(byte);
    return ESCAPES[character] ?? (byte >= 0x20 && byte < 0x7f ? character : `\\x${formatHex(byte)}`);
  }).join("");
}
