// The console on replicated nodes, which test_console_cluster.py starts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { Redis } from "ioredis";
import { until } from "../clients/frameworks/until.js";
import { addViewer, answer, openConsole, signIn } from "./console_rig.js";

const { shard, plain } = JSON.parse(process.env.WEIR_NODES);
const name = ({ port }) => `127.0.0.1:${port}`;
const open = (context, node, hash, options) => openConsole(context, { proxy: node }, hash, options);

function connect(context, { port }) {
  const redis = new Redis(port, "127.0.0.1");
  context.after(() => redis.disconnect());
  return redis;
}

/** Until the rows' first three cells are these, in any order. */
function untilRows(page, ...expected) {
  const read = () => page.locator("tbody tr").evaluateAll((rows) =>
    rows.map((row) => [...row.cells].slice(0, 3).map((cell) => cell.innerText.trim()).join(" | ")));
  return until(async () => isDeepStrictEqual((await read()).sort(), expected.sort()), `the rows are ${expected}`);
}

test("a node alone, and then with a follower by REPLICAOF", async (context) => {
  const [leader, follower] = plain;
  const page = await open(context, leader, "#/cluster");
  await page.getByText("Alone").waitFor();
  await connect(context, follower).replicaof("127.0.0.1", leader.port);
  await untilRows(page, `${name(leader)} this node | Leader | –`, `${name(follower)} | Follower | following`);
  assert.equal(await page.getByRole("button", { name: "Hand over" }).count(), 0);
});

test("a follower's console shows the queues, and purges one through the leader", async (context) => {
  const redis = connect(context, shard[0]);
  await redis.rpush("jobs", "the first job");
  const page = await open(context, shard[1], "#/queues/list/0/jobs");
  await page.getByText("the first job").waitFor();
  await page.getByRole("button", { name: "Purge" }).click();
  await answer(page, "Purge");
  await until(async () => (await redis.llen("jobs")) === 0, "the leader has purged it");
});

test("the view follows a handover and the loss of a node, at phone width too", async (context) => {
  const page = await open(context, shard[1], "#/cluster", { viewport: { width: 360, height: 700 } });
  const row = (node, leader) =>
    `${name(node)}${node === shard[1] ? " this node" : ""} | ${node === leader ? "Leader" : "Follower"} | in sync`;
  await untilRows(page, ...shard.map((node) => row(node, shard[0])));
  assert.equal(await page.getByRole("link", { name: name(shard[0]) }).getAttribute("href"), `${shard[0].url}/#/cluster`);
  assert.ok(await page.evaluate(() => [...document.querySelectorAll("html, .table")].every((each) => each.scrollWidth <= each.clientWidth)));

  await page.getByRole("button", { name: "Hand over" }).click();
  await answer(page, "Hand over");
  const redis = connect(context, shard[1]);
  const leader = await until(async () => {
    const port = Number((await redis.sentinel("GET-MASTER-ADDR-BY-NAME", "main"))?.[1]);
    return shard.slice(1).find((node) => node.port === port);
  }, "another node leads");
  await untilRows(page, ...shard.map((node) => row(node, leader)));

  process.kill(shard[0].pid, "SIGTERM");
  await untilRows(page, row(shard[1], leader), row(shard[2], leader));
  await page.getByRole("link", { name: "Overview" }).click();
  await page.getByRole("link", { name: "2 nodes are in sync" }).waitFor();
});

test("the manual's viewer sees the nodes, and is offered no handover", async (context) => {
  const redis = connect(context, shard[1]);
  await addViewer({ redis });
  await redis.config("SET", "requirepass", "sesame");
  const page = await open(context, shard[1], "#/cluster");
  await signIn(page, "viewer", "PASSWORD");
  await page.getByRole("link", { name: name(shard[2]) }).waitFor();
  assert.equal(await page.getByRole("button", { name: "Hand over" }).count(), 0);
  await redis.config("SET", "requirepass", "");
});
