// The Overview: what needs attention, and the last ten minutes.
import { attentionLine } from "./attention.js";
import { chart } from "./chart.js";
import { element, fill } from "./dom.js";
import { formatBytes, formatCompact, formatDuration, formatNumber } from "./format.js";
import { readInfo } from "./info.js";

/**
 * @typedef {import("./chart.js").Sample} Sample
 * @typedef {import("./view.js").Context} Context
 */

const KEPT_SAMPLES = 600;
const COUNTED = { format: formatNumber, formatAxis: formatCompact, lowestTop: 4 };
const SIZED = { format: formatBytes, isBytes: true, lowestTop: 1024 };

/** @type {import("./chart.js").Plot[]} */
const PLOTS = [
  { title: "Messages a second", series: [{ field: "in", label: "in" }, { field: "out", label: "out" }], ...COUNTED },
  { title: "Backlog", series: [{ field: "backlog", label: "in lists and streams" }], ...SIZED },
  { title: "Sync latency", series: [{ field: "sync", label: "at worst" }], format: (us) => formatDuration(us / 1000), lowestTop: 1000 },
  { title: "Memory", series: [{ field: "memory" }], ...SIZED },
  { title: "Disk", series: [{ field: "disk" }], ...SIZED },
  { title: "Connections", series: [{ field: "connections" }], ...COUNTED },
];

/**
 * Asks only for what is new, and for the last known sample: if that is gone, weir has restarted.
 * @param {Context} context @param {Sample[]} known @returns {Promise<Sample[]>}
 */
async function extendHistory(context, known) {
  const last = known.at(-1);
  /** @type {Record<string, number[]>} */
  const columns = await context.command(["WEIR.HISTORY", ...(last ? ["AFTER", last.time - 1] : [])]);
  if (last && columns.time[0] !== last.time) return extendHistory(context, []);
  const fresh = columns.time.map((_, at) =>
    Object.fromEntries(Object.entries(columns).map(([field, column]) => [field, column[at]])));
  return [...known.slice(0, -1), ...fresh].slice(-KEPT_SAMPLES);
}

/** A follower cannot tell, and would refuse the first steps. @param {Record<string, string>} info */
function isUnused(info) {
  return info.role === "master" && !Object.keys(info).some((name) => /^db\d+$/.test(name)) &&
    ["messages_published", "jobs_pushed", "entries_added"].every((name) => info[name] === "0");
}

/** @param {Record<string, string>} info @param {boolean} needsLogin */
function firstSteps({ tcp_port: port, redis_mode: mode }, needsLogin) {
  const host = location.hostname.replace(/^\[|\]$/g, "");
  const redis = `redis-cli${mode === "cluster" ? " -c" : ""} -h ${host} -p ${port}${needsLogin ? " --user USER --askpass" : ""}`;
  return [
    element("h2", {}, "Send a first message"),
    element("p", {}, "Nothing has passed through this server yet. Put a job on a queue over HTTP:"),
    element("pre", {}, `curl${needsLogin ? " -u USER" : ""} -d hello ${location.origin}/queues/jobs`),
    port !== "0" && element("p", {}, "Or use any Redis client, and take the job off again:"),
    port !== "0" && element("pre", {}, `${redis} LPUSH jobs hello\n${redis} BRPOP jobs 0`),
  ];
}

/** @param {HTMLElement} root @param {Context} context */
export function open(root, context) {
  const about = element("span", { class: "muted" });
  const welcome = element("section", { class: "card", hidden: true });
  const attention = element("ul", { class: "card attention", "aria-label": "Needs attention" }, element("li", { class: "muted" }, "Loading…"));
  const charts = PLOTS.map((plot) => chart(plot, context.signal));
  root.append(
    element("div", { class: "title" }, element("h1", {}, "Overview"), about),
    welcome,
    element("div", { class: "overview" },
      element("section", {}, element("h2", {}, "Needs attention"), attention),
      element("div", { class: "charts" }, charts.map((each) => each.element))));

  /** @type {Sample[]} */
  let samples = [];
  context.every(1000, async () => {
    samples = await extendHistory(context, samples);
    for (const each of charts) each.update(samples);
  });
  context.every(2000, async () => {
    const items = await context.command(["WEIR.ATTENTION"]);
    fill(attention, items.length ? items.map(attentionLine) : element("li", { class: "muted" }, "Nothing needs attention."));
  });
  context.every(2000, async () => {
    const info = await readInfo(context, "server", "stats", "replication", "keyspace");
    fill(about, `weir ${info.weir_version}, up ${formatDuration(Number(info.uptime_in_seconds) * 1000)}`,
      info.role === "slave" && [", ", element("a", { href: "#/cluster" }, "a follower")]);
    welcome.hidden = !isUnused(info);
    fill(welcome, !welcome.hidden && firstSteps(info, !context.isAnonymous));
  });
}
