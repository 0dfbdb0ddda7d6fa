// A card with the present value of some series, over a chart of their last minutes.
import { element, fill } from "./dom.js";

/**
 * @typedef {Record<string, number>} Sample One second of WEIR.HISTORY.
 * @typedef {object} Plot
 * @property {string} title
 * @property {{field: string, label?: string}[]} series
 * @property {(value: number) => string} format
 * @property {(value: number) => string} [formatAxis]
 * @property {boolean} [isBytes]
 * @property {number} lowestTop The axis reaches at least this, so that a quiet chart has round ticks.
 */

const { Dygraph } = /** @type {any} */ (window);
// Its legend is left out: that sets inline styles, which the page's policy forbids.
Dygraph.PLUGINS = [Dygraph.Plugins.Axes, Dygraph.Plugins.Grid];

const COLOURS = ["accent", "second"];
const SHORTEST_SPAN_MS = 60_000;

/** @param {Date | number} time @param {boolean} hasSeconds */
function formatClock(time, hasSeconds) {
  return new Date(time).toLocaleTimeString("en", { hourCycle: "h23", timeStyle: hasSeconds ? "medium" : "short" });
}

/** A canvas cannot use the style sheet's variables. */
function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
  return { colors: COLOURS.map(colour), gridLineColor: colour("line"), axisLineColor: colour("line") };
}

/** @param {Plot} plot @param {AbortSignal} signal */
export function chart({ title, series, format, formatAxis = format, isBytes = false, lowestTop }, signal) {
  const [clock, values] = [element("span", { class: "muted" }), element("p", { class: "values" })];
  const canvas = element("div", { class: "plot", role: "img", "aria-label": `${title} in the last minutes` });
  /** @type {Sample[]} */
  let samples = [];
  /** @type {Sample | undefined} */
  let pointed;
  /** @type {any} */
  let graph;

  /** @param {Sample | undefined} sample Under the pointer. */
  function showValues(sample) {
    pointed = sample;
    const shown = sample ?? samples.at(-1);
    fill(clock, sample && formatClock(sample.time, true));
    fill(values, series.map(({ field, label }, at) => element("span", {},
      element("strong", {}, shown ? format(shown[field]) : "–"),
      label && element("span", { class: series.length > 1 ? `key ${COLOURS[at]}` : "muted" }, ` ${label}`))));
  }

  const options = {
    labels: ["time", ...series.map(({ field }) => field)],
    fillGraph: true,
    fillAlpha: 0.08,
    strokeWidth: 1.5,
    labelsKMG2: isBytes,
    axisLabelFontSize: 11,
    interactionModel: {}, // dragging would keep a phone from scrolling
    axes: {
      x: { drawGrid: false, pixelsPerLabel: 60, axisLabelFormatter: (/** @type {Date} */ time) => formatClock(time, time.getSeconds() > 0) },
      y: { pixelsPerLabel: 28, axisLabelWidth: 52, axisLabelFormatter: (/** @type {number} */ value) => formatAxis(value) },
    },
    highlightCallback: (/** @type {Event} */ _, /** @type {number} */ time) => showValues(samples.find((each) => each.time === time)),
    unhighlightCallback: () => showValues(undefined),
  };
  signal.addEventListener("abort", () => graph?.destroy());
  showValues(undefined);

  return {
    element: element("section", { class: "card chart", "aria-label": title }, element("h2", {}, title, clock), values, canvas),
    /** @param {Sample[]} latest */
    update(latest) {
      samples = latest;
      showValues(pointed);
      if (!samples.length || signal.aborted) return;
      const rows = samples.map((sample) => series.map(({ field }) => sample[field]));
      const file = rows.map((row, at) => [new Date(samples[at].time), ...row]);
      const end = samples[samples.length - 1].time;
      const frame = {
        ...readTheme(),
        dateWindow: [Math.min(samples[0].time, end - SHORTEST_SPAN_MS), end],
        valueRange: [0, Math.max(lowestTop, ...rows.flat()) * 1.15],
      };
      if (graph) graph.updateOptions({ file, ...frame });
      else graph = new Dygraph(canvas, file, { ...options, ...frame });
    },
  };
}
