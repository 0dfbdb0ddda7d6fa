import { toText } from "/weir.js";

/**
 * The fields of these sections of INFO.
 * @param {Pick<import("./view.js").Context, "command">} context @param {string[]} sections
 * @returns {Promise<Record<string, string>>}
 */
export async function readInfo({ command }, ...sections) {
  const text = toText(await command(["INFO", ...sections]));
  return Object.fromEntries(Array.from(text.matchAll(/^(\w+):(.*)$/gm), ([, name, value]) => [name, value]));
}
