"""Streams and consumer groups."""
import time

import pytest

from support.resp import NULL, NULL_ARRAY, Map, fields
from support.wait import block, wait_for_info

HOUR_MS = 3_600_000
READ_NEW = ("XREADGROUP", "GROUP", "g", "worker", "BLOCK", 0, "STREAMS", "s", ">")


def entry(number):
    return [b"%d-0" % number, [b"n", b"%d" % number]]


def entries(*numbers):
    return [entry(number) for number in numbers]


def add(client, *numbers):
    replies = client.pipeline(("XADD", "s", number, "n", number) for number in numbers)
    assert replies == [entry(number)[0] for number in numbers]


def read_group(client, consumer, *options, after=">"):
    reply = client.call("XREADGROUP", "GROUP", "g", consumer, *options, "STREAMS", "s", after)
    return [] if reply is NULL_ARRAY else reply[0][1]


def pending(client):
    """(number, consumer, deliveries) for each pending entry."""
    rows = client.call("XPENDING", "s", "g", "-", "+", 1000)
    return [(int(id.split(b"-")[0]), owner.decode(), count) for id, owner, _, count in rows]


@pytest.fixture
def group(client):
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")


def test_automatic_ids_follow_the_clock_and_only_grow(client):
    before_ms = int(time.time() * 1000)
    replies = client.pipeline([("XADD", "s", "*", "f", "v")] * 2000)
    ids = [tuple(map(int, reply.split(b"-"))) for reply in replies]
    assert ids == sorted(set(ids))
    assert before_ms - 1000 <= ids[0][0] and ids[-1][0] <= time.time() * 1000

    ahead_ms = before_ms + HOUR_MS
    client.call("XADD", "s", f"{ahead_ms}-7", "f", "v")
    assert client.call("XADD", "s", "*", "f", "v") == b"%d-8" % ahead_ms
    assert "equal or smaller" in client.error("XADD", "s", f"{ahead_ms}-8", "f", "v")


def test_long_stream_is_paged_in_both_directions(client):
    add(client, *range(1, 5001))
    client.call("XDEL", "s", *range(1000, 2000))
    kept = entries(*range(1, 1000), *range(2000, 5001))
    for command, start, end in [("XRANGE", "-", "+"), ("XREVRANGE", "+", "-")]:
        seen = []
        while page := client.call(command, "s", start, end, "COUNT", 333):
            seen += page
            start = b"(" + page[-1][0]
        assert seen == (kept if command == "XRANGE" else kept[::-1])


@pytest.mark.parametrize("threshold", [("MAXLEN", 1000), ("MINID", 4001)], ids=lambda t: t[0])
def test_approximate_trim_keeps_a_little_more_and_exact_trim_no_more(client, threshold):
    add(client, *range(1, 5001))
    client.call("XDEL", "s", *range(1, 3000, 7))
    before = client.call("XLEN", "s")
    removed = client.call("XTRIM", "s", threshold[0], "~", threshold[1])
    assert 1000 <= client.call("XLEN", "s") == before - removed < 1100
    client.call("XTRIM", "s", *threshold)
    assert client.call("XRANGE", "s", "-", "+") == entries(*range(4001, 5001))


def test_every_blocked_reader_gets_the_new_entry(server, client, protocol):
    add(client, 1)
    readers = [block(server, "XREAD", "BLOCK", 0, "STREAMS", "other", "s", "$", after,
                     protocol=protocol) for after in ["$", "$", 1]]
    add(client, 2)
    expected = Map([b"s", entries(2)]) if protocol == 3 else [[b"s", entries(2)]]
    assert [reader.read() for reader in readers] == [expected] * 3


def test_reader_waits_on_until_an_entry_is_past_its_id(server, client):
    reader = block(server, "XREAD", "BLOCK", 0, "STREAMS", "s", 5)
    add(client, 4, 5, 6)
    assert reader.read() == [[b"s", entries(6)]]


def test_reads_time_out_with_a_null(server, group, protocol):
    assert server.connect(protocol).pipeline([
        ("XREAD", "BLOCK", 10, "STREAMS", "s", "$"),
        ("XREADGROUP", "GROUP", "g", "worker", "BLOCK", 10, "STREAMS", "s", ">"),
    ]) == [NULL if protocol == 3 else NULL_ARRAY] * 2


def test_each_group_gives_an_entry_to_its_longest_waiter(server, client, group):
    client.call("XGROUP", "CREATE", "s", "h", 0)
    waiters = [block(server, "XREADGROUP", "GROUP", name, consumer, "BLOCK", 0, "STREAMS", "s", ">")
               for consumer in "ab" for name in "gh"]
    add(client, 1, 2)
    assert [waiter.read() for waiter in waiters] == [[[b"s", entries(n)]] for n in (1, 1, 2, 2)]
    assert pending(client) == [(1, "a", 1), (2, "b", 1)]


def test_rewinding_a_group_serves_its_waiter(server, client, group):
    add(client, 1, 2)
    client.call("XGROUP", "SETID", "s", "g", "$")
    reader = block(server, *READ_NEW)
    client.call("XGROUP", "SETID", "s", "g", 1)
    assert reader.read() == [[b"s", entries(2)]]


def test_entries_stay_pending_until_acknowledged(client, group):
    add(client, 1, 2, 3, 4)
    assert read_group(client, "a", "COUNT", 2) == entries(1, 2)
    assert read_group(client, "b", "COUNT", 1) == entries(3)
    assert read_group(client, "b", "NOACK") == entries(4)
    assert client.call("XPENDING", "s", "g") == [3, b"1-0", b"3-0", [[b"a", b"2"], [b"b", b"1"]]]
    assert client.call("XACK", "s", "g", 1, 1, 4) == 1
    assert read_group(client, "a", after=0) == entries(2)
    assert pending(client) == [(2, "a", 2), (3, "b", 1)]
    client.call("XDEL", "s", 3)
    assert read_group(client, "b", after=0) == [[b"3-0", NULL_ARRAY]]


def test_only_entries_idle_for_long_enough_are_claimed(client, group):
    add(client, 1, 2, 3, 4, 5)
    read_group(client, "dead")
    client.call("XCLAIM", "s", "g", "dead", 0, 1, 2, 3, 4, "IDLE", 2 * HOUR_MS, "JUSTID")
    client.call("XDEL", "s", 3)
    assert client.call("XCLAIM", "s", "g", "a", HOUR_MS, 1, 5) == entries(1)
    assert client.call("XAUTOCLAIM", "s", "g", "b", HOUR_MS, 0) == [b"0-0", entries(2, 4), [b"3-0"]]
    assert pending(client) == [(1, "a", 2), (2, "b", 2), (4, "b", 2), (5, "dead", 1)]
    assert client.call("XGROUP", "DELCONSUMER", "s", "g", "b") == 2
    assert pending(client) == [(1, "a", 2), (5, "dead", 1)]


@pytest.mark.parametrize("removal", ["DEL s", "FLUSHDB", "FLUSHALL", "XGROUP DESTROY s g"])
def test_group_reader_gets_an_error_when_its_group_goes(server, client, group, removal):
    reader = block(server, *READ_NEW)
    client.call(*removal.split())
    assert reader.read().text.startswith("NOGROUP")


def test_list_waiter_does_not_hide_a_deleted_stream_from_its_reader(server, client):
    list_waiter = block(server, "BLPOP", "s", 0)
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    reader = block(server, *READ_NEW)
    client.call("DEL", "s")
    assert reader.read().text.startswith("NOGROUP")
    client.call("RPUSH", "s", "a")
    assert list_waiter.read() == [b"s", b"a"]


def test_entry_is_not_lost_when_its_reader_leaves_in_the_same_turn(server, client, group):
    reader = block(server, *READ_NEW)
    with server.paused():
        reader.close()
        client.send("XADD", "s", 1, "n", 1)
    assert client.read() == b"1-0"
    wait_for_info(client, "connected_clients", 1)
    assert read_group(client, "next") == entries(1)


def test_lag_is_exact_after_any_mix_of_adds_reads_deletes_and_trims(client, group, rng):
    present, added, delivered = [], 0, 0
    for _ in range(600):
        match rng.choice(["add", "add", "read", "delete", "delete", "trim", "rewind"]):
            case "add":
                numbers = range(added + 1, added + 1 + rng.choice([1, 5, 150]))
                add(client, *numbers)
                present, added = [*present, *numbers], numbers[-1]
            case "read":
                count = rng.choice([1, 5, 100])
                due = [number for number in present if number > delivered][:count]
                assert read_group(client, "a", "COUNT", count) == entries(*due)
                delivered = max([delivered, *due])
            case "delete" if present:
                number = present.pop(rng.choice([0, -1, rng.randrange(len(present))]))
                assert client.call("XDEL", "s", number) == 1
            case "trim":
                present = present[rng.randint(0, len(present)):]
                client.call("XTRIM", "s", "MAXLEN", len(present))
            case "rewind":
                delivered = rng.randint(max(0, delivered - 50), added)
                client.call("XGROUP", "SETID", "s", "g", delivered)
        [info] = client.call("XINFO", "GROUPS", "s")
        assert fields(info)["lag"] == sum(number > delivered for number in present)
