"""A lock that frees itself if its holder dies. redis-py's Lock class works the same way.

A holder that outlasts the lease is no longer alone, so make it far longer than the work takes.
"""
import os
import secrets

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
LOCK = "example:lock:report"

# One script checks and deletes, so a holder whose lease has run out cannot free the next one's.
release_script = weir.register_script("""
    if redis.call("GET", KEYS[1]) == ARGV[1] then
        return redis.call("DEL", KEYS[1])
    end
    return 0
""")


def acquire(token: str, lease_ms: int = 30_000) -> bool:
    return bool(weir.set(LOCK, token, nx=True, px=lease_ms))


def release(token: str) -> bool:
    return bool(release_script(keys=[LOCK], args=[token]))


ann, bob = secrets.token_hex(), secrets.token_hex()
print("ann acquires:", acquire(ann))
print("bob acquires:", acquire(bob))
print("bob releases:", release(bob))
print("ann releases:", release(ann))
print("bob acquires:", acquire(bob))
release(bob)

# Output:
# ann acquires: True
# bob acquires: False
# bob releases: False
# ann releases: True
# bob acquires: True
