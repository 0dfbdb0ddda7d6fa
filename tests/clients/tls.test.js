// ioredis over TLS, against the server on WEIR_PORT.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";
import Redis from "ioredis";

test("a worker takes a large job", async (context) => {
  const tls = {
    servername: "localhost",
    ca: readFileSync(process.env.CA_FILE),
    cert: readFileSync(process.env.CERT_FILE),
    key: readFileSync(process.env.KEY_FILE),
  };
  const connect = () => new Redis({ host: "127.0.0.1", port: Number(process.env.WEIR_PORT), tls });
  const [producer, worker] = [connect(), connect()];
  context.after(() => [producer, worker].forEach((connection) => connection.disconnect()));
  const job = "x".repeat(1 << 20);
  const taken = worker.brpop("jobs", 0);
  await producer.lpush("jobs", job);
  assert.deepEqual(await taken, ["jobs", job]);
});
