// Real pages in headless Chromium. Functions given to `evaluate` run in the page.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import test, { after } from "node:test";
import { launchChromium, newPage } from "./chromium.js";
import { SECRET, mint, place, startRig, until } from "./rig.js";

const browser = await launchChromium();
const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<p>An application"));
await once(site.listen(0, "127.0.0.1"), "listening");
const origin = (host) => `http://${host}:${site.address().port}`;
after(() => browser.close().then(() => site.close()));

async function open(context, url) {
  const page = await newPage(browser);
  context.after(() => page.close());
  await page.goto(url);
  return page;
}

/** A page whose `seen` has what the client gives it of stream s. */
async function openFollower(context, rig, tokens) {
  const page = await open(context, origin("127.0.0.1"));
  await page.evaluate(async ([url, tokens]) => {
    const { Weir } = await import(`${url}/weir.js`);
    const [seen, states] = ([window.seen, window.states] = [[], []]);
    const token = tokens && (() => tokens.shift());
    const weir = new Weir(url, { token, retryMaxMs: 100, onState: (state) => states.push(state) });
    await weir.follow("s", (entry) => seen.push(entry.id), { onGap: (gap) => seen.push(gap.reason) });
  }, [rig.proxy.url, tokens]);
  return page;
}

async function openEventSource(context, rig) {
  const page = await open(context, origin("127.0.0.1"));
  await page.evaluate((url) => new Promise((resolve) => {
    const [source, seen] = [new EventSource(`${url}/sse?stream=s`), (window.seen = [])];
    source.addEventListener("entry", (event) => seen.push(JSON.parse(event.data).sid));
    source.addEventListener("gap", (event) => seen.push(JSON.parse(event.data).reason));
    source.addEventListener("live", resolve);
  }), rig.proxy.url);
  return page;
}

const seenBy = (page) => page.evaluate(() => window.seen);

for (const [name, openPage] of [["weir.js", openFollower], ["EventSource", openEventSource]]) {
  test(`${name}: every entry comes once and in order through cuts and crashes`, async (context) => {
    const rig = await startRig(context);
    const page = await openPage(context, rig);
    const ids = await rig.fillThroughFailures("s", async () => (await seenBy(page)).length);
    assert.deepEqual(await seenBy(page), ids);
  });

  test(`${name}: what was trimmed meanwhile is a gap`, async (context) => {
    const rig = await startRig(context);
    const page = await openPage(context, rig);
    rig.proxy.goOffline();
    const ids = await rig.fill("s", 3);
    await rig.redis.xtrim("s", "MAXLEN", 1);
    rig.proxy.isRefusing = false;
    await until(async () => (await seenBy(page)).length >= 2, "it has caught up");
    assert.deepEqual(await seenBy(page), ["trimmed", ids[2]]);
  });
}

test("a page outlives its first token on one connection", async (context) => {
  const rig = await startRig(context, "--jwt-secret", SECRET);
  const expiry = Date.now() + 7000; // with rounding, and the leeway
  const page = await openFollower(context, rig, [mint(5), mint(60)]);
  await until(() => Date.now() > expiry + 500, "the first token has expired");
  const ids = await rig.fill("s", 1);
  await until(async () => (await seenBy(page)).length > 0, "the entry has come");
  assert.deepEqual(await page.evaluate(() => [window.seen, window.states]), [ids, ["open"]]);
});

test("a page from a foreign origin can neither read nor write, and a listed one can", async (context) => {
  const rig = await startRig(context, "--http-origins", origin("listed.test"));
  const attempt = async (host) => (await open(context, origin(host))).evaluate((url) => {
    const opens = (source) => new Promise((resolve) => {
      source.onopen = source.onerror = (event) => resolve(event.type === "open");
    });
    return Promise.all([
      opens(new WebSocket(`${url.replace("http", "ws")}/ws`)),
      opens(new EventSource(`${url}/sse?channel=c`)),
      fetch(`${url}/queues/q`, { method: "POST", body: location.hostname }).then(({ ok }) => ok, () => false),
    ]);
  }, rig.proxy.url);
  assert.deepEqual(await attempt("foreign.test"), [false, false, false]);
  assert.deepEqual(await attempt("listed.test"), [true, true, true]);
  assert.deepEqual(await rig.redis.lrange("q", 0, -1), ["listed.test"]);
});

async function say(page, name, text) {
  await page.getByLabel("Your name").fill(name);
  await page.getByLabel("Message").fill(text);
  await page.getByLabel("Message").press("Enter");
}

async function messagesOn(page, count) {
  await page.locator("#messages li").nth(count - 1).waitFor();
  return page.locator("#messages li :is(bdi, p)").allTextContents();
}

test("the chat shows history and news, and markup stays text", async (context) => {
  const rig = await startRig(context);
  await until(() => rig.output.includes(`console is at http://localhost:${place.httpPort}/`), "start-up has named the address");
  await rig.redis.xadd("example:chat", "*", "name", "Ada", "text", "Hello");
  const ann = await open(context, `${rig.proxy.url}/chat`);
  const markup = ["<b>Ann</b>", "<img src=x onerror=alert(1)> &amp;"];
  await say(ann, ...markup);
  await messagesOn(ann, 2);
  const bob = await open(context, `${rig.proxy.url}/chat`);
  await say(bob, "", "Hi");
  for (const page of [ann, bob]) {
    assert.deepEqual(await messagesOn(page, 3), ["Ada", "Hello", ...markup, "Anonymous", "Hi"]);
    assert.equal(await page.locator("#messages :is(b, img)").count(), 0);
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).display), "flex");
    assert.deepEqual(page.complaints, []);
  }
});

for (const [setting, secret] of [["requirepass", SECRET], ["jwt-secret", mint(600)]])
  test(`with ${setting}, the chat asks its user to sign in`, async (context) => {
    const rig = await startRig(context, `--${setting}`, SECRET);
    const page = await open(context, `${rig.proxy.url}/chat`);
    for (const [refusal, attempt] of [["NOAUTH", mint(-60)], ["WRONGPASS", secret]]) {
      await page.getByText(refusal).waitFor();
      await page.getByLabel("Password or token").fill(attempt);
      await page.getByRole("button", { name: "Sign in" }).click();
    }
    await say(page, "Ann", "Open");
    assert.deepEqual(await messagesOn(page, 1), ["Ann", "Open"]);
  });
