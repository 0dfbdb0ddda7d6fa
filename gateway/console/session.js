// One user's connection. The password lives here, in memory, and nowhere else.
import { Weir } from "/weir.js";
import { nameBytes } from "./format.js";

/**
 * @typedef {(import("./format.js").Name | number)[]} Arguments
 * @typedef {{user?: string, password?: string}} Credentials
 */

const TIMING = { heartbeatMs: 5000, offlineMs: 1000, retryMaxMs: 2000 };

/** Whether an error says only that the connection is down. @param {any} error */
export function isConnectionError(error) {
  return ["OFFLINE", "UNKNOWN", "CLOSED"].includes(error?.code);
}

/** Sends "change" when `state` has changed. */
export class Session extends EventTarget {
  /** @type {"connecting" | "open" | "offline" | "refused"} */
  state = "connecting";
  /** Why it was refused. @type {Error | undefined} */
  refusal;
  /** Whether another user could do more. */
  isRestricted = true;
  #credentials;

  /** @param {Credentials} credentials */
  constructor(credentials) {
    super();
    this.#credentials = credentials;
    this.user = credentials.user || "default";
    this.isAnonymous = !credentials.password;
    this.weir = this.connect({
      onState: (state, cause) => {
        if (state === "open") this.#greet();
        else if (cause) this.#become(state === "closed" ? "refused" : "offline", cause);
      },
    });
  }

  /** Another connection as this user. @param {import("/weir.js").Options} options */
  connect(options) {
    return new Weir(location.origin, { ...TIMING, ...this.#credentials, ...options });
  }

  /** @param {Arguments} args @param {{db?: number}} [options] @returns {Promise<any>} */
  command(args, options) {
    return this.weir.command(args.map((each) => (typeof each === "object" ? nameBytes(each) : String(each))), options);
  }

  /** True also if the user may not ask. The server checks each command anyway. @param {Arguments} args */
  async may(args) {
    try {
      return (await this.command(["ACL", "DRYRUN", this.user, ...args])) === "OK";
    } catch (/** @type {any} */ error) {
      if (error.code !== "NOPERM") throw error;
      return true;
    }
  }

  /** A connection opens whether or not the server wants a password. Only a command tells. */
  async #greet() {
    try {
      await this.command(["CLIENT", "SETNAME", "weir-console"]);
      this.isRestricted = (await this.command(["ACL", "DRYRUN", this.user, "ACL", "SETUSER", "any"])) !== "OK";
    } catch (/** @type {any} */ error) {
      if (isConnectionError(error)) return;
      if (error.code === "NOAUTH") return this.#become("refused", error);
    }
    this.#become("open");
  }

  /** @param {Session["state"]} state @param {Error} [cause] */
  #become(state, cause) {
    this.state = state;
    this.refusal = cause;
    this.dispatchEvent(new Event("change"));
  }
}
