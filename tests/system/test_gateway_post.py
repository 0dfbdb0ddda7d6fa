"""Publishing over HTTP."""
import base64
import http.client
import time
from urllib.parse import quote

import jwt
import pytest

from support.http import Http, post
from support.server import MIB
from support.websocket import WebSocket, http_request

SECRET = "a secret of at least thirty-two bytes"


@pytest.fixture
def server(start_gateway):
    return start_gateway()


def basic(text):
    return {"Authorization": "Basic " + base64.b64encode(text).decode()}


def test_a_standard_client_posts_to_each_route_on_one_connection(start_server):
    server = start_server(http=True)
    client, subscriber = server.connect(), server.connect()
    subscriber.call("SUBSCRIBE", "news")
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port)
    answers, sockets = [], set()
    for path, body in (("/channels/news", b"a"), ("/queues/jobs", iter([b"b", b"c"])),
                       ("/streams/orders", b"")):
        connection.request("POST", path, body)
        answers.append(connection.getresponse().read())
        sockets.add(connection.sock)
    connection.close()
    [[identity, fields]] = client.call("XRANGE", "orders", "-", "+")
    assert answers == [b'{"ok":1}\n', b'{"ok":1}\n', b'{"ok":"%s"}\n' % identity]
    assert len(sockets) == 1 and fields == [b"data", b""]
    assert subscriber.read()[2] == b"a" and client.call("RPOP", "jobs") == b"bc"


def test_names_and_bodies_are_any_bytes(server, client, rng):
    backend = Http(server)
    for name in (bytes(range(256)), b"https://a//b/../c", b"a\r\nOrigin: x", b"."):
        body = rng.randbytes(MIB)
        assert backend.post("/queues/" + quote(name, safe=""), body).json == {"ok": 1}
        assert client.call("RPOP", name) == body
    assert backend.post("/queues/a+b//c?ignored", b"x").status == 200
    assert client.call("KEYS", "*") == [b"a+b//c"]


def test_pipelined_posts_are_answered_in_order_and_survive_a_crash(server):
    backend = Http(server)
    backend.wire.send_raw(b"".join(post("/queues/jobs", b"%d" % n) for n in range(3000))
                          + http_request("/healthz"))
    assert [backend.read().json["ok"] for _ in range(3000)] == list(range(1, 3001))
    assert backend.read().body == b"ok\n"
    assert server.crash_and_restart().connect().call("LLEN", "jobs") == 3000


def test_a_request_may_be_cut_anywhere_and_followed_by_a_half_close(start_server):
    backend = Http(start_server(http=True))
    for byte in post("/queues/jobs", b"job", {"Origin": "http://localhost"}):
        backend.wire.send_raw(bytes([byte]))
        time.sleep(0.001)
    backend.wire.half_close()
    response = backend.read()
    assert response.json == {"ok": 1}
    assert response.headers["access-control-allow-origin"] == "http://localhost"
    assert backend.wire.read_until_closed() == b""


def test_expect_gets_a_continue_or_the_refusal(server):
    backend = Http(server)
    expects = {"Expect": "100-continue", "Content-Length": 3}
    assert backend.call("POST", "/queues/jobs", expects).status == 100
    backend.wire.send_raw(b"job")
    assert backend.read().json == {"ok": 1}
    assert backend.call("POST", "/elsewhere", expects).status == 404
    assert Http(server).call("POST", "/queues/a", {**expects, "Content-Length": 9**9}).status == 413


def test_an_offer_of_http2_does_not_lose_the_body(server, client):
    backend = Http(server)
    for count in (1, 2):
        offer = {"Connection": "Upgrade", "Upgrade": "h2c"}
        assert backend.post("/queues/jobs", b"job", offer).json == {"ok": count}
    assert client.call("LRANGE", "jobs", 0, -1) == [b"job", b"job"]


CHUNKED = {"Transfer-Encoding": "chunked"}


@pytest.mark.parametrize("request_bytes, status", [
    (post("/queues/jobs", b"x" * (MIB + 1)), 413),
    (http_request("/queues/jobs", CHUNKED, "POST") + b"10000\r\n%b\r\n" % bytes(65536) * 17, 413),
    (post("/queues/jobs", b"0\r\n\r\n", CHUNKED), 400),
    (post("/queues/jobs", b"x", {"Content-Length": -1}), 400),
    (post("/queues/jobs", b"x", {"Cookie": "x" * 20_000}), 431),
    (post("/queues/jobs", b"x", {"Authorization": "Basic !"}), 400),
    (post("/queues/jobs%", b"x"), 400), (post("/queues/", b"x"), 404),
    (http_request("/queues/jobs"), 405),
    (post("/queues/jobs", b"a=b", {"Origin": "https://other.example"}), 403),
    (post("/queues/jobs", b"a=b", {"Origin": "null"}), 403),
    (post("/queues/jobs", b"a=b", {"Sec-Fetch-Site": "cross-site"}), 403),
], ids=["large", "large chunks", "two lengths", "negative length", "headers", "basic", "percent",
        "no name", "get", "foreign form", "hidden form", "form without origin"])
def test_a_refused_request_is_told_why_and_writes_nothing(server, client, request_bytes, status):
    backend = Http(server)
    backend.wire.send_raw(request_bytes + post("/queues/after", b"x"))
    response = backend.read()
    assert response.status == status and response.json["error"]["message"]
    assert backend.wire.read_until_closed() == b""
    assert client.call("DBSIZE") == 0


def test_a_command_that_refuses_keeps_the_connection(server, client):
    backend = Http(server)
    client.call("SET", "text", "a")
    response = backend.post("/streams/text", b"x")
    assert (response.status, response.json["error"]["code"]) == (409, "WRONGTYPE")
    client.call("CONFIG", "SET", "maxmemory", 1)
    assert backend.post("/queues/jobs", b"x").status == 507


def test_credentials_count_for_one_request_only(start_gateway):
    server = start_gateway("--requirepass", "open:sesame", "--jwt-secret", SECRET)
    token = jwt.encode({"sub": "ada", "exp": time.time() + 600, "weir": {"write": ["a"]}}, SECRET)
    bearer = {"Authorization": f"bearer {token}"}
    backend = Http(server)
    for name, headers, status in (("a", {}, 401), ("a", basic(b":open:sesame"), 200),
                                  ("a", {}, 401), ("a", bearer, 200), ("b", bearer, 403),
                                  ("a", basic(b":wrong"), 401),
                                  ("b", basic(b"default:open:sesame"), 200)):
        assert backend.post(f"/queues/{name}", b"x", headers).status == status
    browser = WebSocket(server, backend.wire)
    assert browser.reply("pub", channel="a", data="x")["error"]["code"] == "NOAUTH"
    assert "sesame" not in server.stdout + server.stderr


def test_the_deadline_to_authenticate_spares_a_slow_upload(start_server):
    server = start_server("--requirepass", "sesame", "--http-auth-timeout", 500, http=True)
    backend, browser = Http(server), WebSocket(server)
    request = post("/queues/jobs", b"job", basic(b":sesame"))
    backend.wire.send_raw(request[:-1])
    assert browser.read().code == 4003
    backend.wire.send_raw(request[-1:])
    assert backend.read().status == 200


def test_an_unfinished_body_counts_toward_maxmemory_clients(start_server):
    backend = Http(start_server("--maxmemory-clients", "400kb", http=True))
    backend.wire.socket.settimeout(5)
    backend.wire.send_raw(post("/queues/jobs", bytes(MIB))[:300_000])
    assert backend.wire.read_until_closed() == b""
