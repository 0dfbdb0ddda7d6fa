// Pages in Chromium while a shard loses its leader. Run by test_failover.py.
/* global window, EventSource */
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import test from "node:test";
import { WebSocket } from "ws";
import { Weir } from "../../gateway/client/weir.js";
import { launchChromium, newPage } from "./chromium.js";
import { place, until } from "./rig.js";

const urlOf = (port) => `http://127.0.0.1:${port}`;
const urls = place.httpPorts.map(urlOf);

/** An EventSource has one URL, so it needs a balancer. This one tries each node in turn. */
async function startBalancer(context) {
  let accepted = 0;
  const balancer = net.createServer((near) => {
    const far = net.connect(place.httpPorts[accepted++ % urls.length], "127.0.0.1");
    near.on("error", () => far.destroy()).pipe(far).on("error", () => near.destroy()).pipe(near);
  });
  await once(balancer.listen(0, "127.0.0.1"), "listening");
  context.after(() => balancer.close());
  return urlOf(balancer.address().port);
}

test("followers and a consumer carry on at another node", async (context) => {
  const browser = await launchChromium();
  context.after(() => browser.close());
  const page = await newPage(browser, { bypassCSP: true });
  await page.goto(`${urls[2]}/healthz`);
  await page.evaluate(async ([urls, balanced]) => {
    const { Weir } = await import("/weir.js");
    const seen = (window.seen = { socket: [], source: [], jobs: [], errors: [] });
    const onError = (error) => seen.errors.push(error.message);
    await new Weir(urls, { onError }).follow("s", (entry) => seen.socket.push(entry.id));
    await new Weir(urls[1], { onError }).consume("s", "g", (job) => {
      seen.jobs.push(job.id);
      job.ack().catch(() => {}); // it then comes again
    }, { credit: 10 });
    const source = new EventSource(`${balanced}/sse?stream=s`);
    source.addEventListener("entry", (event) => seen.source.push(JSON.parse(event.data).sid));
    source.addEventListener("gap", (event) => seen.errors.push(event.data));
    await new Promise((resolve) => source.addEventListener("live", resolve));
  }, [urls, await startBalancer(context)]);

  const writer = new Weir(urls[2], { WebSocket });
  context.after(() => writer.close());
  const [acknowledged, failures] = [[], []];
  const add = () => writer.add("s", { a: "b" }).then((id) => acknowledged.push(id), (error) => failures.push(error.code));
  const addMany = () => Promise.all(Array.from({ length: 100 }, add));
  await addMany();
  const inFlight = addMany();
  await until(() => acknowledged.length > 100, "more writes are under way");
  process.kill(place.leaderPid, "SIGKILL");
  await inFlight;
  while (acknowledged.length < 300) await addMany();

  const stored = (await writer.history("s", { count: 1000 })).map((entry) => entry.id);
  assert.deepEqual(stored.filter((id) => acknowledged.includes(id)), acknowledged);
  assert.ok(stored.length - acknowledged.length <= failures.filter((code) => code === "UNKNOWN").length);
  let seen;
  await until(async () => {
    seen = await page.evaluate(() => window.seen);
    return [seen.socket, seen.source, seen.jobs].every((ids) => new Set(ids).size >= stored.length);
  }, "all have every entry");
  seen.jobs = stored.filter((id) => seen.jobs.includes(id));
  assert.deepEqual(seen, { socket: stored, source: stored, jobs: stored, errors: [] });
});
