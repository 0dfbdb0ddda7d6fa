// weir's client for browsers and Node. One file, because weir serves it as it is at /weir.js.

/**
 * @typedef {string | Uint8Array} Bytes What arrives is a string whenever it is valid UTF-8.
 * @typedef {"connecting" | "open" | "closed"} State
 * @typedef {{channel: Bytes, data: Bytes}} Message
 * @typedef {{client: number, user: Bytes | null}} Member
 * @typedef {{after: string, incarnation: string | null}} Position A place in a stream.
 * @typedef {{reason: "trimmed" | "reset" | "ahead", after: string, next: string | null}} Gap
 * @typedef {Entry & {ack: () => Promise<number>, nack: () => Promise<number>}} Job
 * @typedef {{delayMs?: number, at?: number | Date, delayId?: Bytes}} Delay `at` is by the server's clock.
 * @typedef {{close: () => void}} Subscription No handler is called after `close`.
 */

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {Record<string, Bytes>} fields
 * @property {[Bytes, Bytes][]} pairs The same in order, with repeated and binary names intact.
 */

/**
 * @typedef {object} Lease Each call resolves to false if the lease had already ended.
 * @property {Bytes} data
 * @property {() => Promise<boolean>} ack
 * @property {() => Promise<boolean>} nack Gives the item back now.
 * @property {(leaseMs: number) => Promise<boolean>} extend Renews the lease, from now.
 */

/**
 * @typedef {object} Options
 * @property {string | (() => string | Promise<string>)} [token] A function is called for each
 *   connection, and again before its token expires.
 * @property {string} [user] Whose password it is; the default user if left out.
 * @property {string} [password]
 * @property {(state: State, cause?: Error) => void} [onState]
 * @property {(error: Error) => void} [onError] Gets what no promise can report. By default it logs.
 * @property {"disconnect" | "drop" | "latest"} [slow] What happens when the client falls too far
 *   behind its channels and patterns.
 * @property {(count: number) => void} [onMissed] So many messages were dropped here. By default this
 *   goes to `onError`.
 * @property {new (url: string, protocol: string) => object} [WebSocket] For Node before 22.
 * @property {number} [heartbeatMs] A connection is dead if a ping gets no answer in this time.
 * @property {number} [maxRequestBytes] The server's `http-max-request-size`.
 * @property {number} [offlineMs] How long a request waits for a connection.
 * @property {number} [retryMaxMs] The longest pause between attempts to connect.
 */

/**
 * @typedef {object} Ending
 * @property {(error: WeirError) => void} [onEnd] The subscription is over, and not by `close`.
 *   By default this goes to `onError`.
 */

/**
 * @typedef {object} Request Internal.
 * @property {number} id
 * @property {string} text
 * @property {(reply: any) => void} onReply Runs before the events that follow the reply.
 * @property {() => void} [onLost]
 * @property {boolean} [isWrite]
 */

/**
 * @typedef {object} Topic Internal: a subscription of any kind.
 * @property {object} name What `unsub` takes.
 * @property {() => object} request Starts it, or carries it on.
 * @property {(ok: any) => void} [onStart]
 * @property {Record<string, (event: any) => void>} events
 * @property {(error: WeirError) => void} [onEnd]
 * @property {{resolve: () => void, reject: (error: Error) => void}} [starting]
 */

const DEFAULTS = {
  heartbeatMs: 15_000, maxRequestBytes: 1 << 20, offlineMs: 10_000, retryMaxMs: 10_000,
};
const RETRY_FIRST_MS = 250;
const REFRESH_MIN_MS = 250;
const REFRESH_BLIND_MS = 30_000;
const TIMER_MAX_MS = 2 ** 31 - 1;
const CLOSE_NOT_AUTHENTICATED = 4003;
const REPEATABLE = ["history", "presence", "ping"];
/** Refusals that end with a failover, or that another node may not give. */
const UNAVAILABLE = ["MASTERDOWN", "NOREPLICAS"];
const PATIENCE_MS = 2000;

/**
 * `code` is the server's, or one of these:
 * - `OFFLINE`, `CLOSED`: the request changed nothing, so it is safe to make it again.
 * - `UNKNOWN`: the connection, or the node's to its leader, ended before the reply, so
 *   the write may or may not have happened.
 */
export class WeirError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(`${code} ${message}`);
    this.name = "WeirError";
    this.code = code;
  }
}

/** @param {Bytes} data */
export function toBytes(data) {
  return typeof data === "string" ? new TextEncoder().encode(data) : data;
}

/** Bytes that are not UTF-8 become U+FFFD. @param {Bytes} data */
export function toText(data) {
  return typeof data === "string" ? data : new TextDecoder().decode(data);
}

/** @param {Uint8Array} bytes */
function toBase64(bytes) {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192)
    binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(binary);
}

/** @param {string} text */
function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** @param {string | {b64: string}} value @returns {Bytes} */
function decode(value) {
  return typeof value === "string" ? value : fromBase64(value.b64);
}

/** A command's reply, with each {b64} as bytes. @param {any} value @returns {any} */
function decodeReply(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(decodeReply);
  const members = Object.entries(value);
  if (members.length === 1 && members[0][0] === "b64") return decode(value);
  return Object.fromEntries(members.map(([name, member]) => [name, decodeReply(member)]));
}

/**
 * A replacer for JSON.stringify. Lone surrogates and huge integers would make the server refuse the
 * whole text, with no id to say which request it was.
 * @this {Record<string, unknown>} @param {string} key
 */
function encode(key) {
  const value = this[key]; // before a Buffer's toJSON
  if (value instanceof Uint8Array) return { b64: toBase64(value) };
  if (typeof value === "string") return value.replace(/\p{Surrogate}/gu, "\ufffd");
  if (typeof value === "number" && !Number.isSafeInteger(value))
    throw new WeirError("BADREQUEST", `${value} is not a safe integer`);
  return value;
}

/** @param {Delay} delay */
function encodeDelay({ delayMs, at, delayId }) {
  return { delay: delayMs, at: at instanceof Date ? at.getTime() : at, delayid: delayId };
}

/** @param {any} wire @returns {Entry} */
function decodeEntry({ sid, fields }) {
  const pairs = /** @type {[Bytes, Bytes][]} */ ([]);
  for (let at = 0; at < fields.length; at += 2)
    pairs.push([decode(fields[at]), decode(fields[at + 1])]);
  const named = pairs.map(([name, value]) => [toText(name), value]);
  return { id: sid, fields: Object.fromEntries(named), pairs };
}

/** @param {any} wire @returns {Member} */
function decodeMember({ client, user }) {
  return { client, user: user === null ? null : decode(user) };
}

/** The same for a subscription and its events, however each spells the name. @param {any} named */
function topicKey({ pattern, channel, stream, group }) {
  const kind = pattern !== undefined ? "pattern" : channel !== undefined ? "channel" : "stream";
  const names = [pattern ?? channel ?? stream, group].filter((name) => name !== undefined);
  return [kind, ...names.map((name) => name.b64 ?? toBase64(toBytes(name)))].join();
}

/** Three quarters of what is left of a token that was just accepted. @param {string} token */
function refreshDelayMs(token) {
  const claims = fromBase64(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
  const { exp, iat } = JSON.parse(toText(claims));
  // The local clock may be wrong either way. The token's whole life does not depend on it.
  const bounds = [exp * 1000 - Date.now(), (exp - iat) * 1000].filter((ms) => ms > 0);
  const delayMs = bounds.length ? Math.min(...bounds) * 0.75 : REFRESH_BLIND_MS;
  return Math.min(Math.max(delayMs, REFRESH_MIN_MS), TIMER_MAX_MS);
}

/** @param {string | URL} given */
function socketUrl(given) {
  const url = new URL(String(given).replace(/^http/i, "ws"));
  if (url.pathname === "/") url.pathname = "/ws";
  return url;
}

/** A connection to weir that mends itself. */
export class Weir {
  /** The first is in use. @type {URL[]} */
  #urls;
  #options;
  #WebSocket;
  #state = /** @type {State} */ ("connecting");
  #socket = /** @type {(WebSocket & {terminate?: () => void}) | undefined} */ (undefined);
  #isHeard = false;
  #failures = 0;
  /** Since when this node has refused as unavailable, or 0. */
  #refusedSince = 0;
  #lastId = 0;
  /** All end with the connection. @type {Set<ReturnType<typeof setTimeout>>} */
  #timers = new Set();
  /** Requests that wait for a connection. @type {Set<(error?: WeirError) => void>} */
  #waiting = new Set();
  /** @type {Map<number, Request>} */
  #sent = new Map();
  /** @type {Map<string, Topic>} */
  #topics = new Map();
  /** Topics whose `unsub` has no reply yet, so their events are stale. @type {Set<string>} */
  #leaving = new Set();

  /**
   * @param {string | URL | (string | URL)[]} url `ws:`, `wss:`, `http:` or `https:`. The path
   *   defaults to `/ws`. Of several nodes, each is tried when the one before it fails.
   * @param {Options} [options]
   */
  constructor(url, options = {}) {
    this.#urls = [url].flat().map(socketUrl);
    if (!this.#urls.length) throw new TypeError("give at least one URL");
    this.#options = { ...options };
    this.#WebSocket = options.WebSocket ?? globalThis.WebSocket;
    if (!this.#WebSocket) throw new TypeError("there is no global WebSocket: pass one as an option");
    this.#connect();
  }

  get state() {
    return this.#state;
  }

  /** Ends every subscription, and rejects every request that has no reply yet. */
  close() {
    this.#shut();
  }

  /**
   * @template {Delay | undefined} [D=undefined]
   * @param {Bytes} channel @param {Bytes} data @param {D} [delay]
   * @returns {Promise<D extends Delay ? Bytes : number>} deliveries, or the id of a delayed message
   */
  publish(channel, data, delay) {
    return this.#write({ op: "pub", channel, data }, delay);
  }

  /**
   * @param {Bytes} stream
   * @param {Record<string, Bytes> | [Bytes, Bytes][]} fields
   * @param {Delay & {maxlen?: number}} [options]
   * @returns {Promise<string>} the id of the entry, or of the delayed message
   */
  add(stream, fields, { maxlen, ...delay } = {}) {
    const pairs = Array.isArray(fields) ? fields : Object.entries(fields);
    return this.#write({ op: "add", stream, fields: pairs.flat(), maxlen }, delay);
  }

  /**
   * Entries in id order. With neither bound, the newest.
   * @param {Bytes} stream
   * @param {{after?: string, before?: string, count?: number}} [options]
   * @returns {Promise<Entry[]>}
   */
  async history(stream, { after, before, count } = {}) {
    return (await this.#call({ op: "history", stream, after, before, count })).map(decodeEntry);
  }

  /**
   * @template {Delay | undefined} [D=undefined]
   * @param {Bytes} queue @param {Bytes} data @param {D} [delay]
   * @returns {Promise<D extends Delay ? Bytes : number>} the length, or the id of a delayed message
   */
  push(queue, data, delay) {
    return this.#write({ op: "push", queue, data }, delay);
  }

  /**
   * Whether the delayed message was still there to remove.
   * @param {{channel: Bytes} | {queue: Bytes} | {stream: Bytes}} target @param {Bytes} delayId
   */
  async cancel(target, delayId) {
    return (await this.#call({ ...target, op: "cancel", delayid: delayId })) === 1;
  }

  /**
   * The oldest item, or null if none comes in time. An item can be lost with the connection
   * (`UNKNOWN`); `lease` and `consume` lose none.
   * @param {Bytes} queue @param {{timeoutMs?: number}} [options]
   */
  async pop(queue, { timeoutMs } = {}) {
    const data = await this.#call({ op: "pop", queue, timeout: timeoutMs });
    return data === null ? null : decode(data);
  }

  /**
   * Like `pop`, but the item goes back unless it is acknowledged in time, on any connection.
   * @param {Bytes} queue @param {number} leaseMs
   * @param {{timeoutMs?: number, maxDeliver?: number, deadLetter?: Bytes}} [options]
   * @returns {Promise<Lease | null>}
   */
  async lease(queue, leaseMs, { timeoutMs, maxDeliver, deadLetter } = {}) {
    const limits = { timeout: timeoutMs, maxdeliver: maxDeliver, deadletter: deadLetter };
    // Without a lease this would be a plain pop, so let the server refuse a 0 instead.
    const taken = await this.#call({ op: "pop", queue, lease: leaseMs ?? 0, ...limits });
    if (taken === null) return null;
    const settle = async (/** @type {string} */ op, more = {}) =>
      (await this.#call({ op, queue, leaseid: taken[0], ...more })) === 1;
    const extend = (/** @type {number} */ lease) => settle("extend", { lease });
    return { data: decode(taken[1]), ack: () => settle("ack"), nack: () => settle("nack"), extend };
  }

  /** @param {Bytes} channel @returns {Promise<Member[]>} */
  async presence(channel) {
    return (await this.#call({ op: "presence", channel })).map(decodeMember);
  }

  /**
   * Runs any command that does not block or change the connection's state. Only for a user, not a
   * token, and in a browser only on the server's own pages. It is never repeated.
   * @param {(Bytes | number)[]} args @param {{db?: number}} [options] @returns {Promise<any>}
   */
  async command(args, { db } = {}) {
    const words = args.map((word) => (typeof word === "number" ? String(word) : word));
    return decodeReply(await this.#call({ op: "command", args: words, db }));
  }

  async ping() {
    await this.#call({ op: "ping" });
  }

  /**
   * Messages are not stored, so those published between connections are missed. `onPresence` gets
   * all the channel's subscribers, at first, at each change and after each reconnection.
   * @param {Bytes | {pattern: Bytes}} channel
   * @param {(message: Message) => void} onMessage
   * @param {Ending & {onPresence?: (members: Member[]) => void}} [options]
   * @returns {Promise<Subscription>}
   */
  subscribe(channel, onMessage, { onPresence, onEnd } = {}) {
    const isPattern = typeof channel === "object" && "pattern" in channel;
    const name = isPattern ? { pattern: channel.pattern } : { channel };
    /** Unknown until the list comes. @type {Map<number, Member> | undefined} */
    let members;
    const tell = () => members && onPresence?.([...members.values()]);
    /** @type {Topic} */
    const topic = {
      name,
      onEnd,
      request: () => ({ op: "sub", ...name, presence: onPresence && true, slow: this.#options.slow }),
      onStart: () => {
        members = undefined;
        if (!onPresence) return;
        this.#insist({ op: "presence", ...name }, ({ ok, error }) => {
          if (this.#topics.get(topicKey(name)) !== topic) return;
          if (error) throw error;
          members = new Map(ok.map((/** @type {any} */ each) => [each.client, decodeMember(each)]));
          tell();
        });
      },
      events: {
        msg: (event) => onMessage({ channel: decode(event.channel), data: decode(event.data) }),
        join: (event) => members?.set(event.client, decodeMember(event)) && tell(),
        leave: (event) => members?.delete(event.client) && tell(),
      },
    };
    return this.#open(topic);
  }

  /**
   * Gives each entry once and in order, across connections. It starts `after` an id (or a saved
   * `position`), with the `last` so many entries, or else from now. A gap that has no `onGap` goes
   * to `onError`. `onLive` is called whenever it has caught up.
   * @param {Bytes} stream
   * @param {(entry: Entry, position: Position) => void} onEntry
   * @param {Ending & Partial<Position> &
   *   {last?: number, onGap?: (gap: Gap, position: Position) => void, onLive?: () => void}} [options]
   * @returns {Promise<Subscription>}
   */
  follow(stream, onEntry, { after, incarnation, last, onGap, onLive, onEnd } = {}) {
    const move = (/** @type {any} */ to) => {
      [after, incarnation, last] = [to.cursor, to.incarnation, undefined];
      return { after: to.cursor, incarnation: to.incarnation };
    };
    return this.#open({
      name: { stream },
      onEnd,
      request: () => ({ op: "sub", stream, after, last, incarnation: incarnation ?? undefined }),
      onStart: move,
      events: {
        entry: (event) =>
          onEntry(decodeEntry(event), move({ cursor: event.sid, incarnation: event.incarnation ?? incarnation })),
        live: (event) => move(event) && onLive?.(),
        gap: (event) => {
          const position = move(event);
          if (!onGap) throw new WeirError("GAP", `in ${toText(stream)}: ${event.reason}`);
          onGap({ reason: event.reason, after: event.after, next: event.next }, position);
        },
      },
    });
  }

  /**
   * Takes a share of a consumer group's jobs, at most `credit` unacknowledged at a time. A job comes
   * again, here or elsewhere, after `nack` or if the connection ends before `ack`.
   * @param {Bytes} stream
   * @param {Bytes} group
   * @param {(job: Job) => void} onJob
   * @param {Ending & {credit?: number, consumer?: Bytes}} [options]
   * @returns {Promise<Subscription>}
   */
  consume(stream, group, onJob, { credit, consumer, onEnd } = {}) {
    const job = (/** @type {any} */ event) => {
      const settle = (/** @type {string} */ op) => () =>
        this.#call({ op, stream, group, sids: [event.sid] });
      onJob({ ...decodeEntry(event), ack: settle("ack"), nack: settle("nack") });
    };
    const request = () => ({ op: "consume", stream, group, credit, consumer });
    return this.#open({ name: { stream, group }, onEnd, request, events: { job } });
  }

  /** @param {object} body @param {Request["onReply"]} onReply @returns {Request} */
  #request(body, onReply) {
    const id = ++this.#lastId;
    const text = JSON.stringify({ id, ...body }, encode);
    // The server would close the connection, and leave other requests in doubt.
    const limit = this.#setting("maxRequestBytes");
    if (text.length * 3 > limit && toBytes(text).length > limit)
      throw new WeirError("LIMIT", `a request may take at most ${limit} bytes`);
    return { id, text, onReply };
  }

  /** @param {Request} request */
  #send(request) {
    this.#sent.set(request.id, request);
    this.#socket?.send(request.text);
  }

  /** @param {{op: string} & Record<string, unknown>} body @returns {Promise<any>} */
  #call(body) {
    return new Promise((resolve, reject) => {
      const began = Date.now();
      let attempt = 0;
      const request = this.#request(body, ({ ok, error }) => {
        if (!error) return resolve(ok);
        const mayRepeat = REPEATABLE.includes(body.op) && Date.now() - began < this.#setting("offlineMs");
        if (!mayRepeat || !UNAVAILABLE.includes(error.code)) return reject(error);
        this.#sent.set(request.id, request); // so that it outlives the connection
        this.#later(this.#backoffMs(attempt++), submit);
      });
      const submit = () => {
        if (this.#state === "open") return this.#send(request);
        if (this.#state === "closed") return reject(new WeirError("CLOSED", "the client is closed"));
        const release = (/** @type {WeirError | undefined} */ error) => {
          clearTimeout(timer);
          this.#waiting.delete(release);
          return error ? reject(error) : submit();
        };
        const giveUp = () => release(new WeirError("OFFLINE", `no connection to ${this.#urls.join(" or ")}`));
        const timer = setTimeout(giveUp, Math.min(this.#setting("offlineMs"), TIMER_MAX_MS));
        this.#waiting.add(release);
      };
      request.isWrite = !REPEATABLE.includes(body.op);
      request.onLost = request.isWrite
        ? () => reject(new WeirError("UNKNOWN", `the connection ended before "${body.op}" was answered`))
        : submit;
      submit();
    });
  }

  /** @param {{op: string} & Record<string, unknown>} body @param {Delay} [delay] @returns {Promise<any>} */
  async #write(body, delay = {}) {
    const ok = await this.#call({ ...body, ...encodeDelay(delay) });
    return typeof ok === "number" ? ok : decode(ok);
  }

  /**
   * For housekeeping on this connection, which a rate limit may only delay.
   * @param {object} body @param {Request["onReply"]} onReply
   */
  #insist(body, onReply, attempt = 0) {
    this.#send(this.#request(body, (reply) => {
      if (reply.error?.code !== "LIMIT") return onReply(reply);
      this.#later(this.#backoffMs(attempt), () => this.#insist(body, onReply, attempt + 1));
    }));
  }

  /** Waits for as long as it takes to connect. @param {Topic} topic */
  async #open(topic) {
    this.#request(topic.request(), () => {}); // throws now what would be thrown on connecting
    const key = topicKey(topic.name);
    if (this.#state === "closed") throw new WeirError("CLOSED", "the client is closed");
    if (this.#topics.has(key)) throw new WeirError("BADREQUEST", "this client already subscribes to that");
    this.#topics.set(key, topic);
    await new Promise((resolve, reject) => {
      topic.starting = { resolve: () => resolve(undefined), reject };
      this.#start(key, topic);
    });
    return { close: () => this.#leave(key, topic) };
  }

  /** @param {string} key @param {Topic | undefined} topic */
  #start(key, topic, attempt = 0) {
    const isWanted = () => this.#topics.get(key) === topic;
    if (!topic || !isWanted() || this.#state !== "open" || this.#leaving.has(key)) return;
    this.#send(this.#request(topic.request(), ({ ok, error }) => {
      if (!isWanted()) return;
      const willPass = [...UNAVAILABLE, "UNKNOWN"].includes(error?.code);
      if (willPass || (error?.code === "LIMIT" && !topic.starting))
        return this.#later(this.#backoffMs(attempt), () => this.#start(key, topic, attempt + 1));
      if (error) return this.#end(key, topic, error);
      topic.onStart?.(ok);
      topic.starting?.resolve();
      topic.starting = undefined;
    }));
  }

  /** @param {string} key @param {Topic} topic */
  #leave(key, topic) {
    if (this.#topics.get(key) !== topic) return;
    this.#topics.delete(key);
    if (this.#state !== "open") return;
    this.#leaving.add(key);
    this.#insist({ op: "unsub", ...topic.name }, () => {
      this.#leaving.delete(key);
      this.#start(key, this.#topics.get(key));
    });
  }

  /** @param {string} key @param {Topic} topic @param {WeirError} error */
  #end(key, topic, error) {
    if (error.code === "NOAUTH" && this.#state === "open" && this.#options.token)
      return this.#drop(error); // it expired, as in a laptop's sleep: carry on with a new one
    this.#topics.delete(key);
    this.#guard(() => (topic.starting?.reject ?? topic.onEnd ?? this.#report)(error));
  }

  /** @param {any} frame */
  #receive(frame) {
    if (frame.error) frame.error = new WeirError(frame.error.code, frame.error.message);
    if (!frame.ev) {
      const request = this.#sent.get(frame.id);
      this.#sent.delete(frame.id);
      this.#guard(() => (request ? request.onReply(frame) : this.#report(frame.error)));
      return this.#noteAvailability(frame);
    }
    if (frame.ev === "missed") {
      if (!this.#options.onMissed) throw new WeirError("MISSED", `${frame.count} messages were dropped`);
      return this.#options.onMissed(frame.count);
    }
    const key = topicKey(frame);
    const topic = this.#topics.get(key);
    if (!topic || this.#leaving.has(key)) return;
    if (frame.ev !== "unsub") topic.events[frame.ev]?.(frame);
    else if (UNAVAILABLE.includes(frame.error.code)) this.#later(this.#backoffMs(0), () => this.#start(key, topic));
    else this.#end(key, topic, frame.error);
  }

  /**
   * Leaves a node that keeps refusing, at a moment when that puts no write in doubt.
   * @param {any} reply
   */
  #noteAvailability({ ok, error }) {
    if (!UNAVAILABLE.includes(error?.code)) {
      if (ok !== "PONG") this.#refusedSince = 0;
      return;
    }
    this.#refusedSince ||= Date.now();
    const isInDoubt = [...this.#sent.values()].some((request) => request.isWrite);
    if (this.#urls.length > 1 && this.#socket && !isInDoubt && Date.now() - this.#refusedSince >= PATIENCE_MS)
      this.#drop(error);
  }

  #connect() {
    const socket = /** @type {WebSocket} */ (new this.#WebSocket(this.#urls[0].href, "weir.v1"));
    const fail = (/** @type {Error} */ cause) => this.#socket === socket && this.#drop(cause);
    this.#socket = socket;
    this.#isHeard = false;
    this.#refusedSince = 0;
    socket.onopen = () => {
      this.#isHeard = true;
      this.#authenticate(() => this.#ready(), fail);
    };
    socket.onmessage = ({ data }) => {
      this.#isHeard = true;
      this.#guard(() => this.#receive(JSON.parse(data)));
    };
    socket.onerror = () => fail(new WeirError("OFFLINE", `the connection to ${this.#urls[0]} failed`));
    socket.onclose = ({ code, reason }) => {
      if (code === CLOSE_NOT_AUTHENTICATED && !this.#options.token && !this.#options.password)
        this.#shut(new WeirError("NOAUTH", "the server wants a token or a password"));
      else fail(new WeirError("OFFLINE", `closed with code ${code} ${reason}`.trim()));
    };
    this.#later(this.#setting("heartbeatMs"), () => this.#beat());
  }

  #beat() {
    if (!this.#isHeard) return this.#drop(new WeirError("OFFLINE", "the server does not answer"));
    this.#isHeard = false;
    this.#later(this.#setting("heartbeatMs"), () => this.#beat());
    if (this.#state !== "open") return;
    this.#failures = 0; // only now, so that a server that accepts and then closes is not hammered
    this.#send(this.#request({ op: "ping" }, () => {}));
  }

  /** @param {() => void} onDone @param {(error: Error) => void} onFailure It may work later. */
  async #authenticate(onDone, onFailure) {
    const { token: source, user, password } = this.#options;
    if (!source && !password) return onDone();
    const socket = this.#socket;
    const canRenew = typeof source === "function";
    const fail = (/** @type {any} */ error) => {
      this.#report(error);
      if (this.#socket === socket) onFailure(error);
    };
    try {
      const token = canRenew ? await source() : source;
      if (this.#socket !== socket) return;
      this.#insist({ op: "auth", ...(source ? { token } : { user, password }) }, ({ error }) => {
        if (error) return canRenew ? fail(error) : this.#shut(error);
        if (canRenew && token) this.#later(refreshDelayMs(token), () => this.#refresh(0));
        onDone();
      });
    } catch (error) {
      fail(error);
    }
  }

  /** @param {number} attempt */
  #refresh(attempt) {
    const retry = () => this.#later(this.#backoffMs(attempt), () => this.#refresh(attempt + 1));
    this.#authenticate(() => {}, retry);
  }

  #ready() {
    this.#state = "open";
    for (const [key, topic] of this.#topics) this.#start(key, topic);
    for (const release of this.#waiting) release();
    this.#guard(() => this.#options.onState?.("open"));
  }

  /** @param {State} state @param {Error} [cause] */
  #disconnect(state, cause) {
    const [socket, lost, before] = [this.#socket, [...this.#sent.values()], this.#state];
    this.#socket = undefined;
    this.#state = state;
    this.#sent.clear();
    this.#leaving.clear();
    this.#timers.forEach(clearTimeout);
    this.#timers.clear();
    if (socket) {
      socket.onopen = socket.onmessage = socket.onclose = null;
      // The ws package would wait half a minute for a dead peer's goodbye.
      if (cause && socket.terminate) socket.terminate();
      else socket.close();
    }
    for (const request of lost) request.onLost?.();
    if (state !== before) this.#guard(() => this.#options.onState?.(state, cause));
  }

  /** @param {Error} cause */
  #drop(cause) {
    this.#disconnect("connecting", cause);
    this.#urls.push(...this.#urls.splice(0, 1));
    const round = Math.floor(this.#failures++ / this.#urls.length);
    if (this.#state !== "closed") this.#later(this.#backoffMs(round), () => this.#connect());
  }

  /** @param {WeirError} [cause] */
  #shut(cause) {
    this.#disconnect("closed", cause);
    const error = cause ?? new WeirError("CLOSED", "the client is closed");
    for (const release of this.#waiting) release(error);
    for (const [key, topic] of this.#topics) if (cause || topic.starting) this.#end(key, topic, error);
    this.#topics.clear();
  }

  /** Anywhere up to a doubling limit, so that clients come back spread out. @param {number} attempt */
  #backoffMs(attempt) {
    return Math.random() * Math.min(RETRY_FIRST_MS * 2 ** attempt, this.#setting("retryMaxMs"));
  }

  /** @param {keyof typeof DEFAULTS} name */
  #setting(name) {
    return this.#options[name] ?? DEFAULTS[name];
  }

  /** @param {number} delayMs @param {() => void} action */
  #later(delayMs, action) {
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      action();
    }, Math.min(delayMs, TIMER_MAX_MS));
    this.#timers.add(timer);
  }

  /** A handler that throws must not leave the client halfway. @param {() => void} action */
  #guard(action) {
    try {
      action();
    } catch (error) {
      this.#report(error);
    }
  }

  #report = (/** @type {any} */ error) => (this.#options.onError ?? console.error)(error);
}
