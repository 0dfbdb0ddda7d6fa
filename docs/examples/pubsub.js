// A chat room by publish and subscribe. One member stops reading, and holds up nobody.
import { EventEmitter, once } from "node:events";
import { Redis } from "ioredis";

const url = process.env.WEIR_URL ?? "redis://127.0.0.1:6379";
const room = "example:chat";
const heard = new EventEmitter();

/**
 * A subscriber needs a connection of its own.
 * @param {(message: string) => void} handler
 * @returns {Promise<Redis>}
 */
async function join(handler) {
  const connection = new Redis(url);
  connection.on("message", (_channel, message) => handler(message));
  await connection.subscribe(room);
  return connection;
}

const counts = { ann: 0, bob: 0 };

/**
 * @param {keyof counts} name
 * @returns {(message: string) => void}
 */
const countFor = (name) => (message) => {
  if (message === "bye") heard.emit(name);
  else counts[name]++;
};

const ann = await join(countFor("ann"));
const bob = await join(countFor("bob"));
const [annDone, bobDone] = [once(heard, "ann"), once(heard, "bob")];

// weir keeps what Bob has not read, up to client-output-buffer-limit.
bob.stream.pause();

const publisher = new Redis(url);
const speech = "blah ".repeat(2000);
await Promise.all(Array.from({ length: 1000 }, () => publisher.publish(room, speech)));
await publisher.publish(room, "bye");

await annDone;
console.log("while Bob is away:", counts);
bob.stream.resume();
await bobDone;
console.log("once he is back:", counts);

for (const connection of [ann, bob, publisher]) connection.disconnect();

// Output:
// while Bob is away: { ann: 1000, bob: 0 }
// once he is back: { ann: 1000, bob: 1000 }
