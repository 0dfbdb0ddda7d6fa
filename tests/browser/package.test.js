// What `npm pack` makes of gateway/client, as an application meets it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { fileURLToPath } from "node:url";
import { place, startRig } from "./rig.js";

const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const run = (cwd, program, ...words) => execFileSync(program, words, { cwd, encoding: "utf8" });

const APPLICATION = `
import { Weir, toText, type Entry, type Options } from "weir-client";

export async function roundTrip(url: string, options: Options): Promise<string> {
  const weir = new Weir(url, options);
  const id: string = await weir.add("orders", { item: "tea" });
  const [entry]: Entry[] = await weir.history("orders");
  // @ts-expect-error A payload is text or bytes.
  await weir.publish("news", 5).catch(() => {});
  weir.close();
  return entry.id === id ? toText(entry.fields.item) : "another entry";
}`;

test("the package installs, type-checks and runs", async (context) => {
  const { folder } = place;
  run(inProject("gateway/client"), "npm", "pack", "--silent", "--pack-destination", folder);
  const version = /^project\(weir VERSION (\S+)/m.exec(readFileSync(inProject("CMakeLists.txt"), "utf8"))[1];
  writeFileSync(join(folder, "package.json"), '{"type":"module"}');
  writeFileSync(join(folder, "application.ts"), APPLICATION);
  run(folder, "npm", "install", "--offline", "--no-audit", "--no-fund", `./weir-client-${version}.tgz`);
  // Without the DOM's types, which a Node application does not have.
  run(folder, inProject("node_modules/.bin/tsc"), "--strict", "--module", "nodenext", "--lib", "es2022",
    "--typeRoots", inProject("node_modules/@types"), "--types", "node", "application.ts");

  const rig = await startRig(context);
  const { roundTrip } = await import(join(folder, "application.js"));
  assert.equal(await roundTrip(rig.proxy.url, { WebSocket: (await import("ws")).WebSocket }), "tea");
});
