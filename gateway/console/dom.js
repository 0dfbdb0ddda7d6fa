// The parts that views are made of. A string always becomes a text node, never markup.
import { formatName } from "./format.js";

/** @typedef {Node | string | number | false | null | undefined} Child The last three add nothing. */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} cell A cell that comes out the same keeps its nodes, and
 *   so its first listeners.
 * @property {boolean} [numeric] Aligned to the right.
 * @property {boolean} [optional] Left out at phone width.
 */

const TOAST_MS = 6000;
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

/**
 * An attribute whose value is a function is a listener, as in `onclick`. True sets an attribute,
 * and false or undefined leaves it out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) node.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat())
    if (child || child === 0) node.append(typeof child === "number" ? String(child) : child);
  return node;
}

/** Replaces the children, unless they would look the same. @param {Element} parent @param {(Child | Child[])[]} children */
export function fill(parent, ...children) {
  const fresh = [...element("div", {}, ...children).childNodes];
  const old = parent.childNodes;
  if (fresh.length === old.length && fresh.every((node, at) => node.isEqualNode(old[at]))) return;
  const controls = () => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(FOCUSABLE)]);
  const focused = controls().findIndex((control) => control === document.activeElement);
  parent.replaceChildren(...fresh);
  controls()[focused]?.focus({ preventScroll: true });
}

/** A name from the server, isolated from the direction of the text around it. @param {import("./format.js").Name} name */
export function nameText(name) {
  return element("bdi", { class: "name" }, formatName(name));
}

/** @param {string} text @param {"" | "good" | "warn" | "bad"} [tone] */
export function badge(text, tone = "") {
  return element("span", { class: `badge ${tone}` }, text);
}

/** Cards of labelled values, to go in a `<dl class="figures">`. @param {[string, Child][]} pairs */
export function figures(pairs) {
  return pairs.map(([title, value]) =>
    element("div", { class: "card" }, element("dt", {}, title), element("dd", {}, value)));
}

/**
 * Moving a node takes the focus and the selection from it, so others move around one that has either.
 * @param {Element} parent @param {Element[]} nodes
 */
function arrange(parent, nodes) {
  const selection = getSelection();
  const held = selection?.type === "Range" ? selection.anchorNode : document.activeElement;
  const wanted = new Set(nodes);
  for (const old of [...parent.children]) if (!wanted.has(old)) old.remove();
  nodes.forEach((node, at) => {
    if (node.contains(held)) while (parent.children[at] !== node) parent.children[at].remove();
    else if (parent.children[at] !== node) parent.insertBefore(node, parent.children[at] ?? null);
  });
}

/**
 * A table whose `update` touches only what has changed.
 * @template Row
 * @param {{label: string, columns: Column<Row>[], key: (row: Row) => string | number, empty: string}} options
 */
export function table({ label, columns, key, empty }) {
  const classes = columns.map(({ numeric, optional }) => [numeric && "numeric", optional && "optional"].filter(Boolean).join(" "));
  const titles = columns.map(({ title }, at) => element("th", { scope: "col", class: classes[at] }, title));
  const body = element("tbody");
  const note = element("p", {}, "Loading…");
  /** @type {Map<string | number, HTMLTableRowElement>} */
  let lines = new Map();
  return {
    element: element("div", { class: "table" },
      element("table", { "aria-label": label }, element("thead", {}, element("tr", {}, titles)), body), note),
    /** @param {Row[]} rows */
    update(rows) {
      lines = new Map(rows.map((row) => {
        const line = lines.get(key(row)) ?? element("tr", {}, classes.map((each) => element("td", { class: each })));
        columns.forEach(({ cell }, at) => fill(line.cells[at], cell(row)));
        return [key(row), line];
      }));
      arrange(body, [...lines.values()]);
      fill(note, empty);
      note.hidden = rows.length > 0;
    },
  };
}

/**
 * Asks before something that cannot be undone. Cancel has the focus, so a stray Enter is harmless.
 * @param {{title: string, body: Child | Child[], action: string}} question
 * @returns {Promise<boolean>}
 */
export function confirmAction({ title, body, action }) {
  const dialog = element("dialog", { "aria-labelledby": "question", "aria-describedby": "consequence" },
    element("h2", { id: "question" }, title),
    element("p", { id: "consequence" }, body),
    element("form", { method: "dialog", class: "toolbar" },
      element("button", { autofocus: true }, "Cancel"),
      element("button", { value: "yes", class: "primary danger" }, action)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

/** Says how an action ended. An error that an action does not catch comes here too. @param {string | Error} outcome */
export function toast(outcome) {
  const note = outcome instanceof Error ? element("p", { class: "error" }, outcome.message) : element("p", {}, outcome);
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}
