// The Clients view: who is connected, what they wait on and how far behind they are.
import { toText } from "/weir.js";
import { badge, confirmAction, element, figures, fill, nameText, table, toast } from "./dom.js";
import { formatBytes, formatCount, formatDuration, formatNumber } from "./format.js";
import { readInfo } from "./info.js";
import { decodeName, queueRoute } from "./routes.js";

/**
 * @typedef {Record<string, string>} Client The fields of a line of CLIENT LIST.
 * @typedef {import("./view.js").Context} Context
 */

const PAGE_ROWS = 50;
const TYPING_PAUSE_MS = 200;
/** @type {Record<string, string[]>} */
const KINDS = { All: [], Waiting: ["FLAGS", "b"], Subscribers: ["TYPE", "pubsub"] };
/** @type {Record<string, string>} */
const TRANSPORTS = { resp: "Redis", websocket: "WebSocket", http: "HTTP" };

/** @param {string} text @returns {Client[]} */
function parseClients(text) {
  return text.split("\n").filter(Boolean).map((line) =>
    Object.fromEntries(Array.from(line.matchAll(/([\w-]+)=([^ ]*)/g), ([, name, value]) => [name, value])));
}

/** @param {import("./dom.js").Child[]} children */
function detail(...children) {
  return element("div", { class: "muted" }, children);
}

/** @param {Client} client */
function awaited(client) {
  const names = client["wait-keys"].split(",").map(decodeName);
  const type = client["wait-group"] || client.cmd === "xread" ? "stream" : "list";
  const isSortedSet = client.cmd.startsWith("bz"); // which has no view
  const unnamed = Number(client["wait-key-count"]) - names.length;
  return element("div", {},
    "Waits on ",
    names.flatMap((name, at) => [at > 0 && ", ",
      isSortedSet ? nameText(name) : element("a", { href: queueRoute(type, Number(client.db), name) }, nameText(name))]),
    unnamed > 0 && ` and ${formatNumber(unnamed)} more`,
    client["wait-group"] && [" in group ", nameText(decodeName(client["wait-group"]))]);
}

/** @param {Client} client */
function activity(client) {
  const counts = { channel: Number(client.sub) + Number(client.ssub), pattern: Number(client.psub), stream: Number(client.follows) };
  const topics = Object.entries(counts).filter(([, count]) => count).map(([kind, count]) => formatCount(count, kind));
  const parts = [
    client["wait-key-count"] !== "0" && awaited(client),
    topics.length > 0 && element("div", {}, `Listens to ${topics.join(", ")}`),
    client.flags.includes("O") && element("div", {}, "Monitors every command"),
    client.flags.includes("x") && element("div", {}, "In a transaction"),
  ];
  if (parts.some(Boolean)) return parts;
  return detail(client.cmd === "NULL" ? "Nothing yet" : `Last ran ${client.cmd.replace("|", " ").toUpperCase()}`);
}

/** @param {Client} client */
function arrears(client) {
  const [bytes, ms, dropped] = [client.backlog, client["behind-ms"], client.dropped].map(Number);
  return [
    bytes && ms ? [badge(formatBytes(bytes), "warn"), detail(`for ${formatDuration(ms)}`)] : detail("–"),
    dropped > 0 && detail(`${formatNumber(dropped)} dropped`),
  ].flat();
}

/** @param {string | number} seconds */
function formatSeconds(seconds) {
  return Number(seconds) ? formatDuration(Number(seconds) * 1000) : "0 s";
}

/** @type {import("./dom.js").Column<Client>[]} */
const COLUMNS = [
  { title: "Id", numeric: true, optional: true, cell: ({ id }) => id },
  { title: "Client", cell: ({ name, addr }) => (name ? [nameText(name), detail(nameText(addr))] : nameText(addr)) },
  { title: "User", optional: true, cell: ({ user }) => nameText(decodeName(user)) },
  {
    title: "Through",
    optional: true,
    cell: (client) => [TRANSPORTS[client.transport], client.tls === "1" && " over TLS",
      client["lib-name"] && detail(nameText(`${client["lib-name"]} ${client["lib-ver"]}`.trim()))],
  },
  { title: "Doing", cell: activity },
  { title: "Behind", numeric: true, cell: arrears },
  { title: "Idle", numeric: true, optional: true, cell: ({ idle }) => formatSeconds(idle) },
  { title: "Connected", numeric: true, optional: true, cell: ({ age }) => formatSeconds(age) },
];

/** @param {Context} context @param {Client} client */
async function disconnect({ command }, { id, name, addr }) {
  const body = ["The connection of ", name && nameText(name), name && " at ", nameText(addr),
    " ends, and messages that it has not yet been sent are dropped. It may connect again."];
  if (!(await confirmAction({ title: `Disconnect client ${id}?`, body, action: "Disconnect" }))) return;
  // After a restart the id alone could be somebody else's.
  const count = await command(["CLIENT", "KILL", "ID", id, "ADDR", addr, "SKIPME", "no"]);
  toast(count ? `Disconnected client ${id}.` : `Client ${id} had already gone.`);
}

/** @param {string[]} choices */
function select(choices) {
  return element("select", {}, choices.map((choice) => element("option", {}, choice)));
}

/** @param {HTMLElement} root @param {Context} context @param {import("./routes.js").Params} params */
export async function open(root, context, { query }) {
  /** @type {import("./dom.js").Column<Client>} */
  const action = {
    title: "Action",
    cell: (client) => element("button", {
      "class": "danger", "aria-label": `Disconnect client ${client.id}`,
      "onclick": () => disconnect(context, client).then(refresh),
    }, "Disconnect"),
  };
  const columns = (await context.may(["CLIENT", "KILL", "ID", 1])) ? [...COLUMNS, action] : COLUMNS;
  const only = query.get("id");
  const list = table({
    label: "Clients", columns, key: ({ id, addr }) => `${id} ${addr}`,
    empty: only ? "This client has gone." : "No client matches.",
  });
  const totals = element("dl", { class: "figures" });
  const search = element("input", { type: "search", value: query.get("match") ?? "", placeholder: "Name, address, user or key" });
  const [kind, order] = [select(Object.keys(KINDS)), select(["Furthest behind", "Oldest first"])];

  /** The last id of each page before this one. @type {string[]} */
  let trail = [];
  /** The same of this page, if another follows. @type {string | undefined} */
  let lastId;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let typing;
  const turnTo = (/** @type {string[]} */ pages) => {
    [trail, lastId] = [pages, undefined];
    refresh();
  };
  const previous = element("button", { onclick: () => turnTo(trail.slice(0, -1)) }, "Previous");
  const next = element("button", { onclick: () => lastId && turnTo([...trail, lastId]) }, "Next");
  const place = element("span", { class: "muted" });
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(turnTo, TYPING_PAUSE_MS, []);
  };
  kind.onchange = order.onchange = () => turnTo([]);

  root.classList.add("clients");
  root.append(element("h1", {}, "Clients"), totals,
    only ? element("p", {}, element("a", { href: "#/clients" }, "Show all clients")) : element("div", { class: "toolbar" },
      element("label", { class: "grow" }, "Search", search), element("label", {}, "Show", kind), element("label", {}, "Order", order)),
    list.element, element("div", { class: "toolbar pager" }, previous, next, place));

  const refresh = context.every(2000, async () => {
    const [asked, isPaged, match] = [trail, order.selectedIndex === 1, search.value.trim()];
    const found = parseClients(toText(await context.command(["CLIENT", "LIST", ...KINDS[kind.value],
      ...(only ? ["ID", only] : []), ...(match ? ["MATCH", match] : []),
      ...(isPaged ? ["AFTER", trail.at(-1) ?? 0, "COUNT"] : ["TOP"]), PAGE_ROWS + 1])));
    if (asked !== trail) return;
    list.update(found.slice(0, PAGE_ROWS));
    lastId = found[PAGE_ROWS] && found[PAGE_ROWS - 1].id;
    // Not `disabled`, which would take the focus from a button that reaches the last page.
    [previous.ariaDisabled, next.ariaDisabled] = [String(!trail.length), String(!lastId)];
    previous.hidden = next.hidden = !isPaged;
    fill(place, isPaged ? `Page ${trail.length + 1}` : lastId && `These are the first ${PAGE_ROWS}. Search, or order by age to page through all.`);
  });
  context.every(2000, async () => {
    const info = await readInfo(context, "clients");
    const count = (/** @type {string} */ name) => formatNumber(Number(info[name]));
    fill(totals, figures([["Connected", count("connected_clients")], ["Waiting", count("blocked_clients")], ["Subscribers", count("pubsub_clients")]]));
  });
}
