"""A rate limiter that allows at most three requests in any one second.

A sorted set holds the time of each request that was allowed. The script reads the server's clock,
so the callers' clocks need not agree.
"""
import os
import time
import uuid

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
LIMIT, WINDOW_MS = 3, 1000

admit = weir.register_script("""
    local limit, window_ms, request = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
    local time = redis.call("TIME")
    local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

    redis.call("ZREMRANGEBYSCORE", KEYS[1], "-inf", now_ms - window_ms)
    if redis.call("ZCARD", KEYS[1]) >= limit then
        return 0
    end
    redis.call("ZADD", KEYS[1], now_ms, request)
    redis.call("PEXPIRE", KEYS[1], window_ms)
    return 1
""")


def is_allowed(user: str) -> bool:
    return bool(admit(keys=[f"example:window:{user}"], args=[LIMIT, WINDOW_MS, uuid.uuid4().hex]))


weir.delete("example:window:ann", "example:window:bob")
print("ann:", [is_allowed("ann") for _ in range(5)])
print("bob:", is_allowed("bob"))
time.sleep(WINDOW_MS / 1000)
print("ann, a second later:", is_allowed("ann"))

# Output:
# ann: [True, True, True, False, False]
# bob: True
# ann, a second later: True
