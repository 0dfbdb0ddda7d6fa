// A table that is read from the server a page at a time.
import { element, fill, table } from "./dom.js";
import { formatCount } from "./format.js";

const PAGE_ROWS = 20;
/** Tried in turn while the reply is too large. The first has one over, to learn whether more follow. */
const COUNTS = [PAGE_ROWS + 1, 5, 1];
const POLLED_MAX_BYTES = 256 * 1024;

/**
 * @template Row, Cursor
 * @typedef {object} Source
 * @property {(from: Cursor | undefined, count: number) => Promise<(Row & {next: Cursor})[]>} read
 * @property {(from: Cursor | undefined) => Promise<Row & {next: Cursor}> | Row & {next: Cursor}} skip
 *   Stands in for a row that is too large to be read.
 */

/** @param {any} error */
export function isTooLarge(error) {
  return error?.code === "LIMIT" && error.message.includes("reply");
}

/** Roughly, in bytes. @param {unknown} value @returns {number} */
function weigh(value) {
  if (typeof value === "string" || value instanceof Uint8Array) return value.length;
  return Object.values(value ?? {}).reduce((sum, each) => sum + weigh(each), 1);
}

export function tooLargeNote() {
  return element("span", { class: "muted" }, "Too large for the console. Read it with a Redis client.");
}

/** @template Row, Cursor @param {Source<Row, Cursor>} source @param {Cursor | undefined} from */
async function readPage(source, from) {
  for (const count of COUNTS) {
    try {
      const rows = await source.read(from, count);
      return { rows: rows.slice(0, PAGE_ROWS), hasMore: rows.length === count, isShort: count < PAGE_ROWS };
    } catch (error) {
      if (!isTooLarge(error)) throw error;
    }
  }
  return { rows: [await source.skip(from)], hasMore: true, isShort: true };
}

/**
 * Without a `key`, each reading makes its rows anew.
 * @template Row, Cursor
 * @param {Source<Row, Cursor> & {label: string, columns: import("./dom.js").Column<Row>[], empty: string,
 *   key?: (row: Row) => string, controls?: Node[], onRead?: (rows: Row[], isFirst: boolean) => void}} options
 */
export function pager({ label, columns, empty, key, controls = [], onRead, ...source }) {
  /** Where each page up to this one begins. @type {(Cursor | undefined)[]} */
  let trail = [undefined];
  /** @type {Awaited<ReturnType<typeof readPage<Row, Cursor>>> | undefined} */
  let page;
  let [latest, serial, reading] = [0, 0, 0];
  /** @type {WeakMap<object, number>} */
  const serials = new WeakMap();
  const rows = table({ label, columns, empty, key: key ?? ((row) => serials.get(Object(row)) ?? 0) });
  const status = element("span", { class: "muted" });
  const button = (/** @type {string} */ text, /** @type {() => unknown} */ onclick) =>
    element("button", { type: "button", onclick }, text);
  // Not `disabled`, which would drop the focus at the last page.
  const previous = button("Previous", () => trail.length > 1 && go(trail.slice(0, -1)));
  const next = button("Next", () => page?.hasMore && go([...trail, page.rows.at(-1)?.next]));
  const turning = element("div", { class: "turning", hidden: true }, status, previous, next);
  const section = element("section", { "aria-label": label, class: "pager" },
    element("div", { class: "toolbar" },
      element("h2", { class: "grow" }, label), controls, button("Refresh", () => go(trail)), turning),
    rows.element);

  /** @param {typeof trail} wanted */
  async function go(wanted) {
    const turn = ++latest;
    reading++;
    const read = await readPage(source, wanted.at(-1)).finally(() => reading--);
    if (turn !== latest) return;
    [trail, page] = [wanted, read];
    for (const row of page.rows) serials.set(row, ++serial);
    rows.update(page.rows);
    turning.hidden = trail.length === 1 && !page.hasMore;
    previous.ariaDisabled = String(trail.length === 1);
    next.ariaDisabled = String(!page.hasMore);
    fill(status, `Page ${trail.length}`, page.isShort && `, cut to ${formatCount(page.rows.length, "row")} by their size`);
    onRead?.(page.rows, trail.length === 1);
  }

  return {
    element: section,
    restart: () => go([undefined]),
    refresh: () => go(trail),
    /** For polls: leaves alone a page that is being fetched or read, or is costly. */
    async refreshIfIdle() {
      const isCostly = page?.isShort || weigh(page?.rows) > POLLED_MAX_BYTES;
      if (!reading && !isCostly && !section.querySelector(".expanded")) await go(trail);
    },
    /** For polls: a page with rows stays as it is, so that it can be read. */
    async refreshIfEmpty() {
      if (!reading && !page?.rows.length) await go(trail);
    },
  };
}
