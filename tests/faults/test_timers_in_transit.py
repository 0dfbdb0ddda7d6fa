"""Policies, retention, leases and delays that run on through failovers and moves of their slot."""
import contextlib

import pytest

from support.resp import Error, ErrorReply, fields
from support.tools import SPILLING
from support.wait import wait_until

HOUR_MS = 3_600_000
COUNT = 100
STEP_MS = 40


def commands():
    """Something of each kind is due every STEP_MS, and something else never."""
    yield "XGROUP", "CREATE", "{t}aged", "g", "$", "MKSTREAM"
    yield "WEIR.RETAIN", "{t}aged", "MAXAGE", COUNT * STEP_MS // 2
    for number in range(COUNT):
        due_ms, stream = 1 + number * STEP_MS, f"{{t}}stream{number}"
        yield "WEIR.DELAY", "IN", due_ms, "RPUSH", "{t}fired", number
        yield "RPUSH", "{t}jobs", number
        yield "WEIR.LEASE", "{t}jobs", due_ms, "MAXDELIVER", 1, "DEADLETTER", "{t}dead"
        yield "XGROUP", "CREATE", stream, "g", 0, "MKSTREAM"
        yield ("WEIR.POLICY", stream, "g", "TIMEOUT", 1 + due_ms // 2, "MAXDELIVER", 1,
               "DEADLETTER", "{t}letters")
        yield "XADD", stream, 1, "n", number
        yield "XREADGROUP", "GROUP", "g", "ann", "STREAMS", stream, ">"
        yield "XADD", "{t}aged", "*", "n", number
    yield "XREADGROUP", "GROUP", "g", "ann", "COUNT", COUNT - 1, "NOACK", "STREAMS", "{t}aged", ">"
    yield "XGROUP", "CREATE", "{t}retried", "g", 0, "MKSTREAM"
    yield "WEIR.POLICY", "{t}retried", "g", "TIMEOUT", 1, "BACKOFF", HOUR_MS, HOUR_MS
    yield "XADD", "{t}retried", 1, "n", 1
    yield "XREADGROUP", "GROUP", "g", "ann", "STREAMS", "{t}retried", ">"
    yield "XTRIM", "{t}retried", "MAXLEN", 0
    yield "WEIR.DELAY", "IN", HOUR_MS, "RPUSH", "{t}fired", "never"
    yield "RPUSH", "{t}jobs", "kept"
    yield "WEIR.LEASE", "{t}jobs", HOUR_MS


def describe(client):
    streams = [f"{{t}}stream{number}" for number in range(COUNT)] + ["{t}retried"]
    return {
        "fired": client.call("LRANGE", "{t}fired", 0, -1),
        "dead": client.call("LRANGE", "{t}dead", 0, -1),
        "letters": [fields(each)["n"] for _, each in client.call("XRANGE", "{t}letters", "-", "+")],
        "aged": [each for _, each in client.call("XRANGE", "{t}aged", "-", "+")],
        "retention": client.call("WEIR.RETAIN", "{t}aged"),
        "policies": [fields(client.call("WEIR.POLICY", each, "g")) for each in streams],
        "delays": client.call("WEIR.DELAYED", "{t}fired"),
        "leases": [(each["id"], each["job"])
                   for each in map(fields, client.call("WEIR.LEASES", "{t}jobs"))],
    }


def on_leader(shard, act):
    def try_it():
        with contextlib.suppress(ConnectionError, ErrorReply), shard.connect() as client:
            return act(client)

    return wait_until(try_it, f"the leader of {shard.name} serves")


def hand_over(shard):
    old = shard.wait_in_sync()
    on_leader(shard, lambda client: shard.leader() is not old or client.call("FAILOVER"))
    shard.leader(other_than=old)


@pytest.mark.long
def test_each_fires_once_and_every_replica_agrees(cluster):
    made = cluster(2, 2, *SPILLING, balanced=False)
    giver, taker = made.shards
    assert not [each for each in giver.connect().pipeline(commands()) if isinstance(each, Error)]
    hand_over(giver)
    made.drain("a")
    taker.leader().crash_and_restart()
    taker.wait_in_sync()
    made.drain("b")

    def describe_once_done(client):
        found = describe(client)
        is_done = len(found["aged"]) == 1 and all(
            len(found[name]) >= COUNT for name in ("fired", "dead", "letters"))
        return is_done and found

    found = on_leader(giver, describe_once_done)
    for name in ("fired", "dead", "letters"):
        assert sorted(map(int, found[name])) == list(range(COUNT)), name
    assert found["aged"] == [[b"n", b"%d" % (COUNT - 1)]], "the group has yet to read it"
    *spent, retried = found["policies"]
    assert {(each["dead-lettered"], each["waiting"]) for each in spent} == {(1, 0)}
    assert (retried["waiting"], retried["held"]) == (1, 1)
    assert len(found["delays"]) == 1 and [job for _, job in found["leases"]] == [b"kept"]
    hand_over(giver)
    assert on_leader(giver, describe) == found
