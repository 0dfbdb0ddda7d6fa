// What a view is given. A view is a module that exports `open(root, context, params)`.
import { element, fill } from "./dom.js";
import { isConnectionError } from "./session.js";

/**
 * @typedef {import("./session.js").Session} Session
 * @typedef {import("./routes.js").Params} Params
 * @typedef {{open: (root: HTMLElement, context: Context, params: Params) => unknown}} View
 */

/**
 * @typedef {object} Context
 * @property {Session["weir"]} weir
 * @property {Session["connect"]} connect Another connection, which closes with the view.
 * @property {Session["command"]} command
 * @property {Session["may"]} may
 * @property {(ms: number, poll: () => unknown) => () => void} every Polls at once, and again `ms`
 *   after each poll ends, while the view is open, the tab visible and the connection up. Polls never
 *   overlap, and an error is shown above the view until one succeeds. Returns a function that polls now.
 * @property {boolean} isAnonymous Nobody has had to sign in.
 * @property {AbortSignal} signal Aborted when the view closes.
 */

/**
 * @param {Session} session @param {AbortSignal} signal @param {(error?: Error) => void} report
 * @param {number} ms @param {() => unknown} poll
 */
function repeat(session, signal, report, ms, poll) {
  let [isRunning, isDue] = [false, false];
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  async function run() {
    clearTimeout(timer);
    if (signal.aborted || document.hidden || session.state !== "open") return;
    isDue = isRunning;
    if (isRunning) return;
    isRunning = true;
    try {
      await poll();
      report();
    } catch (/** @type {any} */ error) {
      const isStillCounting = error.code === "TRYAGAIN";
      if (!isConnectionError(error) && !isStillCounting) report(error);
    }
    isRunning = false;
    timer = setTimeout(run, isDue ? 0 : ms);
  }
  document.addEventListener("visibilitychange", run, { signal });
  session.addEventListener("change", run, { signal });
  queueMicrotask(run); // so that `poll` may use what the caller declares next
  return () => void run();
}

/**
 * @param {HTMLElement} parent @param {View} view @param {Params} params
 * @param {Session} session @param {AbortSignal} signal
 */
export async function openView(parent, view, params, session, signal) {
  const [banner, root] = [element("p", { class: "problem error", role: "alert" }), element("div")];
  parent.replaceChildren(banner, root);
  /** @type {Map<unknown, string | undefined>} */
  const problems = new Map();
  const reporter = (/** @type {unknown} */ source) => (/** @type {Error | undefined} */ error) => {
    problems.set(source, error?.message);
    fill(banner, [...problems.values()].find(Boolean));
  };
  /** @type {Context} */
  const context = {
    signal,
    weir: session.weir,
    isAnonymous: session.isAnonymous,
    command: (args, options) => session.command(args, options),
    may: (args) => session.may(args),
    every: (ms, poll) => repeat(session, signal, reporter(poll), ms, poll),
    connect(options) {
      signal.throwIfAborted();
      const weir = session.connect(options);
      signal.addEventListener("abort", () => weir.close());
      return weir;
    },
  };
  try {
    await view.open(root, context, params);
  } catch (/** @type {any} */ error) {
    if (!isConnectionError(error)) return reporter(view)(error);
    session.addEventListener("change", () => dispatchEvent(new Event("hashchange")), { signal, once: true });
  }
}
