// The Cluster view: each shard's nodes, who leads, who is behind, and its slots.
import { badge, confirmAction, element, figures, fill, nameText, table, toast } from "./dom.js";
import { formatBytes, formatDuration } from "./format.js";
import { readInfo } from "./info.js";
import { describeShare, summarizeShares } from "./slots.js";

/**
 * @typedef {import("./view.js").Context} Context
 * @typedef {import("./slots.js").Share} Share
 * @typedef {object} Member A row of WEIR.NODES.
 * @property {string | null} id
 * @property {string | null} shard
 * @property {number | null} epoch
 * @property {string | null} host
 * @property {number | null} port
 * @property {number | null} http
 * @property {"leader" | "follower" | "absent"} role
 * @property {number} self
 * @property {number | null} insync
 * @property {"live" | "catching-up" | "copying" | "down" | null} link
 * @property {number | null} behind
 * @property {number | null} lag
 * @property {string | null} trouble
 */

const ROLES = { leader: "Leader", follower: "Follower", absent: "–" };
const RANKS = Object.keys(ROLES);

/** @param {string} host @param {number | null} port */
function joinAddress(host, port) {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** @param {Member} node */
function nameCell({ id, host, port, http, self, trouble }) {
  const name = nameText(host ? joinAddress(host, port) : `Node ${id}`);
  const href = host && http && !self && /^[\w.:-]+$/.test(host) && `${location.protocol}//${joinAddress(host, http)}/#/cluster`;
  return [
    href ? element("a", { href }, name) : name, " ", self === 1 && badge("this node"),
    trouble && element("div", { class: "error" }, nameText(trouble)),
  ];
}

/** @param {Member} node */
function stateCell({ role, insync, link, trouble }) {
  if (role === "absent") return badge("not running", "bad");
  if (link === "down") return badge("disconnected", "bad");
  if (trouble) return badge("held up", "bad");
  if (link === "copying" || link === "catching-up") return badge(link.replace("-", " "), "warn");
  if (insync !== null) return insync ? badge("in sync", "good") : badge("out of sync", "warn");
  return link ? badge("following", "good") : "–";
}

/** @param {string} label */
function nodeTable(label) {
  const rows = table({
    label,
    empty: "None of its nodes is running.",
    key: (/** @type {Member} */ { id }) => id ?? "",
    columns: [
      { title: "Node", cell: nameCell },
      { title: "Role", cell: ({ role }) => (role === "leader" ? element("strong", {}, ROLES[role]) : ROLES[role]) },
      { title: "State", cell: stateCell },
      { title: "Lag", cell: ({ lag }) => formatDuration(lag), numeric: true },
      { title: "Behind", cell: ({ behind }) => formatBytes(behind), numeric: true, optional: true },
    ],
  });
  const order = (/** @type {Member} */ node) => `${RANKS.indexOf(node.role)} ${node.host} ${node.port}`;
  return {
    element: rows.element,
    /** @param {Member[]} nodes */
    update: (nodes) => rows.update([...nodes].sort((one, other) => order(one).localeCompare(order(other), "en", { numeric: true }))),
  };
}

/** @param {Context} context @param {string} shard */
async function handOver(context, shard) {
  const body = ["A follower of ", nameText(shard), " that is in sync becomes its leader. Nothing is lost, but Redis clients have to reconnect."];
  if (!(await confirmAction({ title: "Hand over the lead?", body, action: "Hand over" }))) return;
  await context.command(["SENTINEL", "FAILOVER", shard]);
  toast("The handover has begun.");
}

/** @param {Context} context @param {string | null} shard Null for the nodes outside any. @param {boolean} mayHandOver */
function section(context, shard, mayHandOver) {
  const [title, slots] = [element("h2"), element("div")];
  const rows = nodeTable(shard === null ? "Nodes" : `Shard ${shard}`);
  const button = element("button", { hidden: true, onclick: () => shard !== null && handOver(context, shard) }, "Hand over");
  return {
    element: element("section", {}, title, slots, rows.element, button),
    /** @param {Member[]} nodes @param {Share[]} shares */
    update(nodes, shares) {
      const epoch = nodes[0]?.epoch ?? null;
      const share = shares.find(({ name }) => name === shard);
      fill(slots, share && describeShare(share, shares));
      const isLed = nodes.some(({ role }) => role === "leader");
      if (shard === null) fill(title, nodes.some(({ role }) => role === "follower") ? "By REPLICAOF" : "Nodes");
      else fill(title, "Shard ", nameText(shard), " ", epoch !== null && badge(`epoch ${epoch}`), " ", !isLed && badge("no leader", "bad"));
      button.hidden = !mayHandOver || !isLed || !nodes.some(({ role, insync }) => role === "follower" && insync);
      rows.update(nodes);
    },
  };
}

/** @param {Record<string, string>} info @param {Member[]} nodes @returns {[string, import("./dom.js").Child][]} */
function summarize(info, nodes) {
  const role = info.role === "slave" ? "Follower" : nodes.length > 1 || info.shard ? "Leader" : "Alone";
  if (!info.shard) return [["This node", role], ["Failover", nodes.length > 1 ? "By hand" : "None"]];
  const inSync = nodes.filter(({ shard, insync }) => shard === info.shard && insync).length;
  return [
    ["This node", role],
    ["In sync", `${inSync}, min ${info.min_in_sync_nodes}`],
    ["etcd", info.etcd_status === "up" ? "Up" : element("span", { class: "error" }, "Down")],
  ];
}

/** @param {Record<string, string>} info @param {Member[]} nodes */
function advise(info, nodes) {
  if (info.etcd_status === "down")
    return ["This is what the node last knew", info.etcd_trouble ? `: ${info.etcd_trouble}` : "."];
  if (info.shard) return info.role === "slave" && "The leader's console shows every follower's lag.";
  return nodes.length > 1
    ? ["Writes do not wait for followers. ", element("code", {}, "REPLICAOF NO ONE"), " promotes one."]
    : ["To survive the loss of a node, start three with ", element("code", {}, "--etcd"), " and ", element("code", {}, "--cluster-name"), "."];
}

/** @param {HTMLElement} root @param {Context} context */
export async function open(root, context) {
  const [about, advice] = [element("span", { class: "muted" }), element("p", { class: "muted name" })];
  const [summary, shards] = [element("dl", { class: "figures" }), element("div")];
  root.classList.add("cluster");
  root.append(element("div", { class: "title" }, element("h1", {}, "Cluster"), about), summary, advice, shards);
  const mayHandOver = await context.may(["SENTINEL", "FAILOVER", "any"]);
  /** @type {Map<string | null, ReturnType<typeof section>>} */
  let sections = new Map();
  context.every(1000, async () => {
    /** @type {[Member[], Record<string, string>]} */
    const [nodes, info] = await Promise.all([context.command(["WEIR.NODES"]), readInfo(context, "replication", "cluster")]);
    /** @type {Share[]} */
    const shares = info.cluster_enabled === "1" ? await context.command(["WEIR.SHARDS"]) : [];
    fill(about, info.cluster_name && nameText(info.cluster_name));
    fill(summary, figures(summarize(info, nodes)), shares.length > 0 && figures([["Slots", summarizeShares(shares)]]));
    fill(advice, advise(info, nodes));
    const names = [...new Set([...nodes.map(({ shard }) => shard), ...shares.map(({ name }) => name)])].sort((one, other) =>
      (one === null || other === null ? (one === null ? 1 : -1) : one.localeCompare(other)));
    if (names.length !== sections.size || names.some((name) => !sections.has(name))) {
      sections = new Map(names.map((name) => [name, section(context, name, mayHandOver)]));
      shards.replaceChildren(...[...sections.values()].map((each) => each.element));
    }
    for (const [name, each] of sections) each.update(nodes.filter(({ shard }) => shard === name), shares);
  });
}
