"""Removing stream entries with KEEPREF, DELREF and ACKED."""
import pytest

from support.dataset import run_all
from support.resp import fields
from support.server import CHURNING


def fill(client, count, groups="g", size=1):
    run_all(client, [*(("XADD", "s", number, "f", "v" * size) for number in range(1, count + 1)),
                     *(f"XGROUP CREATE s {group} 0" for group in groups)])


def read(client, group, count, *options):
    client.call("XREADGROUP", "GROUP", group, "c", "COUNT", count, *options, "STREAMS", "s", ">")


def numbers(rows):
    return [int(row[0].split(b"-")[0]) for row in rows]


def stored(client):
    return numbers(client.call("XRANGE", "s", "-", "+"))


def pending(client, group):
    return numbers(client.call("XPENDING", "s", group, "-", "+", 10**6))


def bytes_read(client):
    with open(f"/proc/{client.info()['process_id']}/io") as counters:
        return int(counters.readline().removeprefix("rchar:"))


def test_acknowledged_entries_go_in_an_approximate_trim(client):
    fill(client, 200)
    read(client, "g", 200)
    assert client.call("XTRIM", "s", "MAXLEN", "~", 10, "ACKED") == 0
    client.call("XACK", "s", "g", *range(1, 201))
    assert client.call("XTRIM", "s", "MAXLEN", "~", 10, "ACKED") == 190
    assert stored(client) == list(range(191, 201))


def test_the_last_group_to_acknowledge_deletes(client):
    fill(client, 3, "gh")
    read(client, "g", 2)
    assert client.call("XACKDEL", "s", "g", "ACKED", "IDS", 2, 1, 3) == [2, -1]
    read(client, "h", 2)
    assert client.call("XACKDEL", "s", "h", "ACKED", "IDS", 2, 1, 2) == [1, 2]
    assert client.call("XDELEX", "s", "DELREF", "IDS", 2, 2, 2) == [1, -1]
    assert [stored(client), pending(client, "g")] == [[3], []]


def test_a_cut_behind_a_pending_entry_does_not_read_the_disk(start_server, rng):
    server = start_server("--backlog-memory", "1mb")
    client = server.connect()
    client.pipeline(("XADD", "s", number, "f", rng.randbytes(1000)) for number in range(1, 20_001))
    client.call("XGROUP", "CREATE", "s", "g", 0)
    read(client, "g", 1)
    client.call("XGROUP", "SETID", "s", "g", "$")
    client.call("SAVE")
    server.restart()
    client = server.connect()
    before = bytes_read(client)
    assert client.call("XTRIM", "s", "MAXLEN", 3, "ACKED") == 19_997
    assert bytes_read(client) - before < 2**21
    server.crash_and_restart()
    client = server.connect()
    assert stored(client) == [1, 19_999, 20_000]
    assert fields(client.call("XINFO", "STREAM", "s"))["max-deleted-entry-id"] == b"0-0"


@pytest.mark.parametrize("flags", [(), CHURNING], ids=["memory", "disk"])
def test_trimming_agrees_with_a_model(start_server, rng, flags):
    server = start_server("--appendfsync", "no", *flags)
    client = server.connect()
    for _ in range(40):
        client.call("DEL", "s")
        fill(client, 1500, "ghi", size=200)
        held, reach = {}, 1500
        for group in "ghi":
            count = rng.choice([1500, 1500, rng.randint(900, 1500)])
            read(client, group, count)
            starts = rng.sample(range(1, count), rng.choice([0, 1, 3, 12]))
            held[group] = {number for start in starts for number in
                           range(start, min(count, start + rng.choice([1, 2, 40, 400])))}
            client.call("XACK", "s", group, *(set(range(1, count + 1)) - held[group]))
            reach = min(reach, count)
        deleted = rng.sample(range(1, rng.choice([100, 1500])), rng.choice([0, 0, 50]))
        client.call("XDEL", "s", 0, *deleted)
        entries = sorted(set(range(1, 1502)) - set(deleted))

        mode, threshold = rng.choice(["ACKED", "ACKED", "DELREF"]), rng.randint(0, 1600)
        strategy, referenced = rng.choice(["MAXLEN", "MINID"]), set().union(*held.values())
        free = [number for number in entries
                if mode == "DELREF" or (number <= reach and number not in referenced)]
        gone = set(free[:max(0, len(entries) - threshold)] if strategy == "MAXLEN" else
                   [number for number in free if number < threshold])
        client.call("XADD", "s", mode, strategy, threshold, 1501, "f", "v")
        if rng.random() < 0.2:
            server.crash_and_restart()
            client = server.connect()
        assert stored(client) == [number for number in entries if number not in gone]
        for group in held:
            assert pending(client, group) == sorted(held[group] - gone)


@pytest.mark.parametrize("mode, kept", [("KEEPREF", [1, 2]), ("DELREF", []), ("ACKED", [1, 2])])
def test_a_policy_keeps_what_was_trimmed_unless_its_references_went(client, mode, kept):
    fill(client, 2)
    client.call("WEIR.POLICY", "s", "g", "TIMEOUT", 3_600_000)
    read(client, "g", 2)
    client.call("XTRIM", "s", "MAXLEN", 0, mode)
    [[_, entries]] = client.call("XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", 0)
    assert entries == [[b"%d-0" % number, [b"f", b"v"]] for number in kept]
