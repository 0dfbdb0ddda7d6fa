// A server for a benchmark.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Redis } from "ioredis";

export async function freePort() {
  const holder = createServer().listen(0, "127.0.0.1");
  await once(holder, "listening");
  const { port } = holder.address();
  await once(holder.close(), "close");
  return port;
}

/** Calls `use(pid, connection)` while a server runs. It is removed however this process ends. */
export async function withServer([program, ...words], parentFolder, use) {
  const connection = { host: "127.0.0.1", port: await freePort() };
  const folder = mkdtempSync(join(parentFolder, "bench."));
  const server = spawn(program, [...words, "--bind", connection.host, "--port", connection.port, "--dir", folder],
    { stdio: ["ignore", "ignore", "inherit"] });
  const died = (status, signal) => assert.fail(`${server.spawnargs.join(" ")} ended with ${status ?? signal}`);
  const remove = () => {
    server.off("exit", died).kill("SIGKILL");
    rmSync(folder, { recursive: true, maxRetries: 5 });
  };
  server.on("exit", died);
  process.on("exit", remove);

  const probe = new Redis(connection).on("error", () => {}); // refused until the server listens
  await probe.ping();
  probe.disconnect();
  const result = await use(server.pid, connection);

  process.off("exit", remove);
  remove();
  await once(server, "exit");
  return result;
}

/** Of all its threads, in user and kernel mode. */
export function cpuNs(pid) {
  const ofThread = (id) => parseInt(readFileSync(`/proc/${pid}/task/${id}/schedstat`, "utf8"));
  return readdirSync(`/proc/${pid}/task`).reduce((sum, id) => sum + ofThread(id), 0);
}
