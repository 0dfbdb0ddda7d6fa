// A rate limiter that allows a burst of three requests, and then one a second.
// Each request adds a drop to a bucket that leaks steadily. All that has to be stored is when the
// bucket will be empty, and the key's own expiry says that.
import { setTimeout } from "node:timers/promises";
import { Redis } from "ioredis";

const weir = new Redis(process.env.WEIR_URL ?? "redis://127.0.0.1:6379");
const [capacity, dropMs] = [3, 1000];

const script = `
  local capacity, drop_ms = tonumber(ARGV[1]), tonumber(ARGV[2])
  local level_ms = math.max(redis.call("PTTL", KEYS[1]), 0) + drop_ms
  local overflow_ms = level_ms - capacity * drop_ms
  if overflow_ms > 0 then
    return overflow_ms
  end
  redis.call("SET", KEYS[1], "", "PX", level_ms)
  return 0`;

/**
 * @param {string} user
 * @returns {Promise<number>} 0 if the request is allowed, or else the milliseconds to wait.
 */
async function admit(user) {
  return Number(await weir.eval(script, 1, `example:bucket:${user}`, capacity, dropMs));
}

await weir.del("example:bucket:ann");
for (let attempt = 1; attempt <= 5; attempt++) {
  const waitMs = await admit("ann");
  console.log(`${attempt} ${waitMs ? "refused" : "allowed"}`);
  if (waitMs) await setTimeout(waitMs + 10);
}
weir.disconnect();

// Output:
// 1 allowed
// 2 allowed
// 3 allowed
// 4 refused
// 5 allowed
