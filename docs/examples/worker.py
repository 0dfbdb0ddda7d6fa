"""A work queue: LPUSH adds a job, and BRPOP waits for the oldest.

A job is on disk once LPUSH returns, and gone once BRPOP does. If it must outlive a worker that
crashes half way, use a consumer group.
"""
import json
import os
import threading

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
QUEUE = "example:emails"


def work() -> None:
    """Any number of workers can do this at once. Each job goes to one of them."""
    while True:
        _queue, body = weir.brpop(QUEUE)
        job = json.loads(body)
        if job is None:
            return
        print(f"sending {job['template']} to {job['to']}")


worker = threading.Thread(target=work)
worker.start()

weir.lpush(QUEUE, json.dumps({"to": "ann@example.com", "template": "welcome"}))
weir.lpush(QUEUE, json.dumps({"to": "bob@example.com", "template": "invoice"}))
weir.lpush(QUEUE, json.dumps(None))  # tells the worker to stop
worker.join()

# Output:
# sending welcome to ann@example.com
# sending invoice to bob@example.com
