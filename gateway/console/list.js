// A list's page. It reads by index, so it never takes a job.
import { confirmAction, element, figures, fill, toast } from "./dom.js";
import { formatBytes, formatCount, formatNumber } from "./format.js";
import { POLL_MS } from "./names.js";
import { pager, tooLargeNote } from "./pager.js";
import { payload } from "./payload.js";
import { choice, growthText, heading, placeText, surveyed, troubleCount } from "./queue_parts.js";
import { delayed, leases } from "./schedule.js";

/** @typedef {import("./queue_parts.js").Queue} Queue */

/** @param {Queue} queue */
function items({ name, command }) {
  const end = choice("Order", ["From the right", "From the left"], () => pages.restart());
  const isFromLeft = () => end.selectedIndex === 1;
  /** @param {number} offset @param {string | Uint8Array} [data] */
  const row = (offset, data) => ({ index: isFromLeft() ? offset : -1 - offset, data, next: offset + 1 });
  const pages = pager({
    label: "Items",
    controls: [end],
    empty: "No items.",
    columns: [
      { title: "Index", cell: ({ index }) => index, numeric: true },
      { title: "Payload", cell: ({ data }) => (data === undefined ? tooLargeNote() : payload(data)) },
    ],
    async read(from = 0, count) {
      /** @type {(string | Uint8Array)[]} */
      const found = isFromLeft()
        ? await command("LRANGE", name, from, from + count - 1)
        : (await command("LRANGE", name, -from - count, -from - 1)).reverse();
      return found.map((data, at) => row(from + at, data));
    },
    skip: (from = 0) => row(from),
  });
  return pages;
}

/** @param {HTMLElement} root @param {Queue} queue */
export async function openList(root, queue) {
  const { name, command, context } = queue;
  const emptying = ["LTRIM", name, 1, 0]; // DEL would also take a key that has become something else
  const [mayPurge, messages] = await Promise.all([context.may(emptying), delayed(queue)]);
  const summary = element("dl", { class: "figures" });
  const pages = items(queue);

  async function purge() {
    const body = [
      "This deletes the ", formatCount(await command("LLEN", name), "item"), " in ", placeText(queue),
      ", and any pushed until you confirm. It cannot be undone. Leased jobs and delayed messages stay, and can still enter the list.",
    ];
    if (!(await confirmAction({ title: "Purge this list?", body, action: "Purge" }))) return;
    await command(...emptying);
    toast("The list is purged.");
    poll();
    await pages.restart();
  }

  root.append(...heading(queue, "list", ...(mayPurge ? [element("button", { class: "danger", onclick: purge }, "Purge")] : [])),
    summary, leases(queue), messages, pages.element);
  const poll = context.every(POLL_MS, async () => {
    const [depth, { list, schedule }] = await Promise.all([command("LLEN", name), surveyed(queue), pages.refreshIfEmpty()]);
    fill(summary, figures([
      ["Depth", formatNumber(depth)],
      ["Growth", growthText(list?.growth)],
      ["Size", formatBytes(depth ? list?.bytes : 0)],
      ["Waiters", formatNumber(list?.waiters ?? 0)],
      ["Leased", formatNumber(schedule?.leased ?? 0)],
      ["Delayed", formatNumber(schedule?.delayed ?? 0)],
      ["Failed", troubleCount(schedule?.failed ?? 0)],
    ]));
  });
}
