// `ioredis` or a BullMQ package: adds jobs to queues all over a cluster until it is released, and works
// on them. It catches no error, so the client has to hide every move.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Cluster } from "ioredis";

const QUEUES = ["a", "b", "c", "d", "e", "f"];
const connect = () => new Cluster([process.env.WEIR_URL]);
const record = (label) => appendFileSync("journal", `${label}\n`);
const fail = (error) => {
  console.error(error);
  process.exit(1);
};

async function work(queue) {
  const redis = connect();
  for (;;) {
    const [id, label] = await redis.call("WEIR.LEASE", queue, 60_000, "RIGHT", "BLOCK", 0);
    record(label);
    await redis.call("WEIR.ACK", queue, id);
  }
}

function useIoredis() {
  const redis = connect();
  return QUEUES.map((name) => {
    work(`ioredis-${name}`);
    return (label) => (label % 5 ? redis.lpush(`ioredis-${name}`, label) : redis.call("WEIR.DELAY", "IN", 50, "LPUSH", `ioredis-${name}`, label));
  });
}

async function useBullmq(name) {
  const { Queue, Worker } = await import(name);
  const connection = connect();
  return QUEUES.map((tag) => {
    const options = { connection, prefix: `{${name}-${tag}}` };
    new Worker("jobs", async (job) => record(job.name), options).on("error", fail);
    const queue = new Queue("jobs", options).on("error", fail);
    return (label) => queue.add(String(label), {}, { delay: label % 5 ? 0 : 50 });
  });
}

const adders = process.argv[2] === "ioredis" ? useIoredis() : await useBullmq(process.argv[2]);
for (let label = 0; !existsSync("release"); label++) {
  await adders[label % adders.length](label);
  appendFileSync("acknowledged", `${label}\n`);
  await setTimeout(3);
}
appendFileSync("finished", "");
