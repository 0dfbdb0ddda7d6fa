"""kill -9 under load: nothing acknowledged is lost, and nothing acknowledged as gone returns."""
import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import NULL_ARRAY, encode, fields
from support.server import CHURNING
from support.wait import wait_until

KILLS = 50
BATCH = 20


def job(number):
    return b"%d " % number + b"." * (number * 37 % 500)


class Load:
    """Four clients that work on one list and one stream, and note what they are told."""

    def __init__(self, name):
        self.queue, self.stream = f"queue:{name}", f"stream:{name}"
        self.pushed = self.pops_sent = 0
        self.popped, self.added = [], []
        self.delivered, self.acks_sent, self.acked = set(), set(), set()

    def push(self, client):
        for first in itertools.count(0, BATCH):
            client.send_raw(b"".join(
                encode("LPUSH", self.queue, job(first + step)) for step in range(BATCH)))
            for _ in range(BATCH):
                assert client.read() > 0
                self.pushed += 1

    def pop(self, client):
        while True:
            self.pops_sent += 4
            client.send_raw(encode("BRPOP", self.queue, 0) * 4)
            for _ in range(4):
                self.popped.append(client.read()[1])

    def add(self, client):
        for first in itertools.count(0, BATCH):
            client.send_raw(b"".join(
                encode("XADD", self.stream, "*", "f", job(first + step)) for step in range(BATCH)))
            for _ in range(BATCH):
                self.added.append([client.read(), [b"f", job(len(self.added))]])

    def consume(self, client):
        while True:
            [[_, entries]] = client.call("XREADGROUP", "GROUP", "g", "worker", "COUNT", 10,
                                         "BLOCK", 0, "STREAMS", self.stream, ">")
            ids = [id for id, _ in entries]
            self.delivered.update(ids)
            self.acks_sent.update(ids[::2])
            assert client.call("XACK", self.stream, "g", *ids[::2]) == len(ids[::2])
            self.acked.update(ids[::2])

    def run_until_killed(self, server, seconds):
        def run(role, client):
            with client, contextlib.suppress(ConnectionError):
                role(client)

        server.connect().call("XGROUP", "CREATE", self.stream, "g", 0, "MKSTREAM")
        with ThreadPoolExecutor(4) as threads:
            runs = [threads.submit(run, role, server.connect())
                    for role in (self.push, self.pop, self.add, self.consume)]
            try:
                wait_until(lambda: self.popped and self.acked, "every client is at work")
                time.sleep(seconds)
            finally:
                server.kill()
        for finished in runs:
            finished.result()

    def check_queue(self, client):
        assert self.popped == [job(number) for number in range(len(self.popped))]
        queued = client.call("LRANGE", self.queue, 0, -1)[::-1]
        first = int(queued[0].split()[0]) if queued else self.pops_sent
        assert queued == [job(first + step) for step in range(len(queued))]
        assert first >= len(self.popped), "an acknowledged pop came back"
        # Only a pop that was in flight may have taken a job unseen.
        assert first <= self.pops_sent and first + len(queued) >= self.pushed, "a push was lost"

    def check_stream(self, client):
        stored = client.call("XRANGE", self.stream, "-", "+")
        assert stored[:len(self.added)] == self.added, "an acknowledged XADD was lost"
        assert self.delivered <= {id for id, _ in stored}, "an entry that was shown was lost"
        pending = {row[0] for row in client.call("XPENDING", self.stream, "g", "-", "+", 1 << 30)}
        assert not pending & self.acked, "an acknowledged XACK came back"
        assert self.delivered - self.acks_sent <= pending, "a delivery was forgotten"

        reply = client.call("XREADGROUP", "GROUP", "g", "late", "STREAMS", self.stream, ">")
        fresh = set() if reply is NULL_ARRAY else {id for id, _ in reply[0][1]}
        assert not fresh & self.delivered, "an entry was delivered as new twice"
        assert fresh | pending | self.acks_sent == {id for id, _ in stored}, "an entry was skipped"

    def summary(self, client):
        [group] = client.call("XINFO", "GROUPS", self.stream)
        lengths = client.pipeline([("LLEN", self.queue), ("XLEN", self.stream)])
        return lengths, fields(group)["pending"], fields(group)["last-delivered-id"]


@pytest.mark.parametrize("flags", [(), CHURNING], ids=["defaults", "churning"])
def test_fifty_kills_under_load_lose_nothing_and_bring_nothing_back(start_server, flags, rng):
    server = start_server(*flags)
    summaries = {}
    for number in range(KILLS):
        load = Load(number)
        load.run_until_killed(server, rng.uniform(0, 0.06))
        server.arguments += ["--appendfsync", rng.choice(["always", "always", "everysec", "no"])]
        if rng.random() < 0.2:
            server.launch()  # and kill it again, some time during its recovery
            time.sleep(rng.uniform(0, 0.03))
            server.kill()
        client = server.start().connect()
        load.check_queue(client)
        load.check_stream(client)
        summaries[load] = load.summary(client)
    assert {load: load.summary(client) for load in summaries} == summaries
    if flags:
        assert (server.dir / "checkpoint").exists() and any(server.dir.glob("segment-*"))
