"""Two ways to delete the keys that match a pattern: here, the drafts that do not start with 7."""
import os

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
PREFIX = "example:draft:"


def delete_in_lua(pattern: str) -> int:
    """Atomic, but every other client waits while KEYS goes through the whole database."""
    return weir.eval("""
        local keys = redis.call("KEYS", ARGV[1])
        for _, key in ipairs(keys) do
            redis.call("UNLINK", key)
        end
        return #keys
    """, 0, pattern)


def delete_by_scan(pattern: str) -> int:
    """In small steps that hold nobody up. A key that is added meanwhile may be missed."""
    deleted, cursor = 0, 0
    while True:
        cursor, keys = weir.scan(cursor, match=pattern, count=100)
        if keys:
            deleted += weir.unlink(*keys)
        if cursor == 0:
            return deleted


for delete in delete_in_lua, delete_by_scan:
    weir.mset({f"{PREFIX}{number}": "text" for number in range(73)})
    count = delete(PREFIX + "[^7]*")
    left = sorted(key.removeprefix(PREFIX) for key in weir.keys(PREFIX + "*"))
    print(f"{delete.__name__} deleted {count} and left", *left)

# Output:
# delete_in_lua deleted 69 and left 7 70 71 72
# delete_by_scan deleted 69 and left 7 70 71 72
