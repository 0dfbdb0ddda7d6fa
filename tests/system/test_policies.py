"""WEIR.POLICY: retries, backoff, dead letters, and the bodies that a group holds."""
import time

import pytest

from support.policies import (HOUR_MS, add, dead_letters, ids, join, let_time_pass, nack, pending,
                              read, shown, wait_for_shown)
from support.resp import Error, Null, fields
from support.wait import block, wait_until
from support.websocket import WebSocket

LAST_CHANCE = ("MAXDELIVER", 1, "DEADLETTER", "dead")


def test_a_timed_out_entry_goes_to_a_blocked_reader_and_to_no_other_group(server, client, protocol):
    join(client, "TIMEOUT", 150)
    client.call("XGROUP", "CREATE", "s", "other", "$")
    add(client, 1)
    client.call("XREADGROUP", "GROUP", "other", "c", "STREAMS", "s", ">")
    began = time.monotonic()
    assert read(client) == [1]
    waiter = server.connect(protocol)
    reply = waiter.call("XREADGROUP", "GROUP", "g", "bob", "BLOCK", 0, "STREAMS", "s", ">")
    assert time.monotonic() - began >= 0.149
    assert (fields(reply)["s"] if protocol == 3 else reply[0][1]) == [[b"1-0", [b"n", b"1"]]]
    client.call("WEIR.POLICY", "s", "g", "OFF")
    assert pending(client)[1][1] == 2
    assert client.call("XREADGROUP", "GROUP", "other", "c", "STREAMS", "s", ">") is Null.ARRAY


def test_retries_come_before_new_entries_and_a_late_acknowledgement_settles_one(client):
    join(client, "TIMEOUT", 50)
    add(client, 1, 2, 3, 4, 5)
    assert read(client, "COUNT", 3) == [1, 2, 3]
    wait_for_shown(client, "waiting", 3)
    assert pending(client) == {1: ("", 1), 2: ("", 1), 3: ("", 1)}
    assert client.call("XACK", "s", "g", 2) == 1
    assert read(client, "COUNT", 3) == [1, 3, 4]


def test_an_entry_that_backs_off_holds_up_nothing_and_is_left_by_claims(client):
    join(client, "BACKOFF", HOUR_MS, HOUR_MS)
    add(client, 1, 2)
    read(client, "COUNT", 1)
    nack(client, 1)
    assert client.call("XAUTOCLAIM", "s", "g", "bob", 1, 0)[1] == []
    assert read(client, "CLAIM", 0) == [2]
    assert ids(client.call("XCLAIM", "s", "g", "bob", 0, 1)) == [1]
    assert shown(client)["waiting"] == 0


def test_a_claim_restarts_the_timeout(client):
    join(client, "TIMEOUT", 400)
    add(client, 1, 2)
    read(client)
    wait_until(lambda: client.call("XCLAIM", "s", "g", "ann", 0, 2, "JUSTID")
               and shown(client)["waiting"], "the other times out")
    assert pending(client) == {1: ("", 1), 2: ("ann", 1)}


def test_after_its_deliveries_an_entry_is_one_dead_letter_that_wakes_readers(server, client):
    join(client, "TIMEOUT", 20, "MAXDELIVER", 3, "DEADLETTER", "dead")
    watcher = block(server, "XREAD", "BLOCK", 0, "STREAMS", "dead", "$")
    add(client, 1)
    assert [read(client, "BLOCK", 0) for _ in range(3)] == [[1]] * 3
    assert watcher.read()[0][1][0][1] == [
        b"n", b"1", b"weir-stream", b"s", b"weir-group", b"g", b"weir-id", b"1-0",
        b"weir-deliveries", b"3"]
    assert (pending(client), read(client), client.call("XLEN", "dead")) == ({}, [], 1)
    assert shown(client)["dead-lettered"] == 1


@pytest.mark.parametrize("again", [
    ("XREADGROUP", "GROUP", "g", "ann", "COUNT", 1, "STREAMS", "s", 0),
    ("XREADGROUP", "GROUP", "g", "bob", "COUNT", 1, "CLAIM", 0, "STREAMS", "s", ">"),
    ("XAUTOCLAIM", "s", "g", "bob", 0, 0, "COUNT", 1),
    ("XCLAIM", "s", "g", "bob", 0, 1, 2),
], ids=["history", "claim", "xautoclaim", "xclaim"])
def test_no_route_delivers_more_often_than_allowed(client, again):
    join(client, "MAXDELIVER", 2, "DEADLETTER", "dead")
    add(client, 1, 2)
    read(client)
    client.call("XCLAIM", "s", "g", "ann", 0, 1, "IDLE", 0)
    client.call("XCLAIM", "s", "g", "ann", 0, 2, "JUSTID")
    reply = repr(client.call(*again))
    assert "1-0" not in reply and "2-0" in reply
    wait_until(lambda: dead_letters(client) == [(1, 2)], "the entry is a dead letter")


def test_a_fatal_entry_is_a_dead_letter_at_once(client):
    join(client, "MAXDELIVER", 9, "DEADLETTER", "dead")
    add(client, 1, 2)
    read(client)
    replies = client.pipeline([["MULTI"], ["XNACK", "s", "g", "FATAL", "IDS", 2, 2, 2],
                               ["XLEN", "dead"], ["EXEC"]])
    assert replies[-1][1] == 1
    assert (dead_letters(client), pending(client)) == ([(2, 1)], {1: ("ann", 1)})


@pytest.mark.parametrize("terms", [("OFF",), ("TIMEOUT", HOUR_MS)])
def test_without_a_dead_letter_key_a_fatal_entry_stays_and_is_not_handed_out(client, terms):
    join(client, *terms)
    add(client, 1, 2, 3)
    read(client, "COUNT", 2)
    nack(client, 1, mode="FATAL")
    nack(client, 2)
    client.call("WEIR.CONSUME", "s", "g")
    assert [ids(client.call("WEIR.TAKE", "s", "g", 9)) for _ in range(2)] == [[2], [3]]
    assert pending(client)[1] == ("", 2**63 - 1)
    client.call("WEIR.POLICY", "s", "g", *LAST_CHANCE)
    wait_until(lambda: dead_letters(client) == [(1, 2**63 - 1)], "it has somewhere to go")


def test_a_reader_that_does_not_acknowledge_settles_a_retry(client):
    join(client, "TIMEOUT", HOUR_MS)
    add(client, 1)
    read(client)
    client.call("XDEL", "s", 1)
    nack(client, 1)
    assert read(client, "NOACK") == [1]
    assert (pending(client), shown(client)["held"]) == ({}, 0)


def test_a_deleted_consumer_leaves_its_entries_to_be_retried(client):
    join(client, "TIMEOUT", HOUR_MS)
    add(client, 1, 2)
    read(client)
    assert client.call("XGROUP", "DELCONSUMER", "s", "g", "ann") == 2
    assert read(client) == [1, 2]


def test_a_consumer_with_many_entries_is_deleted_in_steps(server, client):
    join(client, "TIMEOUT", HOUR_MS)
    add(client, *range(1, 10_001))
    read(client)
    other = server.connect(protocol=3)
    with server.paused():
        client.send("XGROUP", "DELCONSUMER", "s", "g", "ann")
        other.send("WEIR.POLICY", "s", "g")
    assert fields(other.read())["waiting"] < 10_000
    assert client.read() == 10_000
    client = server.crash_and_restart().connect()
    assert client.call("XINFO", "CONSUMERS", "s", "g") == []
    assert sorted(read(client, "COUNT", 20_000)) == list(range(1, 10_001))


def test_a_browser_that_nacks_or_leaves_uses_up_deliveries(start_server):
    server = start_server(http=True)
    client = server.connect()
    join(client, "BACKOFF", 50, 50, "MAXDELIVER", 2, "DEADLETTER", "dead")
    add(client, 1)
    browser = WebSocket(server)
    browser.call("consume", stream="s", group="g")
    assert browser.read()["sid"] == "1-0"
    began = time.monotonic()
    browser.call("nack", stream="s", group="g", sids=["1-0"])
    assert browser.read()["sid"] == "1-0"
    assert time.monotonic() - began >= 0.049
    browser.wire.close()
    wait_until(lambda: dead_letters(client) == [(1, 2)], "the entry is a dead letter")


def test_a_dead_letter_key_of_another_type_loses_nothing(server, client):
    join(client, "TIMEOUT", 1, *LAST_CHANCE)
    client.call("SET", "dead", "taken")
    add(client, 1, 2)
    read(client)
    wait_for_shown(client, "deadletter-error", b"the dead-letter key holds another type")
    nack(client, 2, mode="FATAL")
    assert (read(client), sorted(pending(client))) == ([], [1, 2])
    client.call("DEL", "dead")
    wait_for_shown(client, "dead-lettered", 2)
    assert shown(client)["deadletter-error"] is None
    assert (server.stdout + server.stderr).count("holds another type") == 1


def test_raising_the_limit_gives_stuck_entries_another_try(client):
    join(client, *LAST_CHANCE)
    add(client, 1)
    read(client)
    client.call("RENAME", "s", "dead")
    client.call("XNACK", "dead", "g", "FAIL", "IDS", 1, 1)
    wait_until(lambda: shown(client, "dead")["deadletter-error"], "it is stuck")
    client.call("RENAME", "dead", "s")
    client.call("WEIR.POLICY", "s", "g", "MAXDELIVER", 2, "DEADLETTER", "dead")
    assert read(client, "BLOCK", 0) == [1]


def test_dead_letters_wait_for_room_on_the_disk(cramped_server, small_disk):
    client = cramped_server.connect()
    join(client, *LAST_CHANCE)
    add(client, 1)
    read(client)
    small_disk.fill()
    while not isinstance(client.pipeline([["RPUSH", "filler", "x" * 100_000]])[0], Error):
        pass
    nack(client, 1, mode="FATAL")
    assert shown(client)["deadletter-error"] == b"the disk is too full"
    assert list(pending(client)) == [1]
    small_disk.unfill()
    wait_until(lambda: dead_letters(client) == [(1, 1)], "there is room")


@pytest.mark.parametrize("removal", [
    ("XTRIM", "s", "MAXLEN", 0), ("XDEL", "s", 1, 2, 3), ("XADD", "s", "MINID", 10, 9, "n", 9)],
    ids=lambda words: words[0])
def test_every_reader_finds_an_entry_that_the_stream_has_lost(client, removal):
    join(client, "MAXDELIVER", 9, "DEADLETTER", "dead")
    add(client, 1, 2, 3)
    read(client, "COUNT", 2)
    client.call(*removal)
    assert (client.call("XLEN", "s"), shown(client)["held"]) == (0, 2)
    assert read(client, start=0) == [1, 2]
    assert read(client, "CLAIM", 0) == [1, 2]
    assert ids(client.call("XCLAIM", "s", "g", "bob", 0, 1, 2)) == [1, 2]
    _, claimed, lost = client.call("XAUTOCLAIM", "s", "g", "bob", 0, 0)
    assert (ids(claimed), lost) == ([1, 2], [])
    nack(client, 1)
    assert read(client) == [1]
    client.call("XACK", "s", "g", 1)
    nack(client, 2, mode="FATAL")
    assert (dead_letters(client), shown(client)["held"]) == ([(2, 5)], 0)


def test_held_bodies_outlast_the_policy_and_count_as_memory(client):
    join(client, "TIMEOUT", HOUR_MS)
    client.call("XADD", "s", 1, "n", 1, "more", "x" * 100_000)
    read(client)
    client.call("XTRIM", "s", "MAXLEN", 0)
    client.call("WEIR.POLICY", "s", "g", "OFF")
    assert client.call("MEMORY", "USAGE", "s") > 100_000
    assert read(client, start=0) == [1]


@pytest.mark.parametrize("save", [False, True], ids=["log", "checkpoint"])
def test_all_of_it_follows_the_stream_and_survives_a_kill(server, client, rng, save):
    join(client, "BACKOFF", HOUR_MS, HOUR_MS, "MAXDELIVER", 5, "DEADLETTER", "dead")
    numbers = range(1, 601)
    client.pipeline(("XADD", "s", n, "n", n, "more", rng.randbytes(rng.randrange(500)))
                    for n in numbers)
    entries = client.call("XRANGE", "s", 3, "+")
    read(client)
    client.call("XTRIM", "s", "MAXLEN", 100)
    nack(client, 1, mode="FATAL")
    nack(client, 2)
    before = shown(client)
    client.call("RENAME", "s", "moved")
    client.call("COPY", "moved", "s")
    if save:
        client.call("SAVE")
    client = server.crash_and_restart().connect()
    for key in ("moved", "s"):
        assert shown(client, key) == before
        assert client.call("XREADGROUP", "GROUP", "g", "c", "STREAMS", key, ">") is Null.ARRAY
        assert client.call("XREADGROUP", "GROUP", "g", "ann", "STREAMS", key, 0)[0][1] == entries
    assert (before["waiting"], before["held"], before["dead-lettered"]) == (1, 499, 1)
    client.call("XGROUP", "DESTROY", "s", "g")
    client.call("XGROUP", "CREATE", "s", "g", 0)
    assert client.call("WEIR.POLICY", "s", "g") is None


def test_time_down_does_not_count_against_a_worker(server, client):
    join(client, "TIMEOUT", 1000, *LAST_CHANCE)
    add(client, 1, 2)
    read(client)
    server.kill()
    time.sleep(1.05)
    client = server.start().connect()
    let_time_pass(client)
    assert client.call("XACK", "s", "g", 1) == 1
    wait_until(lambda: dead_letters(client) == [(2, 1)], "the other has had its time")


@pytest.mark.parametrize("how", ["restart", "crash_and_restart"])
def test_a_last_delivery_that_a_restart_cuts_short_is_made_again(server, client, how):
    join(client, *LAST_CHANCE)
    add(client, 1, 2)
    read(client, "COUNT", 1)
    client.call("WEIR.CONSUME", "s", "g")
    assert ids(client.call("WEIR.TAKE", "s", "g", 1)) == [2]
    client = getattr(server, how)().connect()
    client.call("WEIR.CONSUME", "s", "g")
    assert ids(client.call("WEIR.TAKE", "s", "g", 1)) == [2]
    assert read(client, start=0) == [1]


def test_entries_on_disk_are_retried_held_and_dead_lettered(start_server, rng):
    client = start_server("--backlog-memory", "1mb", "--appendfsync", "no").connect()
    join(client, "MAXDELIVER", 2, "DEADLETTER", "dead")
    numbers = list(range(1, 6001))
    client.pipeline(("XADD", "s", n, "n", n, "more", rng.randbytes(1000)) for n in numbers)
    while read(client, "COUNT", 500):
        pass
    client.call("XTRIM", "s", "MINID", 1001)
    nack(client, *numbers)
    retried = []
    while batch := read(client):
        retried += batch
    assert retried == numbers
    client.call("WEIR.POLICY", "s", "g", "TIMEOUT", 1, "MAXDELIVER", 2, "DEADLETTER", "dead")
    wait_for_shown(client, "dead-lettered", len(numbers))
    assert dead_letters(client) == [(n, 2) for n in numbers]
    assert client.call("WEIR.REDRIVE", "dead") == len(numbers)
    assert (client.call("XLEN", "dead"), shown(client)["held"]) == (0, len(numbers))


def test_each_of_many_groups_keeps_its_own_time(client):
    groups = [f"g{n}" for n in range(1000)]
    add(client, 1)
    for step in (lambda g, n: ("XGROUP", "CREATE", "s", g, 0),
                 lambda g, n: ("WEIR.POLICY", "s", g, "TIMEOUT", n % 50 + 1 if n % 2 else HOUR_MS,
                               *LAST_CHANCE),
                 lambda g, n: ("XREADGROUP", "GROUP", g, "c", "STREAMS", "s", ">")):
        client.pipeline(step(group, n) for n, group in enumerate(groups))
    wait_until(lambda: client.call("XLEN", "dead") >= 500, "the short timeouts have passed")
    failed = [fields(each)["weir-group"] for _, each in client.call("XRANGE", "dead", "-", "+")]
    assert sorted(failed) == sorted(group.encode() for group in groups[1::2])


def test_showing_replacing_and_turning_off(client):
    join(client, "OFF")
    assert client.call("WEIR.POLICY", "s", "g") is None
    client.call("WEIR.POLICY", "s", "g", "deadletter", "d", "backoff", 1, 2, "maxdeliver", 3)
    assert shown(client) == {
        "timeout": None, "backoff-base": 1, "backoff-max": 2, "maxdeliver": 3, "deadletter": b"d",
        "waiting": 0, "held": 0, "dead-lettered": 0, "deadletter-error": None}
    client.call("WEIR.POLICY", "s", "g", "TIMEOUT", 5)
    assert (shown(client)["timeout"], shown(client)["deadletter"]) == (5, None)
    client.call("WEIR.POLICY", "s", "g", "off")
    assert client.call("WEIR.POLICY", "s", "g") is None


def test_the_dead_letter_key_is_one_of_the_commands_keys(client):
    assert client.call("COMMAND", "GETKEYS", "WEIR.POLICY", "s", "deadletter", "BACKOFF", 1, 2,
                       *LAST_CHANCE) == [b"s", b"dead"]


@pytest.mark.parametrize("words, error", [
    (("g", "TIMEOUT", 0), "TIMEOUT must be"),
    (("g", "TIMEOUT", 2**62), "TIMEOUT must be"),
    (("g", "TIMEOUT"), "syntax"),
    (("g", "TIMEOUT", 1, "TIMEOUT", 2), "syntax"),
    (("g", "TIMEOUT", 1, "OFF"), "syntax"),
    (("g", "BACKOFF", 1), "syntax"),
    (("g", "BACKOFF", 2, 1), "maximum of BACKOFF"),
    (("g", "MAXDELIVER", 0, "DEADLETTER", "dead"), "MAXDELIVER must be"),
    (("g", "MAXDELIVER", 1), "together"),
    (("g", "DEADLETTER", "dead"), "together"),
    (("g", "MAXDELIVER", 1, "DEADLETTER", "s"), "its own"),
    (("g", "MAXDELIVER", 1, "DEADLETTER", "list"), "WRONGTYPE"),
    (("missing", "TIMEOUT", 1), "NOGROUP"),
])
def test_refusals(client, words, error):
    join(client, "OFF")
    client.call("LPUSH", "list", "x")
    assert error in client.error("WEIR.POLICY", "s", *words)
    assert client.call("WEIR.POLICY", "s", "g") is None
