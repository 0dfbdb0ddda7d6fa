"""Pub/sub between the nodes of a shard, and between a leader and its followers without etcd."""
import contextlib
import socket
import threading
import time

import pytest

from support.http import EventSource
from support.pubsub import counter, payloads, subscriber, wait_linked
from support.resp import Closed, encode
from support.server import MIB
from support.wait import wait_until
from support.websocket import WebSocket, event


def linked(made):
    wait_linked(made.nodes, len(made.nodes) - 1, made.password)
    return made


def follow(new_server, port, *flags):
    follower = new_server("--replicaof", "127.0.0.1", port, *flags).start()
    wait_linked([follower], 1)
    wait_until(lambda: follower.connect().info()["master_link_status"] == "up", "it follows")
    return follower


class Cable(contextlib.AbstractContextManager):
    """Passes connections on to a server, until those that it has are cut or fall silent."""

    def __init__(self, server):
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._silent = [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for each in (self._listener, *self._sockets):
            each.close()

    def silence(self):
        self._silent.update(self._sockets)

    def cut(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._server.address)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self._silent:
                    sink.sendall(data)
            if source not in self._silent:
                sink.shutdown(socket.SHUT_WR)


def test_a_message_reaches_each_subscription_once_in_its_publishers_order(shard):
    made = linked(shard(3, "--requirepass", "secret", tls=True))
    listeners = [made.connect(node) for node in made.nodes]
    for listener in listeners:
        listener.pipeline([("SUBSCRIBE", "news"), ("PSUBSCRIBE", "n*"), ("PSUBSCRIBE", "*s"),
                           ("SSUBSCRIBE", "news")])
    publishers = [made.connect(node) for node in made.nodes]
    for name, publisher in enumerate(publishers):
        # On the leader, some wait for a commit and some do not.
        publisher.send_raw(b"".join(
            (encode("INCR", "n") if number % 50 == 49 else b"")
            + encode("PUBLISH", "news", f"{name} {number}")
            + encode("SPUBLISH", "news", f"{name} {number}") for number in range(300)))
    for listener in listeners:
        heard = {}
        for _ in range(3 * 300 * 4):
            *topic, payload = listener.read()
            name, number = payload.split()
            heard.setdefault((*topic, name), []).append(int(number))
        assert list(heard.values()) == [list(range(300))] * 12
        assert listener.call("PING") == [b"pong", b""]
    assert [counter(node, "peer_received", "secret") for node in made.nodes] == [1200] * 3


def test_a_confirmed_subscription_is_known_to_the_other_nodes_and_counted_only_at_home(shard):
    made = linked(shard(3, http=True))
    leader, (near, far) = made.leader(), made.followers()
    listener, browser, publisher = near.connect(), WebSocket(near), far.connect()
    for number in range(100):
        listener.call("SUBSCRIBE", number)
        assert publisher.call("PUBLISH", number, "a") == 0
        assert listener.read() == [b"message", b"%d" % number, b"a"]
        browser.call("sub", channel=f"web{number}")
        publisher.call("PUBLISH", f"web{number}", "b")
        assert browser.read() == event(f"web{number}", "b")
    events = EventSource(near, "pattern=sse*")
    publisher.call("PUBLISH", "sse", "c")
    assert events.read_event()["data"] == "c"
    assert publisher.pipeline([("PUBSUB", "CHANNELS"), ("PUBSUB", "NUMSUB", 1),
                               ("PUBSUB", "NUMPAT"), ("WEIR.PRESENCE", 1)]) == [
        [], [b"1", 0], 0, []]

    # Messages travel only to where they are wanted.
    listener.call("UNSUBSCRIBE", 1)
    listener.call("SUBSCRIBE", "later")
    publisher.call("PUBLISH", 1, "unheard")
    assert counter(far, "peer_sent") == 201
    assert counter(leader, "peer_received") == 0

    with far.paused():
        began = time.monotonic()
        for name in ("waits", "waits too"):
            listener.send("SUBSCRIBE", name)
            wait_until(lambda: near.connect().call("PUBSUB", "CHANNELS", name), "it has run")
        assert listener.read()[1] == b"waits" and time.monotonic() - began > 0.4
        assert listener.read()[1] == b"waits too"
        assert listener.call("SUBSCRIBE", "does not wait")[0] == b"subscribe"
    assert near.stdout.count(f":{far.port} is late") == 1


def test_what_the_leader_announces_is_heard_once_and_only_when_committed(shard):
    made = linked(shard(3, "--notify-keyspace-events", "E$", "--min-insync", "3"))
    leader, (near, far) = made.leader(), made.followers()
    listener = subscriber(near, "PSUBSCRIBE", "*")
    writer, bystander = leader.connect(), leader.connect()
    with far.paused():
        writer.send_raw(encode("MULTI") + encode("PUBLISH", "news", "before")
                        + encode("SET", "key", 1) + encode("EXEC")
                        + encode("PUBLISH", "news", "after"))
        wait_until(lambda: counter(leader, "peer_backlog_bytes") > 0, "the messages are held")
        bystander.call("PUBLISH", "news", "unrelated")
        assert payloads(listener, 1) == [b"unrelated"]
    assert payloads(listener, 3) == [b"before", b"key", b"after"]
    bystander.call("WEIR.DELAY", "IN", 10, "PUBLISH", "news", "delayed")
    assert payloads(listener, 1) == [b"delayed"]
    made.wait_applied()
    assert listener.call("PING") == [b"pong", b""]
    assert "reserved" in bystander.error("PUBLISH", "+switch-master", "main a 1 b 2")


def test_survivors_lose_nothing_in_a_failover_and_a_restarted_node_is_told_all_topics(shard):
    made = linked(shard(3))
    old, (near, far) = made.leader(), made.followers()
    listener, publisher = near.connect(), far.connect()
    channels = [f"channel-{number}" for number in range(20_000)]
    listener.send("SUBSCRIBE", *channels)
    assert payloads(listener, len(channels))[-1] == len(channels)
    old.kill()
    sent = []

    def publish_until_there_is_a_leader():
        sent.append(b"%d" % len(sent))
        publisher.call("PUBLISH", channels[0], sent[-1])
        return "master" in (made.info(near)["role"], made.info(far)["role"])

    wait_until(publish_until_there_is_a_leader, "a follower takes over")
    assert payloads(listener, len(sent)) == sent

    old.start()
    wait_linked(made.nodes, 2)
    old.connect().pipeline([("PUBLISH", channel, channel) for channel in channels])
    assert payloads(listener, len(channels)) == [channel.encode() for channel in channels]
    assert counter(near, "peer_missed") == 0


def test_a_deposed_leader_does_not_pass_on_what_it_never_committed(shard):
    made = linked(shard(3, "--min-insync", "3"))
    old, (near, far) = made.leader(), made.followers()
    listener, writer = subscriber(near, "SUBSCRIBE", "news"), old.connect()
    with far.paused():
        writer.send_raw(encode("SET", "key", 1) + encode("PUBLISH", "news", "uncommitted"))
        wait_until(lambda: counter(old, "peer_backlog_bytes") > 0, "the message is held")
        with old.paused():
            made.leader(other_than=old)
        with pytest.raises(Closed):
            writer.read()
    wait_until(lambda: counter(old, "peer_dropped") == 1, "the message is dropped")
    wait_linked(made.nodes, 2)
    old.connect().call("PUBLISH", "news", "later")
    assert payloads(listener, 1) == [b"later"]


def test_a_leader_without_etcd_passes_messages_on_between_its_followers(new_server):
    leader = new_server().start()
    nodes = [leader, follow(new_server, leader.port), follow(new_server, leader.port)]
    listeners = [subscriber(node, "SUBSCRIBE", "news") for node in nodes]
    for node in nodes:
        for payload in (b"small", b"x" * MIB):
            node.connect().call("PUBLISH", "news", payload)
            assert [payloads(listener, 1) for listener in listeners] == [[payload]] * 3

    # Links are not clients.
    control = leader.connect()
    control.call("CLIENT", "KILL", "TYPE", "normal")
    control.call("CLIENT", "PAUSE", 30_000, "ALL")
    nodes[1].connect().call("PUBLISH", "news", "paused")
    assert [payloads(listener, 1) for listener in listeners] == [[b"paused"]] * 3
    control.call("CLIENT", "UNPAUSE")

    promoted = nodes[2].connect()
    promoted.call("REPLICAOF", "NO", "ONE")
    wait_linked([leader], 1)
    promoted.call("PUBLISH", "news", "apart")
    control.call("PUBLISH", "news", "together")
    assert [payloads(listener, 1) for listener in listeners] == [
        [b"together"], [b"together"], [b"apart"]]


def test_a_follower_without_etcd_is_in_touch_with_the_whole_shard(shard, new_server):
    made = linked(shard(2))
    nodes = [*made.followers(), made.leader(), follow(new_server, made.leader().port)]
    listeners = [subscriber(node, "SUBSCRIBE", f"to{place}") for place, node in enumerate(nodes)]
    for node in nodes:
        publisher = node.connect()
        for place, listener in enumerate(listeners):
            publisher.call("PUBLISH", f"to{place}", node.port)
            assert payloads(listener, 1) == [b"%d" % node.port]
    assert [listener.call("PING") for listener in listeners] == [[b"pong", b""]] * 3


def test_a_slow_node_holds_up_no_publisher_and_learns_how_much_it_missed(new_server):
    leader = new_server("--client-output-buffer-limit", "pubsub 1mb 0 0").start()
    follower = follow(new_server, leader.port)
    listener, publisher = subscriber(follower, "SUBSCRIBE", "news"), leader.connect()
    with follower.paused():
        publisher.pipeline([("PUBLISH", "news", b"%04d" % number * 8192) for number in range(1000)])
        assert counter(leader, "peer_backlog_bytes") < 2 * MIB
    dropped = counter(leader, "peer_dropped")
    numbers = [int(payload[:4]) for payload in payloads(listener, 1000 - dropped)]
    assert dropped > 0 and numbers == sorted(set(numbers))
    wait_until(lambda: counter(follower, "peer_missed") == dropped, "the loss is counted")
    wait_until(lambda: "has dropped" in leader.stdout and "has lost" in follower.stdout,
               "both nodes log it")
    publisher.call("PUBLISH", "news", "again")
    assert payloads(listener, 1) == [b"again"]


@pytest.mark.parametrize("fault", [Cable.cut, Cable.silence])
def test_a_broken_link_comes_back_with_the_present_subscriptions(new_server, fault):
    leader = new_server().start()
    with Cable(leader) as cable:
        follower = follow(new_server, cable.port)
        listener, publisher = subscriber(follower, "SUBSCRIBE", "old"), leader.connect()
        cable.silence()
        publisher.pipeline([("PUBLISH", "old", "lost")] * 7)
        listener.pipeline([("UNSUBSCRIBE", "old"), ("SUBSCRIBE", "new")])
        fault(cable)
        wait_until(lambda: counter(follower, "peer_missed") == 7, "the loss is counted")
        wait_linked([leader, follower], 1)
        publisher.pipeline([("PUBLISH", "old", "unwanted"), ("PUBLISH", "new", "heard")])
        assert payloads(listener, 1) == [b"heard"]
        assert counter(follower, "peer_received") == 1
        assert counter(follower, "peer_links_lost") == 1


def test_a_node_that_stops_first_passes_on_what_it_has_acknowledged(new_server):
    leader = new_server().start()
    follower = follow(new_server, leader.port)
    listener, publisher = subscriber(follower, "SUBSCRIBE", "news"), leader.connect()
    with follower.paused():
        publisher.pipeline([("PUBLISH", "news", b"x" * MIB)] * 12)
        leader.process.terminate()
        publisher.read_until_closed()
    assert leader.wait() == 0
    assert payloads(listener, 12) == [b"x" * MIB] * 12
