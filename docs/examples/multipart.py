"""Putting messages together from parts that arrive out of order, some of them twice."""
import os

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
READY = "example:messages:ready"


def receive(message: str, index: int, total: int, text: str) -> None:
    """Parts gather in a sorted set, scored by index. Any number of receivers can run at once."""
    parts = f"example:messages:partial:{message}"
    # The index is in the member too, or two parts with the same text would become one.
    member = f"{index}:{text}"

    def add(transaction: redis.client.Pipeline) -> None:
        is_new = transaction.zscore(parts, member) is None
        is_last = is_new and transaction.zcard(parts) + 1 == total
        transaction.multi()
        transaction.zadd(parts, {member: index})
        transaction.expire(parts, 24 * 3600)  # in case the rest never comes
        if is_last:
            # Under its new name, the message is out of reach of parts that come late.
            whole = f"example:messages:whole:{message}"
            transaction.rename(parts, whole).persist(whole).lpush(READY, whole)

    # WATCH, MULTI and EXEC: this starts again if another receiver changes the set meanwhile.
    weir.transaction(add, parts)


def read_next() -> str:
    _queue, whole = weir.brpop(READY)
    members, _ = weir.pipeline().zrangebyscore(whole, "-inf", "+inf").delete(whole).execute()
    return " ".join(member.partition(":")[2] for member in members)


receive("a", 2, 4, "very")
receive("b", 1, 2, "there")
receive("a", 3, 4, "good")
receive("a", 3, 4, "good")
receive("b", 0, 2, "hello")
receive("a", 0, 4, "all")
receive("a", 1, 4, "very")
print(read_next())
print(read_next())

# Output:
# hello there
# all very very good
