// A stream's page.
import { confirmAction, element, figures, fill, toast } from "./dom.js";
import { entries } from "./entries.js";
import { formatBytes, formatCount, formatDuration, formatNumber } from "./format.js";
import { groups, ifStream, readGroups } from "./groups.js";
import { POLL_MS } from "./names.js";
import { growthText, heading, ifAllowed, placeText, surveyed } from "./queue_parts.js";
import { delayed } from "./schedule.js";

/** @typedef {import("./queue_parts.js").Queue} Queue */

/** Redriven entries are held in memory until they are acknowledged. */
const REDRIVE_MAX = 10_000;

/** @param {{maxage: number | null, maxbytes: number | null} | null | undefined} retention */
function retentionText(retention) {
  if (!retention) return element("span", { class: "muted" }, retention === null ? "none" : "not allowed to see");
  const { maxage, maxbytes } = retention;
  return [maxage && formatDuration(maxage), maxbytes && formatBytes(maxbytes)].filter(Boolean).join(", ");
}

/** @param {Queue} queue @returns {Promise<string | undefined>} what happened, if anything */
async function purge(queue) {
  const [length, all] = await Promise.all([queue.command("XLEN", queue.name), readGroups(queue)]);
  const unread = Math.max(0, ...all.map(({ lag }) => lag));
  const body = [
    "This deletes the ", formatCount(length, "entry", "entries"), " in ", placeText(queue),
    ", and any added until you confirm. It cannot be undone. ",
    unread > 0 && `A group has yet to read ${formatNumber(unread)} of them. `,
    all.some(({ pending }) => pending) &&
      "Pending entries stay pending: a group with a policy still retries them, and one without loses their contents. ",
    `The stream keeps its ${all.length ? `${formatCount(all.length, "group")}, ` : ""}settings and delayed messages.`,
  ];
  if (!(await confirmAction({ title: "Purge this stream?", body, action: "Purge" }))) return;
  return `Purged ${formatCount(await queue.command("XTRIM", queue.name, "MAXLEN", 0), "entry", "entries")}.`;
}

/** @param {Queue} queue @returns {Promise<string | undefined>} what happened, if anything */
async function redrive(queue) {
  const length = await queue.command("XLEN", queue.name);
  if (length === 0) return "There are no dead letters.";
  const count = Math.min(length, REDRIVE_MAX);
  const body = [
    `This takes ${count < length ? `${formatNumber(count)} of ` : ""}the ${formatCount(length, "entry", "entries")} out of `,
    placeText(queue),
    " and hands each back to the group that it failed in, whose consumers will run it again. One that cannot go back stays here.",
  ];
  if (!(await confirmAction({ title: "Redrive dead letters?", body, action: "Redrive" }))) return;
  const handed = await queue.command("WEIR.REDRIVE", queue.name, "COUNT", count);
  return `Handed back ${formatNumber(handed)} of ${formatCount(length, "entry", "entries")}.`;
}

/** @param {HTMLElement} root @param {Queue} queue */
export async function openStream(root, queue) {
  const { name, command, context } = queue;
  const [mayPurge, mayRedrive, messages] = await Promise.all(
    [context.may(["XTRIM", name, "MAXLEN", 0]), context.may(["WEIR.REDRIVE", name]), delayed(queue)]);
  /** @param {typeof purge} action */
  const run = (action) => async () => {
    const outcome = await action(queue);
    if (!outcome) return;
    toast(outcome);
    poll();
    readers.poll();
    await pages.restart();
  };
  const redriveButton = element("button", { hidden: true, onclick: run(redrive) }, "Redrive");
  const purgeButton = element("button", { hidden: !mayPurge, class: "danger", onclick: run(purge) }, "Purge");
  const summary = element("dl", { class: "figures" });
  const readers = groups(queue);
  const pages = entries(queue, (rows) => {
    if (mayRedrive && rows.some(({ fields }) => fields?.at(-2) === "weir-deliveries")) redriveButton.hidden = false;
  });

  root.append(...heading(queue, "stream", redriveButton, purgeButton), summary, readers.element, messages, pages.element);
  const poll = context.every(POLL_MS, async () => {
    const [length, retention, { stream }] = await Promise.all([
      command("XLEN", name), ifAllowed(ifStream(command("WEIR.RETAIN", name), null)), surveyed(queue), pages.refreshIfEmpty(),
    ]);
    fill(summary, figures([
      ["Length", formatNumber(length)],
      ["Growth", growthText(stream?.growth)],
      ["Size", formatBytes(length ? stream?.bytes : 0)],
      ["Retention", retentionText(retention)],
    ]));
  });
}
