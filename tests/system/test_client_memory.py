"""Whatever a client can make weir hold is bounded, and counts toward maxmemory-clients."""
import pytest

from support.resp import encode
from support.server import MIB
from support.wait import wait_for_info, wait_until


@pytest.fixture
def server(start_server):
    return start_server("--maxmemory-clients", "8mb")


def test_blocking_pop_of_many_elements_does_not_copy_the_name_for_each(server, client):
    name, count = b"k" * 100_000, 3000
    client.call("RPUSH", name, *["a"] * count)
    assert client.call("BLMPOP", 0, 1, name, "LEFT", "COUNT", count) == [name, [b"a"] * count]
    server.assert_memory_below(100 * MIB)


@pytest.mark.parametrize("request_bytes", [
    encode("MGET", *["k"] * 400),
    encode("MULTI") + encode("GET", "k") * 400 + encode("EXEC"),
], ids=["MGET", "EXEC"])
def test_one_reply_stops_growing_at_the_limit(server, client, request_bytes):
    client.call("SET", "k", b"x" * MIB)
    greedy = server.connect()
    greedy.send_raw(request_bytes + encode("PING"))
    wait_for_info(client, "evicted_clients", 1)
    server.assert_memory_below(100 * MIB)


def test_jobs_in_a_reply_that_is_too_large_go_back(server, client):
    jobs = [b"%d" % number * (MIB // 4) for number in range(40)]
    for job in jobs:
        client.call("RPUSH", "jobs", job)
    server.connect().send("BLMPOP", 0, 1, "jobs", "LEFT", "COUNT", len(jobs))
    wait_for_info(client, "evicted_clients", 1)
    assert [client.call("LPOP", "jobs") for _ in jobs] == jobs


@pytest.mark.parametrize("command", ["SUBSCRIBE", "PSUBSCRIBE", "WATCH"])
def test_subscriptions_and_watches_count(server, client, command):
    hoarder = server.connect()
    with pytest.raises(ConnectionError):
        for batch in range(200):
            hoarder.pipeline((command, b"%01000d" % (batch * 100 + i)) for i in range(100))
    assert client.info()["evicted_clients"] == "1"


@pytest.mark.parametrize("words", [("CLIENT", "SETNAME", b"x" * MIB), ("BLPOP", b"x" * MIB, 0)],
                         ids=["name", "wait"])
def test_names_and_waits_count(server, client, words):
    for _ in range(12):
        server.connect().send(*words)
    wait_until(lambda: int(client.info()["evicted_clients"]) >= 4, "the excess is evicted")
    wait_until(lambda: int(client.info()["mem_clients_normal"]) >= 4 * MIB, "the rest is counted")


def test_script_cannot_publish_without_limit(server, client):
    server.connect().call("SUBSCRIBE", "news")
    script = "for i = 1, 400 do redis.call('PUBLISH', 'news', ARGV[1]) end"
    assert "past maxmemory-clients" in client.error("EVAL", script, 0, b"x" * MIB)
    server.assert_memory_below(100 * MIB)
