// The console on a cluster whose first shard has every slot, which test_console_cluster.py starts.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { Redis } from "ioredis";
import { addViewer, openConsole, signIn } from "./console_rig.js";

const { nodes, rebalance } = JSON.parse(process.env.WEIR_NODES);

test("the manual's viewer sees slots fail to move, and then move", async (context) => {
  const [giver, taker] = nodes.map(({ port }) => new Redis(port, "127.0.0.1"));
  context.after(() => [giver, taker].forEach((redis) => redis.disconnect()));
  await giver.set("foo", "in the upper half");
  await giver.set("bar", "in the lower half");
  await addViewer({ redis: giver });
  await giver.config("SET", "requirepass", "sesame");
  const page = await openConsole(context, { proxy: nodes[0] }, "#/queues", { viewport: { width: 360, height: 700 } });
  await signIn(page, "viewer", "PASSWORD");
  await page.getByText("This node is in shard a.").waitFor();
  await giver.config("SET", "requirepass", "");
  await page.getByRole("link", { name: "other shards" }).click();
  await page.getByRole("img", { name: "Slots: 0–16383" }).waitFor();
  await page.getByText("0 slots. weir cluster rebalance gives it a share.").waitFor();
  assert.ok(await page.getByText("This node is in shard a.").isHidden());

  await taker.config("SET", "maxmemory", 1);
  const command = execFile(rebalance[0], rebalance.slice(1));
  const ended = once(command, "exit");
  context.after(() => command.kill());
  await page.getByText("16,384 slots, of a planned 8,192.").waitFor();
  await page.getByText("8,192 to move").waitFor();
  await page.locator("p.error", { hasText: "memory" }).waitFor();
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await page.getByRole("link", { name: "Overview" }).click();
  await page.getByRole("listitem").filter({ hasText: /Slots.*memory/s }).getByRole("link").click();

  await taker.config("SET", "maxmemory", 0);
  await page.getByText("Settled").waitFor();
  assert.equal(await page.getByText("8,192 slots.").count(), 2);
  assert.deepEqual(await ended, [0, null]);
});
