import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

/** Returns the first true result of `condition()`; fails naming `what` if there is none. */
export async function until(condition, what) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    const result = await condition();
    if (result) return result;
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await setTimeout(5);
  }
}
