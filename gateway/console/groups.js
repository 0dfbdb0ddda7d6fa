// A stream's consumer groups, and the consumers of one of them.
import { badge, element, fill, nameText, table } from "./dom.js";
import { formatCount, formatDuration, formatNumber } from "./format.js";
import { identity, LISTED_MAX, POLL_MS, shownOf } from "./names.js";
import { captioned, ifAllowed } from "./queue_parts.js";
import { queueRoute } from "./routes.js";

/** @typedef {import("./queue_parts.js").Queue} Queue */

/** @param {{consumers: number, lag: number, pending: number}} group */
export function consumerCount({ consumers, lag, pending }) {
  return consumers === 0 && lag + pending > 0 ? badge("none", "warn") : formatNumber(consumers);
}

/** @param {any} policy @param {number} db */
function policyText(policy, db) {
  if (!policy) return element("span", { class: "muted" }, policy === null ? "None" : "Not allowed to see");
  const { timeout, maxdeliver, deadletter, waiting, "backoff-base": base, "backoff-max": max } = policy;
  return [
    timeout && `Timeout ${formatDuration(timeout)}`,
    base && `Backoff ${formatDuration(base)} to ${formatDuration(max)}`,
    maxdeliver && [
      `After ${formatCount(maxdeliver, "delivery", "deliveries")} to `,
      element("a", { href: queueRoute("stream", db, deadletter) }, nameText(deadletter)),
    ],
    `${formatNumber(waiting)} to retry, ${formatNumber(policy["dead-lettered"])} dead-lettered`,
    policy["deadletter-error"] && element("span", { class: "error" }, policy["deadletter-error"]),
  ].filter(Boolean).map((line) => element("div", {}, line));
}

/** @param {any[] | undefined} entry */
function oldestText(entry) {
  if (!entry) return "–";
  const [id, consumer, idleMs, deliveries] = entry;
  return [
    element("code", {}, id),
    element("div", { class: "muted" }, `Delivery ${formatNumber(deliveries)}, `,
      consumer.length ? [`${formatDuration(idleMs)} ago to `, nameText(consumer)] : "with no consumer"),
  ];
}

/** @param {Queue} queue */
export function groups({ db, name, command, context }) {
  /** Whose consumers are shown. @type {string | undefined} */
  let chosen;
  const toggle = (/** @type {any} */ group) => element("button", {
    "aria-expanded": String(chosen === identity(group.name)),
    onclick() {
      chosen = chosen === identity(group.name) ? undefined : identity(group.name);
      poll();
    },
  }, formatCount(group.consumers, "consumer"));
  const rows = table({
    label: "Groups",
    empty: "No groups.",
    key: (/** @type {any} */ group) => identity(group.name),
    columns: captioned([
      { title: "Group", cell: (group) => nameText(group.name) },
      { title: "Lag", cell: ({ lag }) => formatNumber(lag), numeric: true },
      { title: "Pending", cell: ({ pending }) => formatNumber(pending), numeric: true },
      { title: "Consumers", cell: (group) => (group.consumers ? toggle(group) : consumerCount(group)), numeric: true },
      { title: "Oldest pending", cell: ({ oldest }) => oldestText(oldest) },
      { title: "Policy", cell: ({ policy }) => policyText(policy, db) },
    ]),
  });
  const consumers = table({
    label: "Consumers",
    empty: "No consumers.",
    key: (/** @type {any} */ consumer) => identity(consumer.name),
    columns: captioned([
      { title: "Consumer", cell: (consumer) => nameText(consumer.name) },
      { title: "Pending", cell: ({ pending }) => formatNumber(pending), numeric: true },
      { title: "Last asked", cell: ({ idle }) => `${formatDuration(idle)} ago`, numeric: true },
      { title: "Last got work", cell: ({ inactive }) => (inactive < 0 ? "never" : `${formatDuration(inactive)} ago`), numeric: true },
    ]),
  });
  const [count, consumersTitle] = [element("span", { class: "muted" }), element("h2")];
  const detail = element("div", { hidden: true }, consumersTitle, consumers.element);

  /** @param {any} group */
  async function withDetails(group) {
    const [pending, policy] = await Promise.all([
      group.pending ? command("XPENDING", name, group.name, "-", "+", 1) : [],
      ifAllowed(command("WEIR.POLICY", name, group.name)),
    ]);
    return { ...group, oldest: pending[0], policy };
  }

  /** @param {any} group */
  async function showConsumers(group) {
    /** @type {any[]} */
    const all = await command("XINFO", "CONSUMERS", name, group.name);
    const shown = all.sort((a, b) => b.pending - a.pending).slice(0, LISTED_MAX);
    fill(consumersTitle, "Consumers of ", nameText(group.name), " ", element("span", { class: "muted" }, shownOf(shown.length, all.length)));
    consumers.update(shown);
  }

  const poll = context.every(POLL_MS, async () => {
    /** @type {any[]} */
    const all = await readGroups({ name, command });
    // Chosen by backlog but set out by name, so that rows keep their places.
    const behind = new Set([...all].sort((a, b) => b.lag + b.pending - a.lag - a.pending).slice(0, LISTED_MAX));
    rows.update(await Promise.all(all.filter((group) => behind.has(group)).map(withDetails)));
    fill(count, shownOf(behind.size, all.length));
    const open = all.find((group) => identity(group.name) === chosen);
    if (open) await showConsumers(open);
    detail.hidden = !open;
  });
  return { element: element("section", { class: "groups stacked" }, element("h2", {}, "Groups ", count), rows.element, detail), poll };
}

/** None if the stream does not exist. @param {Pick<Queue, "name" | "command">} queue @returns {Promise<any[]>} */
export function readGroups({ name, command }) {
  return ifStream(command("XINFO", "GROUPS", name), []);
}

/** @param {Promise<any>} reply @param {unknown} otherwise What to answer if there is no such key. */
export function ifStream(reply, otherwise) {
  return reply.catch((error) => {
    if (!error.message.includes("no such key")) throw error;
    return otherwise;
  });
}
