// The items of WEIR.ATTENTION as sentences, each with a link to where it can be dealt with.
import { badge, element, nameText } from "./dom.js";
import { formatBytes, formatCount, formatNumber } from "./format.js";
import { clientsRoute, queueRoute } from "./routes.js";

/**
 * @typedef {import("./format.js").Name} Name
 * @typedef {{kind: string, db: number, type: "list" | "stream" | null, name: Name, group: Name | null, client: number, value: number}} Item
 */

/** @param {Item} item */
function place({ type, db, name, group }) {
  return element("span", {},
    group !== null && ["Group ", nameText(group), " of "],
    element("a", { href: queueRoute(type ?? "list", db, name) }, nameText(name)),
    db > 0 && ` in database ${db}`);
}

/** @param {import("./dom.js").Child} text */
function toCluster(text) {
  return element("a", { href: "#/cluster" }, text);
}

/** @type {Record<string, {title: string, tone: "warn" | "bad", explain: (item: Item) => import("./dom.js").Child[]}>} */
const KINDS = {
  "growing": {
    title: "Growing", tone: "warn",
    explain: (item) => [place(item), ` has grown to ${formatNumber(item.value)} waiting`],
  },
  "no-consumers": {
    title: "No consumers", tone: "warn",
    explain: (item) => [place(item), ` has ${formatCount(item.value, "entry", "entries")} to work on, and no consumer`],
  },
  "slow-subscriber": {
    title: "Slow subscriber", tone: "warn",
    explain: ({ client, name, value }) => [
      element("a", { href: clientsRoute({ id: String(client) }) }, name ? nameText(name) : `Client ${client}`),
      ` is behind by ${value}% of its output limit`],
  },
  "dead-letters": {
    title: "Dead letters", tone: "bad",
    explain: (item) => [place(item), ` holds ${formatCount(item.value, "dead letter")}`],
  },
  "failed-messages": {
    title: "Failed messages", tone: "bad",
    explain: (item) => [place(item), ` has ${formatCount(item.value, "delayed message")} that could not be delivered`],
  },
  "low-disk": {
    title: "Low disk", tone: "bad",
    explain: ({ value }) => [`The data folder's disk has ${formatBytes(value)} free`],
  },
  "low-memory": {
    title: "Low memory", tone: "bad",
    explain: ({ value }) => [`${formatBytes(value)} is left below maxmemory`],
  },
  "out-of-sync": {
    title: "Out of sync", tone: "warn",
    explain: ({ name }) => [toCluster(nameText(name)), " cannot take over until it has caught up"],
  },
  "no-spare": {
    title: "No spare node", tone: "warn",
    explain: ({ value }) => [toCluster(`${formatCount(value, "node is", "nodes are")} in sync`), ", so losing one stops writes"],
  },
  "no-etcd": {
    title: "No etcd", tone: "bad",
    explain: ({ name }) => [toCluster("This node"), " cannot take part in a failover", name && [": ", nameText(name)]].flat(),
  },
  "slots": {
    title: "Slots", tone: "bad",
    explain: ({ name }) => [toCluster("This shard"), " cannot serve or move some slots: ", nameText(name)],
  },
  "replication": {
    title: "Replication", tone: "bad",
    explain: ({ name }) => [toCluster("This node"), " is held up: ", nameText(name)],
  },
};

/** @param {Item} item */
export function attentionLine(item) {
  const { title, tone, explain } = KINDS[item.kind];
  return element("li", {}, element("span", {}, badge(title, tone)), element("span", {}, explain(item)));
}
