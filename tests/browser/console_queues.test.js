import assert from "node:assert/strict";
import { test } from "node:test";
import { addViewer, answer, MARKUP, openConsole, signIn } from "./console_rig.js";
import { startRig, until } from "./rig.js";

const route = (type, name, db = 0) => `#/queues/${type}/${db}/${encodeURIComponent(name)}`;
const button = (within, name) => within.getByRole("button", { name, exact: true });
const region = (page, name) => page.getByRole("region", { name, exact: true });
const row = (page, table, text) => page.getByRole("table", { name: table, exact: true }).getByRole("row").filter({ hasText: text });
const cells = async (line) => (await line.waitFor(), line.getByRole("cell").allInnerTexts());
const figure = (page, title, value) => page.locator(".figures > div").filter({ hasText: new RegExp(`^${title}${value}$`) }).waitFor();

async function turn(pager, direction, number) {
  await button(pager, direction).click();
  await pager.getByText(`Page ${number}`).waitFor();
}

async function deadLetters({ redis }, count) {
  await redis.xgroup("CREATE", "jobs", "workers", "0", "MKSTREAM");
  await redis.call("WEIR.POLICY", "jobs", "workers", "TIMEOUT", 1, "MAXDELIVER", 1, "DEADLETTER", "dead");
  for (let n = 0; n < count; n++) await redis.xadd("jobs", "*", "n", n);
  await redis.xreadgroup("GROUP", "workers", "ann", "STREAMS", "jobs", ">");
  await until(async () => (await redis.xlen("dead")) === count, "they are dead");
}

test("the index finds queues of any name in any database, and leads to them", async (context) => {
  const rig = await startRig(context);
  const binary = Buffer.from([0xff, 0x2a, 0x2f, 0x5b]);
  await rig.redis.multi().lpush(MARKUP, "a", "b").xadd("orders", "1-1", "a", "b").xgroup("CREATE", "orders", "billing", "0")
    .call("WEIR.DELAY", "IN", 1e6, "XADD", "orders", "*", "later", "on").select(3).lpush(binary, "in three").select(0).exec();
  const page = await openConsole(context, rig, "#/queues");
  assert.deepEqual((await cells(row(page, "Lists", MARKUP))).slice(0, 2), [MARKUP, "2"]);
  assert.deepEqual(await cells(row(page, "Groups", "billing")), ["orders / billing", "1", "0", "–", "0", "none"]);
  await row(page, "Leased and delayed", "orders").getByRole("link").click();
  await row(page, "Entries", "1-1").waitFor();
  await row(page, "Delayed messages", "later").waitFor();
  await page.goBack();
  await page.getByLabel("Search").fill("/[");
  await row(page, "Lists", MARKUP).waitFor({ state: "detached" });
  await page.getByRole("link", { name: "\\xff*/[ db 3" }).click();
  await row(page, "Items", "in three").waitFor();
  await figure(page, "Size", "\\d+ B");
  await page.goBack();
  assert.equal(await page.getByLabel("Search").inputValue(), "/[");
});

test("payloads keep their numbers and order, binary is hex, and long ones open", async (context) => {
  const rig = await startRig(context);
  const long = `${"x".repeat(5000)}end`;
  await rig.redis.lpush("q", '{"2":12345678901234567890,"1":[1.10,{}],"1":"a\\",:{"}', Buffer.from([0, 0xff, 0x41]), MARKUP, "{not json", long);
  const page = await openConsole(context, rig, route("list", "q"));
  await button(page, "Show more").waitFor();
  const shown = () => page.locator(".payload pre").allTextContents();
  assert.deepEqual(await shown(), [
    '{\n  "2": 12345678901234567890,\n  "1": [\n    1.10,\n    {}\n  ],\n  "1": "a\\",:{"\n}',
    `0000  ${"00 ff 41".padEnd(47)}  ..A`, MARKUP, "{not json", `${"x".repeat(500)} …`,
  ]);
  await button(page, "Show more").press("Enter");
  assert.equal((await shown())[4], long);
  await page.keyboard.press("Enter");
  assert.equal((await shown())[4].length, 502);
});

test("a list is browsed without a change, and purged only when confirmed", async (context) => {
  const rig = await startRig(context);
  const { redis } = rig;
  await redis.lpush("q", "held", ...Array.from({ length: 45 }, (_, n) => `job ${n}`));
  await redis.call("WEIR.LEASE", "q", 1e6);
  await redis.call("WEIR.DELAY", "IN", 1e6, "ID", "soon", "LPUSH", "q", "later");
  const page = await openConsole(context, rig, route("list", "q"));
  const items = region(page, "Items");
  await row(page, "Leases", "held").waitFor();
  await figure(page, "Leased", 1);
  assert.deepEqual(await cells(row(page, "Items", "job 0")), ["-1", "job 0"]);
  await turn(items, "Next", 2);
  await turn(items, "Next", 3);
  assert.deepEqual(await items.locator("pre").allTextContents(), [40, 41, 42, 43, 44].map((n) => `job ${n}`));
  assert.ok(await button(items, "Next").isDisabled());
  await turn(items, "Previous", 2);
  await items.getByLabel("Order").selectOption("From the left");
  assert.deepEqual(await cells(row(page, "Items", "job 44")), ["0", "job 44"]);

  await button(page, "Purge").click();
  assert.match(await page.getByRole("dialog").innerText(), /the 45 items in q/);
  await answer(page, "Cancel");
  assert.equal(await redis.llen("q"), 45);
  await button(page, "Purge").click();
  await answer(page, "Purge");
  await figure(page, "Depth", 0);
  assert.deepEqual([await redis.llen("q"), (await redis.call("WEIR.LEASES", "q")).length], [0, 1]);
  await button(row(page, "Delayed messages", "soon"), "Cancel").click();
  await answer(page, "Delete message");
  await region(page, "Delayed messages").waitFor({ state: "hidden" });
  assert.deepEqual(await redis.call("WEIR.DELAYED", "q"), []);
});

test("a message that failed shows why", async (context) => {
  const rig = await startRig(context);
  await rig.redis.xadd("s", "5-5", "a", "b");
  await rig.redis.call("WEIR.DELAY", "IN", 1, "XADD", "s", "1-1", "a", "b");
  const page = await openConsole(context, rig, route("stream", "s"));
  await row(page, "Delayed messages", /failed.*equal or smaller/).waitFor();
});

test("a stream shows its groups, and keeps them when it is purged", async (context) => {
  const rig = await startRig(context);
  const { redis } = rig;
  await Promise.all(Array.from({ length: 25 }, (_, n) => redis.xadd("s", `${n + 1}-0`, MARKUP, MARKUP)));
  await redis.xgroup("CREATE", "s", MARKUP, "0");
  await redis.call("WEIR.POLICY", "s", MARKUP, "TIMEOUT", 600_000, "MAXDELIVER", 5, "DEADLETTER", "dead");
  await redis.call("WEIR.RETAIN", "s", "MAXBYTES", "1gb");
  await redis.xreadgroup("GROUP", MARKUP, "ann", "COUNT", 2, "STREAMS", "s", ">");
  const before = await redis.xinfo("GROUPS", "s");
  const page = await openConsole(context, rig, route("stream", "s"));
  assert.match((await cells(row(page, "Groups", MARKUP))).join("|"), /\|23\|2\|1 consumer\|1-0\n.*to ann\|Timeout 10 min.*\nAfter 5 deliveries to dead/);
  await figure(page, "Retention", "1 GiB");
  await button(page, "1 consumer").click();
  assert.deepEqual((await cells(row(page, "Consumers", "ann"))).slice(0, 2), ["ann", "2"]);
  const entries = region(page, "Entries");
  await turn(entries, "Next", 2);
  assert.deepEqual(await entries.locator("code").allTextContents(), ["5-0", "4-0", "3-0", "2-0", "1-0"]);
  assert.deepEqual(await entries.locator("dl").first().locator("dt, dd pre").allTextContents(), [MARKUP, MARKUP]);
  assert.equal(await button(page, "Redrive").count(), 0);
  assert.deepEqual(await redis.xinfo("GROUPS", "s"), before);

  await button(page, "Purge").click();
  assert.match(await page.getByRole("dialog").innerText(), /the 25 entries in s.*yet to read 23.*keeps its 1 group/);
  await answer(page, "Purge");
  await page.getByText("Purged 25 entries.").waitFor();
  assert.deepEqual([await redis.xlen("s"), (await redis.xpending("s", MARKUP))[0]], [0, 2]);
});

test("dead letters go back to their group when confirmed", async (context) => {
  const rig = await startRig(context);
  await deadLetters(rig, 3);
  const page = await openConsole(context, rig, route("stream", "jobs"));
  await page.getByRole("link", { name: "dead" }).click();
  await button(page, "Redrive").click();
  await answer(page, "Cancel");
  assert.equal(await rig.redis.xlen("dead"), 3);
  await button(page, "Redrive").click();
  await answer(page, "Redrive");
  await page.getByText("Handed back 3 of 3 entries.").waitFor();
  assert.deepEqual([await rig.redis.xlen("dead"), (await rig.redis.xpending("jobs", "workers"))[0]], [0, 3]);
});

test("huge entries shorten a page, and one that cannot be read is stepped over", async (context) => {
  const rig = await startRig(context);
  const huge = "x".repeat(9 << 20);
  await rig.redis.lpush("q", "first", huge, "last");
  for (const [id, value] of [["7-1", "last"], ["7-2", huge], ["9-0", "first"]]) await rig.redis.xadd("s", id, "f", value);
  const page = await openConsole(context, rig);
  for (const [hash, label, place] of [[route("list", "q"), "Items", "-2"], [route("stream", "s"), "Entries", "7-2"]]) {
    await page.evaluate((to) => (location.hash = to), hash);
    await row(page, label, "first").waitFor();
    await turn(region(page, label), "Next", 2);
    assert.equal((await cells(row(page, label, "Too large")))[0], place);
    await turn(region(page, label), "Next", 3);
    await row(page, label, "last").waitFor();
  }
});

test("a read-only user sees everything and is offered no change", async (context) => {
  const rig = await startRig(context, "--requirepass", "secret");
  await addViewer(rig);
  await deadLetters(rig, 1);
  await rig.redis.multi().select(2).lpush("q", "job").call("WEIR.DELAY", "IN", 1e6, "LPUSH", "q", "later").select(0).exec();
  const page = await openConsole(context, rig, "#/queues");
  await signIn(page, "viewer", "PASSWORD");
  await row(page, "Lists", "db 2").waitFor();
  for (const [hash, label, text] of [
    [route("list", "q", 2), "Delayed messages", "later"],
    [route("stream", "jobs"), "Groups", "After 1 delivery to"],
    [route("stream", "dead"), "Entries", "weir-group"],
  ]) {
    await page.evaluate((to) => (location.hash = to), hash);
    await row(page, label, text).waitFor();
    await page.locator(".figures dd").first().waitFor();
    assert.equal(await page.getByRole("button", { name: /Purge|Redrive|Cancel/ }).count(), 0);
  }
});
