// The console's frame: who is signed in, whether weir answers, and which view is open.
import * as channels from "./channels.js";
import * as clients from "./clients.js";
import * as cluster from "./cluster.js";
import { fill, nameText, toast } from "./dom.js";
import { readInfo } from "./info.js";
import * as overview from "./overview.js";
import * as queues from "./queues.js";
import { parseRoute } from "./routes.js";
import { Session } from "./session.js";
import { openView } from "./view.js";

/** @type {Record<string, import("./view.js").View>} */
const VIEWS = { overview, channels, queues, clients, cluster };

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const form = /** @type {HTMLFormElement} */ (byId("sign-in"));
const field = (/** @type {string} */ name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

/** @type {Session | undefined} */
let session;
/** Of the open view. @type {AbortController | undefined} */
let lifetime;

function closeView() {
  lifetime?.abort();
  lifetime = undefined;
  document.querySelector("dialog")?.close();
  byId("view").replaceChildren();
  byId("scope").hidden = true;
}

/** A user who may not run INFO goes without. @param {Session} asker @param {AbortSignal} signal */
async function showScope(asker, signal) {
  const info = await readInfo({ command: (args) => asker.command(args) }, "replication", "cluster").catch(() => undefined);
  if (signal.aborted || info?.cluster_enabled !== "1") return;
  fill(byId("shard"), nameText(info.shard));
  byId("scope").hidden = false;
}

function showRoute() {
  closeView();
  const { view, params } = parseRoute(location.hash);
  const name = Object.hasOwn(VIEWS, view) ? view : "overview";
  for (const link of byId("views").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.text} · weir ${location.host}`;
  }
  if (session?.state !== "open") return;
  lifetime = new AbortController();
  openView(byId("view"), VIEWS[name], params, session, lifetime.signal);
  if (name !== "cluster") showScope(session, lifetime.signal);
}

/** @param {boolean} isSignedIn */
function showFrame(isSignedIn) {
  form.hidden = isSignedIn;
  for (const id of ["views", "user", "switch-user"]) byId(id).hidden = !isSignedIn;
}

function showSignIn(refusal = "") {
  closeView();
  session?.weir.close();
  session = undefined;
  showFrame(false);
  byId("offline").hidden = true;
  fill(byId("refusal"), refusal);
  field(refusal ? "password" : "user").focus();
}

/** @param {Session} changed */
function showState(changed) {
  if (changed !== session) return;
  const { state, user, isAnonymous, isRestricted, refusal } = session;
  if (state === "refused") return showSignIn(isAnonymous ? "" : refusal?.message);
  byId("offline").hidden = state === "open";
  if (state !== "open" || lifetime) return;
  if (!form.hidden) byId("main").focus();
  showFrame(true);
  fill(byId("user"), !isAnonymous && nameText(user));
  fill(byId("switch-user"), isAnonymous ? "Sign in" : "Sign out");
  byId("switch-user").hidden = isAnonymous && !isRestricted;
  showRoute();
}

/** @param {import("./session.js").Credentials} credentials */
function start(credentials) {
  session?.weir.close();
  const started = (session = new Session(credentials));
  started.addEventListener("change", () => showState(started));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  start({ user: field("user").value || undefined, password: field("password").value });
  field("password").value = "";
});
byId("switch-user").addEventListener("click", () => showSignIn());
addEventListener("hashchange", () => {
  showRoute();
  if (document.activeElement === document.body) byId("main").focus(); // the link was in the old view
});
addEventListener("unhandledrejection", (event) => {
  if (typeof event.reason?.code !== "string") return; // a bug, not a refusal
  event.preventDefault();
  toast(event.reason);
});
start({});
