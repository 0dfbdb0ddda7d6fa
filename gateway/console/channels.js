// The Channels view: who listens, what is being said, and a way to say something.
import { badge, element, fill, nameText, table, toast } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { exactGlob, identity, POLL_MS, searchBox, shownOf } from "./names.js";
import { tail } from "./tail.js";

/** @typedef {import("./view.js").Context} Context */

/** @param {Context} context */
function publishForm(context) {
  const channel = element("input", { required: true, autocapitalize: "none", spellcheck: "false" });
  const message = element("textarea", { rows: 3, spellcheck: "false" });
  const button = element("button", { class: "primary" }, "Publish");
  const refusal = element("span", { class: "muted", hidden: true }, " You may not publish to this channel.");
  // Rights go by channel, so they are asked for each.
  async function checkRight() {
    const asked = channel.value;
    const isAllowed = await context.may(["PUBLISH", asked, ""]);
    if (asked === channel.value) [button.disabled, refusal.hidden] = [!isAllowed, isAllowed || !asked];
  }
  channel.addEventListener("input", () => checkRight().catch(() => (button.disabled = false)));
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const deliveries = await context.weir.publish(channel.value, message.value);
    toast(deliveries ? `Published to ${formatCount(deliveries, "subscriber")}.` : "Published, but nobody is subscribed.");
  }
  return element("section", {}, element("h2", {}, "Publish"),
    element("form", { class: "card publish", "aria-label": "Publish", onsubmit },
      element("label", {}, "Channel", channel), element("label", {}, "Message", message),
      element("div", {}, button, refusal)));
}

/** @param {HTMLElement} root @param {Context} context */
export function open(root, context) {
  const live = tail(context);
  const search = searchBox(() => poll());
  const rows = table({
    label: "Channels",
    empty: "No subscribed channels.",
    key: (/** @type {any} */ { kind, name }) => identity(kind, name),
    columns: [
      { title: "Name", cell: ({ name, kind }) => [nameText(name), " ", kind !== "channel" && badge(kind)] },
      { title: "Subscribers", cell: ({ subscribers }) => formatNumber(subscribers), numeric: true },
      {
        title: "Action",
        numeric: true,
        // No pattern matches a shard channel.
        cell: ({ name, kind }) => kind !== "shard" &&
          element("button", { onclick: () => live.start(kind === "pattern" ? name : exactGlob(name)) }, "Tail"),
      },
    ],
  });
  const count = element("span", { class: "muted" });
  const side = element("div", {}, live.element, publishForm(context));
  root.classList.add("channels");
  root.append(element("h1", {}, "Channels"), element("div", { class: "columns" }, side,
    element("section", {}, element("h2", {}, "Subscriptions ", count), element("div", { class: "toolbar" }, search.element), rows.element)));
  const poll = context.every(POLL_MS, async () => {
    const { total, channels } = await context.command(["WEIR.CHANNELS", ...search.options()]);
    rows.update(channels);
    fill(count, shownOf(channels.length, total));
  });
}
