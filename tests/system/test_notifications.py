"""Keyspace notifications. tests/peers compares every command's events with Redis's."""
import pytest

from support.resp import fields, push
from support.websocket import WebSocket, event


@pytest.fixture
def server(start_server):
    return start_server("--notify-keyspace-events", "KEA", http=True)


def events_during(server, *lines):
    """What the lines publish, each as "channel payload"."""
    subscriber, client = server.connect(), server.connect()
    subscriber.call("PSUBSCRIBE", "*")
    client.pipeline([*map(str.split, lines), ("PUBLISH", "end", "")])
    frames = iter(subscriber.read, [b"pmessage", b"*", b"end", b""])
    return [b" ".join(frame[2:]).decode() for frame in frames]


def test_nothing_is_published_by_default(start_server):
    assert events_during(start_server(), "SET k v", "DEL k") == []


@pytest.mark.parametrize("letters, expected", [
    ("Kl", ["__keyspace@3__:k rpush", "__keyspace@3__:k rpop"]),
    ("Eg", ["__keyevent@3__:del k"]),
    ("KEg", ["__keyspace@3__:k del", "__keyevent@3__:del k"]),
    ("EA", ["__keyevent@3__:rpush k", "__keyevent@3__:rpop k", "__keyevent@3__:del k"]),
    ("Enm", ["__keyevent@3__:new k", "__keyevent@3__:keymiss k"]),
    ("A", []),
    ("KE", []),
])
def test_the_letters_choose_what_is_published(server, client, letters, expected):
    client.call("CONFIG", "SET", "notify-keyspace-events", letters)
    assert events_during(server, "SELECT 3", "RPUSH k a", "RPOP k", "LLEN k") == expected
    [shown] = fields(client.call("CONFIG", "GET", "notify-keyspace-events")).values()
    assert sorted(shown.decode()) == sorted(letters)


def test_a_key_that_nobody_reads_announces_its_expiry(server, client, protocol):
    subscriber = server.connect(protocol)
    subscriber.call("SUBSCRIBE", "__keyevent@0__:expired")
    client.call("SET", b"\0\xff", "v", "PX", 20)
    assert subscriber.read() == push(protocol, b"message", b"__keyevent@0__:expired", b"\0\xff")


def test_eviction_is_announced(server, client):
    client.call("SET", "k", "v")
    events = events_during(server, "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1", "INCR n")
    assert events == ["__keyspace@0__:k evicted", "__keyevent@0__:evicted k"]


def test_a_transactions_events_and_messages_keep_their_order(server, client):
    client.call("CONFIG", "SET", "notify-keyspace-events", "KA")
    assert events_during(server, "MULTI", "SET a 1", "PUBLISH news x", "RENAME a b", "EXEC") == [
        "__keyspace@0__:a set", "news x", "__keyspace@0__:a rename_from",
        "__keyspace@0__:b rename_to"]


def test_a_subscribers_own_event_does_not_split_its_reply(server):
    client = server.connect(3)
    client.call("SUBSCRIBE", "__keyspace@0__:k")
    assert client.pipeline([("MULTI",), ("INCR", "k"), ("INCR", "k"), ("EXEC",)])[-1] == [1, 2]
    assert [client.read(), client.read()] == [
        push(3, b"message", b"__keyspace@0__:k", b"incrby")] * 2


def test_a_browser_is_notified(server, client):
    browser = WebSocket(server)
    browser.call("sub", pattern="__keyspace@0__:cart:*")
    client.pipeline([("SET", "other", "v"), ("SET", "cart:7", "v", "PX", 20)])
    assert [browser.read() for _ in range(3)] == [
        event("__keyspace@0__:cart:7", name, pattern="__keyspace@0__:cart:*")
        for name in ("set", "expire", "expired")]
