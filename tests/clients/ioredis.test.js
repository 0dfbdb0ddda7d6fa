// ioredis with its default options, against the server on WEIR_PORT.
import assert from "node:assert/strict";
import { once } from "node:events";
import test from "node:test";
import Redis from "ioredis";

function connect(context) {
  const connection = new Redis(Number(process.env.WEIR_PORT), "127.0.0.1");
  context.after(() => connection.disconnect());
  return connection;
}

async function untilBlocked(observer) {
  let info;
  do info = await observer.info("clients");
  while (!info.includes("blocked_clients:1"));
}

test("publish and subscribe", async (context) => {
  const [publisher, subscriber] = [connect(context), connect(context)];
  assert.equal(await subscriber.subscribe("news"), 1);
  assert.equal(await subscriber.psubscribe("n*"), 2);
  const events = Promise.all([once(subscriber, "message"), once(subscriber, "pmessage")]);
  assert.equal(await publisher.publish("news", "grüße"), 2);
  assert.deepEqual(await events, [["news", "grüße"], ["n*", "news", "grüße"]]);
});

test("a subscriber that is cut off subscribes again", async (context) => {
  const [publisher, subscriber] = [connect(context), connect(context)];
  const id = await subscriber.client("ID");
  await subscriber.subscribe("alerts");
  const ready = once(subscriber, "ready");
  assert.equal(await publisher.client("KILL", "ID", id), 1);
  await ready;
  await subscriber.ping();
  const event = once(subscriber, "message");
  assert.equal(await publisher.publish("alerts", "back"), 1);
  assert.deepEqual(await event, ["alerts", "back"]);
});

test("queue", async (context) => {
  const [producer, worker] = [connect(context), connect(context)];
  const jobs = Array.from({ length: 100 }, (_, number) => `job ${number}`);
  const taken = Promise.all(jobs.map(() => worker.brpop("urgent", "jobs", 0)));
  await untilBlocked(producer);
  await producer.pipeline(jobs.map((job) => ["lpush", "jobs", job])).exec();
  assert.deepEqual(await taken, jobs.map((job) => ["jobs", job]));
  assert.equal(await worker.brpop("jobs", 0.01), null);
});

test("consumer group", async (context) => {
  const [producer, worker] = [connect(context), connect(context)];
  await worker.xgroup("CREATE", "orders", "billing", "$", "MKSTREAM");
  const read = worker.xreadgroup("GROUP", "billing", "ann", "BLOCK", 0, "STREAMS", "orders", ">");
  await untilBlocked(producer);
  const id = await producer.xadd("orders", "*", "item", "tea");
  assert.deepEqual(await read, [["orders", [[id, ["item", "tea"]]]]]);
  assert.deepEqual(await worker.xpending("orders", "billing"), [1, id, id, [["ann", "1"]]]);
  assert.equal(await worker.xack("orders", "billing", id), 1);
  assert.deepEqual(await worker.xpending("orders", "billing"), [0, null, null, null]);
});
