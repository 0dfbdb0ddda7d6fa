"""Counting each day's distinct visitors in two ways.

A bitmap is exact and says who came, but needs small whole numbers for IDs. A HyperLogLog takes any
ID and at most 12 KB, and its count has a standard error of 0.81%.
"""
import os

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
BITMAPS = ["example:visitors:bits:monday", "example:visitors:bits:tuesday"]
SKETCHES = ["example:visitors:sketch:monday", "example:visitors:sketch:tuesday"]
RESULT = "example:visitors:result"


def record(day: int, user_ids: range) -> None:
    with weir.pipeline(transaction=False) as batch:
        for user_id in user_ids:
            batch.setbit(BITMAPS[day], user_id, 1)
        batch.pfadd(SKETCHES[day], *user_ids)
        batch.execute()


def count_bits(operation: str) -> int:
    weir.bitop(operation, RESULT, *BITMAPS)
    return weir.bitcount(RESULT)


weir.delete(*BITMAPS, *SKETCHES)
record(0, range(0, 3000))
record(1, range(2000, 4000))

print("user 42 came on Monday:", bool(weir.getbit(BITMAPS[0], 42)))
print("Monday:", weir.bitcount(BITMAPS[0]), "or about", weir.pfcount(SKETCHES[0]))
print("either day:", count_bits("OR"), "or about", weir.pfcount(*SKETCHES))
print("both days:", count_bits("AND"))

# Output:
# user 42 came on Monday: True
# Monday: 3000 or about 3004
# either day: 4000 or about 4003
# both days: 1000
