// Socket.IO servers in processes of their own, and their clients.
import { fork } from "node:child_process";
import { once } from "node:events";
import { io } from "socket.io-client";

export async function startNode(context) {
  const node = fork(new URL("socket_io_node.js", import.meta.url));
  context.after(() => node.kill());
  const [port] = await once(node, "message");
  return { pid: node.pid, url: `http://127.0.0.1:${port}` };
}

export async function connect(context, node) {
  const socket = io(node.url, { transports: ["websocket"], forceNew: true, reconnection: false });
  context.after(() => socket.close());
  socket.heard = [];
  socket.on("said", (message) => socket.heard.push(message));
  socket.ask = (name, ...values) => socket.timeout(30_000).emitWithAck("request", name, values);
  await once(socket, "connect");
  return socket;
}
