// A weir that can be killed, behind a proxy that can misbehave. Tests in a file run one at a time.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { Redis } from "ioredis";
import { WebSocket } from "ws";
import { Weir } from "../../gateway/client/weir.js";
import { until } from "../clients/frameworks/until.js";

export { until };
export const place = JSON.parse(process.env.WEIR_PLACE);
export const SECRET = "a secret that is long enough for HS256";

export function mint(seconds, { sub = "ann", read = ["*"], write = ["*"] } = {}) {
  const now = Math.ceil(Date.now() / 1000);
  const text = [{ alg: "HS256", typ: "JWT" }, { sub, exp: now + seconds, weir: { read, write } }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${text}.${createHmac("sha256", SECRET).update(text).digest("base64url")}`;
}

class Proxy {
  isRefusing = false;
  accepted = 0;
  #links = new Set();
  #listener = net.createServer((near) => this.#join(near));

  async listen() {
    await once(this.#listener.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#listener.address().port}`;
  }

  #join(near) {
    this.accepted++;
    if (this.isRefusing) return near.destroy();
    const far = net.connect(place.httpPort, "127.0.0.1");
    const link = { near, far, bytesLeft: Infinity, isDeaf: false };
    this.#links.add(link);
    near.setNoDelay().pipe(far.setNoDelay());
    far.on("data", (data) => {
      if (link.isDeaf) return;
      near.write(data.subarray(0, link.bytesLeft));
      if ((link.bytesLeft -= data.length) <= 0) far.destroy();
    });
    far.on("error", () => {}).on("close", () => near.end());
    near.on("error", () => {}).on("close", () => this.#links.delete(link) && far.destroy());
  }

  /** Ends the open connections, at once or when so many more bytes have come from weir. */
  cut(afterBytes) {
    for (const link of this.#links)
      if (afterBytes) link.bytesLeft = afterBytes;
      else link.near.destroy();
  }

  /** On the open connections requests still arrive, but nothing comes back. */
  deafen() {
    for (const link of this.#links) link.isDeaf = true;
  }

  goOffline() {
    this.isRefusing = true;
    this.cut();
  }

  close() {
    this.cut();
    this.#listener.close();
  }
}

class Rig {
  proxy = new Proxy();
  #clients = [];
  #dir = mkdtempSync(join(place.folder, "data-"));
  #flags;
  #process;

  constructor(flags) {
    this.#flags = flags;
  }

  async start() {
    const words = ["--port", place.port, "--http-port", place.httpPort, "--dir", this.#dir];
    this.#process = spawn(place.program, [...words, ...this.#flags], { stdio: ["ignore", "pipe", "inherit"] });
    this.exit = once(this.#process, "exit");
    this.output = "";
    this.#process.stdout.on("data", (data) => (this.output += data));
    await until(() => {
      assert.equal(this.#process.exitCode, null, this.output);
      return this.output.includes("ready to accept");
    }, "weir is ready");
    const password = this.#flags.includes("--requirepass") ? this.#flags.at(-1) : undefined;
    this.redis = new Redis(place.port, "127.0.0.1", { password, lazyConnect: true });
  }

  async stop(signal) {
    this.redis?.disconnect();
    this.#process.kill(signal);
    return (await this.exit)[0];
  }

  /** A client through the proxy, which notes its `states` and `errors`. */
  connect(options) {
    const [states, errors] = [[], []];
    const client = new Weir(this.proxy.url, {
      WebSocket,
      retryMaxMs: 50,
      onState: (state) => states.push(state),
      onError: (error) => errors.push(error),
      ...options,
    });
    this.#clients.push(client);
    return Object.assign(client, { states, errors });
  }

  /** Returns the ids. */
  fill(stream, count) {
    return Promise.all(Array.from({ length: count }, (_, n) => this.redis.xadd(stream, "*", "n", n)));
  }

  /**
   * Adds to a stream while connections break, in mid-frame too, and weir is killed twice. The
   * follower, whose count `seen` gives, is behind at each blow. Returns all the ids.
   */
  async fillThroughFailures(stream, seen) {
    const ids = [];
    const add = async () => ids.push(...(await this.fill(stream, 100)));
    const crash = async () => {
      this.proxy.deafen();
      await add();
      await this.stop("SIGKILL");
      await this.start();
    };
    for (const blow of [() => this.proxy.cut(), () => this.proxy.cut(1234), crash, crash]) {
      await add();
      await until(async () => (await seen()) >= ids.length, "the follower has caught up");
      const accepted = this.proxy.accepted;
      await blow();
      await add();
      await until(() => this.proxy.accepted > accepted, "the follower has come back");
    }
    await add();
    await until(async () => (await seen()) >= ids.length, "the follower has every entry");
    return ids;
  }

  async close() {
    for (const client of this.#clients) client.close();
    this.proxy.close();
    assert.equal(await this.stop("SIGTERM"), 0, this.output);
  }
}

/** `--requirepass` goes last among the flags. */
export async function startRig(context, ...flags) {
  const rig = new Rig(flags);
  context.after(() => rig.close());
  await rig.proxy.listen();
  await rig.start();
  return rig;
}

export async function untilLength(list, length) {
  await until(() => list.length >= length, `there are ${length}, not ${list.length}`);
  return list;
}
