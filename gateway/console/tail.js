// The latest messages of the channels that match a pattern. It has a connection of its own, so that
// a flood delays nothing else on the page.
import { badge, element, fill, nameText } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { payload } from "./payload.js";
import { moment } from "./queue_parts.js";

/**
 * @typedef {import("/weir.js").Message & {atMs: number, isCut: boolean}} Arrival
 * @typedef {{missed: number} | {gap: string}} Loss
 */

const ROWS_MAX = 100;
const KEPT_LENGTH = 64 * 1024;
const DRAW_MS = 250;
/** The server drops only at its output limit, which can be minutes of messages. */
const BEHIND_MAX_MS = 3000;

/** @param {Arrival | Loss} item */
function row(item) {
  if ("gap" in item) return element("li", { class: "loss" }, item.gap);
  if ("missed" in item) return element("li", { class: "loss" }, `${formatCount(item.missed, "message")} missed: this page read too slowly.`);
  return element("li", {}, element("div", {}, element("span", { class: "muted" }, moment(item.atMs)), " ", nameText(item.channel)),
    element("div", {}, payload(item.data), item.isCut && badge("only the start was kept")));
}

/** @param {import("./view.js").Context} context */
export function tail(context) {
  /** @type {import("/weir.js").Weir | undefined} */
  let weir;
  /** Not yet drawn, oldest first. @type {(Arrival | Loss)[]} */
  let waiting = [];
  let counts = { received: 0, skipped: 0, missed: 0, gaps: 0 };
  let [isPaused, isLive] = [false, false];
  /** @type {number | undefined} */
  let pingedMs;
  /** @type {string | Uint8Array} */
  let pattern = "";

  const input = element("input", { value: "*", required: true, autocapitalize: "none", spellcheck: "false" });
  const pause = element("button", { type: "button", hidden: true, onclick: () => setPaused(!isPaused) }, "Pause");
  const stopper = element("button", { type: "button", hidden: true, onclick: () => stop() }, "Stop");
  const [status, problem] = [element("p", { class: "muted" }), element("p", { class: "error", role: "alert" })];
  const list = element("ol", { class: "tail card", "aria-label": "Messages", tabindex: 0, hidden: true });
  // Whoever opens a payload wants it to hold still.
  list.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && setPaused(true));

  /** @param {boolean} wanted */
  function setPaused(wanted) {
    isPaused = wanted;
    fill(pause, isPaused ? "Resume" : "Pause");
    draw();
  }

  /** @param {Arrival | Loss} item */
  function add(item) {
    if (waiting.push(item) > ROWS_MAX && "data" in (waiting.shift() ?? {})) counts.skipped++;
  }

  /** @param {import("/weir.js").Message} message */
  function receive({ channel, data }) {
    const isCut = data.length > KEPT_LENGTH;
    counts.received++;
    // A slice of a string would keep the whole alive.
    add({ channel, data: isCut ? structuredClone(data.slice(0, KEPT_LENGTH)) : data, isCut, atMs: Date.now() });
  }

  /** @param {string} gap */
  function noteGap(gap) {
    counts.gaps++;
    add({ gap });
  }

  function draw() {
    if (!isPaused && waiting.length) {
      list.prepend(...waiting.reverse().map(row));
      while (list.children.length > ROWS_MAX) list.lastElementChild?.remove();
      [waiting, list.hidden] = [[], false];
    }
    if (pattern === "") return;
    const state = !weir ? badge("stopped") : isPaused ? badge("paused", "warn") : isLive ? badge("live", "good") : badge("connecting", "warn");
    fill(status, state, " ", nameText(pattern), ": ", [
      `${formatNumber(counts.received)} received`,
      counts.skipped && `${formatNumber(counts.skipped)} not shown`,
      counts.missed && `${formatNumber(counts.missed)} missed`,
      counts.gaps && `${formatCount(counts.gaps, "gap")} of unknown size`,
    ].filter(Boolean).join(", "));
  }

  /** @param {Error} [cause] */
  function stop(cause) {
    weir?.close();
    weir = undefined;
    if (document.activeElement === stopper) input.focus();
    pause.hidden = stopper.hidden = true;
    fill(problem, cause?.message);
    setPaused(false);
  }

  function connect() {
    weir?.close();
    [isLive, pingedMs] = [false, undefined];
    let isSubscribed = false;
    const own = (weir = context.connect({
      slow: "drop",
      onMissed(missed) {
        counts.missed += missed;
        add({ missed });
      },
      onState(state) {
        if (state === "connecting" && isLive) noteGap("The connection was lost. Messages sent meanwhile are missing here.");
        isLive = state === "open" && isSubscribed;
      },
    }));
    const onEnd = (/** @type {Error} */ error) => weir === own && stop(error);
    own.subscribe({ pattern }, receive, { onEnd }).then(() => (isLive = isSubscribed = true), onEnd);
  }

  /** A ping's answer queues behind the messages, so its delay is how old they are. */
  function keepUp() {
    const own = weir;
    if (!own || !isLive) return void (pingedMs = undefined);
    if (pingedMs === undefined) {
      pingedMs = performance.now();
      const settle = () => weir === own && (pingedMs = undefined);
      own.ping().then(settle, settle);
    } else if (performance.now() - pingedMs > BEHIND_MAX_MS) {
      noteGap("This page fell behind and skipped to the present. Messages are missing here.");
      connect();
    }
  }

  /** @param {string | Uint8Array} wanted */
  function start(wanted) {
    [pattern, waiting, counts] = [wanted, [], { received: 0, skipped: 0, missed: 0, gaps: 0 }];
    list.replaceChildren();
    problem.replaceChildren();
    list.hidden = true;
    pause.hidden = stopper.hidden = false;
    connect();
    setPaused(false);
  }

  const timers = [setInterval(() => document.hidden || draw(), DRAW_MS), setInterval(keepUp, BEHIND_MAX_MS / 3)];
  context.signal.addEventListener("abort", () => timers.forEach(clearInterval));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    start(input.value);
  };
  return {
    element: element("section", { "aria-label": "Live tail" },
      element("h2", {}, "Live tail"),
      element("form", { class: "toolbar", onsubmit },
        element("label", { class: "grow" }, "Pattern", input), element("button", { class: "primary" }, "Tail"), pause, stopper),
      problem, status, list),
    /** @param {string | Uint8Array} wanted */
    start(wanted) {
      input.value = typeof wanted === "string" ? wanted : "";
      start(wanted);
      pause.focus();
    },
  };
}
