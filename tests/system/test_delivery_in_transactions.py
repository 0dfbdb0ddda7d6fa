"""Leases, delays, policies and retention in MULTI and in scripts, and under commands on keys."""
import json

import pytest

from support.dataset import run_all
from support.policies import HOUR_MS, add, dead_letters, join, read
from support.resp import NULL_ARRAY, fields
from support.server import CHURNING
from support.wait import block, wait_until

LISTS, STREAMS = ["a", "b"], ["s", "t"]
FAILING_SCRIPT = """
for _, command in ipairs(cjson.decode(ARGV[1])) do redis.pcall(unpack(command)) end
error('at the end')"""


def run_bare(client, commands):
    client.pipeline(commands)


def run_queued(client, commands):
    assert len(client.pipeline([("MULTI",), *commands, ("EXEC",)])[-1]) == len(commands)


def run_scripted(client, commands):
    assert "at the end" in client.error("EVAL", FAILING_SCRIPT, 0, json.dumps(commands))


def leases_of(client, name):
    return sorted(map(fields, client.call("WEIR.LEASES", name)),
                  key=lambda each: [*map(int, each["id"].split(b"-"))])


def some_commands(rng, number):
    """None depends on the time. LEASE stands for the id of the list's oldest lease."""
    queue, stream, name = rng.choice(LISTS), rng.choice(STREAMS), rng.choice(LISTS + STREAMS)
    other = rng.choice(LISTS if name in LISTS else STREAMS)
    body = f"{number:03}" * rng.choice([1, 2000])
    return rng.choice(3 * [
        [("LPUSH", queue, body, "twin", body)],
        [("WEIR.LEASE", queue, HOUR_MS, rng.choice(["LEFT", "RIGHT"]), "MAXDELIVER", 2,
          "DEADLETTER", rng.choice(["failed", "failed", "t"]))],
        [("WEIR.EXTEND", queue, "LEASE", 0)],
        [("WEIR.DELAY", "AT", 2**42 + number, "ID", number % 3, "RPUSH", name, body)],
        [("XADD", stream, f"{number}-{n}", "f", body) for n in (1, 2, 3)],
        [("XREADGROUP", "GROUP", "g", "ann", "COUNT", 4, "STREAMS", stream, ">")],
        [("XNACK", stream, "g", rng.choice(["FAIL", "FATAL"]), "IDS", number,
          *(f"{n + 1}-1" for n in range(number)), "FORCE")],
    ] + [
        [("WEIR.ACK", queue, "LEASE")], [("WEIR.CANCEL", name, n) for n in (0, 1)],
        [("WEIR.RETAIN", stream, "MAXBYTES", 2**30 + number)], [("XTRIM", stream, "MAXLEN", 2)],
        [("RENAME", name, other)], [("COPY", name, other, "DB", number % 2, "REPLACE")],
        [("MOVE", name, 1)], [("SWAPDB", 0, 1)], [rng.choice([("DEL", name)] * 5 + [("FLUSHDB",)])],
    ] + 2 * [[
        ("XGROUP", "CREATE", stream, "g", 0, "MKSTREAM"),
        ("WEIR.POLICY", stream, "g", "BACKOFF", HOUR_MS, HOUR_MS, "MAXDELIVER", 9,
         "DEADLETTER", "dead")]])


def with_lease_ids(client, commands):
    oldest = {name: [*leases_of(client, name), {"id": b"0"}][0]["id"].decode() for name in LISTS}
    return [[oldest[each[1]] if word == "LEASE" else str(word) for word in each]
            for each in commands]


def contents(client):
    """Of both databases, without the ids and times that weir chose."""
    found = []
    for database in (1, 0):
        client.call("SELECT", database)
        for name in LISTS + STREAMS + ["failed", "dead"]:
            items, entries, pending, policy, retention, delayed = client.pipeline([
                ("LRANGE", name, 0, -1), ("XRANGE", name, "-", "+"),
                ("XPENDING", name, "g", "-", "+", 999), ("WEIR.POLICY", name, "g"),
                ("WEIR.RETAIN", name), ("WEIR.DELAYED", name)])
            found += [items, policy, retention,
                      [(each["job"], each["deliveries"]) for each in leases_of(client, name)],
                      [(each["command"], each["error"]) for each in map(fields, delayed)],
                      isinstance(entries, list) and [each[1] for each in entries],
                      isinstance(pending, list) and [(*each[:2], each[3]) for each in pending]]
    return found


def test_commands_do_the_same_bare_queued_and_scripted_and_survive_kills(start_server, rng):
    ways = [run_bare, run_queued, run_scripted]
    servers = [start_server("--appendfsync", "no")]
    servers += [start_server("--appendfsync", "no", *CHURNING) for _ in ways[1:]]
    clients = [server.connect() for server in servers]
    for batch in range(60):
        commands = [each for n in range(6) for each in some_commands(rng, 6 * batch + n + 1)]
        for run, client in zip(ways, clients):
            run(client, with_lease_ids(client, commands))
        if batch % 15 == 14:
            clients[1:] = [server.crash_and_restart().connect() for server in servers[1:]]
            assert contents(clients[0]) == contents(clients[1]) == contents(clients[2])


@pytest.mark.parametrize("run", [run_queued, run_scripted])
def test_what_was_begun_before_an_error_falls_due_after_a_kill(server, client, run):
    join(client, "TIMEOUT", 1, "MAXDELIVER", 1, "DEADLETTER", "dead")
    add(client, 1)
    run_all(client, ["LPUSH jobs a", "SET text a", "XADD old 1-1 a b"])
    run(client, [
        ("WEIR.LEASE", "jobs", "1"), ("WEIR.DELAY", "IN", "1", "LPUSH", "later", "b"),
        ("WEIR.LEASE", "text", "1"), ("WEIR.RETAIN", "old", "MAXAGE", "1"),
        ("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">")])
    client = server.crash_and_restart().connect()
    wait_until(lambda: client.pipeline([("LLEN", "jobs"), ("LLEN", "later"), ("XLEN", "dead"),
                                        ("XLEN", "old")]) == [1, 1, 1, 0], "all has fallen due")
    assert client.call("WEIR.SCHEDULES", 0) == [b"0", []]


def test_a_watch_sees_a_job_that_comes_back_but_no_schedule(server, client):
    other = server.connect()
    client.call("LPUSH", "jobs", "a")
    identity, _ = client.call("WEIR.LEASE", "jobs", HOUR_MS)
    client.call("WATCH", "jobs")
    run_all(other, [("WEIR.DELAY", "IN", HOUR_MS, "LPUSH", "jobs", "b"),
                    ("WEIR.EXTEND", "jobs", identity, HOUR_MS)])
    assert client.pipeline([("MULTI",), ("EXEC",)])[-1] == []
    client.call("WATCH", "jobs")
    other.call("WEIR.EXTEND", "jobs", identity, 1)
    wait_until(lambda: other.call("LLEN", "jobs"), "the job is back")
    *_, replies = client.pipeline([("MULTI",), ("WEIR.LEASE", "jobs", HOUR_MS), ("EXEC",)])
    assert replies is NULL_ARRAY and client.call("WEIR.LEASES", "jobs") == []


def test_timers_follow_a_swap_and_wake_the_waiters_that_they_find(server, client):
    client.call("SELECT", 1)
    join(client, "TIMEOUT", 1, "MAXDELIVER", 1, "DEADLETTER", "dead")
    add(client, 1)
    waiters = [block(server, "BRPOP", "jobs", 0), block(server, "BRPOP", "later", 0),
               block(server, "XREAD", "BLOCK", 0, "STREAMS", "dead", 0)]
    run_queued(client, [
        ("LPUSH", "jobs", "a"), ("WEIR.LEASE", "jobs", 1), ("RENAME", "s", "renamed"),
        ("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "renamed", ">"),
        ("WEIR.DELAY", "IN", 1, "LPUSH", "later", "b"), ("SWAPDB", 0, 1)])
    assert [waiter.read()[1] for waiter in waiters[:2]] == [b"a", b"b"]
    assert fields(waiters[2].read()[0][1][0][1])["weir-stream"] == b"renamed"
    assert client.call("DBSIZE") == 0


def test_a_restored_stream_keeps_its_pending_entries_for_a_new_policy(client):
    join(client, "TIMEOUT", HOUR_MS)
    add(client, 1, 2)
    assert read(client) == [1, 2]
    client.call("EVAL", "redis.call('RESTORE', 's', 0, redis.call('DUMP', 's'), 'REPLACE')", 0)
    assert client.call("WEIR.POLICY", "s", "g") is None
    client.call("WEIR.POLICY", "s", "g", "TIMEOUT", 1, "MAXDELIVER", 1, "DEADLETTER", "dead")
    wait_until(lambda: sorted(dead_letters(client)) == [(1, 1), (2, 1)], "both are dead letters")
