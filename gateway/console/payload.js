// A message's bytes for people: JSON laid out, binary as hex, and only as much as was asked for.
import { element } from "./dom.js";
import { formatBytes, nameBytes } from "./format.js";
import { hexDump, isJson, layOut } from "./layout.js";

/**
 * @typedef {string | Uint8Array} Bytes
 * @typedef {import("./layout.js").Token} Token
 */

const GLANCE = { lines: 8, characters: 500 };
const STEP_CHARACTERS = 64 * 1024;
const JSON_MAX_CHARACTERS = 1 << 20;
/** Such text is more likely a binary format that happens to be UTF-8. */
const CONTROL = /[^\P{Cc}\t\r\n]/u;

/** @param {Bytes} data @returns {{format: string, tokens: () => Iterable<Token>}} */
function interpret(data) {
  if (typeof data !== "string" || CONTROL.test(data)) return { format: "hex", tokens: () => hexDump(nameBytes(data)) };
  if (data.length <= JSON_MAX_CHARACTERS && isJson(data)) return { format: "json", tokens: () => layOut(data) };
  return { format: "text", tokens: () => [{ kind: "mark", text: data }] };
}

/** @param {Iterable<Token>} tokens @param {{lines: number, characters: number}} room */
function cut(tokens, { lines, characters }) {
  const shown = document.createDocumentFragment();
  for (const { kind, text } of tokens) {
    const kept = text.slice(0, characters).split("\n", lines);
    const part = kept.join("\n");
    shown.append(kind === "mark" ? part : element("span", { class: kind }, part));
    if (part.length < text.length) return { shown, isWhole: false };
    lines -= kept.length - 1;
    characters -= part.length;
  }
  return { shown, isWhole: true };
}

/** @param {Bytes} data */
export function payload(data) {
  if (data.length === 0) return element("span", { class: "muted" }, "(empty)");
  const { format, tokens } = interpret(data);
  const text = element("pre", { class: format });
  let steps = 0;
  const more = element("button", { type: "button", onclick: () => show(steps + 1) }, "Show more");
  const less = element("button", { type: "button", onclick: () => show(0) }, "Show less");
  const footer = element("div", { class: "muted" }, more, less, formatBytes(nameBytes(data).length));
  const whole = element("div", { class: "payload" }, text, footer);
  /** @param {number} wanted */
  function show(wanted) {
    const characters = STEP_CHARACTERS * 4 ** (wanted - 1);
    const { shown, isWhole } = cut(tokens(), wanted ? { lines: characters, characters } : GLANCE);
    const hadFocus = footer.contains(document.activeElement);
    steps = wanted;
    text.replaceChildren(shown, isWhole ? "" : " …");
    whole.classList.toggle("expanded", steps > 0);
    [more.hidden, less.hidden, footer.hidden] = [isWhole, !steps, isWhole && !steps];
    if (hadFocus) (isWhole ? less : more).focus({ preventScroll: steps > 0 });
  }
  show(0);
  return whole;
}
