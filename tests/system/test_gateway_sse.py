"""Server-sent events."""
import time
from urllib.parse import quote

import jwt
import pytest

from support.http import EventSource, Http
from support.wait import wait_until
from support.websocket import event, payload

SECRET = "a secret of at least thirty-two bytes"


@pytest.fixture
def server(start_gateway):
    return start_gateway()


def add(client, *numbers):
    client.pipeline([("XADD", "orders", f"{number}-0", "n", number) for number in numbers])


def read_until_live(source):
    """The id of each entry, and the reason for each gap."""
    seen = []
    while (message := source.read_event())["ev"] != "live":
        seen.append(message.get("sid") or message["reason"])
    return seen


def test_channels_and_patterns_arrive_unbuffered(server, client):
    by_name, by_pattern = EventSource(server, "channel=a+b"), EventSource(server, "pattern=a*&_=1")
    headers = by_name.response.headers
    assert headers["content-type"] == "text/event-stream" and headers["x-accel-buffering"] == "no"
    assert "no-transform" in headers["cache-control"] and by_name.opening == {"retry": "1000"}
    assert client.call("PUBLISH", "a b", "hello") == 2
    assert by_name.read_event() == event("a b", "hello")
    assert by_pattern.read_event() == event("a b", "hello", pattern="a*")


@pytest.mark.parametrize("text", [b"a\n\nevent: gap\ndata: {}\n\n", b"\r\nSet-Cookie: a=b\r\n",
                                  b"\0", b"\xff\n\n", b""])
def test_no_name_or_payload_forges_an_event_or_a_header(server, client, text):
    source = EventSource(server, "channel=" + quote(text))
    assert "set-cookie" not in source.response.headers
    client.pipeline([("PUBLISH", text, text), ("PUBLISH", text, "next")])
    assert source.read_event() == event(payload(text), payload(text))
    assert source.read_event()["data"] == "next"


def test_a_stream_replays_and_resumes_by_last_event_id(server, client):
    add(client, 1, 2, 3)
    assert read_until_live(EventSource(server, "stream=orders&after=1-0")) == ["2-0", "3-0"]
    source = EventSource(server, "stream=orders&last=1")
    assert read_until_live(source) == ["3-0"]
    add(client, 4)
    assert source.read_event() == {"ev": "entry", "stream": "orders", "sid": "4-0",
                                   "fields": ["n", "4"]}
    add(client, 5, 6)
    server.crash_and_restart()
    resume = {"Last-Event-ID": source.last_id}
    assert read_until_live(EventSource(server, "stream=orders&last=1", resume)) == ["5-0", "6-0"]
    client = server.connect()
    client.call("DEL", "orders")
    add(client, 9)
    assert read_until_live(EventSource(server, "stream=orders", resume)) == ["reset", "9-0"]


@pytest.mark.parametrize("before", [(), (1,)], ids=["absent", "present"])
def test_a_reconnect_before_any_event_misses_nothing(server, client, before):
    add(client, *before)
    source = EventSource(server, "stream=orders")
    source.wire.close()
    add(client, 2, 3)
    again = EventSource(server, "stream=orders", {"Last-Event-ID": source.opening["id"]})
    assert read_until_live(again) == ["2-0", "3-0"]


@pytest.mark.parametrize("query, headers, status, cause", [
    ("", {}, 400, "one of"), ("stream=a&channel=b", {}, 400, "one of"),
    ("stream=a&stream=b", {}, 400, "twice"), ("channel=%g0", {}, 400, "hexadecimal"),
    ("channel=a&last=1", {}, 400, "history"), ("stream=a&after=x", {}, 400, "stream ID"),
    ("stream=a&after=1&last=1", {}, 400, "not both"), ("stream=text", {}, 409, "wrong kind"),
    ("stream=a", {"Last-Event-ID": "7"}, 400, "Last-Event-ID"),
    ("stream=a", {"Sec-Fetch-Site": "cross-site"}, 403, "Origin"),
])
def test_errors_before_the_first_event_are_statuses(start_server, query, headers, status, cause):
    server = start_server(http=True)
    server.connect().call("SET", "text", "a")
    http = Http(server)
    response = http.call("GET", f"/sse?{query}", headers)
    assert response.status == status and cause in response.json["error"]["message"]
    assert http.wire.read_until_closed() == b""


@pytest.mark.parametrize("kind", ["channel", "stream"])
def test_a_token_opens_what_it_names_until_it_expires(start_server, kind):
    server = start_server("--jwt-secret", SECRET, "--loglevel", "debug", http=True)
    token = jwt.encode({"sub": "ada", "exp": int(time.time()) + 3, "weir": {"read": ["a"]}}, SECRET)
    source = EventSource(server, f"{kind}=a&token={token}")
    for query, status in ((f"{kind}=a", 401), (f"{kind}=a&token=x{token}", 401),
                          (f"{kind}=b&token={token}", 403)):
        assert Http(server).call("GET", f"/sse?{query}").status == status
    while (message := source.read_event())["ev"] == "live":
        pass
    assert (message["ev"], message[kind], message["error"]["code"]) == ("unsub", "a", "NOAUTH")
    source.wire.socket.settimeout(5)
    assert source.wire.read_until_closed() == b""
    assert token.rpartition(".")[2] not in server.stdout + server.stderr


def test_partial_writes_leave_a_burst_whole_and_shutdown_sends_it_all(server, client, rng):
    source = EventSource(server, "channel=news", receive_buffer=16384)
    payloads = [str(number).ljust(rng.choice([1, 100, 5000, 200_000])) for number in range(200)]
    client.pipeline([("PUBLISH", "news", data) for data in payloads])
    server.process.terminate()
    assert [source.read_event()["data"] for _ in payloads] == payloads
    assert source.wire.read_until_closed() == b""
    assert server.wait() == 0


@pytest.mark.parametrize("backlog", [0, 1000])
def test_a_reader_that_leaves_is_forgotten(server, client, backlog):
    wait_until(lambda: len(client.clients()) == 1, "the server has accepted just this client")
    descriptors = server.descriptor_count()
    sources = [EventSource(server, "channel=news", receive_buffer=16384) for _ in range(2)]
    client.pipeline([("PUBLISH", "news", "x" * 8000)] * backlog)
    sources[0].wire.close()
    sources[1].wire.half_close()
    wait_until(lambda: len(client.clients()) == 1, "both are gone")
    wait_until(lambda: server.descriptor_count() <= descriptors, "their sockets are closed")


def test_a_reader_past_the_output_limit_is_cut_off(start_gateway):
    server = start_gateway("--client-output-buffer-limit", "pubsub 2mb 0 0")
    source, client = EventSource(server, "channel=news", receive_buffer=16384), server.connect()
    wait_until(lambda: client.call("PUBLISH", "news", "x" * 100_000) == 0, "it is cut off")
    assert source.wire.read_until_closed().startswith(b"event: msg\n")
