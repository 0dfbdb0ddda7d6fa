"""Adds jobs with redis-py to streams all over a cluster until it is released, and works on them.

It catches no error, so the client has to hide every move.
"""
import itertools
import os
import threading
import time

from redis.cluster import RedisCluster

from clients.frameworks import jobs

STREAMS = [f"redis-py-{letter}" for letter in "abcdef"]


def connect():
    return RedisCluster.from_url(os.environ["WEIR_URL"], decode_responses=True)


def work(stream):
    cluster = connect()
    while True:
        for _, entries in cluster.xreadgroup("workers", "only", {stream: ">"}, block=0):
            for entry_id, fields in entries:
                jobs.record(fields["label"])
                assert cluster.xack(stream, "workers", entry_id) == 1


producer = connect()
for stream in STREAMS:
    producer.xgroup_create(stream, "workers", mkstream=True)
    threading.Thread(target=work, args=[stream]).start()
for label in itertools.takewhile(lambda _: not os.path.exists(jobs.RELEASE), itertools.count()):
    stream = STREAMS[label % len(STREAMS)]
    if label % 5:
        producer.xadd(stream, {"label": label})
    else:
        producer.execute_command("WEIR.DELAY", "IN", 50, "XADD", stream, "*", "label", label)
    with open("acknowledged", "a") as acknowledged:
        acknowledged.write(f"{label}\n")
    time.sleep(0.003)
open("finished", "w").close()
