// A stream's entries, a page at a time. It reads by range, so no group moves.
import { element, nameText } from "./dom.js";
import { formatCount } from "./format.js";
import { isTooLarge, pager, tooLargeNote } from "./pager.js";
import { payload } from "./payload.js";
import { choice, moment } from "./queue_parts.js";

/**
 * @typedef {import("./queue_parts.js").Queue} Queue
 * @typedef {{id: string, fields?: (string | Uint8Array)[], next: string}} Entry
 */

const FIELDS_STEP = 30;
const LAST_ID = 2n ** 128n - 1n;
/** Ids that producers choose themselves need not be times. */
const PLAUSIBLE_MS = { from: Date.UTC(2001, 0), to: Date.UTC(2200, 0) };

/** @param {(string | Uint8Array)[]} fields */
function fieldList(fields) {
  const list = element("dl", { class: "fields" });
  const more = element("button", { type: "button", onclick: extend });
  function extend() {
    const from = list.children.length;
    list.append(...fields.slice(from, from + Math.max(from, 2 * FIELDS_STEP))
      .map((each, at) => (at % 2 ? element("dd", {}, payload(each)) : element("dt", {}, nameText(each)))));
    const left = (fields.length - list.children.length) / 2;
    [more.textContent, more.hidden] = [formatCount(left, "more field"), left === 0];
  }
  extend();
  return [list, more];
}

/** @param {Entry} entry */
function idText({ id }) {
  const ms = parseInt(id);
  return [element("code", {}, id), ms > PLAUSIBLE_MS.from && ms < PLAUSIBLE_MS.to && element("div", { class: "muted" }, moment(ms))];
}

/** @param {Queue} queue @param {(entries: Entry[]) => void} onRead */
export function entries({ name, command }, onRead) {
  const order = choice("Order", ["Newest first", "Oldest first"], () => pages.restart());
  const isOldestFirst = () => order.selectedIndex === 1;
  /** @param {string | undefined} after @param {number} count @param {string} [until] @returns {Promise<[string, any][]>} */
  function range(after, count, until) {
    const [verb, first, last] = isOldestFirst() ? ["XRANGE", "-", "+"] : ["XREVRANGE", "+", "-"];
    return command(verb, name, after ? `(${after}` : first, until ?? last, "COUNT", count);
  }

  /** No command gives an id without its entry, so this bisects for the shortest range that holds one. @param {string} [after] */
  async function findNextId(after) {
    const idAt = (/** @type {bigint} */ distance) => {
      const id = isOldestFirst() ? distance : LAST_ID - distance;
      return `${id >> 64n}-${BigInt.asUintN(64, id)}`;
    };
    let [near, far] = [0n, LAST_ID];
    while (near < far) {
      const middle = (near + far) / 2n;
      const isReached = await range(after, 1, idAt(middle)).then((found) => found.length > 0, (error) => {
        if (!isTooLarge(error)) throw error;
        return true;
      });
      [near, far] = isReached ? [near, middle] : [middle + 1n, far];
    }
    return idAt(near);
  }

  const pages = pager({
    label: "Entries",
    controls: [order],
    empty: "No entries.",
    onRead,
    columns: [
      { title: "Id", cell: idText },
      { title: "Fields", cell: ({ fields }) => (fields ? fieldList(fields) : tooLargeNote()) },
    ],
    read: async (/** @type {string | undefined} */ after, count) =>
      (await range(after, count)).map(([id, fields]) => ({ id, fields, next: id })),
    skip: (after) => findNextId(after).then((id) => ({ id, next: id })),
  });
  pages.element.classList.add("entries");
  return pages;
}
