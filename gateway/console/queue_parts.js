// What the pages of lists and of streams share.
import { badge, element, nameText } from "./dom.js";
import { formatCompact, formatNumber } from "./format.js";
import { exactGlob, identity } from "./names.js";

/**
 * @typedef {import("./view.js").Context} Context
 * @typedef {import("./session.js").Arguments} Arguments
 * @typedef {{db: number, name: string | Uint8Array}} Place
 * @typedef {Place & {command: (...args: Arguments) => Promise<any>, context: Context}} Queue
 */

/** @param {number | undefined} perSecond */
export function growthText(perSecond) {
  if (perSecond === undefined) return "–";
  if (Math.abs(perSecond) < 0.05) return element("span", { class: "muted" }, "steady");
  return `${perSecond > 0 ? "+" : "−"}${formatCompact(Math.round(Math.abs(perSecond) * 10) / 10)}/s`;
}

/** A count of something that should not be. @param {number} count */
export function troubleCount(count) {
  return count ? badge(formatNumber(count), "bad") : formatNumber(count);
}

/** @param {number} unixMs */
export function moment(unixMs) {
  const date = new Date(unixMs);
  if (Number.isNaN(date.getTime())) return "in the far future";
  const isToday = date.toDateString() === new Date().toDateString();
  return element("time", { datetime: date.toISOString() },
    date.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" }));
}

/** The name, and its database unless that is the usual one. @param {Place} place */
export function placeText({ db, name }) {
  return element("span", {}, nameText(name), db > 0 && [" ", badge(`db ${db}`)]);
}

/** @param {Queue} queue @param {string} kind @param {Node[]} actions */
export function heading(queue, kind, ...actions) {
  return [
    element("a", { href: "#/queues" }, "All queues"),
    element("div", { class: "toolbar title" }, element("h1", { class: "grow" }, placeText(queue), " ", badge(kind)), actions),
  ];
}

/** @param {string} label @param {string[]} choices @param {() => unknown} onchange */
export function choice(label, choices, onchange) {
  return element("select", { "aria-label": label, onchange }, choices.map((each) => element("option", {}, each)));
}

/**
 * For a table that becomes a stack of cards at phone width, where its head is not shown.
 * @param {import("./dom.js").Column<any>[]} columns
 */
export function captioned(columns) {
  return columns.map((column, at) => (at === 0 ? column : {
    ...column,
    cell: (/** @type {unknown} */ row) => [element("span", { class: "caption" }, column.title), element("div", {}, column.cell(row))],
  }));
}

/** Its rows in the server's latest survey, which may be some seconds old. @param {Queue} queue */
export async function surveyed({ db, name, context }) {
  const survey = await context.command(["WEIR.QUEUES", "MATCH", exactGlob(name)]);
  const own = (/** @type {any[]} */ rows) => rows.find((row) => identity(row.db, row.name) === identity(db, name));
  return { list: own(survey.lists), stream: own(survey.streams), schedule: own(survey.schedules) };
}

/** Undefined if the user may not ask. @param {Promise<any>} reply */
export function ifAllowed(reply) {
  return reply.catch((error) => {
    if (error.code !== "NOPERM") throw error;
  });
}
