"""A consumer group shares out a stream, and remembers each entry until it is acknowledged."""
import os

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
STREAM, GROUP = "example:orders", "billing"

Entry = tuple[str, dict[str, str]]


def take(consumer: str, count: int) -> list[Entry]:
    """The ID ">" asks for entries that nobody in the group has had."""
    reply = weir.xreadgroup(GROUP, consumer, {STREAM: ">"}, count=count, block=1000)
    return reply[0][1] if reply else []


def bill(consumer: str, entries: list[Entry]) -> None:
    for entry_id, order in entries:
        print(f"{consumer} bills {order['item']}")
        weir.xack(STREAM, GROUP, entry_id)


weir.delete(STREAM)
weir.xgroup_create(STREAM, GROUP, mkstream=True)
for item in "tea", "milk", "sugar":
    weir.xadd(STREAM, {"item": item})

take("ann", 1)  # Ann takes the tea, and crashes before she acknowledges it.
bill("bob", take("bob", 10))
print("pending:", weir.xpending(STREAM, GROUP)["pending"])

# Bob takes over what others have left. In real use, min_idle_time is longer than any job takes.
bill("bob", weir.xautoclaim(STREAM, GROUP, "bob", min_idle_time=0)[1])
print("pending:", weir.xpending(STREAM, GROUP)["pending"])

# Output:
# bob bills milk
# bob bills sugar
# pending: 1
# bob bills tea
# pending: 0
