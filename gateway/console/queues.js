// The Queues view: lists, streams and groups by size, and the way to the page of each.
import { element, fill, nameText, table } from "./dom.js";
import { formatBytes, formatDuration, formatNumber } from "./format.js";
import { consumerCount } from "./groups.js";
import { openList } from "./list.js";
import { identity, POLL_MS, searchBox, shownOf } from "./names.js";
import { growthText, placeText, troubleCount } from "./queue_parts.js";
import { queueRoute } from "./routes.js";
import { openStream } from "./stream.js";

/**
 * @typedef {import("./view.js").Context} Context
 * @typedef {import("./dom.js").Column<any>} Column
 */

/** @param {string} title @param {string} field @param {(value: any) => import("./dom.js").Child} format @returns {Column} */
function figure(title, field, format = formatNumber, optional = false) {
  return { title, cell: (row) => format(row[field]), numeric: true, optional };
}

/** @param {string} title @param {"list" | "stream"} type @returns {Column} */
function link(title, type) {
  return { title, cell: (row) => element("a", { href: queueRoute(type, row.db, row.name) }, placeText(row)) };
}

const TREND = [figure("Growth", "growth", growthText, true), figure("Size", "bytes", formatBytes, true)];
/** By the survey's name for each. @type {Record<string, {label: string, columns: Column[]}>} */
const SECTIONS = {
  lists: { label: "Lists", columns: [link("List", "list"), figure("Depth", "depth"), ...TREND, figure("Waiters", "waiters")] },
  streams: { label: "Streams", columns: [link("Stream", "stream"), figure("Length", "length"), ...TREND, figure("Groups", "groups")] },
  groups: {
    label: "Groups",
    columns: [
      { title: "Group", cell: (row) => [link("", "stream").cell(row), " / ", nameText(row.group)].flat() },
      figure("Lag", "lag"),
      figure("Pending", "pending"),
      { title: "Oldest pending", cell: ({ pending, oldest }) => formatDuration(pending ? oldest : null), numeric: true, optional: true },
      figure("Dead-lettered", "dead", formatNumber, true),
      { title: "Consumers", cell: consumerCount, numeric: true },
    ],
  },
  schedules: {
    label: "Leased and delayed",
    columns: [link("Name", "list"), figure("Leased", "leased"), figure("Delayed", "delayed"), figure("Failed", "failed", troubleCount)],
  },
};

/** @param {HTMLElement} root @param {Context} context @param {URLSearchParams} query */
function openIndex(root, context, query) {
  const search = searchBox(() => {
    if (context.signal.aborted) return;
    history.replaceState(null, "", `#/queues?${new URLSearchParams({ match: search.input.value })}`); // for Back
    poll();
  });
  search.input.value = query.get("match") ?? "";
  const nothing = element("p", { class: "card muted" }, "Loading…");
  const sections = Object.entries(SECTIONS).map(([kind, { label, columns }]) => {
    const rows = table({ label, columns, empty: "", key: (row) => identity(row.db, row.name, row.group ?? "") });
    const count = element("span", { class: "muted" });
    return { kind, rows, count, section: element("section", { hidden: true }, element("h2", {}, `${label} `, count), rows.element) };
  });
  root.append(element("h1", {}, "Queues and streams"), element("div", { class: "toolbar" }, search.element),
    nothing, ...sections.map(({ section }) => section));
  const poll = context.every(POLL_MS, async () => {
    const survey = await context.command(["WEIR.QUEUES", ...search.options()]);
    for (const { kind, rows, count, section } of sections) {
      rows.update(survey[kind]);
      fill(count, shownOf(survey[kind].length, survey.counts[kind]));
      section.hidden = survey[kind].length === 0;
    }
    fill(nothing, search.input.value ? "No name matches." : "No lists or streams yet. LPUSH or XADD makes one.");
    nothing.hidden = sections.some(({ section }) => !section.hidden);
  });
}

/** @param {HTMLElement} root @param {Context} context @param {import("./routes.js").Params} params */
export async function open(root, context, { path: [kind, number, name], query }) {
  root.classList.add("queues");
  if (name === undefined) return openIndex(root, context, query);
  if (!/^\d{1,9}$/.test(String(number))) throw new Error("The address has no database number.");
  const db = Number(number);
  /** @type {import("./queue_parts.js").Queue} */
  const queue = { db, name, context, command: (...args) => context.command(args, { db }) };
  // A link to a name's delayed messages does not know what the name holds.
  const type = await queue.command("TYPE", name);
  return (type === "none" ? kind : type) === "stream" ? openStream(root, queue) : openList(root, queue);
}
