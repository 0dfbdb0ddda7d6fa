// BullMQ's side of queues.py: `work`, or `add LABEL...`.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

const { Queue, Worker } = await import(process.env.BULLMQ_PACKAGE);
const connection = { url: process.env.WEIR_URL };
const [role, ...labels] = process.argv.slice(2);

async function record({ name }) {
  while (name === "hold" && !existsSync("release")) await setTimeout(5);
  appendFileSync("journal", `${name}\n`);
}

if (role === "work") {
  // A job whose handover was cut off comes back in two seconds, not a minute.
  const worker = new Worker("jobs", record, {
    connection,
    lockDuration: 1500,
    stalledInterval: 500,
    maxStalledCount: 10,
  });
  worker.on("error", (error) => console.error(error.message));
  process.on("SIGTERM", () => worker.close());
} else {
  const queue = new Queue("jobs", { connection });
  for (const label of labels) await queue.add(label, {});
  await queue.close();
}
