// The client when connections break and tokens expire.
import assert from "node:assert/strict";
import { once } from "node:events";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { WebSocket, WebSocketServer } from "ws";
import { Weir } from "../../gateway/client/weir.js";
import { SECRET, mint, startRig, until, untilLength } from "./rig.js";

async function goOffline(rig, weir) {
  rig.proxy.goOffline();
  await until(() => weir.state === "connecting", "the client has noticed");
}

test("every entry comes once and in order through cuts and crashes", async (context) => {
  const rig = await startRig(context);
  const [weir, seen] = [rig.connect(), []];
  await weir.follow("s", (entry) => seen.push(entry.id));
  assert.deepEqual(seen, await rig.fillThroughFailures("s", () => seen.length));
  assert.deepEqual(weir.errors, []);
});

test("a follower that has seen nothing yet misses nothing, and a saved position resumes", async (context) => {
  const rig = await startRig(context);
  const [weir, positions, seen] = [rig.connect(), [], []];
  await rig.fill("s", 3);
  await weir.follow("s", (_, position) => positions.push(position));
  await goOffline(rig, weir);
  const ids = await rig.fill("s", 3);
  rig.proxy.isRefusing = false;
  assert.deepEqual((await untilLength(positions, 3)).map((position) => position.after), ids);
  await rig.connect().follow("s", (entry) => seen.push(entry.id), positions[0]);
  assert.deepEqual(await untilLength(seen, 2), ids.slice(1));
});

test("each gap is reported once, in its place", async (context) => {
  const rig = await startRig(context);
  const [weir, seen] = [rig.connect(), []];
  const meanwhile = async (...commands) => {
    await goOffline(rig, weir);
    for (const command of commands) await rig.redis.call(...command.split(" "));
    rig.proxy.isRefusing = false;
    await until(() => seen.at(-1) === "live", "it has caught up");
    return seen.splice(0).slice(0, -1);
  };
  await rig.redis.xadd("s", "1-0", "a", "b");
  const handlers = { onGap: (gap) => seen.push(gap), onLive: () => seen.push("live") };
  await weir.follow("s", (entry) => seen.push(entry.id), handlers);
  (await untilLength(seen, 1)).pop();
  assert.deepEqual(await meanwhile("XADD s 2-0 a b", "XADD s MAXLEN 1 3-0 a b"),
    [{ reason: "trimmed", after: "1-0", next: "3-0" }, "3-0"]);
  assert.deepEqual(await meanwhile("DEL s", "XADD s 2-0 a b", "XADD s 4-0 a b"),
    [{ reason: "reset", after: "3-0", next: "2-0" }, "2-0", "4-0"]);
  assert.deepEqual(await meanwhile("XADD s 5-0 a b"), ["5-0"]);

  const careless = rig.connect();
  await careless.follow("s", () => {}, { after: "9-0" });
  assert.match((await untilLength(careless.errors, 1))[0].message, /^GAP in s: ahead/);
});

test("pings find a dead connection: a write is then in doubt, and a read is repeated", async (context) => {
  const rig = await startRig(context);
  const [weir, heard] = [rig.connect({ heartbeatMs: 500 }), []];
  await weir.subscribe("c", (message) => heard.push(message.data));
  rig.proxy.deafen();
  const [write, read] = [weir.add("s", { a: "1" }), weir.history("s")];
  await assert.rejects(write, { code: "UNKNOWN" });
  assert.equal((await read).length, 1);
  await rig.redis.publish("c", "back");
  assert.deepEqual(await untilLength(heard, 1), ["back"]);
  assert.deepEqual(weir.states.slice(0, 3), ["open", "connecting", "open"]);
});

test("a write made offline is sent in order, or refused and never sent", async (context) => {
  const rig = await startRig(context);
  rig.proxy.goOffline();
  const [patient, hasty, leaving] = [rig.connect(), rig.connect({ offlineMs: 20 }), rig.connect()];
  const writes = [patient.push("q", "first"), patient.push("q", "second")];
  await assert.rejects(hasty.push("q", "late"), { code: "OFFLINE" });
  const abandoned = [leaving.push("q", "abandoned"), leaving.follow("s", () => {})];
  leaving.close();
  abandoned.push(leaving.ping());
  await Promise.all(abandoned.map((call) => assert.rejects(call, { code: "CLOSED" })));
  rig.proxy.isRefusing = false;
  await Promise.all([...writes, until(() => hasty.state === "open", "it is back")]);
  await hasty.ping();
  assert.deepEqual(await rig.redis.lrange("q", 0, -1), ["second", "first"]);
});

test("attempts to connect back off", async (context) => {
  const rig = await startRig(context);
  rig.proxy.goOffline();
  const random = context.mock.method(Math, "random", () => 0.2);
  rig.connect({ retryMaxMs: undefined });
  const started = performance.now();
  await until(() => rig.proxy.accepted >= 5, "it has tried five times");
  assert.ok(performance.now() - started > 0.19 * (250 + 500 + 1000 + 2000));
  assert.ok(random.mock.callCount() >= 4);
});

test("the rate limit only delays resubscription", async (context) => {
  const rig = await startRig(context);
  let refusals = 0;
  class Counting extends WebSocket {
    constructor(...words) {
      super(...words).on("message", (data) => (refusals += data.includes("LIMIT")));
    }
  }
  const weir = rig.connect({ WebSocket: Counting });
  await Promise.all(Array.from({ length: 60 }, (_, n) => weir.subscribe(`c${n}`, () => {})));
  await rig.redis.config("SET", "http-request-rate", 10);
  await goOffline(rig, weir);
  await until(async () => (await rig.redis.pubsub("CHANNELS")).length === 0, "weir has noticed");
  rig.proxy.isRefusing = false;
  await until(async () => (await rig.redis.pubsub("CHANNELS")).length === 60, "all are back");
  assert.ok(refusals > 0);
  assert.deepEqual(weir.errors, []);
});

test("a password is given on each connection, and a wrong one is final", async (context) => {
  const rig = await startRig(context, "--requirepass", "sesame");
  const weir = rig.connect({ password: "sesame" });
  await weir.ping();
  rig.proxy.cut();
  assert.deepEqual(await weir.history("s"), []);
  const wrong = rig.connect({ password: "barley" });
  await assert.rejects(wrong.follow("s", () => {}), { code: "WRONGPASS" });
  assert.deepEqual(wrong.states, ["closed"]);
  await assert.rejects(rig.connect().push("q", "a"), { code: "NOAUTH" });
});

test("a user does what its rules allow", async (context) => {
  const rig = await startRig(context, "--user", "ann", "on", ">sesame", "~q", "+lpush");
  const weir = rig.connect({ user: "ann", password: "sesame" });
  assert.equal(await weir.push("q", "a"), 1);
  await assert.rejects(weir.push("other", "a"), { code: "NOPERM" });
});

test("a token is refreshed in time, even if one attempt fails", async (context) => {
  const rig = await startRig(context, "--jwt-secret", SECRET);
  let calls = 0;
  const token = async () => (++calls === 2 ? assert.fail("no token today") : mint(calls === 1 ? 2 : 60));
  const [weir, heard] = [rig.connect({ token }), []];
  await weir.subscribe("c", (message) => heard.push(message.data));
  await setTimeout(4500);
  await rig.redis.publish("c", "still here");
  assert.deepEqual(await untilLength(heard, 1), ["still here"]);
  assert.deepEqual([calls, weir.states, weir.errors.length], [3, ["open"], 1]);
});

test("expiry is mended if a new token can be had, and final if not", async (context) => {
  const rig = await startRig(context, "--jwt-secret", SECRET);
  const tokens = [mint(2), new Promise(() => {})];
  const [late, fixed] = [rig.connect({ token: () => tokens.shift() ?? mint(60) }), rig.connect({ token: mint(2) })];
  const [seen, ends] = [[], []];
  await late.follow("s", (entry) => seen.push(entry.id));
  await fixed.follow("s", () => {}, { onEnd: (error) => ends.push(error.code) });
  assert.deepEqual(await untilLength(ends, 1), ["WRONGPASS"]);
  const ids = await rig.fill("s", 2);
  assert.deepEqual(await untilLength(seen, 2), ids);
  assert.deepEqual([late.states, fixed.state], [["open", "connecting", "open"], "closed"]);
});

test("a narrower token ends only what it no longer covers", async (context) => {
  const rig = await startRig(context, "--jwt-secret", SECRET);
  const tokens = [mint(2)];
  const [weir, ends] = [rig.connect({ token: () => tokens.shift() ?? mint(60, { read: ["kept"] }) }), []];
  for (const name of ["kept", "lost"])
    await weir.subscribe(name, () => {}, { onEnd: (error) => ends.push([name, error.code]) });
  await untilLength(ends, 1);
  assert.equal(await weir.publish("kept", ""), 1);
  assert.deepEqual(ends, [["lost", "NOPERM"]]);
});

test("a position in a stream that has only just appeared tells it from its successor", async (context) => {
  const rig = await startRig(context);
  const [positions, seen] = [[], []];
  await rig.connect().follow("s", (_, position) => positions.push(position));
  await rig.redis.xadd("s", "1-0", "a", "b");
  await untilLength(positions, 1);
  await rig.redis.multi().del("s").xadd("s", "1-0", "a", "c").xadd("s", "2-0", "a", "d").exec();
  await rig.connect().follow("s", (entry) => seen.push(entry.id), { ...positions[0], onGap: (gap) => seen.push(gap.reason) });
  await until(() => seen.includes("2-0"), "it has the last entry");
  assert.deepEqual(seen, ["reset", "1-0", "2-0"]);
});

test("reads and subscriptions outlast a node that refuses, and writes are not repeated", async (context) => {
  const [rig, asked, seen] = [await startRig(context), [], []];
  const ids = await rig.fill("s", 2);
  const refuser = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  context.after(() => refuser.close());
  refuser.on("connection", (socket) => socket.on("message", (text) => {
    const { id, op } = JSON.parse(text);
    const code = asked.push(op) % 2 ? "MASTERDOWN" : "NOREPLICAS";
    socket.send(JSON.stringify({ id, error: { code, message: "not now" } }));
  }));
  await once(refuser, "listening");
  const weir = new Weir([`ws://127.0.0.1:${refuser.address().port}`, rig.proxy.url], { WebSocket, retryMaxMs: 50 });
  context.after(() => weir.close());
  await assert.rejects(weir.add("s", { a: "b" }), { code: "MASTERDOWN" });
  const [history] = await Promise.all([weir.history("s"), weir.follow("s", (entry) => seen.push(entry.id), { last: 2 })]);
  assert.deepEqual([history.map((entry) => entry.id), await untilLength(seen, 2)], [ids, ids]);
  const count = (wanted) => asked.filter((op) => op === wanted).length;
  assert.ok(count("add") === 1 && count("history") > 1 && count("sub") > 1, asked.join());
});
