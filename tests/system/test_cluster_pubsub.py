"""Pub/sub between the shards of a cluster."""
import re
import subprocess

from support.pubsub import counter, payloads, subscriber, wait_linked
from support.resp import encode
from support.server import MIB
from support.wait import wait_until


def bytes_received(node):
    """On all of its open connections, by the kernel's count."""
    listing = subprocess.run(["ss", "-HOtinp"], capture_output=True, text=True, check=True).stdout
    return sum(int(count) for line in listing.splitlines() if f"pid={node.process.pid}," in line
               for count in re.findall(r"bytes_received:(\d+)", line))


def test_publish_reaches_every_node_and_the_rest_stays_in_its_shard(cluster):
    made = cluster(2, 2, "--notify-keyspace-events", "E$")
    wait_linked(made.nodes, len(made.nodes) - 1)
    home, away = made.shards
    key = made.key_in(home)
    listeners = {node: subscriber(node, "PSUBSCRIBE", "*") for node in made.nodes}
    for name, node in enumerate(made.nodes):
        node.connect().send_raw(b"".join(
            encode("PUBLISH", "news", f"{name} {number}") for number in range(300)))
    for listener in listeners.values():
        heard = [payload.split() for payload in payloads(listener, 4 * 300)]
        for name in b"0", b"1", b"2", b"3":
            assert [int(number) for sender, number in heard if sender == name] == list(range(300))

    shard_listener = subscriber(home.followers()[0], "SSUBSCRIBE", key)
    home.connect().pipeline([
        ("SET", key, 1), ("SPUBLISH", key, "sharded"),
        ("MULTI",), ("SET", key, 2), ("SPUBLISH", key, "deferred"), ("EXEC",),
        ("PUBLISH", "__keyevent@0__:set", "by a client")])
    assert payloads(shard_listener, 2) == [b"sharded", b"deferred"]
    for node in home.nodes:
        assert payloads(listeners[node], 3) == [key.encode(), key.encode(), b"by a client"]
    for node in away.nodes:
        assert payloads(listeners[node], 1) == [b"by a client"]
        assert counter(node, "peer_received") == 3 * 300 + 1

    # Each log's positions mean nothing to the other, whichever is ahead.
    listener = subscriber(home.leader(), "SUBSCRIBE", "replies")
    away.connect().pipeline([("RPUSH", made.key_in(away), 1)] * 2000
                            + [("PUBLISH", "replies", "from far ahead")])
    assert payloads(listener, 1) == [b"from far ahead"]
    writer, bystander = home.connect(), home.connect()
    listener = subscriber(away.leader(), "SUBSCRIBE", "orders")
    leader, key = home.leader(), made.key_in(home, "order")
    with home.followers()[0].paused():
        writer.send_raw(encode("RPUSH", key, 1) + encode("PUBLISH", "orders", "written"))
        wait_until(lambda: counter(leader, "peer_backlog_bytes") > 0, "the message is held")
        bystander.call("PUBLISH", "orders", "unrelated")
        assert payloads(listener, 1) == [b"unrelated"]
    assert payloads(listener, 1) == [b"written"]


def test_no_message_travels_to_a_node_without_a_subscriber(cluster):
    made = cluster(3)
    wait_linked(made.nodes, len(made.nodes) - 1)
    source, wanting, other = made.nodes
    listener, publisher = wanting.connect(), source.connect()
    for number in range(100):
        listener.call("SUBSCRIBE", number)
        assert publisher.call("PUBLISH", number, "at once") == 0
        assert payloads(listener, 1) == [b"at once"]

    bystander = subscriber(other, "PSUBSCRIBE", "x*")
    before = [bytes_received(node) for node in (wanting, other)]
    publisher.pipeline([("PUBLISH", 1, b"x" * MIB)] * 4)
    assert payloads(listener, 4) == [b"x" * MIB] * 4
    # Nor is another shard told of shard channels.
    prefix = "{%s}" % made.key_in(made.shards[0]) + "y" * 60_000
    sharded = subscriber(source, "SSUBSCRIBE", *(f"{prefix}{number}" for number in range(21)))
    assert payloads(sharded, 20)[-1] == 21
    publisher.call("PUBLISH", "x", "last")
    assert payloads(bystander, 1) == [b"last"]
    assert bytes_received(wanting) - before[0] > 3 * MIB
    assert bytes_received(other) - before[1] < MIB // 10
    assert counter(other, "peer_received") == 1

    # A node that returns, or joins, is told what the others want, and nothing of shard channels.
    other.crash_and_restart()
    late = made.add_shard().leader()
    wait_linked(made.nodes, len(made.nodes) - 1)
    for node in other, late:
        node.connect().call("PUBLISH", 7, "again")
        assert payloads(listener, 1) == [b"again"]
        assert bytes_received(node) < MIB // 2


def test_shards_without_cluster_enabled_stay_apart(shard):
    alone = ("--min-insync", 1)
    plain = [shard(1, *alone, name=name).leader() for name in "xy"]
    joined = [shard(1, *alone, "--cluster-enabled", "yes", name=name).leader() for name in "ab"]
    wait_linked(joined, 1)
    listeners = [subscriber(node, "SUBSCRIBE", "news") for node in plain + joined]
    for number, node in enumerate(plain + joined):
        node.connect().call("PUBLISH", "news", number)
    assert [sorted(payloads(listener, count)) for listener, count in zip(listeners, (1, 1, 2, 2))
            ] == [[b"0"], [b"1"], [b"2", b"3"], [b"2", b"3"]]
    assert [counter(node, "peers") for node in plain + joined] == [0, 0, 1, 1]
