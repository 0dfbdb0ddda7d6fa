// A Socket.IO server with the adapter that ADAPTER names. It sends its port to its parent process.
import { createServer } from "node:http";
import { createAdapter, createShardedAdapter } from "@socket.io/redis-adapter";
import { createAdapter as createStreamsAdapter } from "@socket.io/redis-streams-adapter";
import Redis from "ioredis";
import { createClient } from "redis";
import { Server } from "socket.io";

const url = process.env.WEIR_URL;
const nodeRedis = () => createClient({ url }).connect();
const adapters = {
  redis: async () => ({ adapter: createAdapter(new Redis(url), new Redis(url)) }),
  sharded: async () => ({ adapter: createShardedAdapter(await nodeRedis(), await nodeRedis()) }),
  cluster: async () => {
    const connect = () => new Redis.Cluster([url], { shardedSubscribers: true, slotsRefreshInterval: 1000, lazyConnect: true });
    const clients = [connect(), connect()];
    await Promise.all(clients.map((client) => client.connect()));
    return { adapter: createShardedAdapter(...clients) };
  },
  streams: async () => ({
    adapter: createStreamsAdapter(await nodeRedis()),
    connectionStateRecovery: {},
  }),
};

const http = createServer();
const io = new Server(http, await adapters[process.env.ADAPTER]());

io.on("which node", (reply) => reply(process.pid));
io.on("connection", (socket) => {
  const requests = {
    join: (room) => socket.join(room),
    say: (room, message) => socket.to(room).emit("said", message),
    poll: (room) => io.to(room).timeout(10_000).emitWithAck("vote"),
    members: async (room) => (await io.in(room).fetchSockets()).map(({ id }) => id),
    "other nodes": () => io.serverSideEmitWithAck("which node"),
    "node count": () => io.of("/").adapter.serverCount(),
  };
  socket.on("request", async (name, values, reply) => reply(await requests[name](...values)));
});

http.listen(0, "127.0.0.1", () => process.send(http.address().port));
process.on("disconnect", () => process.exit());
