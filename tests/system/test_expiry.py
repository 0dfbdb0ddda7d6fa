"""Keys expire on the real clock, whether or not anyone looks."""
import time

from support.resp import Error
from support.wait import block, wait_for_info, wait_until


def test_keys_expire_without_being_read(client):
    for database in (0, 7):
        client.call("SELECT", database)
        client.pipeline([("SET", n, "v", "PX", 20 + n % 50) for n in range(5000)])
    client.call("SET", "kept", "v")
    wait_for_info(client, "expired_keys", 10_000)
    assert client.info("keyspace") == {"db7": "keys=1,expires=0,avg_ttl=0"}


def test_a_key_is_gone_once_the_servers_clock_has_passed_its_deadline(client):
    client.call("SET", "key", "v", "PX", 30)
    deadline_ms = client.call("PEXPIRETIME", "key")

    def is_past():
        seconds, microseconds = map(int, client.call("TIME"))
        assert abs(seconds - time.time()) < 60
        return seconds * 1000 + microseconds // 1000 > deadline_ms + 1

    wait_until(is_past, "the deadline passes")
    assert client.call("GET", "key") is None


def test_deadlines_run_while_the_server_is_down(server, client):
    client.pipeline([("RPUSH", "soon", "a"), ("PEXPIRE", "soon", 200), ("RPUSH", "soon", "b"),
                     ("SET", "late", "v", "EX", 1000), ("SET", "saved", "v"),
                     ("MULTI",), ("PEXPIRE", "saved", 200), ("PERSIST", "saved"), ("EXEC",)])
    deadline_ms = client.call("PEXPIRETIME", "late")
    server.kill()
    time.sleep(0.21)
    client = server.start().connect()
    assert client.call("DBSIZE") == 2
    assert [client.call("PEXPIRETIME", key) for key in ("soon", "late", "saved")] == [
        -2, deadline_ms, -1]


def test_a_groups_blocked_reader_is_told_that_its_stream_expired(server, client):
    client.call("XGROUP", "CREATE", "events", "group", "$", "MKSTREAM")
    reader = block(server, "XREADGROUP", "GROUP", "group", "me", "BLOCK", 0,
                   "STREAMS", "events", ">")
    client.call("PEXPIRE", "events", 10)
    reply = reader.read()
    assert isinstance(reply, Error) and reply.text.startswith("NOGROUP")


def test_a_plain_reader_keeps_waiting_for_a_key_that_expired(server, client):
    client.call("XADD", "events", "1-1", "n", 1)
    reader = block(server, "XREAD", "BLOCK", 0, "STREAMS", "events", "$")
    client.call("PEXPIRE", "events", 10)
    wait_for_info(client, "expired_keys", 1)
    client.call("XADD", "events", "2-1", "n", 2)
    assert reader.read() == [[b"events", [[b"2-1", [b"n", b"2"]]]]]
    assert client.call("TTL", "events") == -1


def test_info_gives_the_average_time_to_live(client):
    client.pipeline([("SET", n, "v", "EX", 1000 + n) for n in range(2001)] + [("SET", "k", "v")])
    counts, _, average_ms = client.info("keyspace")["db0"].rpartition("=")
    assert counts == "keys=2002,expires=2001,avg_ttl"
    assert abs(int(average_ms) - 2_000_000) < 60_000
