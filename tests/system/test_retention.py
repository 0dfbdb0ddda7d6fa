"""WEIR.RETAIN: streams that trim themselves."""
import time

import pytest

from support.resp import fields
from support.wait import wait_until

HOUR_MS = 3_600_000
ENTRY_OVERHEAD = 30


def add(client, numbers, value="v", key="s"):
    client.pipeline(("XADD", key, number, "f", value) for number in numbers)


def wait_for_length(client, length, key="s"):
    wait_until(lambda: client.call("XLEN", key) <= length, f"{key} is down to {length}")
    let_retention_run(client)
    assert client.call("XLEN", key) == length


def let_retention_run(client):
    """Alarms ring in order, so once this later stream is empty, the others have had their turn."""
    client.call("XADD", "witness", "*", "f", "v")
    client.call("WEIR.RETAIN", "witness", "MAXAGE", 150)
    wait_until(lambda: client.call("XLEN", "witness") == 0, "the witness is trimmed")


def stored_bytes(client):
    return fields(client.call("WEIR.RETAIN", "s"))["bytes"]


def test_entries_go_as_they_age_with_no_command_to_prompt_it(client):
    now_ms = int(time.time() * 1000)
    add(client, [1, 2, now_ms, now_ms + HOUR_MS])
    assert client.call("WEIR.RETAIN", "s", "maxage", 300) == "OK"
    wait_for_length(client, 1)
    assert time.time() * 1000 >= now_ms + 300
    assert client.call("XRANGE", "s", "-", "+")[0][0] == b"%d-0" % (now_ms + HOUR_MS)


@pytest.mark.parametrize("size, count", [(10, 20000), (1000, 20000), (50000, 300)])
def test_size_limit_keeps_the_newest_that_fit_even_on_disk(start_server, rng, size, count):
    client = start_server("--backlog-memory", "1mb", "--appendfsync", "no").connect()
    add(client, range(1, count + 1), rng.randbytes(size))
    limit = size * count // 3
    client.call("WEIR.RETAIN", "s", "MAXBYTES", limit)
    for last in (count, count + 100):
        wait_until(lambda: stored_bytes(client) <= limit, "the stream fits")
        assert stored_bytes(client) > limit - size - ENTRY_OVERHEAD
        assert client.call("XREVRANGE", "s", "+", "-", "COUNT", 1)[0][0] == b"%d-0" % last
        add(client, range(last + 1, last + 101), rng.randbytes(size))


def test_what_a_group_has_yet_to_read_or_acknowledge_is_spared(client):
    add(client, range(1, 11))
    client.call("XGROUP", "CREATE", "s", "quick", "$")
    client.call("XGROUP", "CREATE", "s", "slow", 2)
    client.call("WEIR.RETAIN", "s", "MAXAGE", 1, "MAXBYTES", 1)
    wait_for_length(client, 8)
    client.call("XREADGROUP", "GROUP", "slow", "c", "COUNT", 5, "STREAMS", "s", ">")
    client.call("XACK", "s", "slow", 3, 4, 6, 7)
    wait_for_length(client, 6)
    client.call("XTRIM", "s", "MINID", 6)  # 5 stays pending, but there is nothing left to spare
    wait_for_length(client, 3)
    client.call("XGROUP", "DESTROY", "s", "slow")
    wait_for_length(client, 0)


@pytest.mark.parametrize("save", [False, True], ids=["log", "checkpoint"])
def test_retention_follows_the_stream_and_survives_a_kill(server, save):
    client = server.connect()
    client.call("XGROUP", "CREATE", "old", "g", 0, "MKSTREAM")
    add(client, range(1, 4), key="old")
    client.call("WEIR.RETAIN", "old", "MAXAGE", HOUR_MS)
    client.call("RENAME", "old", "s")
    client.call("COPY", "s", "copy")
    client.call("SWAPDB", 0, 1)
    if save:
        client.call("SAVE")
    server.kill()
    client = server.start().connect()
    client.call("SELECT", 1)
    for key in ("s", "copy"):
        client.call("XGROUP", "SETID", key, "g", 2)
        wait_for_length(client, 1, key)


def test_showing_replacing_and_turning_off(client):
    client.call("XADD", "s", "*", "f", "v")
    assert client.call("WEIR.RETAIN", "s") is None
    client.call("WEIR.RETAIN", "s", "MAXAGE", HOUR_MS)
    client.call("WEIR.RETAIN", "s", "MAXBYTES", "2GB")
    shown = fields(client.call("WEIR.RETAIN", "s"))
    assert (shown["maxage"], shown["maxbytes"]) == (None, 2 << 30)
    client.call("WEIR.RETAIN", "s", "off")
    assert client.call("WEIR.RETAIN", "s") is None


@pytest.mark.parametrize("words, error", [
    (("s", "MAXAGE", 0), "MAXAGE must be"),
    (("s", "MAXBYTES", "lots"), "MAXBYTES must be"),
    (("s", "MAXAGE", 1, "MAXAGE", 2), "syntax"),
    (("s", "MAXAGE", 1, "OFF"), "syntax"),
    (("missing", "MAXAGE", 1), "no such key"),
    (("list", "MAXAGE", 1), "WRONGTYPE"),
])
def test_refusals(client, words, error):
    add(client, [1])
    client.call("LPUSH", "list", "x")
    assert error in client.error("WEIR.RETAIN", *words)
    assert client.call("WEIR.RETAIN", "s") is None
