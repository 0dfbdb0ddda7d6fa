// How long each view of the console takes to open on a large server, and what it costs that server.
// Fails if a view misses its goal.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Redis } from "ioredis";
import { launchChromium, newPage } from "../browser/chromium.js";
import { cpuNs, freePort, withServer } from "./server.js";

const DEFAULTS = { weir: "build/weir", dir: "build", keys: "100000", clients: "9000", seconds: "20" };
const GOAL = { openMs: 1000, corePercent: 2 };
/** Each has opened once all of these are on the page. */
const VIEWS = {
  "overview": [".plot canvas", ".attention .badge"],
  "channels": ["tbody tr"],
  "queues": ["tbody tr"],
  "clients": ["tbody tr"],
  "clients?match=worker-0+": ["tbody tr"], // which has to look at every client
};

const { values } = parseArgs({
  options: Object.fromEntries(Object.keys(DEFAULTS).map((name) => [name, { type: "string" }])),
});
const options = { ...DEFAULTS, ...values };
const [keys, clients, seconds] = ["keys", "clients", "seconds"].map((name) => {
  assert.match(options[name], /^[1-9]\d*$/, `--${name} takes a whole number above 0`);
  return Number(options[name]);
});

/** A tenth are streams with a group, and the rest lists. */
async function addKeys(connection) {
  const redis = new Redis(connection);
  for (let first = 0; first < keys; first += 5000) {
    const calls = [];
    for (let n = first; n < Math.min(first + 5000, keys); n++) {
      if (n % 10) calls.push(redis.rpush(`queue:${n}`, ...Array(1 + (n % 7)).fill("job")));
      else calls.push(redis.xadd(`stream:${n}`, "*", "n", n), redis.xgroup("CREATE", `stream:${n}`, "workers", 0));
    }
    await Promise.all(calls);
  }
  redis.disconnect();
}

/** Half subscribe, and half wait for a job. */
async function addClients({ host, port }) {
  const sockets = [];
  for (let n = 0; n < clients; n++) {
    const socket = connect(port, host);
    socket.write(`CLIENT SETNAME worker-${n}\r\n${n % 2 ? `SUBSCRIBE room.${n}` : `BRPOP idle:${n % 100} 0`}\r\n`);
    await once(socket, "data");
    sockets.push(socket);
  }
  return sockets;
}

async function corePercent(pid) {
  const [before, began] = [cpuNs(pid), performance.now()];
  await setTimeout(seconds * 1000);
  return (cpuNs(pid) - before) / (performance.now() - began) / 1e4;
}

/** In a new page with an empty cache, from the start of navigation. The CPU time includes the opening. */
async function measure(browser, url, selectors, pid) {
  const page = await newPage(browser);
  const percent = corePercent(pid);
  await page.goto(url, { waitUntil: "commit" });
  const opened = await page.waitForFunction((all) => all.every((each) => document.querySelector(each)) && performance.now(), selectors);
  const result = { openMs: await opened.jsonValue(), percent: await percent };
  assert.deepEqual([...page.complaints, ...(await page.locator(".problem:not(:empty)").allTextContents())], []);
  await page.close();
  return result;
}

const httpPort = await freePort();
await withServer([options.weir, "--http-port", httpPort], options.dir, async (pid, connection) => {
  await addKeys(connection);
  const sockets = await addClients(connection);
  const browser = await launchChromium();
  const results = [];
  for (const [view, selectors] of Object.entries(VIEWS))
    results.push({ view, ...(await measure(browser, `http://127.0.0.1:${httpPort}/#/${view}`, selectors, pid)) });
  const closed = await corePercent(pid); // last, so that the work left by loading cannot flatter the console
  console.log(`${keys} keys and ${clients} clients. With the console closed, weir uses ${closed.toFixed(2)}% of a core.\n`);
  console.log("| View | Opens in | Core while open | More than closed |\n| --- | --- | --- | --- |");
  for (const { view, openMs, percent } of results) {
    const isMissed = openMs > GOAL.openMs || percent - closed > GOAL.corePercent;
    console.log(`| ${view} | ${openMs.toFixed(0)} ms | ${percent.toFixed(2)}% | ${(percent - closed).toFixed(2)}% |${isMissed ? " missed" : ""}`);
    if (isMissed) process.exitCode = 1;
  }
  await browser.close();
  for (const socket of sockets) socket.destroy();
});
