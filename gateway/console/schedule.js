// The leases and the delayed messages of a name, which need not hold a value.
import { badge, confirmAction, element, nameText, toast } from "./dom.js";
import { formatNumber } from "./format.js";
import { identity, POLL_MS } from "./names.js";
import { pager, tooLargeNote } from "./pager.js";
import { payload } from "./payload.js";
import { captioned, moment, placeText } from "./queue_parts.js";

/**
 * @typedef {import("./queue_parts.js").Queue} Queue
 * @typedef {import("./dom.js").Column<any>} Column
 */

const WORDS_MAX = 20;

/** Hidden while it has nothing. @param {Queue} queue @param {string} verb @param {string} label @param {Column[]} columns */
function parcels({ name, command, context }, verb, label, columns) {
  const pages = pager({
    label,
    columns: captioned(columns.map((column, at) =>
      ({ ...column, cell: (row) => (row.isTooLarge ? at === 0 && tooLargeNote() : column.cell(row)) }))),
    empty: "No more.",
    key: (/** @type {any} */ row) => identity(row.id ?? "", row.due ?? 0),
    read: async (from = 0, count) => (await command(verb, name, "COUNT", count, "OFFSET", from))
      .map((/** @type {object} */ row, /** @type {number} */ at) => ({ ...row, next: from + at + 1 })),
    skip: (from = 0) => ({ isTooLarge: true, next: from + 1 }),
    onRead: (rows, isFirst) => (pages.element.hidden = isFirst && rows.length === 0),
  });
  pages.element.hidden = true;
  pages.element.classList.add("parcels", "stacked");
  context.every(POLL_MS, pages.refreshIfIdle);
  return pages;
}

/** @param {Queue} queue */
export function leases(queue) {
  return parcels(queue, "WEIR.LEASES", "Leases", [
    { title: "Job", cell: ({ job }) => payload(job) },
    { title: "Lease", cell: ({ id }) => nameText(id) },
    { title: "Ends", cell: ({ due }) => moment(due) },
    {
      title: "Delivery",
      cell: ({ deliveries, maxdeliver }) => `${formatNumber(deliveries)}${maxdeliver ? ` of ${formatNumber(maxdeliver)}` : ""}`,
      numeric: true,
    },
  ]).element;
}

/** @param {{command: (string | Uint8Array)[], error: string | null}} message */
function describe({ command: [verb, , ...words], error }) {
  return [
    error !== null && element("p", { class: "error" }, badge("failed", "bad"), " ", nameText(error)),
    verb ? element("code", { class: "muted" }, nameText(verb)) : "You may not read this channel.",
    ...words.slice(0, WORDS_MAX).map(payload),
    words.length > WORDS_MAX && `and ${formatNumber(words.length - WORDS_MAX)} more`,
  ];
}

/** @param {Queue} queue */
export async function delayed(queue) {
  const mayCancel = await queue.context.may(["WEIR.CANCEL", queue.name, "id"]);
  /** @param {string | Uint8Array} id */
  async function cancel(id) {
    const body = ["The message ", nameText(id), " for ", placeText(queue), " is deleted and will never be sent."];
    if (!(await confirmAction({ title: "Cancel this message?", body, action: "Delete message" }))) return;
    toast((await queue.command("WEIR.CANCEL", queue.name, id)) ? "The message is cancelled." : "Too late: it has been sent or cancelled.");
    await pages.refresh();
  }
  /** @type {Column[]} */
  const columns = [
    { title: "Message", cell: (row) => element("div", { class: "words" }, describe(row)) },
    { title: "Id", cell: ({ id }) => nameText(id) },
    { title: "Due", cell: ({ due }) => moment(due) },
  ];
  if (mayCancel)
    columns.push({ title: "Action", cell: ({ id }) => element("button", { class: "danger", onclick: () => cancel(id) }, "Cancel"), numeric: true });
  const pages = parcels(queue, "WEIR.DELAYED", "Delayed messages", columns);
  return pages.element;
}
