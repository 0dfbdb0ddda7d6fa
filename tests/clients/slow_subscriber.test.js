// ioredis and node-redis as subscribers that miss messages, against the server on WEIR_URL.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import Redis from "ioredis";
import { createClient } from "redis";

const url = process.env.WEIR_URL;
const MISSED = "__weir__:missed";
const COUNT = 2000;

/** This process reads nothing meanwhile. */
function flood(command) {
  const options = ["-u", url, "-r", COUNT, "-x", command, "news"];
  execFileSync("redis-cli", options, { input: "x".repeat(10_000) });
}

function tally() {
  let resolve;
  const promise = new Promise((given) => (resolve = given));
  const counts = { arrived: 0, missed: 0 };
  const hear = (channel, data) => {
    if (channel === MISSED) counts.missed += Number(data);
    else counts.arrived++;
    if (counts.arrived + counts.missed >= COUNT) resolve(counts);
  };
  return { hear, promise };
}

function expectGap({ arrived, missed }) {
  assert.equal(arrived + missed, COUNT);
  assert.ok(arrived > 0 && missed > 0);
}

const KINDS = [["subscribe", "publish"], ["pSubscribe", "publish"], ["sSubscribe", "spublish"]];

for (const [subscribe, publish] of KINDS) {
  test(`ioredis, ${subscribe}`, async (context) => {
    const [subscriber, { hear, promise }] = [new Redis(url), tally()];
    context.after(() => subscriber.disconnect());
    subscriber.on("message", hear).on("smessage", hear).on("pmessage", (_, ...rest) => hear(...rest));
    await subscriber.call("WEIR.SLOW", "DROP");
    await subscriber[subscribe.toLowerCase()]("news");
    flood(publish);
    assert.deepEqual(await subscriber.ping(), ["pong", ""]);
    expectGap(await promise);
  });

  for (const RESP of [2, 3]) {
    const connect = async (context) => {
      const subscriber = await createClient({ url, RESP, maintNotifications: "disabled" }).connect();
      context.after(() => subscriber.destroy());
      await subscriber.sendCommand(["WEIR.SLOW", "DROP"]);
      return subscriber;
    };

    test(`node-redis, ${subscribe}, RESP${RESP}`, async (context) => {
      const [subscriber, { hear, promise }] = [await connect(context), tally()];
      await subscriber.subscribe(MISSED, (data) => hear(MISSED, data));
      await subscriber[subscribe]("news", (data, channel) => hear(channel, data));
      flood(publish);
      expectGap(await promise);
    });

    test(`node-redis, ${subscribe}, RESP${RESP}, with no listener for gaps`, async (context) => {
      const [subscriber, channels] = [await connect(context), new Set()];
      await subscriber[subscribe]("news", (_, channel) => channels.add(channel));
      flood(publish);
      assert.ok(await subscriber.ping());
      assert.deepEqual([...channels], ["news"]);
    });
  }
}
