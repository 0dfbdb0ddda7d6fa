"""WEIR.LEASE, WEIR.ACK, WEIR.EXTEND and WEIR.LEASES."""
import itertools
import time

import pytest

from support.resp import NULL, NULL_ARRAY, Error, fields
from support.server import CHURNING
from support.tokens import SECRET, token
from support.wait import block, wait_until

HOUR_MS = 3_600_000


def leases(client, key="q"):
    return [fields(each) for each in client.call("WEIR.LEASES", key)]


def lease(client, *options):
    return client.call("WEIR.LEASE", "q", HOUR_MS, *options)


def give_back(client, leased):
    assert client.call("WEIR.EXTEND", "q", leased[0], 0) == 1


def elements(client, key="q"):
    return client.call("LRANGE", key, 0, -1)


def next_deliveries(client):
    lease_id, _ = lease(client)
    return next(each["deliveries"] for each in leases(client) if each["id"] == lease_id)


def test_an_acknowledged_job_is_gone(server, protocol):
    client = server.connect(protocol)
    client.call("RPUSH", "q", "left", "right")
    right, left = lease(client), lease(client, "left", "MAXDELIVER", 3, "DEADLETTER", "dead")
    assert (right[1], left[1]) == (b"right", b"left")
    assert lease(client) == lease(client, "BLOCK", 10) == (NULL if protocol == 3 else NULL_ARRAY)
    shown = leases(client)[1]
    assert abs(shown.pop("due") - time.time() * 1000 - HOUR_MS) < 60_000
    assert shown == {"id": left[0], "job": b"left", "deliveries": 1, "maxdeliver": 3,
                     "deadletter": b"dead"}
    assert client.call("WEIR.CANCEL", "q", right[0]) == client.call("WEIR.ACK", "r", right[0]) == 0
    assert [client.call("WEIR.ACK", "q", each[0]) for each in (right, right, left)] == [1, 0, 1]
    assert client.call("WEIR.EXTEND", "q", right[0], 100) == 0
    assert client.call("MEMORY", "USAGE", "q") in (None, NULL)


def test_a_delayed_message_is_no_lease_and_cannot_replace_one(client):
    client.call("RPUSH", "q", "a")
    lease_id, _ = lease(client)
    message_id = client.call("WEIR.DELAY", "IN", HOUR_MS, "LPUSH", "q", "b")
    client.call("WEIR.DELAY", "IN", HOUR_MS, "ID", lease_id, "LPUSH", "q", "c")
    assert client.call("WEIR.ACK", "q", message_id) == 0
    assert client.call("WEIR.CANCEL", "q", lease_id) == client.call("WEIR.ACK", "q", lease_id) == 1


def test_an_expired_job_goes_to_the_next_waiter_under_a_new_id(server, client):
    client.call("RPUSH", "q", "a")
    began = time.time()
    first = client.call("WEIR.LEASE", "q", 100)
    second = lease(client, "BLOCK", 0)
    assert time.time() - began >= 0.1
    assert second[1] == b"a" and second[0] != first[0]
    assert client.call("WEIR.ACK", "q", first[0]) == 0


def test_leases_and_pops_wait_in_one_line(server, client):
    waiters = [block(server, *words) for words in
               [("WEIR.LEASE", "q", HOUR_MS, "BLOCK", 0), ("BRPOP", "q", 0)] * 2]
    client.call("LPUSH", "q", "a", "b", "c", "d")
    assert [each.read()[1] for each in waiters] == [b"a", b"b", b"c", b"d"]


@pytest.mark.parametrize("end", ["LEFT", "RIGHT"])
def test_jobs_return_to_their_places_in_any_order(start_server, rng, end):
    client = start_server("--backlog-memory", "64kb").connect()
    jobs = [rng.randbytes(300) for _ in range(3000)]
    client.call("RPUSH", "q", *jobs)
    for _ in range(2):
        taken = client.pipeline([("WEIR.LEASE", "q", HOUR_MS, end)] * 2000)
        rng.shuffle(taken)
        client.pipeline(("WEIR.EXTEND", "q", each[0], rng.choice([0, 1, 20])) for each in taken)
        wait_until(lambda: client.call("LLEN", "q") == len(jobs), "all are back")
        assert elements(client) == jobs


def test_each_copy_of_a_job_has_its_own_deliveries_even_through_crashes(start_server):
    server = start_server(*CHURNING)
    client = server.connect()
    client.call("LPUSH", "q", "same", "same", "other")
    for delivery in range(1, 10):
        leased = lease(client, "MAXDELIVER", 3, "DEADLETTER", "dead")
        client = server.crash_and_restart().connect() if delivery % 2 else client
        give_back(client, leased)
        client = server.crash_and_restart().connect() if delivery % 4 == 0 else client
        assert client.call("LLEN", "dead") == delivery // 3
    assert elements(client, "dead") == [b"other", b"same", b"same"]
    assert client.call("MEMORY", "USAGE", "q") is None


@pytest.mark.parametrize("words", ["RPOP q", "BRPOP q 0", "LMOVE q r RIGHT LEFT", "LREM q 0 job",
                                   "DEL q", "RENAME q r", "LTRIM q 1 0", "PEXPIREAT q 1",
                                   "FLUSHDB", "LTRIM q 0 0", "LSET q -1 other"])
def test_deliveries_are_forgotten_with_the_job(client, words):
    client.call("LPUSH", "q", "job", "bystander")
    give_back(client, lease(client))
    client.pipeline([("MULTI",), words.split(), ("RPUSH", "q", "job"), ("EXEC",)])
    assert next_deliveries(client) == 1
    give_back(client, [leases(client)[0]["id"]])
    client.call("DEL", "q")
    wait_until(lambda: client.call("MEMORY", "USAGE", "q") is None, "nothing is left")


@pytest.mark.parametrize("words", ["LTRIM q 1 -1", "LSET q 0 other", "LSET q -1 job"])
def test_deliveries_outlast_edits_that_spare_the_job(client, words):
    client.call("LPUSH", "q", "job", "bystander")
    give_back(client, lease(client))
    client.call(*words.split())
    assert next_deliveries(client) == 2


def test_a_trim_of_too_many_jobs_to_look_at_leaves_no_count_behind(client):
    client.call("LPUSH", "q", "job", *range(2000))
    give_back(client, lease(client))
    client.pipeline([("LTRIM", "q", 0, 0), ("RPUSH", "q", "job")])
    assert next_deliveries(client) == 1


def test_a_job_that_never_reached_its_worker_goes_back_uncounted(server, client):
    worker = block(server, "WEIR.LEASE", "q", HOUR_MS, "BLOCK", 0, "MAXDELIVER", 1,
                   "DEADLETTER", "dead")
    with server.paused():
        client.send("LPUSH", "q", "a")
        worker.close()
    client.read()
    wait_until(lambda: elements(client) == [b"a"], "the job is back")
    assert next_deliveries(client) == 1


@pytest.mark.parametrize("taken, options", [("q", ()),
                                            ("dead", ("MAXDELIVER", 1, "DEADLETTER", "dead"))])
def test_a_job_with_nowhere_to_go_is_kept_as_failed(server, client, taken, options):
    client.call("RPUSH", "q", "a")
    leased = lease(client, *options)
    client.call("SET", taken, "text")
    give_back(client, leased)
    client = server.crash_and_restart().connect()
    (failure,) = map(fields, client.call("WEIR.DELAYED", "q"))
    assert (failure["id"], failure["command"]) == (leased[0], [b"RPUSH", b"q", b"a"])
    assert failure["error"].startswith(b"WRONGTYPE")
    assert (b"dead-letter" in failure["error"]) == (taken == "dead")
    assert leases(client) == []


@pytest.mark.parametrize("words, cause", [
    ("q 0", "at least 1"), ("q soon", "integer"), (f"q {2 ** 63 - 1}", "year 10000"),
    ("q 1 UP", "syntax"), ("q 1 BLOCK", "syntax"), ("q 1 BLOCK -1", "negative"),
    ("q 1 MAXDELIVER 2", "together"), ("q 1 DEADLETTER d", "together"),
    ("q 1 MAXDELIVER 0 DEADLETTER d", "at least 1"), ("q 1 MAXDELIVER 1 DEADLETTER q", "another"),
    ("text 1", "WRONGTYPE"),
])
def test_a_bad_request_takes_nothing(client, words, cause):
    client.pipeline([("RPUSH", "q", "a"), ("SET", "text", "a")])
    assert cause in client.error("WEIR.LEASE", *words.split())
    assert elements(client) == [b"a"]


def test_in_a_transaction_and_in_a_script(client):
    client.call("LPUSH", "q", "a")
    take = ("WEIR.LEASE", "q", HOUR_MS, "BLOCK", 0)
    leased, nothing = client.pipeline([("MULTI",), take, take, ("EXEC",)])[-1]
    assert nothing == NULL_ARRAY
    script = """redis.call('weir.extend', 'q', ARGV[1], 0)
        local lease = redis.call('weir.lease', 'q', 1000)
        return {lease[2], redis.call('weir.ack', 'q', lease[1])}"""
    assert client.call("EVAL", script, 0, leased[0]) == [b"a", 1]


def test_the_dead_letter_key_needs_permission(start_server):
    client = start_server("--jwt-secret", SECRET).connect()
    client.call("WEIR.AUTH", token(["q*"], ["q*"]))
    for options in (("MAXDELIVER", 1, "DEADLETTER", "dead"),
                    ("LEFT", "DEADLETTER", "q2", "RIGHT", "DEADLETTER", "left", "MAXDELIVER", 1)):
        assert client.error("WEIR.LEASE", "q", 1, *options).startswith("NOPERM")
    assert lease(client, "MAXDELIVER", 1, "DEADLETTER", "q2") == NULL_ARRAY


def test_workers_drain_at_maxmemory(client):
    client.call("LPUSH", "q", "a")
    client.call("CONFIG", "SET", "maxmemory", 1)
    give_back(client, lease(client))
    assert client.call("WEIR.ACK", "q", lease(client)[0]) == 1


def test_workers_drain_a_full_disk(cramped_server, rng):
    client, jobs = cramped_server.connect(), []
    for job in (rng.randbytes(20000) for _ in itertools.count()):
        if isinstance(client.pipeline([("LPUSH", "q", job)])[0], Error):
            break
        jobs.append(job)
    for job in jobs:
        lease_id, leased = lease(client)
        assert leased == job and client.call("WEIR.ACK", "q", lease_id) == 1
    assert client.call("DBSIZE") == 0
