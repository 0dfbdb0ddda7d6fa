"""CLIENT PAUSE."""
import time

from support.http import Http, post
from support.policies import add, dead_letters, join, wait_for_shown
from support.wait import block, wait_for_info
from support.websocket import WebSocket, request


def test_a_write_pause_holds_writes_and_lets_reads_through(server, client):
    commands = [("SET", "a", 1), ("PUBLISH", "news", "x"), ("EVAL", "return 1", 0), ("EXEC",)]
    writers = [server.connect() for _ in commands]
    writers[-1].pipeline([("MULTI",), ("PUBLISH", "news", "x")])
    client.call("CLIENT", "PAUSE", 60000, "WRITE")
    client.call("CLIENT", "PAUSE", 1, "WRITE")
    for writer, command in zip(writers, commands):
        writer.send(*command)
    wait_for_info(client, "paused_clients", len(writers))
    assert client.info()["paused_actions"] == "write"
    assert client.call("GET", "a") is None
    client.call("CLIENT", "UNPAUSE")
    assert [writer.read() for writer in writers] == ["OK", 0, 1, [0]]


def test_a_full_pause_ends_in_time_or_when_lifted(server, client):
    began = time.monotonic()
    client.call("CLIENT", "PAUSE", 100)
    assert client.call("PING") == "PONG" and time.monotonic() - began >= 0.1
    client.call("CLIENT", "PAUSE", 60000, "ALL")
    client.send("PING")
    assert client.is_silent()
    server.connect().call("CLIENT", "UNPAUSE")
    assert client.read() == "PONG"
    client.call("CLIENT", "PAUSE", 60000)  # which must not hold up the shutdown


def test_nothing_that_falls_due_changes_the_data(server, client):
    waiter = block(server, "BRPOP", "jobs", 0)
    client.call("SET", "other", 1)
    client.pipeline([
        ("MULTI",), ("CLIENT", "PAUSE", 60000, "WRITE"), ("SET", "brief", 1, "PX", 20),
        ("WEIR.DELAY", "IN", 20, "LPUSH", "later", "x"), ("LPUSH", "jobs", "job"), ("EXEC",)])
    client.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    cpu_seconds = server.cpu_seconds()
    assert waiter.is_silent(0.3)
    assert server.cpu_seconds() - cpu_seconds < 0.15
    assert client.pipeline([("GET", "brief"), ("LLEN", "later"), ("DBSIZE",)]) == [None, 0, 3]
    assert client.call("RANDOMKEY") in (b"other", b"jobs")
    client.call("CONFIG", "SET", "maxmemory", 0)
    client.call("CLIENT", "UNPAUSE")
    assert waiter.read() == [b"jobs", b"job"]
    assert client.call("BRPOP", "later", 0) == [b"later", b"x"]
    assert client.info()["expired_keys"] == "1"


def test_an_acknowledgement_that_a_pause_held_is_not_too_late(client):
    join(client, "TIMEOUT", 300, "MAXDELIVER", 1, "DEADLETTER", "dead")
    add(client, 1, 2)
    *_, acknowledged = client.pipeline([
        ("MULTI",), ("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">"),
        ("CLIENT", "PAUSE", 400, "WRITE"), ("EXEC",), ("XACK", "s", "g", 1)])
    assert acknowledged == 1
    wait_for_shown(client, "dead-lettered", 1)
    assert dead_letters(client) == [(2, 1)]


def test_the_pop_of_a_client_that_gave_up_does_not_run(server, client):
    client.call("LPUSH", "jobs", "job")
    client.call("CLIENT", "PAUSE", 60000, "WRITE")
    worker = server.connect()
    worker.send("RPOP", "jobs")
    wait_for_info(client, "paused_clients", 1)
    worker.close()
    wait_for_info(client, "paused_clients", 0)
    client.call("CLIENT", "UNPAUSE")
    assert client.call("LLEN", "jobs") == 1


def test_the_request_of_a_browser_that_gave_up_does_not_run(start_server):
    server = start_server(http=True)
    client, browser, poster = server.connect(), WebSocket(server), Http(server)
    client.call("LPUSH", "jobs", "job")
    client.call("CLIENT", "PAUSE", 60000, "WRITE")
    browser.send_raw(request("command", args=["RPOP", "jobs"]))
    poster.wire.send_raw(post("/queues/mail", b"job"))
    wait_for_info(client, "paused_clients", 2)
    browser.wire.close()
    poster.wire.close()
    wait_for_info(client, "paused_clients", 0)
    client.call("CLIENT", "UNPAUSE")
    assert client.call("LLEN", "jobs") == 1 and client.call("LLEN", "mail") == 0
