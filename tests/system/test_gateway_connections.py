"""WebSockets that are slow, many, or closing."""
import socket
import struct
import time

import pytest

from support.server import MIB
from support.wait import wait_until
from support.websocket import (CLOSE, HANDSHAKE, PING, TEXT, Close, Pong, WebSocket, connect_http,
                               event, frame, http_request, read_head, request)


@pytest.fixture
def server(start_gateway):
    return start_gateway()


def subscriber(server, **options):
    browser = WebSocket(server, **options)
    browser.call("sub", channel="news")
    return browser


def stalled_subscriber(server):
    return subscriber(server, receive_buffer=16384)


def numbered(count, size):
    return [str(number).ljust(size) for number in range(count)]


def publish(client, payloads):
    client.pipeline([("PUBLISH", "news", data) for data in payloads])


def events(payloads):
    return [event("news", data) for data in payloads]


def wait_for_clients(client, count):
    wait_until(lambda: len(client.clients()) == count, f"{count} clients are left")


def test_partial_writes_and_pings_leave_a_burst_whole(server, client, rng):
    browser = stalled_subscriber(server)
    payloads = [str(number).ljust(rng.choice([1, 100, 5000, 200_000])) for number in range(300)]
    publish(client, payloads)
    received, pongs_inside = [], 0
    browser.send_raw(frame(PING, b"there?"))
    while len(received) < len(payloads):
        message = browser.read()
        if message == Pong(b"there?"):
            pongs_inside += 1
            browser.send_raw(frame(PING, b"there?"))
        else:
            received.append(message)
    assert received == events(payloads)
    assert pongs_inside > 0


def test_stalled_subscribers_share_their_backlog_and_hold_up_nobody(server, client):
    stalled = [stalled_subscriber(server) for _ in range(50)]
    reader = subscriber(server)
    payloads = numbered(4096, 2048) + numbered(1, 8 * MIB)
    publish(client, payloads)
    for browser in (reader, stalled[0]):
        assert [browser.read() for _ in payloads] == events(payloads)
    server.assert_memory_below(96 * MIB)


@pytest.mark.parametrize("flags, code, cause", [
    (("--client-output-buffer-limit", "pubsub 2mb 0 0"), 4001, "client-output-buffer-limit"),
    (("--maxmemory-clients", "4mb"), 4002, "maxmemory-clients"),
])
def test_a_subscriber_that_is_cut_off_is_told_why(start_server, flags, code, cause):
    server = start_server(*flags, http=True)
    browser = stalled_subscriber(server)
    payloads = numbered(2000, 8000)
    client = server.connect()
    for data in payloads:
        client.call("PUBLISH", "news", data)
    messages, close = browser.read_until_close()
    assert close.code == code and cause in close.reason
    assert 0 < len(messages) < len(payloads)
    assert messages == events(payloads[:len(messages)])


def test_unfinished_requests_count_toward_maxmemory_clients(start_server):
    server = start_server("--maxmemory-clients", "400kb", http=True)
    browser = WebSocket(server)
    browser.send_raw(frame(TEXT, b" " * 900_000, final=False))
    assert browser.read_until_close()[1].code == 4002


def test_client_list_shows_a_websocket_and_client_kill_closes_it(server, client):
    browser = subscriber(server)
    address = "%s:%d" % browser.wire.socket.getsockname()
    assert [each["sub"] for each in client.clients() if each["addr"] == address] == ["1"]
    assert client.call("CLIENT", "KILL", "ADDR", address) == 1
    assert browser.read_until_close() == ([], Close(4000, "closed by CLIENT KILL"))


def test_shutdown_sends_what_is_owed_and_then_a_close(server, client):
    browser = stalled_subscriber(server)
    payloads = numbered(1000, 8000)
    publish(client, payloads)
    server.process.terminate()
    assert [browser.read() for _ in payloads] == events(payloads)
    assert browser.read() == Close(1001, "the server is shutting down")
    assert server.wait() == 0


def test_shutdown_does_not_wait_for_peers_that_never_answer(server, client):
    stalled_subscriber(server)
    connect_http(server).send_raw(b"GET /ws HTTP/1.1\r\n")
    publish(client, numbered(1000, 8000))
    server.stop()


def test_a_close_from_the_client_is_answered_and_its_last_requests_run(server, client):
    client.call("SUBSCRIBE", "last")
    browser = subscriber(server)
    browser.send_raw(b"".join(request("pub", channel="last", data=data)
                              for data in numbered(3000, 1)) + frame(CLOSE, b"\x0f\xa7bye"))
    while not isinstance(message := browser.read(), Close):
        assert message == {"id": None, "ok": 1}
    assert message == Close(4007, "bye")
    assert browser.wire.read_until_closed() == b""
    assert [client.read()[2].decode() for _ in range(3000)] == numbered(3000, 1)
    wait_for_clients(server.connect(), 2)


@pytest.mark.parametrize("way", ["half-close", "broken frame"])
def test_a_full_socket_that_goes_wrong_is_dropped_without_spinning(server, client, way):
    browser = stalled_subscriber(server)
    publish(client, numbered(1000, 8000))
    wait_until(lambda: not browser.wire.is_silent(), "the burst has begun")
    time.sleep(0.3)
    before = server.cpu_seconds()
    if way == "half-close":
        browser.wire.half_close()
    else:
        browser.send_raw(frame(3, b"no such opcode") + request("ping") * 1000)
    wait_for_clients(client, 1)
    assert server.cpu_seconds() - before < 2


def test_a_client_may_close_while_its_socket_is_full(server, client):
    browser = stalled_subscriber(server)
    publish(client, numbered(1000, 8000))
    browser.send_raw(frame(CLOSE, b"\x03\xe8"))
    wait_for_clients(client, 1)


@pytest.mark.parametrize("op", ["ping", "unknown"])
def test_a_client_that_never_reads_is_paused_and_loses_nothing(server, client, op):
    browser = WebSocket(server, receive_buffer=16384)
    one, sent = request(op, id="x" * 60_000), 0
    browser.wire.socket.settimeout(2)
    with pytest.raises(TimeoutError):
        while sent < 3000:
            browser.send_raw(one)
            sent += 1
    server.assert_memory_below(128 * MIB)
    assert client.call("PING") == "PONG"
    browser.wire.socket.settimeout(30)
    assert all(len(browser.read()["id"]) == 60_000 for _ in range(sent))


def test_connections_come_and_go_under_traffic(server, client, rng):
    steady, published = subscriber(server), []
    for number in range(300):
        browser = subscriber(server)
        published.append(str(number))
        client.call("PUBLISH", "news", number)
        way = rng.randrange(4)
        if way == 0:
            assert browser.read() == event("news", str(number))
        elif way == 1:
            browser.send_raw(frame(CLOSE, b"\x03\xe8"))
        elif way == 2:
            browser.send_raw(request("pub", channel="news", data="x" * 9000)[:-1])
        else:
            browser.wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                           struct.pack("ii", 1, 0))
        browser.wire.close()
        connect_http(server).close()
    assert [steady.read() for _ in published] == events(published)
    wait_for_clients(client, 2)
    assert client.call("PUBSUB", "NUMSUB", "news") == [b"news", 1]


def test_a_client_that_is_gone_before_its_last_request_runs_is_forgotten(server, client):
    last_requests = [b"not HTTP\r\n\r\n", http_request("/metrics", {"Connection": "close"})] * 10
    wires = [connect_http(server) for _ in last_requests]
    wait_for_clients(client, 1 + len(wires))
    with server.paused():
        for wire, last_request in zip(wires, last_requests):
            wire.send_raw(last_request)
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            wire.close()
    wait_for_clients(client, 1)


def test_a_handshake_that_never_ends_is_dropped_and_an_idle_websocket_is_not(server, client):
    idle, killed = WebSocket(server), subscriber(server)
    client.call("CLIENT", "KILL", "TYPE", "pubsub")
    silent, unfinished = connect_http(server), connect_http(server)
    unfinished.send_raw(b"GET /ws HTTP/1.1\r\n")
    assert silent.read_until_closed() == unfinished.read_until_closed() == b""
    assert killed.read().code == 4000
    assert killed.wire.read_until_closed() == b""
    assert idle.call("ping") == "PONG"
    wait_for_clients(client, 2)


@pytest.mark.parametrize("flags, wrapper", [
    (("--io-threads", 2), ("prlimit", "--nofile=80:80")),  # each thread has descriptors of its own
    (("--maxclients", 20), ())], ids=["ulimit", "maxclients"])
def test_past_a_limit_new_connections_are_refused_and_nothing_else(start_server, flags, wrapper):
    server = start_server(*flags, wrapper=wrapper, http=True)
    client, browser = server.connect(), subscriber(server)
    crowd = [connect_http(server) for _ in range(100)]
    assert read_head(crowd[-1]).startswith("HTTP/1.1 503 ")
    client.call("PUBLISH", "news", "still here")
    assert browser.read() == event("news", "still here")
    crowd[0].send_raw(http_request("/ws", HANDSHAKE))
    assert read_head(crowd[0]).startswith("HTTP/1.1 101 ")
    for wire in crowd:
        wire.close()
    wait_for_clients(client, 2)
    assert WebSocket(server).call("ping") == "PONG"


def test_an_idle_websocket_takes_under_four_kibibytes(start_server):
    server = start_server(http=True)
    browsers = [subscriber(server) for _ in range(100)]
    before = server.memory_bytes()
    browsers += [subscriber(server) for _ in range(800)]
    server.assert_memory_below(before + 800 * 4096, "VmRSS")
