// The BullMQ that BULLMQ_PACKAGE names, against the server at WEIR_URL.
import assert from "node:assert/strict";
import { once } from "node:events";
import test from "node:test";
import { until } from "./frameworks/until.js";

const { FlowProducer, Queue, QueueEvents, Worker } = await import(process.env.BULLMQ_PACKAGE);
const connection = { url: process.env.WEIR_URL };

/** A test with a queue of its own. `ran` lists the names of the jobs that work() has started. */
function queueTest(title, body) {
  test(title, { timeout: 30_000 }, async (context) => {
    const keep = (part) => {
      context.after(() => part.close());
      return part;
    };
    const queue = keep(new Queue(title, { connection }));
    const events = keep(new QueueEvents(title, { connection, lastEventId: "0" }));
    await events.waitUntilReady();
    const ran = [];
    const work = (processor = () => {}, options = {}) => {
      const noted = async (job) => {
        ran.push(job.name);
        return processor(job);
      };
      return keep(new Worker(title, noted, { connection, ...options }));
    };
    const completed = (count) =>
      until(async () => (await queue.getCompletedCount()) >= count, `${count} jobs are complete`);
    await body({ queue, events, ran, work, completed, keep });
  });
}

queueTest("results, progress, logs and events", async ({ queue, events, work }) => {
  const seen = [];
  for (const name of ["added", "waiting", "active", "progress", "completed"])
    events.on(name, () => seen.push(name));
  const finished = once(events, "completed");
  work(async (job) => {
    await job.updateProgress({ percent: 50 });
    await job.log("half way");
    return job.data;
  });

  const data = { text: "žluťoučký 🐎", list: [1, 2.5, null], empty: {} };
  const { id } = await queue.add("echo", data);
  assert.deepEqual((await finished)[0].returnvalue, data);
  assert.deepEqual(seen, ["added", "waiting", "active", "progress", "completed"]);
  assert.deepEqual((await queue.getJob(id)).progress, { percent: 50 });
  assert.deepEqual(await queue.getJobLogs(id), { logs: ["half way"], count: 1 });
});

queueTest("delays", async ({ queue, events, ran, work }) => {
  const distant = await queue.add("distant", {}, { delay: 3_600_000 });
  work(() => Date.now());
  const soon = await queue.add("soon", {}, { delay: 200 });
  assert.ok((await soon.waitUntilFinished(events)) >= soon.timestamp + 200);
  assert.equal(await distant.getState(), "delayed");

  await distant.promote();
  await distant.waitUntilFinished(events);
  assert.deepEqual(ran, ["soon", "distant"]);
});

queueTest("retries", async ({ queue, events, ran, work }) => {
  work((job) => {
    if (job.attemptsMade < job.data.failures) throw new Error(`${job.name} failed`);
    return job.attemptsMade;
  });
  const options = { attempts: 3, backoff: { type: "exponential", delay: 20 } };
  const flaky = await queue.add("flaky", { failures: 2 }, options);
  assert.equal(await flaky.waitUntilFinished(events), 2);
  const hopeless = await queue.add("hopeless", { failures: 3 }, options);
  await assert.rejects(hopeless.waitUntilFinished(events), /hopeless failed/);

  assert.deepEqual(ran, [...Array(3).fill("flaky"), ...Array(3).fill("hopeless")]);
  assert.deepEqual((await queue.getFailed()).map((job) => job.id), [hopeless.id]);
});

// The two highest priorities give scores near 2^53, where any rounding loses the order.
queueTest("priorities", async ({ queue, ran, work, completed }) => {
  const priorities = { d: 2_097_151, e: 2_097_151, c: 2_097_150, a: 1, b: 1 };
  for (const [name, priority] of Object.entries(priorities)) await queue.add(name, {}, { priority });
  work();
  await completed(5);
  assert.deepEqual(ran, ["a", "b", "c", "d", "e"]);
});

queueTest("flows", async ({ queue, events, work, keep }) => {
  work(async (job) => {
    if (job.name === "broken") throw new Error("broken");
    return Object.values(await job.getChildrenValues()).reduce((a, b) => a + b, job.data.value);
  });
  const flows = keep(new FlowProducer({ connection }));
  const node = (value, ...children) => ({
    name: "sum",
    queueName: queue.name,
    data: { value },
    children,
  });
  const sum = await flows.add(node(1, node(20, node(300), node(4000)), node(50000)));
  assert.equal(await sum.job.waitUntilFinished(events), 54321);

  const broken = { name: "broken", queueName: queue.name, opts: { failParentOnFailure: true } };
  const doomed = await flows.add(node(1, broken));
  await assert.rejects(doomed.job.waitUntilFinished(events), /child .* failed/);
});

queueTest("schedulers", async ({ queue, ran, work, completed }) => {
  await queue.upsertJobScheduler("tick", { every: 100, limit: 3 }, { name: "tick" });
  assert.deepEqual((await queue.getJobSchedulers()).map((each) => each.every), [100]);
  work();
  await completed(3);
  assert.deepEqual(ran, ["tick", "tick", "tick"]);
  assert.equal(await queue.getDelayedCount(), 0);
});

queueTest("deduplication and rate limits", async ({ queue, ran, work, completed }) => {
  for (const name of ["a", "a", "b", "c"]) await queue.add(name, {}, { deduplication: { id: name } });
  const start = Date.now();
  work(undefined, { limiter: { max: 1, duration: 100 } });
  await completed(3);
  assert.ok(Date.now() - start >= 200);
  assert.deepEqual(ran, ["a", "b", "c"]);
});

queueTest("a stalled job runs again", async ({ queue, events, work, keep }) => {
  const job = await queue.add("abandoned", {});
  const lost = keep(new Worker(queue.name, null, { connection, lockDuration: 50 }));
  assert.equal((await lost.getNextJob("token")).id, job.id);
  const stalled = once(events, "stalled");
  work(() => "rescued", { stalledInterval: 50 });
  assert.equal((await stalled)[0].jobId, job.id);
  assert.equal(await job.waitUntilFinished(events), "rescued");
});

queueTest("several workers run each job once", async ({ queue, ran, work, completed }) => {
  await queue.pause();
  for (let i = 0; i < 3; i++) work(undefined, { concurrency: 10 });
  await until(async () => (await queue.getWorkersCount()) === 3, "CLIENT LIST shows the workers");
  const names = Array.from({ length: 500 }, (_, i) => `job ${i}`);
  await queue.addBulk(names.map((name) => ({ name })));
  assert.deepEqual(ran, []);

  await queue.resume();
  await completed(500);
  assert.deepEqual(ran.sort(), names.sort());
  assert.equal((await queue.clean(0, 200, "completed")).length, 200);
  await queue.obliterate();
  assert.equal(await queue.getCompletedCount(), 0);
});
