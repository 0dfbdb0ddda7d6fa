// The server's CPU time for one BullMQ job, from add to completion, on weir and on Redis.
// Both sync every write. Each round has a fresh server on one core, and this process on another.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { parseArgs } from "node:util";
import { Queue, Worker } from "bullmq";
import { cpuNs, withServer } from "./server.js";

const DEFAULTS = {
  weir: "build/weir",
  redis: ".peers/redis/bin/redis-server",
  dir: "build", // not /tmp, where a sync may cost nothing
  jobs: "20000",
  rounds: "5",
  concurrency: "16",
  "server-core": "0",
  "client-core": "1",
};
const FLAGS = {
  weir: ["--http-port", "0"],
  redis: ["--save", "", "--auto-aof-rewrite-percentage", "0"],
};
const PAYLOAD = "x".repeat(100);
const WARM_UP_JOBS = 500;
const STALL_MS = 30_000;

const { values } = parseArgs({
  options: Object.fromEntries(Object.keys(DEFAULTS).map((name) => [name, { type: "string" }])),
});
const options = { ...DEFAULTS, ...values };
const [jobs, rounds, concurrency] = ["jobs", "rounds", "concurrency"].map((name) => {
  assert.match(options[name], /^[1-9]\d*$/, `--${name} takes a whole number above 0`);
  return Number(options[name]);
});

function withPinnedServer(name, use) {
  const flags = ["--appendonly", "yes", "--appendfsync", "always", ...FLAGS[name]];
  return withServer(["taskset", "-c", options["server-core"], options[name], ...flags], options.dir, use);
}

/** Adds jobs one at a time from `concurrency` producers, while a worker runs as many at once. */
async function runJobs(connection, name, count) {
  const runs = new Uint32Array(count);
  const queue = new Queue(name, { connection });
  const worker = new Worker(name, async (job) => void runs[job.data.index]++, {
    connection,
    concurrency,
  });
  let [added, completed] = [0, 0];
  const stall = setTimeout(() => assert.fail(`only ${completed} of ${count} jobs ran`), STALL_MS);
  const finished = new Promise((resolve, reject) => {
    worker.on("error", reject).on("failed", (_job, error) => reject(error));
    worker.on("completed", () => (++completed === count ? resolve() : stall.refresh()));
  });
  const produce = async () => {
    while (added < count) await queue.add("job", { index: added++, payload: PAYLOAD });
  };
  await Promise.all([finished, ...Array.from({ length: concurrency }, produce)]);
  clearTimeout(stall);
  await worker.close();

  const wrong = runs.findIndex((times) => times !== 1);
  assert.equal(wrong, -1, `job ${wrong} ran ${runs[wrong]} times`);
  const stored = await queue.getJobCounts("completed", "waiting", "active", "failed");
  assert.deepEqual(Object.entries(stored).filter(([, each]) => each), [["completed", count]]);
  await queue.close();
}

async function measure(pid, connection) {
  await runJobs(connection, "warm-up", WARM_UP_JOBS);
  const [startNs, startMs] = [cpuNs(pid), performance.now()];
  await runJobs(connection, "measured", jobs);
  return {
    cpuUs: (cpuNs(pid) - startNs) / 1000 / jobs,
    perSecond: (jobs * 1000) / (performance.now() - startMs),
  };
}

function median(numbers) {
  const sorted = [...numbers].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function report(label, name, { cpuUs, perSecond }) {
  console.log(
    `${label.padEnd(9)}${name.padEnd(6)}${cpuUs.toFixed(1).padStart(7)} us of CPU per job` +
      `${perSecond.toFixed(0).padStart(8)} jobs/s`,
  );
}

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
execFileSync("taskset", ["-a", "-p", "-c", options["client-core"], String(process.pid)]);

const names = Object.keys(FLAGS);
for (const name of names) process.stdout.write(execFileSync(options[name], ["--version"]));
console.log(`${jobs} jobs a round, ${concurrency} at once, appendfsync always\n`);

const results = { weir: [], redis: [] };
for (let round = 1; round <= rounds; round++) {
  for (const name of round % 2 ? names : [...names].reverse()) {
    results[name].push(await withPinnedServer(name, measure));
    report(`round ${round}`, name, results[name].at(-1));
  }
}

console.log();
const medianOf = (name, figure) => median(results[name].map((result) => result[figure]));
for (const name of names)
  report("median", name, { cpuUs: medianOf(name, "cpuUs"), perSecond: medianOf(name, "perSecond") });
const ratio = medianOf("redis", "cpuUs") / medianOf("weir", "cpuUs");
console.log(`Redis's CPU per job divided by weir's: ${ratio.toFixed(2)}`);
