"""DUMP and RESTORE."""
import struct

import pytest

from support.dataset import FAR_MS, assert_same, fill, read_all


def sealed(value, version=14):
    """A payload with a good checksum."""
    data, total = value + struct.pack("<H", version), 0
    for byte in data:
        total ^= byte
        for _ in range(8):
            total = total >> 1 ^ 0x95AC9329AC4BC9B5 * (total & 1)
    return data + struct.pack("<Q", total)


def string(data):
    return b"\x80" + struct.pack(">I", len(data)) + data


def listpack(*items):
    """Of small integers, and of texts that are given with their tags."""
    body = b"".join(item if isinstance(item, bytes) else bytes([item, 1]) for item in items)
    return string(struct.pack("<IH", len(body) + 7, 0xffff) + body + b"\xff")


def stream(times, name=7, groups=b"\0"):
    entries = [item for ms in times for item in (2, ms, 0, 9, 4)]
    return (b"\x0f\x01" + string(bytes(16)) + listpack(len(times), 0, 1, name, 0, *entries)
            + bytes([len(times), 63, 0]) + groups)


def test_restored_keys_are_equal_and_durable(server, start_server, rng):
    source, copy = server.connect(), start_server()
    fill(source, rng)
    source.pipeline([("SELECT", 15), ("FLUSHDB",), ("SELECT", 0)])
    client = copy.connect()
    for key in source.call("KEYS", "*"):
        deadline = max(source.call("PEXPIRETIME", key), 0)
        client.call("RESTORE", key, deadline, source.call("DUMP", key), "ABSTTL")
    assert_same(read_all(copy.crash_and_restart().connect()), read_all(source))


@pytest.mark.parametrize("is_saving", [False, True])
def test_copies_of_a_ragged_list_are_equal_usable_and_durable(server, client, rng, is_saving):
    sizes = rng.choices([0, 5, 63, 64, 200, 5000, 20000], [9, 900, 9, 9, 30, 4, 2], k=3000)
    client.pipeline([(rng.choice(["LPUSH", "RPUSH"]), "list", rng.randbytes(size))
                     for size in sizes])
    client.pipeline([("COPY", "list", "away", "DB", 1), ("SELECT", 1),
                     ("COPY", "away", "copied", "DB", 0), ("SELECT", 0),
                     ("BGSAVE",) if is_saving else ("PING",), ("COPY", "list", "second")])
    client.call("RESTORE", "restored", 0, client.call("DUMP", "list"))
    names = "list", "copied", "second", "restored"
    for command, *rest in ("RPUSH", "a"), ("LPUSH", "b"), ("LSET", 999, "c"), ("RPOP", 300):
        client.pipeline([(command, name, *rest) for name in names])
    expected = client.call("LRANGE", "list", 0, -1)
    reading = [("LRANGE", name, 0, -1) for name in names]
    assert client.pipeline(reading) == [expected] * 4
    assert server.crash_and_restart().connect().pipeline(reading) == [expected] * 4


def test_options(client):
    payload = sealed(b"\0\x01v")
    client.call("RESTORE", "k", 50000, payload, "IDLETIME", 1000)
    assert 1000 <= client.call("OBJECT", "IDLETIME", "k") < 1100
    assert 0 < client.call("PTTL", "k") <= 50000
    assert client.error("RESTORE", "k", 0, payload).startswith("BUSYKEY")
    assert "invalid expire time" in client.error("RESTORE", "k", 2 ** 63 - 1, payload, "REPLACE")
    client.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    client.call("RESTORE", "k", FAR_MS, payload, "REPLACE", "ABSTTL", "FREQ", 100)
    assert client.call("OBJECT", "FREQ", "k") in (99, 100)  # a minute may have ended
    client.call("RESTORE", "k", 1, payload, "REPLACE", "ABSTTL")
    assert client.call("DUMP", "k") is None


PENDING = b"\x01\x01g\0\0\x01" + bytes(24) + b"\x01"
HOLDER = bytes(8) + b"\x01" + bytes(16)
BAD_VALUES = {
    "empty list": b"\x01\0",
    "empty packed set": b"\x14" + listpack(),
    "repeated member": b"\x02\x02\x01a\x01a",
    "one of many": b"\x02\x42\x01" + b"".join(b"\x03%03d" % (i % 512) for i in range(513)),
    "fewer members than stated": b"\x02\x42\x01" + b"".join(b"\x03%03d" % i for i in range(512)),
    "repeated field": b"\x10" + listpack(1, 2, 1, 3),
    "field without a value": b"\x10" + listpack(1),
    "repeated scored member": b"\x11" + listpack(1, 2, 1, 3),
    "one of many scored": b"\x05\x40\x81" + b"".join(
        b"\x03%03d" % (i % 128) + struct.pack("<d", i % 7) for i in range(129)),
    "NaN": b"\x05\x01\x01a" + struct.pack("<d", float("nan")),
    "huge count": b"\x01\x81" + b"\xff" * 8 + b"\x01a",
    "huge string": b"\0\x80\x7f\xff\xff\xffa",
    "huge decompressed string": b"\0\xc3\x02\x80\x1f\xff\xff\xff\0a",
    "unordered ids": stream([2, 1]),
    "entry past the last id": stream([64]),
    "pending entry without a consumer": stream([1], groups=PENDING + b"\0"),
    "with two": stream([1], groups=PENDING + b"\x02\x01a" + HOLDER + b"\x01b" + HOLDER),
    "unknown type": b"\x63\0",
    "surplus": b"\0\x01ab",
}


def test_a_bad_payload_changes_nothing(server, client):
    client.call("RESTORE", "k", 0, sealed(stream([1, 2], groups=PENDING + b"\x01\x01a" + HOLDER)))
    expected = read_all(client)
    client.call("WATCH", "k")
    for name, value in BAD_VALUES.items():
        message = client.error("RESTORE", "k", 0, sealed(value), "REPLACE")
        assert message == "ERR Bad data format", name
    for payload in sealed(b"\0\x01v", 15), sealed(b"\0\x01v")[:-8] + bytes(8), b"":
        assert "version or checksum" in client.error("RESTORE", "k", 0, payload, "REPLACE")
    assert client.pipeline([("MULTI",), ("EXEC",)])[1] == []
    assert_same(read_all(server.crash_and_restart().connect()), expected)


@pytest.mark.parametrize("command", ["RPUSH k", "SADD k", "HSET k {}", "ZADD k 1", "XADD k * f"])
def test_dump_refuses_more_than_a_client_could_restore(start_server, command):
    client = start_server("--proto-max-bulk-len", "1mb").connect()
    for letter in "ab":
        client.call(*command.format(letter).split(), letter * 600000)
    assert "proto-max-bulk-len" in client.error("DUMP", "k")


def test_a_small_payload_cannot_unfold_past_the_limit(start_server):
    client = start_server("--proto-max-bulk-len", "1mb").connect()
    name = b"\xf0" + struct.pack("<I", 20000) + bytes(20000) + b"\x01\x9c\xa5"
    client.call("RESTORE", "fits", 0, sealed(stream(range(1, 40), name)))
    message = client.error("RESTORE", "k", 0, sealed(stream(range(1, 60), name)))
    assert "proto-max-bulk-len" in message
