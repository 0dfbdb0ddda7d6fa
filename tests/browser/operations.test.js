// The client's calls, on a connection that holds.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import { toBytes, toText } from "../../gateway/client/weir.js";
import { place, startRig, until, untilLength } from "./rig.js";

const BINARY = new Uint8Array([0xff, 0, 0x80]);

test("channels and patterns carry text and bytes", async (context) => {
  const weir = (await startRig(context)).connect();
  const [direct, matched] = [[], []];
  await weir.subscribe(toBytes("né"), (message) => direct.push(message.data));
  await weir.subscribe({ pattern: "*" }, (message) => matched.push(message.channel));
  const large = new Uint8Array(300_000).fill(0xfe);
  for (const data of ["", "a\0\n€", BINARY, Buffer.from("text"), large, "half \ud83d"])
    assert.equal(await weir.publish("né", data), 2);
  await weir.subscribe(BINARY, (message) => direct.push(message.data));
  await weir.publish(BINARY, "last");
  assert.deepEqual(await untilLength(direct, 7), ["", "a\0\n€", BINARY, "text", large, "half \ufffd", "last"]);
  assert.deepEqual((await untilLength(matched, 7)).slice(-2), ["né", BINARY]);
  assert.equal(toText(BINARY), "\ufffd\0\ufffd");
});

test("add and history keep every field", async (context) => {
  const weir = (await startRig(context)).connect();
  const pairs = [["a", "1"], ["a", BINARY], ["__proto__", "x"]];
  const ids = [await weir.add("s", pairs), await weir.add("s", { b: "2" }), await weir.add("s", { c: "3" })];
  const [first] = await weir.history("s");
  assert.deepEqual(first, { id: ids[0], pairs, fields: { a: BINARY, ["__proto__"]: "x" } });
  const idsOf = async (options) => (await weir.history("s", options)).map((entry) => entry.id);
  assert.deepEqual(await idsOf({ count: 2 }), ids.slice(1));
  assert.deepEqual(await idsOf({ after: ids[0], count: 1 }), [ids[1]]);
  assert.deepEqual(await idsOf({ before: ids[1] }), [ids[0]]);
  const newest = await weir.add("s", { d: "4" }, { maxlen: 1 });
  assert.deepEqual(await idsOf(), [newest]);
});

test("a queue is first in, first out, and a waiting pop holds up nothing", async (context) => {
  const weir = (await startRig(context)).connect();
  assert.equal(await weir.pop("q"), null);
  const waiting = weir.pop("q", { timeoutMs: 30_000 });
  await weir.push("q", BINARY);
  assert.deepEqual(await waiting, BINARY);
  assert.deepEqual([await weir.push("q", "a"), await weir.push("q", "b")], [1, 2]);
  assert.equal(await weir.pop("q"), "a");
});

test("jobs come within their credit, and again after nack or a lost connection", async (context) => {
  const rig = await startRig(context);
  const [weir, jobs, ids] = [rig.connect(), [], await rig.fill("s", 2)];
  await weir.consume("s", "g", (job) => jobs.push(job));
  await untilLength(jobs, 1);
  await weir.ping();
  assert.equal(jobs.length, 1);
  assert.equal(await jobs[0].nack(), 1);
  assert.equal(await (await untilLength(jobs, 2))[1].ack(), 1);
  await untilLength(jobs, 3);
  rig.proxy.cut();
  await (await untilLength(jobs, 4))[3].ack();
  assert.deepEqual(jobs.map((job) => job.id), [ids[0], ids[0], ids[1], ids[1]]);
  assert.equal((await rig.redis.xpending("s", "g"))[0], 0);
});

test("presence follows joins and leaves, and is read again after a reconnection", async (context) => {
  const rig = await startRig(context);
  const [weir, other] = [rig.connect(), rig.connect()];
  let members = [];
  await weir.subscribe("room", () => {}, { onPresence: (now) => (members = now) });
  await until(() => members.length === 1, "it sees itself");
  const visit = await other.subscribe("room", () => {});
  await until(() => members.length === 2, "it sees the other");
  assert.deepEqual(new Set(await weir.presence("room")), new Set(members));
  visit.close();
  await until(() => members.length === 1, "the other has left");
  const [{ client }] = members;
  rig.proxy.cut();
  await until(() => members.length === 1 && members[0].client !== client, "it is back, alone");
});

test("a closed subscription's events reach neither it nor its successor", async (context) => {
  const rig = await startRig(context);
  const [weir, ids, early, late] = [rig.connect(), await rig.fill("s", 2000), [], []];
  const first = await weir.follow("s", (entry) => early.push(entry.id), { after: "0-0" });
  await assert.rejects(weir.follow("s", () => {}), /already subscribes/);
  first.close();
  const count = early.length;
  await weir.follow("s", (entry) => late.push(entry.id), { last: 2 });
  assert.deepEqual(await untilLength(late, 2), ids.slice(-2));
  assert.equal(early.length, count);
});

test("refusals and throwing handlers leave the connection as it was", async (context) => {
  const rig = await startRig(context);
  const weir = rig.connect();
  await weir.push("q", "a");
  await assert.rejects(weir.add("q", { a: "1" }), { name: "WeirError", code: "WRONGTYPE" });
  await assert.rejects(weir.follow("q", () => {}), { code: "WRONGTYPE" });
  await assert.rejects(weir.publish("c", 5), { code: "BADREQUEST" });
  await assert.rejects(weir.history("s", { count: 1e19 }), { code: "BADREQUEST" });
  await assert.rejects(weir.publish("c", "€".repeat(400_000)), { code: "LIMIT" });
  await weir.follow("s", (entry) => assert.fail(entry.id));
  const ids = await rig.fill("s", 2);
  assert.deepEqual((await untilLength(weir.errors, 2)).map((error) => error.message), ids);
  assert.deepEqual(weir.states, ["open"]);
});

test("delayed writes arrive later, unless they are cancelled", async (context) => {
  const weir = (await startRig(context)).connect();
  assert.deepEqual(await weir.publish("c", "never", { delayMs: 60_000, delayId: BINARY }), BINARY);
  assert.equal(await weir.cancel({ channel: "c" }, BINARY), true);
  const id = await weir.add("s", { a: "1" }, { at: new Date(Date.now() + 60_000) });
  assert.deepEqual([await weir.cancel({ stream: "s" }, id), await weir.cancel({ stream: "s" }, id)], [true, false]);
  await weir.push("q", "later", { delayMs: 200 });
  await weir.push("q", "now");
  assert.deepEqual([await weir.pop("q"), await weir.pop("q", { timeoutMs: 5000 })], ["now", "later"]);
});

test("a leased item comes back until it is acknowledged or dead-lettered", async (context) => {
  const weir = (await startRig(context)).connect();
  const terms = { timeoutMs: 5000, maxDeliver: 2, deadLetter: "dead" };
  await weir.push("q", BINARY);
  await assert.rejects(weir.lease("q"), { code: "BADREQUEST" });
  const first = await weir.lease("q", 60_000, terms);
  assert.equal(await first.extend(10), true);
  const second = await weir.lease("q", 60_000, terms);
  assert.deepEqual([second.data, await first.ack(), await second.nack()], [BINARY, false, true]);
  assert.equal(await weir.lease("q", 60_000), null);
  assert.equal(await (await weir.lease("dead", 60_000)).ack(), true);
});

test("a slow client is told how many messages it missed", async (context) => {
  const rig = await startRig(context, "--client-output-buffer-limit", "pubsub", "1mb", "0", "0");
  let [arrived, missed] = [0, 0];
  const weir = rig.connect({ slow: "drop", onMissed: (count) => (missed += count) });
  await weir.subscribe("c", () => arrived++);
  // This process reads nothing meanwhile.
  execFileSync("redis-cli", ["-p", place.port, "-r", 2000, "publish", "c", "x".repeat(10_000)]);
  await until(() => arrived + missed >= 2000, "all are accounted for");
  assert.equal(arrived + missed, 2000);
  assert.ok(missed > 0);
});
