"""MEMORY USAGE, held against what the allocator reports."""
import os

import pytest

from support.server import MIB
from support.wait import wait_until

COUNT = 20_000
FILLERS = {
    "string": lambda names: ["APPEND", "key", "".join(names)],
    "list": lambda names: ["RPUSH", "key", *names],
    "set": lambda names: ["SADD", "key", *names],
    "hash": lambda names: ["HSET", "key", *(word for name in names for word in (name, "value"))],
    "zset": lambda names: ["ZADD", "key", *(word for name in names for word in (1, name))],
    "stream": lambda names: ["XADD", "key", "*", *names],
}


def names_from(start, count):
    return [f"{number:0200}" for number in range(start, start + count)]


@pytest.mark.parametrize("kind", FILLERS)
def test_the_estimate_is_near_what_the_value_took(start_server, kind):
    client = start_server("--appendonly", "no", "--save", "").connect()
    client.call(*FILLERS[kind](names_from(0, 2)))
    assert 400 < client.call("MEMORY", "USAGE", "key") < 2000
    before = int(client.info()["used_memory"])
    for start in range(2, COUNT, 20):
        client.call(*FILLERS[kind](names_from(start, 20)))
    took = int(client.info()["used_memory"]) - before
    for options in [], ["SAMPLES", 1], ["samples", 0]:
        assert client.call("MEMORY", "USAGE", "key", *options) == pytest.approx(took, rel=0.3)


def test_a_stream_counts_what_is_pending(client):
    client.call("XGROUP", "CREATE", "key", "group", 0, "MKSTREAM")
    client.call("EVAL", "for i = 1, 1000 do redis.call('XADD', 'key', '*', 'f', 'v') end", 0)
    before = client.call("MEMORY", "USAGE", "key")
    client.call("XREADGROUP", "GROUP", "group", "ann", "STREAMS", "key", ">")
    assert client.call("MEMORY", "USAGE", "key") > before + 1000 * 32


def test_a_backlog_that_has_spilled_leaves_no_memory_behind(start_server):
    client = start_server("--backlog-memory", "32mb").connect()
    before = int(client.info()["used_memory"])
    for _ in range(32):
        client.call("RPUSH", "key", *[os.urandom(4096)] * 256)
    wait_until(lambda: int(client.info()["segment_bytes"]) > 0, "it has spilled")
    client.call("DEL", "key")
    wait_until(lambda: int(client.info()["used_memory"]) < before + 4 * MIB, "the memory is back")


def test_a_missing_key_and_bad_options(client):
    assert client.call("MEMORY", "USAGE", "key") is None
    for options in ["SAMPLES"], ["SAMPLES", -1], ["COUNT", 1]:
        assert client.error("MEMORY", "USAGE", "key", *options) == "ERR syntax error"
    assert "not an integer" in client.error("MEMORY", "USAGE", "key", "SAMPLES", "x")
