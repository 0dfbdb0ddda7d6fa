"""Tasks are hashes, and a set holds their IDs. SORT orders the set by a field of the hashes."""
import os

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
TASKS = "example:tasks"


def add(task_id: int, title: str, due: str, hours: float) -> None:
    with weir.pipeline() as transaction:
        transaction.hset(f"example:task:{task_id}",
                         mapping={"title": title, "due": due, "hours": hours})
        transaction.sadd(TASKS, task_id)
        transaction.execute()


def field(name: str) -> str:
    """SORT puts each ID in place of the star."""
    return f"example:task:*->{name}"


add(1, "paint the fence", "2030-06-01", 12)
add(2, "pay the rent", "2030-03-01", 0.5)
add(3, "file the taxes", "2030-04-15", 3)

# Dates sort as text (ALPHA), and hours as numbers.
for due, title in weir.sort(TASKS, by=field("due"), alpha=True,
                            get=[field("due"), field("title")], groups=True):
    print(due, title)
[longest] = weir.sort(TASKS, by=field("hours"), desc=True, start=0, num=1, get=field("title"))
print("longest:", longest)

# Output:
# 2030-03-01 pay the rent
# 2030-04-15 file the taxes
# 2030-06-01 paint the fence
# longest: paint the fence
