// A chat with history. The room is one stream, so no message is missed while a page is offline.
import { Weir, WeirError, toText } from "./weir.js";

const ROOM = "example:chat";
const KEPT = 1000;

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const input = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (element(id));

/**
 * Strings become text nodes, so markup in a message stays text.
 * @param {string} tag @param {object} properties @param {...(string | Node)} children
 */
function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {HTMLElement} item */
function show(item) {
  const [log, messages] = [element("log"), element("messages")];
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  messages.append(item);
  if (messages.childElementCount > KEPT) messages.firstElementChild?.remove();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

/** @param {import("./weir.js").Entry} entry */
function showMessage({ id, fields }) {
  const time = new Date(parseInt(id)).toLocaleTimeString([], { timeStyle: "short" });
  show(make("li", {},
    make("bdi", {}, toText(fields.name || "Anonymous")),
    make("time", {}, time),
    make("p", { dir: "auto" }, toText(fields.text ?? ""))));
}

/** @param {import("./weir.js").State} state */
function showState(state) {
  element("status").dataset.state = state;
  element("status").textContent = { connecting: "Reconnecting…", open: "Connected", closed: "Signed out" }[state];
}

/** @param {Error} error */
function showProblem(error) {
  const code = error instanceof WeirError ? error.code : "";
  element("problem").textContent =
    code === "UNKNOWN" ? "The connection broke. If your message does not appear, send it again." : error.message;
  if (code === "NOAUTH" || code === "WRONGPASS") {
    weir.close();
    askForPassword(true);
  }
}

/** @param {boolean} isAsking */
function askForPassword(isAsking) {
  element("login").hidden = !isAsking;
  element("composer").hidden = isAsking;
}

function join(secret = "") {
  const login = /^eyJ.+\..+\./.test(secret) ? { token: secret } : { password: secret };
  const client = new Weir(new URL("ws", location.href), { ...login, onState: showState, onError: showProblem });
  const onGap = () => show(make("li", { className: "note" }, "Some messages are no longer available."));
  element("messages").replaceChildren();
  client.follow(ROOM, showMessage, { last: 100, onGap }).catch(showProblem);
  return client;
}

let weir = join();

element("login").addEventListener("submit", (event) => {
  event.preventDefault();
  element("problem").textContent = "";
  askForPassword(false);
  weir = join(input("password").value);
});

element("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input("text").value;
  input("text").value = element("problem").textContent = "";
  weir.add(ROOM, { name: input("name").value.trim(), text }, { maxlen: KEPT }).catch((error) => {
    input("text").value ||= text;
    showProblem(error);
  });
});
