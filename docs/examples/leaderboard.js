// A leaderboard. A sorted set keeps the players in order as their scores change.
import { Redis } from "ioredis";

const weir = new Redis(process.env.WEIR_URL ?? "redis://127.0.0.1:6379");
const board = "example:scores";

/**
 * Prints the players from one rank to another. The best has rank 0.
 * @param {number} first
 * @param {number} last
 * @returns {Promise<void>}
 */
async function show(first, last) {
  const rows = await weir.zrange(board, first, last, "REV", "WITHSCORES");
  for (let i = 0; i < rows.length; i += 2)
    console.log(`${first + i / 2 + 1}. ${rows[i]} ${rows[i + 1]}`);
}

await weir.del(board);
await weir.zadd(board, 120, "ann", 340, "bob", 275, "cat", 90, "dan", 60, "eve");
await weir.zincrby(board, 250, "ann");

console.log("the top two");
await show(0, 1);

const rank = await weir.zrevrank(board, "dan");
if (rank !== null) {
  console.log("around dan");
  await show(Math.max(rank - 1, 0), rank + 1);
}
weir.disconnect();

// Output:
// the top two
// 1. ann 370
// 2. bob 340
// around dan
// 3. cat 275
// 4. dan 90
// 5. eve 60
