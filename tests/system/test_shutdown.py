"""Stopping on request: what was accepted is finished, and the exit status is 0."""
import signal

import pytest

from support.resp import Closed, encode
from support.server import MIB
from support.wait import block, wait_until


@pytest.mark.parametrize("request_to_stop", [signal.SIGTERM, signal.SIGINT, "SHUTDOWN"], ids=str)
def test_stop_keeps_the_data_and_closes_waiting_clients(start_server, request_to_stop):
    server = start_server("--appendfsync", "no")
    client, subscriber = server.connect(), server.connect()
    client.call("RPUSH", "jobs", "a")
    subscriber.call("SUBSCRIBE", "news")
    waiter = block(server, "BRPOP", "other", 0)
    if request_to_stop == "SHUTDOWN":
        client.send("SHUTDOWN")
    else:
        server.process.send_signal(request_to_stop)
    assert server.wait() == 0
    assert [each.read_until_closed() for each in (client, subscriber, waiter)] == [b""] * 3
    assert server.start().connect().call("LRANGE", "jobs", 0, -1) == [b"a"]


def test_queued_replies_and_messages_are_sent_before_the_exit(server, client):
    value = b"v" * (12 * MIB)
    worker, subscriber = (server.connect(receive_buffer=64 * 1024) for _ in range(2))
    subscriber.call("SUBSCRIBE", "news")
    client.pipeline([("RPUSH", "jobs", value), ("PUBLISH", "news", value)])
    worker.send("LPOP", "jobs")
    wait_until(lambda: client.call("LLEN", "jobs") == 0, "the pop has run")

    server.process.terminate()
    assert client.read_until_closed() == b""
    assert worker.read() == value
    assert subscriber.read() == [b"message", b"news", value]
    assert server.wait() == 0


def test_every_write_that_ran_before_a_stop_is_acknowledged(server, client):
    client.send_raw(encode("RPUSH", "jobs", "job") * 100_000)
    acknowledged = client.read()
    server.process.terminate()
    with pytest.raises(Closed):
        while True:
            acknowledged = client.read()
    assert server.wait() == 0
    assert server.start().connect().call("LLEN", "jobs") == acknowledged


def test_client_that_never_reads_cannot_hold_up_a_stop_or_keep_a_job(server, client):
    client.pipeline([("RPUSH", "large", b"x" * (16 * MIB)), ("RPUSH", "jobs", "a")])
    stuck = server.connect(receive_buffer=64 * 1024)
    stuck.send_raw(encode("LINDEX", "large", 0) + encode("BRPOP", "jobs", 0))
    wait_until(lambda: client.call("LLEN", "jobs") == 0, "the pop has run")
    assert server.restart().connect().call("LRANGE", "jobs", 0, -1) == [b"a"]
