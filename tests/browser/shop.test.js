// docs/examples/shop, used as its README says.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import test from "node:test";
import { fileURLToPath } from "node:url";
import { launchChromium, newPage } from "./chromium.js";
import { SECRET, place, startRig, until } from "./rig.js";

test("an order is shipped, or is retried and waits as a dead letter until it is redriven", async (context) => {
  const programs = [];
  context.after(() => programs.forEach((program) => program.kill()));
  const { redis, proxy } = await startRig(context, "--jwt-secret", SECRET);
  const env = { ...process.env, WEIR_URL: `redis://127.0.0.1:${place.port}`, WEIR_GATEWAY: proxy.url, WEIR_JWT_SECRET: SECRET, SHOP_PORT: 0 };
  for (const name of ["backend.py", "worker.py", "worker.py"]) {
    const path = fileURLToPath(new URL(`../../docs/examples/shop/${name}`, import.meta.url));
    programs.push(spawn("/usr/bin/python3", [path], { env, stdio: ["ignore", "pipe", "inherit"] }));
  }
  const [greeting] = await once(createInterface(programs[0].stdout), "line");
  const browser = await launchChromium();
  context.after(() => browser.close());
  const page = await newPage(browser);
  await page.goto(greeting.split(" ")[1]);
  await page.getByRole("status").getByText("open").waitFor();
  const order = (item) => page.getByLabel("Item").fill(item).then(() => page.getByRole("button").click());

  await redis.sadd("example:stock", "tea");
  await order("tea");
  await page.getByText("tea: shipped").waitFor();
  await order("<b>cake");
  await until(() => redis.xlen("example:orders:dead"), "there is a dead letter");
  proxy.cut();
  await redis.sadd("example:stock", "<b>cake");
  assert.equal(await redis.call("WEIR.REDRIVE", "example:orders:dead"), 1);
  await page.getByText("cake: shipped").waitFor();

  const cake = ["ordered", "out of stock", "out of stock", "out of stock", "shipped"].map((status) => `<b>cake: ${status}`);
  assert.deepEqual(await page.getByRole("listitem").allTextContents(), ["tea: ordered", "tea: shipped", ...cake]);
  assert.deepEqual(page.complaints, []);
});
