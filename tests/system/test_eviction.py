"""maxmemory, under each policy."""
import time

import pytest

from support.resp import Error
from support.server import MIB
from support.wait import block, wait_until

VALUE = "x" * 4000
OOM = Error("OOM command not allowed when used memory > 'maxmemory'.")
ALLKEYS = ["allkeys-lru", "allkeys-lfu", "allkeys-random"]
VOLATILE = ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"]


@pytest.fixture
def server(start_server):
    return start_server("--appendfsync", "no")


def data_bytes(client):
    info = client.info("memory")
    return int(info["used_memory"]) - int(info["mem_not_counted_for_evict"])


def names(prefix, count=500):
    return [f"{prefix}:{n}" for n in range(count)]


def run(client, commands):
    assert not [reply for reply in client.pipeline(commands) if isinstance(reply, Error)]


def store(client, keys, *options):
    run(client, (("SET", key, VALUE, *options) for key in keys))


def shrink_by(client, size):
    limit = data_bytes(client) - size
    client.call("CONFIG", "SET", "maxmemory", limit)
    wait_until(lambda: data_bytes(client) < limit + 100_000, "keys are evicted")


def pass_the_limit(client):
    client.call("CONFIG", "SET", "maxmemory", 1)


@pytest.mark.parametrize("policy", ALLKEYS + VOLATILE)
def test_eviction_holds_the_limit_and_is_logged(server, client, policy):
    limit = data_bytes(client) + 4 * MIB
    client.call("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", policy)
    for round_number in range(8):
        store(client, names(round_number), "EX", 1000)
        assert data_bytes(client) < limit + MIB // 2
    client.call("CONFIG", "SET", "maxmemory", 0)
    kept = sorted(client.call("KEYS", "*"))
    assert 500 < len(kept) < 1200
    assert int(client.info()["evicted_keys"]) == 4000 - len(kept)
    assert sorted(server.crash_and_restart().connect().call("KEYS", "*")) == kept


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru", "allkeys-lfu", "volatile-lfu"])
def test_keys_in_use_are_spared(client, policy):
    client.call("CONFIG", "SET", "maxmemory-policy", policy)
    store(client, names("hot") + names("cold"), "EX", 1000)
    time.sleep(0.04)
    client.call("TOUCH", *names("hot"))
    shrink_by(client, MIB)
    assert client.call("EXISTS", *names("cold")) < 300
    assert client.call("EXISTS", *names("hot")) > 480


def test_volatile_ttl_evicts_in_deadline_order(client):
    client.call("CONFIG", "SET", "maxmemory-policy", "volatile-ttl")
    run(client, (("SET", n, VALUE, "EX", 9000 - n * 10) for n in range(500)))
    shrink_by(client, MIB)
    kept = sorted(map(int, client.call("KEYS", "*")))
    assert kept == list(range(len(kept))) and 100 < len(kept) < 300


def test_random_eviction_treats_keys_alike_in_every_database(client):
    client.call("CONFIG", "SET", "maxmemory-policy", "allkeys-random")
    store(client, names("large", 900))
    client.call("SELECT", 5)
    store(client, names("small", 100))
    shrink_by(client, MIB)
    assert 50 < client.call("DBSIZE") < 95


@pytest.mark.parametrize("policy", VOLATILE)
def test_a_volatile_policy_never_takes_a_key_without_a_deadline(client, policy):
    store(client, names("permanent", 50))
    store(client, names("cached", 50), "EX", 1000)
    client.call("CONFIG", "SET", "maxmemory-policy", policy)
    pass_the_limit(client)
    wait_until(lambda: client.call("DBSIZE") == 50, "the cached keys are evicted")
    assert client.pipeline([("SET", "more", "v")]) == [OOM]
    assert client.call("EXISTS", *names("permanent", 50)) == 50


def test_by_default_producers_are_refused_until_workers_have_drained(start_server):
    # With a disk, the list would go there instead.
    client = start_server("--appendonly", "no", "--save", "").connect()
    client.call("CONFIG", "SET", "maxmemory", data_bytes(client) + 2 * MIB)
    replies = [client.pipeline([("RPUSH", "jobs", VALUE)])[0] for _ in range(700)]
    accepted = len(replies) - replies.count(OOM)
    assert 300 < accepted < 600 and client.call("LLEN", "jobs") == accepted
    assert client.info()["errorstat_OOM"] == f"count={700 - accepted}"
    for _ in range(accepted):
        assert client.call("BLMOVE", "jobs", "taken", "LEFT", "RIGHT", 0) == VALUE.encode()
        assert client.call("LREM", "taken", 1, VALUE) == 1
    assert client.call("RPUSH", "jobs", VALUE) == 1


def test_what_reads_or_frees_works_at_the_limit(client):
    run(client, map(str.split, [
        "RPUSH list a b c d e f g h", "XADD stream 1-1 n 1", "XGROUP CREATE stream group 0",
        "HSET hash a 1", "SADD set a b", "ZADD zset 1 a 2 b 3 c", "MSET a 1 b 2 c 3"]))
    pass_the_limit(client)
    growing = ["RPUSH list a", "XADD stream * n 1", "SET a 1", "COPY a d", "SORT list STORE d"]
    assert client.pipeline(map(str.split, growing)) == [OOM] * len(growing)
    run(client, map(str.split, [
        "LPOP list", "BRPOP list 0", "RPOPLPUSH list taken", "LTRIM list 0 0", "SORT_RO list ALPHA",
        "XREADGROUP GROUP group me STREAMS stream >", "XAUTOCLAIM stream group you 0 0",
        "XACK stream group 1-1", "XDEL stream 1-1", "XTRIM stream MAXLEN 0", "HDEL hash a",
        "SPOP set", "SREM set a", "BZPOPMIN zset 0", "ZREMRANGEBYSCORE zset 0 9", "GETDEL a",
        "EXPIRE b 100", "RENAME b d", "MOVE d 1", "UNLINK c", "PUBLISH news a", "FLUSHALL"]))


def test_a_transaction_is_admitted_once(server, client):
    client.call("CONFIG", "SET", "maxmemory", data_bytes(client) + MIB)
    worker = block(server, "BLPOP", "done", 0)
    # Not a list, which would move to disk and leave room again.
    writes = [("HSET", "results", n, VALUE) for n in range(600)]
    *_, results = client.pipeline([("MULTI",), *writes, ("RPUSH", "done", "a"), ("EXEC",)])
    assert results == [1] * 601
    assert worker.read() == [b"done", b"a"]
    wait_until(lambda: client.pipeline([("SET", "more", "v")]) == [OOM], "writes are refused")


def test_a_transaction_that_adds_data_is_refused_whole(server, client):
    client.call("RPUSH", "jobs", "a")
    client.pipeline([("MULTI",), ("LPOP", "jobs"), ("SET", "result", "v")])
    pass_the_limit(server.connect())
    assert client.error("EXEC") == f"EXECABORT Transaction discarded because of: {OOM.text}"
    assert client.pipeline([("MULTI",), ("LPOP", "jobs"), ("EXEC",)])[-1] == [b"a"]


def test_a_stalled_subscriber_costs_no_keys(server, client):
    store(client, names("key", 50))
    client.call("CONFIG", "SET", "maxmemory", data_bytes(client) + 4 * MIB,
                "maxmemory-policy", "allkeys-random")
    server.connect(receive_buffer=4096).call("SUBSCRIBE", "news")
    run(client, [("PUBLISH", "news", VALUE)] * 8000)
    client.call("SET", "more", "v")
    info = client.info()
    assert int(info["used_memory"]) > int(info["maxmemory"]) and info["evicted_keys"] == "0"


def test_a_burst_on_its_way_to_the_log_costs_no_keys(client):
    client.call("CONFIG", "SET", "maxmemory", data_bytes(client) + 2 * MIB,
                "maxmemory-policy", "allkeys-random")
    for _ in range(3):
        client.pipeline([("SET", "key", VALUE)] * 5000)
    assert client.info()["evicted_keys"] == "0"


def test_sort_refuses_to_store_more_than_could_ever_fit(client):
    client.call("CONFIG", "SET", "maxmemory", data_bytes(client) + 4 * MIB)
    client.pipeline([("SET", "large:1", VALUE), ("RPUSH", "ids", *[1] * 1000)])
    assert client.error("SORT", "ids", *["GET", "large:*"] * 1000, "STORE", "ids").startswith("OOM")
    assert client.call("LLEN", "ids") == 1000
