// Two Socket.IO processes with the sharded adapter, while WEIR_MOVES's commands move their channels.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import test from "node:test";
import { promisify } from "node:util";
import { connect, startNode } from "./frameworks/socket_io_rig.js";
import { until } from "./frameworks/until.js";

const ROOMS = Array.from({ length: 12 }, (_, number) => `room ${number}`);

test("rooms and requests cross between nodes after each move", { timeout: 100_000 }, async (context) => {
  const [left, right] = await Promise.all([startNode(context), startNode(context)]);
  const [ann, bob] = await Promise.all([connect(context, left), connect(context, right)]);
  for (const room of ROOMS) await bob.ask("join", room);
  let round = 0;
  async function say() {
    round++;
    await Promise.all(ROOMS.map((room) => ann.ask("say", room, [room, round])));
  }
  const heardIn = (room) => bob.heard.filter(([name]) => name === room).map(([, number]) => number);

  // What is said while a channel has no subscriber is lost.
  async function assertLinked() {
    const since = round;
    await until(async () => {
      await say();
      return ROOMS.every((room) => heardIn(room).at(-1) > since) && (await ann.ask("node count")) === 2;
    }, "every room is linked");
    const first = round + 1;
    for (let count = 0; count < 20; count++) await say();
    await until(() => ROOMS.every((room) => heardIn(room).includes(round)), "the last round has arrived");
    for (const room of ROOMS)
      assert.deepEqual(heardIn(room).filter((number) => number >= first), Array.from({ length: 20 }, (_, at) => first + at));
    assert.deepEqual(await ann.ask("other nodes"), [right.pid]);
  }

  await assertLinked();
  for (const [program, ...words] of JSON.parse(process.env.WEIR_MOVES)) {
    let isOver = false;
    await Promise.all([
      promisify(execFile)(program, words).finally(() => (isOver = true)),
      until(() => say().then(() => isOver), "the move is over"),
    ]);
    await assertLinked();
  }
});
