// Two Socket.IO processes, joined by the adapter that ADAPTER names through the server at WEIR_URL.
import assert from "node:assert/strict";
import { once } from "node:events";
import test from "node:test";
import { connect, startNode } from "./frameworks/socket_io_rig.js";
import { until } from "./frameworks/until.js";

async function hears(socket, count) {
  await until(() => socket.heard.length >= count, `${count} messages have arrived`);
  return socket.heard.splice(0);
}

test("two nodes", { timeout: 60_000 }, async (context) => {
  const [left, right] = await Promise.all([startNode(context), startNode(context)]);
  const [ann, bob, cat] = await Promise.all([left, right, right].map((n) => connect(context, n)));
  await Promise.all([ann.ask("join", "tea"), bob.ask("join", "tea"), cat.ask("join", "coffee")]);

  // Adapters subscribe in the background, and drop what is sent before they have.
  for (const [room, socket] of [["tea", bob], ["coffee", cat]]) {
    let arrived = false;
    socket.once("said", () => (arrived = true));
    await until(async () => (await ann.ask("say", room, "hello")) && arrived, `${room} is linked`);
    await ann.ask("say", room, "linked");
    await until(() => socket.heard.includes("linked"), "the greetings are over");
    socket.heard.length = 0;
  }

  await context.test("each node knows of the other", async () => {
    assert.equal(await ann.ask("node count"), 2);
    assert.deepEqual(await ann.ask("other nodes"), [right.pid]);
    assert.deepEqual(await bob.ask("other nodes"), [left.pid]);
    assert.deepEqual((await cat.ask("members", "tea")).sort(), [ann.id, bob.id].sort());
  });

  await context.test("a room's messages cross in order, to its members only", async () => {
    const messages = [...Array(200).keys(), Buffer.from([0, 13, 10, 255])];
    await Promise.all(messages.map((message) => ann.ask("say", "tea", message)));
    await ann.ask("say", "coffee", "last");
    assert.deepEqual(await hears(bob, messages.length), messages);
    assert.deepEqual(await hears(cat, 1), ["last"]);
  });

  await context.test("a broadcast gathers acknowledgements from both nodes", async () => {
    ann.on("vote", (reply) => reply("green"));
    bob.on("vote", (reply) => reply("black"));
    assert.deepEqual((await ann.ask("poll", "tea")).sort(), ["black", "green"]);
  });

  if (process.env.ADAPTER !== "streams") return;
  await context.test("a client that comes back gets what it missed", async () => {
    bob.io.engine.close();
    await until(async () => (await ann.ask("members", "tea")).length === 1, "bob is away");
    await ann.ask("say", "tea", "missed");
    await ann.ask("say", "coffee", "stored");
    await hears(cat, 1);
    await once(bob.connect(), "connect");
    assert.ok(bob.recovered);
    assert.deepEqual(await hears(bob, 1), ["missed"]);
  });
});
