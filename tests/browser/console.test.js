// The console's frame, its Overview and its Clients view.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import test from "node:test";
import { MARKUP, addViewer, answer, openConsole, signIn } from "./console_rig.js";
import { place, startRig, until } from "./rig.js";

const MEBIBYTE = "x".repeat(1 << 20);

const heading = (page, name) => page.getByRole("heading", { name, exact: true });
const rows = (page) => page.locator("tbody tr");
const row = (page, hasText) => rows(page).filter({ hasText });
const backlog = (page, size) => page.getByRole("region", { name: "Backlog" }).getByRole("strong").getByText(size, { exact: true });
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

/** A client that reads nothing, and never connects again. */
async function connect(context, rig, name, ...commands) {
  const socket = net.connect(place.port, "127.0.0.1").on("error", () => {});
  context.after(() => socket.destroy());
  socket.write([`CLIENT SETNAME ${name}`, ...commands, ""].join("\r\n"));
  const line = await until(() => rig.redis.client("LIST", "NAME", name), `${name} is listed`);
  return { socket, id: line.match(/^id=(\d+)/)[1] };
}

async function tabTo(page, label) {
  for (let presses = 0; (await focused(page)) !== label; presses++) {
    assert.ok(presses < 30, `Tab reaches ${label}`);
    await page.keyboard.press("Tab");
  }
}

/** The disk that the tests run on may really be low. */
const allIsWell = (page) => page.getByText("Nothing needs attention.").or(page.getByText("Low disk", { exact: true }));

test("an empty server shows commands that work, and then charts what they sent", async (context) => {
  const rig = await startRig(context);
  const page = await openConsole(context, rig);
  await heading(page, "Send a first message").waitFor();
  await allIsWell(page).waitFor();
  assert.equal(await page.getByRole("button", { name: "Sign in" }).count(), 0);
  await backlog(page, "0 B").waitFor();
  const [curl, redis] = await page.locator("pre").allTextContents();
  assert.equal(curl, `curl -d hello ${rig.proxy.url}/queues/jobs`);
  assert.equal(execSync(redis, { encoding: "utf8", timeout: 10_000 }), "1\njobs\nhello\n");
  await heading(page, "Send a first message").waitFor({ state: "hidden" });
  await rig.redis.lpush("jobs", MEBIBYTE);
  await backlog(page, "1 MiB").waitFor();

  await page.reload();
  const plot = page.getByRole("region", { name: "Backlog" }).getByRole("img");
  await plot.locator("canvas").first().waitFor();
  await plot.hover({ position: { x: 70, y: 50 } });
  await backlog(page, "0 B").waitFor(); // from before the reload
});

test("what needs attention links to where it is", async (context) => {
  const rig = await startRig(context, "--client-output-buffer-limit", "pubsub 16mb 0 0");
  await rig.redis.xgroup("CREATE", `${MARKUP}/\u202e`, MARKUP, "0", "MKSTREAM");
  await rig.fill(`${MARKUP}/\u202e`, 2);
  const { id, socket } = await connect(context, rig, "sluggard", "SUBSCRIBE news");
  while (Number((await rig.redis.client("LIST", "ID", id)).match(/backlog=(\d+)/)[1]) < 14e6)
    await rig.redis.publish("news", "x".repeat(500_000));

  const page = await openConsole(context, rig);
  const items = page.getByRole("list", { name: "Needs attention" }).getByRole("listitem");
  const idle = items.filter({ hasText: "No consumers" });
  assert.ok((await idle.textContent()).includes(`Group ${MARKUP} of ${MARKUP}/\\u{202e} has 2 entries`));
  assert.equal(await idle.getByRole("link").getAttribute("href"), `#/queues/stream/0/${encodeURIComponent(`${MARKUP}/\u202e`)}`);
  await items.filter({ hasText: "Slow subscriber" }).getByRole("link").click();
  assert.match(await row(page, "sluggard").textContent(), /Listens to 1 channel1\d(\.\d)? MiBfor /);
  assert.equal(await rows(page).count(), 1);
  socket.destroy();
  await page.getByText("This client has gone.").waitFor();
});

test("clients are listed as text, and can be disconnected with the keyboard alone", async (context) => {
  const rig = await startRig(context);
  const { id, socket } = await connect(context, rig, MARKUP, 'BRPOP "a,b" "\\xff" 0');
  const page = await openConsole(context, rig);
  await heading(page, "Overview").waitFor();
  await tabTo(page, "Clients");
  await page.keyboard.press("Enter");
  const links = row(page, MARKUP).getByRole("link");
  await links.first().waitFor();
  assert.deepEqual(await links.evaluateAll((all) => all.map((link) => [link.text, link.hash])),
    [["a,b", "#/queues/list/0/a%2Cb"], ["\\xff", "#/queues/list/0/%ff"]]);

  await tabTo(page, `Disconnect client ${id}`);
  await page.keyboard.press("Enter");
  assert.ok((await page.getByRole("dialog").textContent()).includes(MARKUP));
  await page.keyboard.press("Enter"); // Cancel
  await connect(context, rig, "latecomer");
  await row(page, "latecomer").waitFor();
  assert.equal(await row(page, MARKUP).count(), 1);

  await page.keyboard.press("Enter");
  await tabTo(page, "Disconnect");
  await Promise.all([once(socket.resume(), "close"), page.keyboard.press("Enter")]);
  await page.getByText(`Disconnected client ${id}.`).waitFor();
  await row(page, MARKUP).waitFor({ state: "detached" });
});

test("clients can be searched and paged, and fit a phone", async (context) => {
  const rig = await startRig(context);
  for (let n = 0; n < 60; n++) await connect(context, rig, `worker-${n}`, n === 7 ? "SUBSCRIBE news" : "BRPOP jobs 0");
  const page = await openConsole(context, rig, "#/clients?match=worker-", { viewport: { width: 360, height: 700 } });
  const untilRows = (count) => until(async () => (await rows(page).count()) === count, `there are ${count} rows`);
  await untilRows(50);
  assert.ok(await page.locator(".table").evaluate((box) => box.scrollWidth <= box.clientWidth));
  await page.getByLabel("Order").selectOption("Oldest first");
  await page.getByRole("button", { name: "Next" }).click();
  await untilRows(10);
  assert.match(await rows(page).first().textContent(), /worker-50/);
  await page.getByRole("button", { name: "Previous" }).click();
  await untilRows(50);
  await page.getByLabel("Show").selectOption("Subscribers");
  await untilRows(1);
  await page.getByLabel("Search").fill("nobody");
  await page.getByText("No client matches.").waitFor();
});

test("a table keeps the focus and the selection while its rows change places", async (context) => {
  const page = await openConsole(context, await startRig(context));
  await heading(page, "Overview").waitFor();
  const seen = await page.evaluate(async () => {
    const { element, table } = await import("/console/dom.js");
    const list = table({ label: "", empty: "", key: (name) => name, columns: [{ title: "", cell: (name) => element("a", { href: "#" }, name) }] });
    document.body.append(list.element);
    const turn = (names, hold) => {
      hold?.(list.element.querySelector("tr:last-child a"));
      list.update([...names]);
      return [list.element.textContent, document.activeElement.text, String(getSelection())].join();
    };
    turn("abc");
    return [turn("cdba", (link) => link.focus()), turn("abc", (link) => link.focus() ?? getSelection().selectAllChildren(link))];
  });
  assert.deepEqual(seen, ["cdba,c,", "abc,a,a"]);
});

test("a view polls only while it is open, visible and connected", async (context) => {
  const page = await openConsole(context, await startRig(context), "#/clients");
  const polled = await page.evaluate(async () => {
    const { openView } = await import("/console/view.js");
    const [session, lifetime] = [Object.assign(new EventTarget(), { state: "open" }), new AbortController()];
    const pause = () => new Promise((resolve) => setTimeout(resolve, 20));
    let polls = 0;
    openView(document.createElement("div"), { open: (_, { every }) => every(1, () => polls++) }, {}, session, lifetime.signal);
    const hide = (value) => Object.defineProperty(document, "hidden", { value, configurable: true }).dispatchEvent(new Event("visibilitychange"));
    const become = (state) => Object.assign(session, { state }).dispatchEvent(new Event("change"));
    const polled = [];
    for (const step of [pause, () => hide(true), () => hide(false), () => become("offline"), () => become("open"), () => lifetime.abort()]) {
      await step();
      polls = 0;
      await pause();
      polled.push(polls > 0);
    }
    return polled;
  });
  assert.deepEqual(polled, [true, false, true, false, true, false]);
});

test("signing in is asked for when needed, and leaves no trace", async (context) => {
  const rig = await startRig(context, "--requirepass", "open sesame");
  const page = await openConsole(context, rig, "#/clients");
  await signIn(page, "", "wrong");
  await page.getByRole("alert").getByText("WRONGPASS").waitFor();
  await signIn(page, "", "open sesame");
  await row(page, "weir-console").waitFor();
  const traces = await page.evaluate(() =>
    [location.search, localStorage.length, sessionStorage.length, document.cookie, document.querySelector("[type=password]").value]);
  assert.deepEqual(traces, ["", 0, 0, "", ""]);

  await page.getByRole("button", { name: "Sign out" }).click();
  await heading(page, "Sign in").waitFor();
  assert.equal(await rows(page).count(), 0);
  await until(async () => !(await rig.redis.client("LIST", "NAME", "weir-console")), "its connection has ended");
});

test("the manual's read-only user sees the views and can change nothing", async (context) => {
  const rig = await startRig(context, "--requirepass", "secret");
  await addViewer(rig);
  await rig.redis.lpush("jobs", MEBIBYTE);
  const page = await openConsole(context, rig);
  await signIn(page, "viewer", "PASSWORD");
  await backlog(page, "1 MiB").waitFor();
  await allIsWell(page).waitFor();
  await page.getByRole("link", { name: "Clients" }).click();
  await row(page, "viewer").waitFor();
  assert.equal(await page.getByRole("button", { name: "Disconnect" }).count(), 0);
  assert.deepEqual(await rig.redis.acl("LOG"), []);
  const viewer = rig.connect({ user: "viewer", password: "PASSWORD" });
  for (const call of ["DEL jobs", "RPOP jobs", "PUBLISH news x", "FLUSHALL", "CLIENT KILL ID 1", "ACL SETUSER viewer +@all"])
    await assert.rejects(viewer.command(call.split(" ")), { code: "NOPERM" }, call);

  await rig.redis.acl("SETUSER", "viewer", "-acl|dryrun");
  await page.reload();
  await signIn(page, "viewer", "PASSWORD");
  await row(page, "viewer").getByRole("button").first().click();
  await answer(page, "Disconnect");
  await page.getByRole("status").getByText("NOPERM").waitFor();
  await rig.redis.acl("SETUSER", "viewer", "-client|list");
  await page.getByRole("alert").getByText("NOPERM").waitFor();
  await rig.redis.acl("SETUSER", "viewer", "off");
  await heading(page, "Sign in").waitFor();
});

test("a lost connection is shown, and mends itself", async (context) => {
  const rig = await startRig(context);
  await rig.redis.lpush("jobs", MEBIBYTE);
  const page = await openConsole(context, rig);
  const banner = page.getByText("No connection to weir");
  await backlog(page, "1 MiB").waitFor();
  assert.ok(await banner.isHidden());
  await rig.stop("SIGKILL");
  await banner.waitFor();
  await rig.start();
  await rig.redis.lpush("jobs", MEBIBYTE);
  await backlog(page, "2 MiB").waitFor();
  assert.ok(await banner.isHidden());

  rig.proxy.goOffline();
  await banner.waitFor();
  await page.getByRole("link", { name: "Clients" }).click();
  rig.proxy.isRefusing = false;
  await row(page, "weir-console").waitFor();
});
