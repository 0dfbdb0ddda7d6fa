import assert from "node:assert/strict";
import { test } from "node:test";
import { addViewer, MARKUP, openConsole, signIn } from "./console_rig.js";
import { startRig, until } from "./rig.js";

const tail = (page) => page.getByRole("region", { name: "Live tail" });
const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
const messages = (page) => tail(page).locator("li pre").allTextContents();
const untilTails = (rig, count) => until(async () => (await rig.redis.pubsub("NUMPAT")) === count, `there are ${count} tails`);

async function startTail(page) {
  await press(tail(page), "Tail");
  await tail(page).getByText("live", { exact: true }).waitFor();
}

test("a listed channel is tailed by its exact name, and published to", async (context) => {
  const rig = await startRig(context);
  const name = `${MARKUP}*`;
  const subscriber = rig.connect();
  const heard = [];
  await subscriber.subscribe(name, ({ data }) => heard.push(data));
  await subscriber.subscribe("other", () => {});
  const page = await openConsole(context, rig, "#/channels");
  await page.getByRole("cell", { name: "other" }).waitFor();
  await page.getByLabel("Search").fill("bold");
  await page.getByRole("cell", { name: "other" }).waitFor({ state: "detached" });
  assert.deepEqual((await page.getByRole("cell").allInnerTexts()).map((text) => text.trim()), [name, "1", "Tail"]);
  await press(page.getByRole("table"), "Tail");
  await untilTails(rig, 1);
  await rig.redis.publish(`${MARKUP}s`, "of another channel");
  await page.getByLabel("Channel", { exact: true }).fill(name);
  await page.getByLabel("Message", { exact: true }).fill(MARKUP);
  await press(page, "Publish");
  await page.getByText("Published to 2 subscribers.").waitFor();
  await tail(page).getByRole("listitem").filter({ hasText: name }).waitFor();
  assert.deepEqual([await messages(page), heard], [[MARKUP], [MARKUP]]);
  await page.getByRole("link", { name: "Queues" }).click();
  await page.getByText("No lists or streams yet").waitFor();
  await untilTails(rig, 0);
});

test("a tail pauses, keeps only the latest, marks a lost connection and stops", async (context) => {
  const rig = await startRig(context);
  const page = await openConsole(context, rig, "#/channels");
  await startTail(page);
  await press(page, "Pause");
  await Promise.all(Array.from({ length: 250 }, (_, n) => rig.redis.publish("news", n)));
  await page.getByText("250 received, 150 not shown").waitFor();
  assert.deepEqual(await messages(page), []);
  await press(page, "Resume");
  assert.deepEqual(await messages(page), Array.from({ length: 100 }, (_, n) => String(249 - n)));
  rig.proxy.cut();
  await tail(page).getByText("The connection was lost").waitFor();
  await tail(page).getByText("live", { exact: true }).waitFor();
  await untilTails(rig, 1);
  await rig.redis.publish("news", "again");
  await tail(page).getByText("again", { exact: true }).waitFor();
  assert.equal(await tail(page).getByRole("listitem").count(), 100);
  await press(page, "Stop");
  await untilTails(rig, 0);
});

test("in a flood every message is either received or counted as missed", async (context) => {
  const rig = await startRig(context, "--client-output-buffer-limit", "pubsub 256kb 0 0");
  const page = await openConsole(context, rig, "#/channels");
  await page.evaluate("performance.now = () => 0"); // or a slow machine's page would skip to the present
  await startTail(page);
  await rig.redis.eval("for n = 1, 20000 do redis.call('PUBLISH', 'flood', string.rep('x', 400)) end redis.call('PUBLISH', 'flood', 'last')", 0);
  await tail(page).getByText("last", { exact: true }).waitFor();
  const status = await tail(page).getByText(/\d received/).innerText();
  const [received, missed] = [/([\d,]+) received/, /([\d,]+) missed/].map((each) => Number(status.match(each)[1].replaceAll(",", "")));
  assert.equal(received + missed, 20_001);
});

test("a tail that falls behind skips to the present and says so", async (context) => {
  const rig = await startRig(context);
  const page = await openConsole(context, rig, "#/channels");
  await startTail(page);
  rig.proxy.deafen();
  await tail(page).getByText("skipped to the present").waitFor();
  await tail(page).getByText("live", { exact: true }).waitFor();
  await rig.redis.publish("news", "fresh");
  await tail(page).getByText("fresh").waitFor();
});

test("a read-only user may tail but not publish, and is told when that right ends", async (context) => {
  const rig = await startRig(context, "--requirepass", "secret");
  await addViewer(rig);
  const page = await openConsole(context, rig, "#/channels");
  await signIn(page, "viewer", "PASSWORD");
  await startTail(page);
  await page.getByRole("cell", { name: "* pattern" }).waitFor();
  await page.getByLabel("Channel", { exact: true }).fill("news");
  await page.getByText("You may not publish").waitFor();
  assert.ok(await page.getByRole("button", { name: "Publish" }).isDisabled());
  await rig.redis.acl("SETUSER", "viewer", "resetchannels");
  await tail(page).getByText("NOPERM").waitFor();
});
