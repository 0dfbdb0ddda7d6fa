"""XREADGROUP CLAIM, where it depends on time. tests/peers compares the rest with Redis."""
import pytest

from support.policies import HOUR_MS, add, ids, join, nack, pending, read
from support.wait import block


@pytest.fixture
def client(server):
    client = server.connect()
    join(client, "OFF")
    return client


def claimer(server, idle_ms):
    return block(server, "XREADGROUP", "GROUP", "g", "bob", "CLAIM", idle_ms, "BLOCK", 0,
                 "STREAMS", "s", ">")


def test_the_longest_idle_come_first_and_then_new_ones(client):
    add(client, 1, 2, 3, 4, 5)
    read(client, "COUNT", 4)
    client.call("XCLAIM", "s", "g", "ann", 0, 1, "IDLE", HOUR_MS)
    client.call("XCLAIM", "s", "g", "ann", 0, 3, "IDLE", 2 * HOUR_MS)
    nack(client, 4)
    entries = client.call("XREADGROUP", "GROUP", "g", "b", "CLAIM", HOUR_MS, "STREAMS", "s", ">")
    assert ids(entries[0][1]) == [4, 3, 1, 5]
    assert [(idle // HOUR_MS, count) for _, _, idle, count in entries[0][1][1:]] == [
        (2, 2), (1, 2), (0, 0)]


def test_a_waiter_wakes_when_an_entry_is_idle_enough_whoever_waits_before_it(server, client):
    add(client, 1)
    plain, patient = ("XREADGROUP", "GROUP", "g", "c", "BLOCK", 0, "STREAMS", "s", ">"), HOUR_MS
    read(client)
    others = [block(server, *plain), claimer(server, patient)]
    [[_, [entry]]] = claimer(server, 300).read()
    assert entry[0] == b"1-0" and entry[2] >= 300
    assert all(other.is_silent(0.01) for other in others)


@pytest.mark.parametrize("change", [("XNACK", "s", "g", "FAIL", "IDS", 1, 1),
                                    ("XCLAIM", "s", "g", "ann", 0, 1, "IDLE", HOUR_MS - 50)],
                         ids=lambda words: words[0])
def test_a_waiter_notices_an_entry_that_is_made_older(server, client, change):
    add(client, 1)
    read(client)
    waiter = claimer(server, HOUR_MS)
    client.call(*change)
    assert ids(waiter.read()[0][1]) == [1]


def test_entries_that_the_stream_has_lost_stay_pending_and_hide_nothing(client):
    add(client, *range(1, 5002))
    read(client)
    client.call("XTRIM", "s", "MAXLEN", 1)
    assert read(client, "CLAIM", 0, "COUNT", 1, "BLOCK", 0) == [5001]
    assert len(pending(client)) == 5001
