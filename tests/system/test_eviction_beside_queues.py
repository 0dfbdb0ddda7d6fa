"""maxmemory together with checkpoints, spilling, dead letters and waiting clients."""
import pytest

from support.dataset import run_all
from support.policies import join, nack, read, shown, wait_for_shown
from support.resp import Error
from support.server import MIB
from support.wait import wait_until

VALUE = "x" * 4000


@pytest.fixture
def server(start_server):
    return start_server("--appendfsync", "no", "--auto-aof-rewrite-percentage", 0,
                        "--backlog-memory", "256kb")


def fill_cache(client, count, prefix="cached"):
    run_all(client, [("SET", f"{prefix}:{n}", VALUE, "EX", 1000) for n in range(count)])


def leave_room(client, size, policy):
    info = client.info("memory")
    used = int(info["used_memory"]) - int(info["mem_not_counted_for_evict"])
    client.call("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", used + size)


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_checkpoint_costs_no_keys_and_refuses_no_write(client, policy):
    fill_cache(client, 2000)
    client.call("SAVE")
    leave_room(client, MIB, policy)
    # Each key that is written over has to be saved first, faster than the disk takes it.
    run_all(client, [("BGSAVE",)])
    run_all(client, [("MULTI",), *[("PEXPIRE", f"cached:{n}", 10**6) for n in range(2000)],
                     ("EXEC",), ("SET", "more", 1)])
    wait_until(lambda: client.call("SET", "more", 1)
               and client.info()["rdb_bgsave_in_progress"] == "0", "the checkpoint ends")
    assert client.call("DBSIZE") == 2001


def test_a_checkpoint_stops_no_transaction_halfway(client):
    fill_cache(client, 8000)
    leave_room(client, MIB, "allkeys-lru")
    client.call("CONFIG", "SET", "maxmemory-clients", "4mb")
    touch = "for n = 0, 7999 do redis.call('PERSIST', 'cached:' .. n) end"
    # The transaction runs in the turn after the one in which the checkpoint begins.
    *_, replies = client.pipeline([("BGSAVE",), ("BLPOP", "none", 0.001), ("MULTI",),
                                   ("EVAL", touch, 0), ("SET", "last", 1), ("EXEC",)])
    assert replies == [None, "OK"]


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_burst_on_its_way_to_a_segment_costs_no_keys_and_refuses_no_write(client, policy):
    fill_cache(client, 100)
    leave_room(client, 4 * MIB, policy)
    burst = "for i = 1, 2500 do redis.call('RPUSH', 'jobs', ARGV[1]) end"
    run_all(client, [("EVAL", burst, 0, VALUE), ("SET", "more", 1), ("RPUSH", "jobs", "last")])
    assert (client.call("DBSIZE"), client.call("LLEN", "jobs")) == (102, 2501)


def test_a_full_cache_holds_up_no_dead_letter_redrive_or_new_group(client):
    join(client, "MAXDELIVER", 1, "DEADLETTER", "dead")
    run_all(client, [("XADD", "s", n, "n", n, "padding", "x" * 1000) for n in range(1, 601)])
    assert len(read(client, "COUNT", 600)) == 600
    fill_cache(client, 2000)
    leave_room(client, 0, "volatile-lru")
    # Keys are evicted before a transaction, which then takes memory past the limit.
    *_, replies = client.pipeline([
        ("MULTI",), ("SET", "large", VALUE * 100), ("XNACK", "s", "g", "FATAL", "IDS", 1, 1),
        ("XLEN", "dead"), ("EXEC",)])
    assert replies == ["OK", 1, 1] and shown(client)["deadletter-error"] is None
    for n in range(5):
        run_all(client, [("SET", f"large:{n}", VALUE * 25), ("WEIR.CONSUME", "other", n)])
    nack(client, *range(2, 601))
    wait_for_shown(client, "dead-lettered", 600)
    assert client.call("WEIR.REDRIVE", "dead") == 600
    assert int(client.info()["evicted_keys"]) > 0


def test_a_redrive_that_cannot_wait_for_eviction_stops_near_the_limit(client):
    join(client, "MAXDELIVER", 1, "DEADLETTER", "dead")
    run_all(client, [("XADD", "s", n, "n", n, "padding", VALUE) for n in range(1, 1001)])
    assert len(read(client, "COUNT", 1000)) == 1000
    nack(client, *range(1, 1001), mode="FATAL")
    fill_cache(client, 1000)
    leave_room(client, MIB // 4, "volatile-lru")
    *_, (handed,) = client.pipeline([("MULTI",), ("WEIR.REDRIVE", "dead"), ("EXEC",)])
    assert not isinstance(handed, Error) and 0 < handed < 1000
    assert client.call("XLEN", "dead") == 1000 - handed
