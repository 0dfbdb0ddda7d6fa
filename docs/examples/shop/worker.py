"""Ships orders. Each goes to one of the workers, and to another if that one dies."""
import os
import socket

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
ORDERS, GROUP, DEAD = "example:orders", "shipping", "example:orders:dead"
NAME = f"{socket.gethostname()}-{os.getpid()}"


def ship(item: str) -> None:
    if not weir.sismember("example:stock", item):
        raise LookupError("out of stock")


def handle(order_id: str, order: dict[str, str]) -> None:
    """The news and the verdict are one transaction, so neither is kept without the other."""
    with weir.pipeline(transaction=True) as both:
        try:
            ship(order["item"])
            status = "shipped"
            both.xack(ORDERS, GROUP, order_id)
        except LookupError as error:
            status = str(error)
            both.execute_command("XNACK", ORDERS, GROUP, "FAIL", "IDS", 1, order_id)
        both.xadd(order["news"], {"item": order["item"], "status": status}, maxlen=100)
        both.execute()


try:
    weir.xgroup_create(ORDERS, GROUP, id="0", mkstream=True)
except redis.ResponseError as error:
    if not str(error).startswith("BUSYGROUP"):
        raise
weir.execute_command("WEIR.POLICY", ORDERS, GROUP, "TIMEOUT", 30_000, "BACKOFF", 500, 10_000,
                     "MAXDELIVER", 3, "DEADLETTER", DEAD)
weir.execute_command("WEIR.RETAIN", ORDERS, "MAXAGE", 86_400_000)

while True:
    for _stream, entries in weir.xreadgroup(GROUP, NAME, {ORDERS: ">"}, count=1, block=0):
        handle(*entries[0])
