"""Adds jobs with redis-py until it is released, and works on them, with the manual's settings."""
import itertools
import os
import threading
import time
from urllib.parse import urlsplit

import redis.sentinel

from clients.frameworks import jobs

URLS = [urlsplit(url) for url in os.environ["WEIR_URL"].split(";")]
PASSWORD = URLS[0].password
sentinel = redis.sentinel.Sentinel(
    [(url.hostname, url.port) for url in URLS],
    sentinel_kwargs={"password": PASSWORD, "socket_timeout": 1, "retry": None})
leader = sentinel.master_for("main", password=PASSWORD, socket_timeout=10, decode_responses=True)


def insist(command, *arguments):
    while True:
        try:
            return command(*arguments)
        except (redis.ConnectionError, redis.TimeoutError):
            time.sleep(0.05)


def work():
    while True:
        # A job whose reply was cut off is waiting in the second list.
        label = insist(leader.lindex, "taken", 0) or insist(leader.brpoplpush, "jobs", "taken", 1)
        if label:
            jobs.record(label)
            insist(leader.lrem, "taken", 0, label)


threading.Thread(target=work).start()
for label in itertools.takewhile(lambda _: not os.path.exists(jobs.RELEASE), itertools.count()):
    insist(leader.lpush, "jobs", label)
    with open("acknowledged", "a") as acknowledged:
        acknowledged.write(f"{label}\n")
    time.sleep(0.005)
