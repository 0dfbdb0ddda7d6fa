"""Finding, renaming, copying, moving and sorting keys."""
import pytest

from support.resp import Error
from support.wait import block

DEADLINE_MS = 4_102_444_800_000


def stream_with_groups(size):
    return [*(("XADD", "key", f"{n + 1}-0", "n", n) for n in range(size + 4)),
            ("XGROUP", "CREATE", "key", "busy", 0), ("XGROUP", "CREATE", "key", "idle", "$"),
            ("XGROUP", "CREATECONSUMER", "key", "idle", "nobody"),
            ("XREADGROUP", "GROUP", "busy", "first", "COUNT", size, "STREAMS", "key", ">"),
            ("XREADGROUP", "GROUP", "busy", "second", "COUNT", 2, "STREAMS", "key", ">"),
            ("XCLAIM", "key", "busy", "second", 0, "2-0", "RETRYCOUNT", 7),
            ("XDEL", "key", "3-0", f"{size + 4}-0"), ("XTRIM", "key", "MINID", 2)]


# For each type: the commands that fill "key", and the command that shows all of it.
TYPES = {
    "string": (lambda size: [("SET", "key", "ab" * size)], "GET {}"),
    "list": (lambda size: [("RPUSH", "key", *range(size))], "LRANGE {} 0 -1"),
    "hash": (lambda size: [("HSET", "key", n, -n) for n in range(size)], "HMGET {} 0 1 2 999"),
    "set": (lambda size: [("SADD", "key", *range(size))], "SORT {}"),
    "zset": (lambda size: [("ZADD", "key", -n / 3, n) for n in range(size)],
             "ZRANGE {} 0 -1 WITHSCORES"),
    "stream": (stream_with_groups, "XINFO STREAM {} FULL COUNT 0"),
}


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize("kind", TYPES)
def test_a_value_and_its_deadline_survive_every_move_and_a_crash(server, client, kind, size):
    fill, show = TYPES[kind]

    def state(database, key):
        return client.pipeline(
            [("SELECT", database), show.format(key).split(), ("PEXPIRETIME", key)])[1:]

    assert not [reply for reply in client.pipeline(fill(size)) if isinstance(reply, Error)]
    client.call("PEXPIREAT", "key", DEADLINE_MS)
    original = state(0, "key")
    assert client.pipeline(map(str.split, [
        "MSET renamed old copied old", "RENAME key renamed", "COPY renamed copied REPLACE",
        "COPY copied far DB 3", "DEL copied", "MOVE renamed 1", "SWAPDB 1 2",
    ])) == ["OK", "OK", 1, 1, 1, 1, "OK"]
    for _ in range(2):
        assert state(2, "renamed") == state(3, "far") == original
        assert list(client.info("keyspace")) == ["db2", "db3"]
        client = server.crash_and_restart().connect()


@pytest.mark.parametrize("line", [
    "RENAME staged jobs", "COPY staged jobs", "SORT staged ALPHA STORE jobs",
    "RENAME staged other; MOVE other 1; SELECT 1; RENAME other jobs; MOVE jobs 0",
    "COPY staged jobs DB 1; SWAPDB 0 1"])
def test_a_list_that_arrives_whole_wakes_a_worker(server, client, line):
    worker = block(server, "BLPOP", "jobs", 0)
    client.call("RPUSH", "staged", "a")
    client.pipeline(map(str.split, line.split(";")))
    assert worker.read() == [b"jobs", b"a"]


@pytest.mark.parametrize("command", ["MSET", "DEL"])
def test_scan_finds_every_lasting_key_while_the_table_resizes(client, command):
    lasting = {b"lasting:%d" % n for n in range(300)}
    batches = [[f"passing:{batch}:{n}" for n in range(500)] for batch in range(40)]

    def store(keys):
        client.call("MSET", *(word for key in keys for word in (key, "v")))

    for keys in [lasting] + (batches if command == "DEL" else []):
        store(keys)
    cursor, found = 0, set()
    while cursor != b"0":
        cursor, keys = client.call("SCAN", cursor, "MATCH", "lasting:*", "COUNT", 5)
        found.update(keys)
        if batches and command == "DEL":
            client.call("DEL", *batches.pop())
        elif batches:
            store(batches.pop())
    assert found == lasting and not batches


def test_zscan_can_leave_out_the_scores(client):
    client.pipeline([("ZADD", "zset", 1, "a", 2, "b"), ("HSET", "hash", "a", 1)])
    assert client.call("ZSCAN", "zset", 0, "NOSCORES") == [b"0", [b"a", b"b"]]
    assert client.error("HSCAN", "hash", 0, "NOSCORES") == "ERR syntax error"


def test_randomkey_reaches_every_key(client):
    assert client.call("RANDOMKEY") is None
    client.pipeline(("SET", n, "v") for n in range(20))
    assert set(client.pipeline([("RANDOMKEY",)] * 2000)) == set(client.call("KEYS", "*"))


def test_sort_can_store_over_the_keys_that_it_reads(server, client):
    client.pipeline(map(str.split, [
        "RPUSH tasks 1 2 3", "HSET task:1 due 30 title c", "HSET task:2 due 10 title a",
        "HSET task:3 due 20", "SORT tasks BY task:*->due STORE tasks",
        "SORT tasks BY nosort GET task:*->title GET # STORE task:1"]))
    client = server.crash_and_restart().connect()
    assert client.call("LRANGE", "task:1", 0, -1) == [b"a", b"2", b"", b"3", b"c", b"1"]
