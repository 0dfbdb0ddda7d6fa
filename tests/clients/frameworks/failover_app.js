// `ioredis` or `bullmq`: adds jobs until it is released, and works on them, with the manual's settings.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";

const urls = process.env.WEIR_URL.split(";").map((url) => new URL(url));
const [{ password }] = urls;
const connection = {
  sentinels: urls.map(({ hostname, port }) => ({ host: hostname, port: Number(port) })),
  name: "main",
  password,
  sentinelPassword: password,
  sentinelCommandTimeout: 1000,
  socketTimeout: 15000,
};
const quiet = (emitter) => emitter.on("error", (error) => console.error(error.message));
const record = (label) => appendFileSync("journal", `${label}\n`);

async function work(redis) {
  for (;;) {
    // A job whose reply was cut off is waiting in the second list.
    const label = (await redis.lindex("node-taken", 0)) ?? (await redis.blmove("node-jobs", "node-taken", "RIGHT", "LEFT", 1));
    if (!label) continue;
    record(label);
    await redis.lrem("node-taken", 0, label);
  }
}

const APPS = {
  ioredis() {
    const [producer, consumer] = [quiet(new Redis(connection)), quiet(new Redis(connection))];
    work(consumer);
    return (label) => producer.lpush("node-jobs", label);
  },
  bullmq() {
    const options = { connection, lockDuration: 1500, stalledInterval: 500, maxStalledCount: 10, drainDelay: 1 };
    quiet(new Worker("jobs", async ({ name }) => record(name), options));
    const queue = quiet(new Queue("jobs", { connection }));
    return (label) => queue.add(label, {});
  },
};

const add = APPS[process.argv[2]]();
for (let label = 0; !existsSync("release"); label++) {
  await add(String(label));
  appendFileSync("acknowledged", `${label}\n`);
  await setTimeout(5);
}
