"""WEIR.DELAY, WEIR.DELAYED, WEIR.CANCEL and WEIR.SCHEDULES."""
import time

import pytest

from support.resp import NULL, Error, fields
from support.server import CHURNING
from support.tokens import SECRET, token
from support.tools import weir
from support.wait import block, wait_for_info, wait_until

HOUR_MS = 3_600_000
LATER = ("WEIR.DELAY", "IN", HOUR_MS)
NOW = ("WEIR.DELAY", "IN", 0)


def now_ms():
    return int(time.time() * 1000)


def delayed(client, name, *options):
    return [fields(each) for each in client.call("WEIR.DELAYED", name, *options)]


def ids(client, name, *options):
    return [each["id"] for each in delayed(client, name, *options)]


def wait_until_run(client, name):
    wait_until(lambda: all(each["error"] for each in delayed(client, name)), f"{name} is due")


def schedules(client, *options):
    found, cursor = {}, 0
    while cursor != b"0":
        cursor, page = client.call("WEIR.SCHEDULES", cursor, *options)
        for each in map(fields, page):
            found[each["name"]] = each["delayed"], each["failed"], each["leased"]
    return found


def test_a_push_wakes_a_waiter_and_is_never_early(server, client):
    waiter = server.connect()
    for ms in (0, 1, 2, 3, 5, 30) * 5:
        waiter.send("BRPOP", "jobs", 0)
        began = time.time()
        client.call("WEIR.DELAY", "in", ms, "lpush", "jobs", ms)
        assert waiter.read() == [b"jobs", b"%d" % ms]
        assert time.time() - began >= ms / 1000
    assert schedules(client) == {}


def test_each_command_runs_as_if_it_were_sent_then(server, client):
    client.call("CONFIG", "SET", "notify-keyspace-events", "KAn")
    listener = server.connect()
    listener.call("SUBSCRIBE", "news")
    listener.call("PSUBSCRIBE", "__keyspace@0__:list")
    due = now_ms() + 100
    for words in (("RPUSH", "list", "b", "c"), ("LPUSH", "list", "a", ""),
                  ("XADD", "stream", "*", "n", 1), ("XADD", "stream", "MAXLEN", 1, "*", "n", 2)):
        client.call("WEIR.DELAY", "AT", due, *words)
    client.call("WEIR.DELAY", "AT", due + 50, "PUBLISH", "news", "hello")
    assert [listener.read()[-1] for _ in range(4)] == [b"new", b"rpush", b"lpush", b"hello"]
    assert client.call("LRANGE", "list", 0, -1) == [b"", b"a", b"b", b"c"]
    ((entry_id, entry),) = client.call("XRANGE", "stream", "-", "+")
    assert entry == [b"n", b"2"] and int(entry_id.split(b"-")[0]) >= due


def test_listing_is_soonest_first_and_pages(server, protocol):
    client = server.connect(protocol)
    due = now_ms() + HOUR_MS
    given = [client.call("WEIR.DELAY", "AT", due + offset, "RPUSH", "q", "x", offset)
             for offset in (2, 0, 1, 0)]
    assert ids(client, "q") == [given[i] for i in (1, 3, 2, 0)]
    assert delayed(client, "q", "COUNT", 1, "OFFSET", 2) == [
        {"id": given[2], "due": due + 1, "command": [b"RPUSH", b"q", b"x", b"1"],
         "error": NULL if protocol == 3 else None}]
    assert ids(client, "q", "OFFSET", 9) == ids(client, "q", "COUNT", 0) == ids(client, "no") == []
    for options in (("COUNT",), ("COUNT", -1), ("LIMIT", 1)):
        assert client.error("WEIR.DELAYED", "q", *options).startswith("ERR")


def test_a_listing_without_a_count_is_whole(client):
    for _ in range(11):
        client.pipeline([(*LATER, "RPUSH", "q", "x")] * 1000)
    assert len(ids(client, "q")) == 11_000


def test_an_id_replaces_and_cancels_within_its_name_only(client):
    assert client.call(*LATER, "ID", "a", "RPUSH", "q", "old") == b"a"
    client.call(*LATER, "ID", "a", "RPUSH", "other", "kept")
    generated = client.call(*LATER, "RPUSH", "q", "old")
    doomed = client.call(*LATER, "RPUSH", "q", "cancelled")
    assert [client.call("WEIR.CANCEL", "q", each) for each in (doomed, doomed, "b", "")] == [
        1, 0, 0, 0]
    for each in (b"a", generated):
        assert client.call(*NOW, "ID", each, "RPUSH", "q", each) == each
    wait_until_run(client, "q")
    assert client.call("LRANGE", "q", 0, -1) == [b"a", generated]
    assert client.call("WEIR.CANCEL", "q", "a") == 0
    assert client.call("WEIR.CANCEL", "other", "a") == 1


@pytest.mark.parametrize("words, cause", [
    ("ON 1 LPUSH q x", "IN or AT"), ("IN -1 LPUSH q x", "at least 0"),
    ("IN 1.5 LPUSH q x", "integer"), (f"IN {2 ** 63 - 1} LPUSH q x", "year 10000"),
    ("AT -1 LPUSH q x", "Unix time"), (f"AT {10 ** 15} LPUSH q x", "Unix time"),
    ("IN 1 SET q x", "only LPUSH"), ("IN 1 ID a LPUSH q", "'lpush'"),
    ("IN 1 ID a LPUSH", "'lpush'"), ("IN 1 LPUSH q", "wrong number"),
    ("IN 1 ID  LPUSH q x", "ID is empty"), ("IN 1 PUBLISH q x y", "'publish'"),
    ("IN 1 XADD q * f v g", "'xadd'"), ("IN 1 XADD q nonsense f v", "stream ID"),
    ("IN 1 XADD q MAXLEN -1 * f v", "MAXLEN"), ("IN 1 XADD q 0-0 f v", "greater than 0-0"),
    ("IN 1 PUBLISH __weir__:missed x", "reserved"),
    pytest.param(f"IN 1 PUBLISH {'c' * 70000} x", "channel name", id="long channel"),
])
def test_what_can_never_run_is_refused_when_given(client, words, cause):
    assert cause in client.error("WEIR.DELAY", *words.split(" "))
    assert schedules(client) == {}


def test_a_failure_is_kept_and_holds_up_nothing(server, client):
    client.call("XADD", "s", "5-0", "f", "v")
    client.call(*NOW, "ID", "wrong", "LPUSH", "s", "x")
    stale = client.call(*NOW, "XADD", "s", "4-0", "f", "v")
    client.call(*NOW, "XADD", "s", "6-0", "f", "v")
    wait_until_run(client, "s")
    failures = delayed(client, "s")
    assert [each["error"].split()[0] for each in failures] == [b"WRONGTYPE", b"ERR"]
    assert client.call("XLEN", "s") == 2
    client = server.crash_and_restart().connect()
    assert delayed(client, "s") == failures
    assert schedules(client) == {b"s": (0, 2, 0)}
    assert client.call("WEIR.CANCEL", "s", stale) == 1
    client.call(*NOW, "ID", "wrong", "XADD", "s", "*", "f", "v")
    wait_until(lambda: client.call("XLEN", "s") == 3, "the replacement runs")
    assert schedules(client) == {}


def test_a_schedule_belongs_to_the_name_and_is_no_key(server, client):
    watcher = server.connect()
    watcher.call("WATCH", "q")
    kept = client.call(*LATER, "RPUSH", "q", "x")
    assert watcher.pipeline([("MULTI",), ("EXEC",)])[1] == []
    assert client.pipeline([("KEYS", "*"), ("DBSIZE",), ("TYPE", "q"), ("SCAN", 0)]) == [
        [], 0, "none", [b"0", []]]
    assert client.call("MEMORY", "USAGE", "q") > 0
    for words in (("DEL", "q"), ("RENAME", "q", "r"), ("PEXPIREAT", "q", 1), ("MOVE", "q", 5)):
        client.call("RPUSH", "q", "y")
        client.call(*words)
        assert ids(client, "q") == [kept]
    client.call("SWAPDB", 0, 1)
    client.call("FLUSHDB")
    assert schedules(client) == {}
    client = server.crash_and_restart().connect()
    client.call("SELECT", 1)
    assert ids(client, "q") == [kept]
    client.call("FLUSHDB")
    assert "database 1 drops delayed messages and leases: 1 delayed" in server.stdout
    client = server.crash_and_restart().connect()
    client.call("SELECT", 1)
    assert schedules(client) == {}


def test_names_are_found_by_pattern(client):
    client.pipeline((*LATER, "PUBLISH", f"user:{i}", "x") for i in range(100))
    client.call("RPUSH", "jobs", "x")
    client.call("WEIR.LEASE", "jobs", HOUR_MS)
    assert len(schedules(client, "COUNT", 7)) == 101
    assert schedules(client, "MATCH", "j*") == {b"jobs": (0, 0, 1)}


def test_a_user_is_shown_only_the_names_that_it_may_read(client):
    client.pipeline([(*LATER, "RPUSH", name, "x") for name in ("mine", "theirs")])
    client.call("ACL", "SETUSER", "ann", "on", ">secret", "~mine", "+@read")
    client.call("AUTH", "ann", "secret")
    assert [fields(each)["name"] for each in client.call("WEIR.SCHEDULES", 0)[1]] == [b"mine"]


def test_in_a_transaction_and_in_a_script(client):
    replies = client.pipeline([("MULTI",), (*NOW, "RPUSH", "q", "a"), (*NOW, "SET", "q", "b"),
                               (*NOW, "ID", "c", "RPUSH", "q", "c"), ("WEIR.CANCEL", "q", "c"),
                               ("LLEN", "q"), ("EXEC",)])[-1]
    assert isinstance(replies[1], Error) and replies[2:] == [b"c", 1, 0]
    client.call("EVAL", "return redis.call('weir.delay', 'in', 0, 'rpush', KEYS[1], 'd')", 1, "q")
    wait_until_run(client, "q")
    assert client.call("LRANGE", "q", 0, -1) == [b"a", b"d"]


def test_the_inner_name_needs_the_right_to_write(start_server):
    client = start_server("--jwt-secret", SECRET).connect()
    assert client.call("COMMAND", "GETKEYS", *LATER, "ID", "a", "LPUSH", "q", "x") == [b"q"]
    client.call("WEIR.AUTH", token(["other"], ["mine"]))
    for verb in ("LPUSH", "PUBLISH"):
        assert client.error(*LATER, verb, "other", "mine").startswith("NOPERM")
        assert client.error(*LATER, "ID", "mine", verb, "other", "mine").startswith("NOPERM")
        assert client.call(*LATER, "ID", "other", verb, "mine", "other") == b"other"
    assert client.error("WEIR.DELAYED", "mine").startswith("NOPERM")
    assert client.error("WEIR.SCHEDULES", 0).startswith("NOPERM")


def test_a_burst_runs_once_and_in_order_through_crashes(start_server):
    server = start_server(*CHURNING)
    client = server.connect()
    due, count = now_ms() + 500, 40_000
    for first in range(0, count, 2000):
        client.pipeline(("WEIR.DELAY", "AT", due, "RPUSH", "q", first + i) for i in range(2000))
    for _ in range(3):
        wait_until(lambda: client.call("LLEN", "q") > 0, "it begins")
        client = server.crash_and_restart().connect()
    wait_until(lambda: not schedules(client), "all have run")
    assert client.call("LRANGE", "q", 0, -1) == [b"%d" % i for i in range(count)]


def test_changes_during_checkpoints_survive(start_server, rng):
    server = start_server(*CHURNING)
    client = server.connect()
    expected, base = {}, now_ms() + HOUR_MS
    for _ in range(4):
        commands = []
        for _ in range(8000):
            name = b"%d" % rng.randrange(6000)
            expected.pop(name, None)
            if rng.random() < 0.25:
                commands.append(("WEIR.CANCEL", "q", name))
            else:
                due, job = expected[name] = base + rng.randrange(99), rng.randbytes(200)
                commands.append(("WEIR.DELAY", "AT", due, "ID", name, "LPUSH", "q", job))
        client.pipeline(commands)
        client = server.crash_and_restart().connect()
        assert [(each["id"], (each["due"], each["command"][2])) for each in delayed(client, "q")
                ] == sorted(expected.items(), key=lambda pair: pair[1][0])
    server.stop()
    weir("check", server.dir)


def test_the_log_tool_names_the_schedule(server, client):
    client.call("SELECT", 2)
    client.call(*LATER, "ID", "a", "LPUSH", "q", "x")
    client.call("WEIR.CANCEL", "q", "a")
    lines = [line.split()[1:] for line in weir("log", server.dir).splitlines()]
    assert [line[2] for line in lines] == ["create", "schedule-message", "schedule-drop", "delete"]
    assert {line[0] for line in lines} == {"2"} and lines[-1][-1] == "schedule"


def test_a_delayed_trim_waits_for_blocks_on_disk(start_server, rng):
    client = start_server("--backlog-memory", "64kb").connect()
    client.pipeline(("XADD", "s", "*", "f", rng.randbytes(1000)) for _ in range(3000))
    for length in (2000, 1000):
        client.call(*NOW, "XADD", "s", "MAXLEN", length, "*", "f", "v")
    wait_until_run(client, "s")
    assert client.call("XLEN", "s") == 1000


@pytest.mark.parametrize("size, has_ids", [(16, False), (16, True), (130, True), (1030, False)])
def test_a_message_costs_at_most_64_bytes_more_than_its_payload(start_server, rng, size, has_ids):
    server = start_server("--appendonly", "no", "--save", "")
    if server.is_sanitized():
        pytest.skip("the sanitizer has its own allocator")
    client, count = server.connect(), 100_000
    script = """for i = 1, ARGV[1] do
        local id = ARGV[3] == 'True' and {'ID', string.format('%08x', math.random(2 ^ 31))} or {}
        table.insert(id, 'LPUSH') table.insert(id, 'q') table.insert(id, ARGV[2])
        redis.call('weir.delay', 'in', 3600000 + math.random(1000000), unpack(id)) end"""

    def fill():
        client.pipeline([("EVAL", script, 0, 1000, "x" * size, has_ids)] * (count // 1000))
        return int(client.info()["used_memory"]), schedules(client)[b"q"][0]

    before, after = fill(), fill()
    assert after[1] - before[1] > count * 0.99
    assert (after[0] - before[0]) / (after[1] - before[1]) <= size + 8 * has_ids + 64


def test_at_maxmemory_new_messages_are_refused_and_due_ones_run(server, client):
    client.call("WEIR.DELAY", "IN", 200, "LPUSH", "q", "x")
    doomed = client.call(*LATER, "LPUSH", "q", "y")
    client.call("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", "allkeys-lru")
    assert client.error(*NOW, "LPUSH", "q", "z").startswith("OOM")
    assert block(server, "BRPOP", "q", 0).read() == [b"q", b"x"]
    assert client.call("WEIR.CANCEL", "q", doomed) == 1


def test_a_disk_that_is_full_of_delayed_messages_drains(cramped_server, rng):
    client = cramped_server.connect()
    due, jobs = now_ms() + 1000, []
    for job in (rng.randbytes(20000) for _ in range(2000)):
        if isinstance(client.pipeline([("WEIR.DELAY", "AT", due, "LPUSH", "q", job)])[0], Error):
            break
        jobs.append(job)
    for job in jobs:
        assert client.call("BRPOP", "q", 0) == [b"q", job]
    wait_for_info(client, "disk_state", "ok")
