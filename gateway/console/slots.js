// A shard's share of the hash slots, and the moves that change it.
import { element, nameText } from "./dom.js";
import { formatBytes, formatCount, formatNumber } from "./format.js";

/**
 * @typedef {object} Share A row of WEIR.SHARDS.
 * @property {string} name
 * @property {number} slots
 * @property {number} wanted
 * @property {number[]} ranges The first and the last slot of each.
 * @property {string | null} taker
 * @property {number | null} moving
 * @property {number | null} bytes
 * @property {string | null} trouble
 */

const SLOT_COUNT = 16384;

/** All slots from left to right, with the shard's marked. @param {Share} share */
function strip({ ranges }) {
  const pairs = ranges.flatMap((first, at) => (at % 2 ? [] : [[first, ranges[at + 1]]]));
  const label = `Slots: ${pairs.map(([first, last]) => `${first}–${last}`).join(", ") || "none"}`;
  return element("div", { class: "slots", role: "img", "aria-label": label, title: label }, pairs.map(([first, last]) => {
    const mark = element("span");
    mark.style.left = `${(100 * first) / SLOT_COUNT}%`;
    mark.style.width = `${(100 * (last - first + 1)) / SLOT_COUNT}%`;
    return mark;
  }));
}

/** @param {Share} share @param {Share[]} shares */
export function describeShare(share, shares) {
  const { name, slots, wanted, taker, moving, bytes, trouble } = share;
  const giver = shares.find((other) => other.taker === name);
  return [
    strip(share),
    element("p", {},
      element("strong", {}, formatCount(slots, "slot")), wanted !== slots && `, of a planned ${formatNumber(wanted)}`, ".",
      taker !== null && [` Sending ${formatNumber(moving)} to shard `, nameText(taker), `: ${formatBytes(bytes)} so far.`],
      giver && [` Receiving ${formatNumber(giver.moving)} from shard `, nameText(giver.name), "."],
      !slots && !wanted && [" ", element("code", {}, "weir cluster rebalance"), " gives it a share."]),
    trouble && element("p", { class: "error" }, nameText(trouble)),
  ];
}

/** @param {Share[]} shares */
export function summarizeShares(shares) {
  const sum = (/** @type {(share: Share) => number} */ count) => shares.reduce((total, share) => total + count(share), 0);
  const unowned = SLOT_COUNT - sum(({ slots }) => slots);
  if (unowned) return element("span", { class: "error" }, `${formatNumber(unowned)} unowned`);
  const due = sum(({ slots, wanted }) => Math.max(slots - wanted, 0));
  return due ? `${formatNumber(due)} to move` : "Settled";
}
