"""The HTTP routes, and the Origin and Host checks."""
import socket
import time

import pytest

from support.http import Http
from support.server import ROOT
from support.tls import tls_flags
from support.websocket import HANDSHAKE, WebSocket, connect_http, http_request, read_head, request


@pytest.fixture
def server(start_gateway):
    return start_gateway()


def fetch(server, request):
    """The status and the body of a response that ends its connection."""
    wire = connect_http(server)
    wire.send_raw(request)
    return int(read_head(wire).split()[1]), wire.read_until_closed().decode()


def admits(server, **headers):
    """Whether the request gets through, which must be the same on every route."""
    statuses = []
    for path, more in (("/ws", HANDSHAKE), ("/healthz", {}), ("/other", {})):
        with connect_http(server) as wire:
            wire.send_raw(http_request(path, {**more, **headers}))
            statuses.append(int(read_head(wire).split()[1]))
    assert statuses in ([101, 200, 404], [403, 403, 403])
    return statuses[0] == 101


def test_healthz_needs_no_password(start_server):
    server = start_server("--requirepass", "sesame", http=True)
    assert fetch(server, http_request("/healthz?probe=1")) == (200, "ok\n")
    assert fetch(server, http_request("/healthz", method="HEAD")) == (200, "")
    assert fetch(server, b"GET /healthz HTTP/1.0\r\n\r\n") == (200, "ok\n")


def test_an_offer_of_http2_is_ignored(server):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c",
             "HTTP2-Settings": "AAMAAABkAAQCAAAAAAIAAAAA"}
    assert fetch(server, http_request("/healthz", offer)) == (200, "ok\n")


def test_other_requests_are_told_what_is_wrong(server):
    assert fetch(server, http_request("/ws"))[0] == 426
    assert fetch(server, http_request("/ws", {**HANDSHAKE, "Sec-WebSocket-Version": 8}))[0] == 426
    assert fetch(server, http_request("/elsewhere", HANDSHAKE))[0] == 404
    assert fetch(server, http_request("/" + "x" * 2000))[0] == 404
    assert fetch(server, http_request("/healthz", {"Content-Length": 0}, "POST"))[0] == 405


@pytest.mark.parametrize("garbage", [
    b"*1\r\n$4\r\nPING\r\n" * 10, bytes(range(256)), http_request("localhost", method="CONNECT"),
    http_request("/ws", {**HANDSHAKE, "Upgrade": "other"}),
    http_request("/ws", {**HANDSHAKE, "Upgrade": "other"}) * 2,
    http_request("/ws", {**HANDSHAKE, "Sec-WebSocket-Protocol": "other"}),
    http_request("/ws", {**HANDSHAKE, "Cookie": "x" * 20_000}),
], ids=["resp", "bytes", "connect", "upgrade", "upgrades", "subprotocol", "headers"])
def test_what_cannot_be_served_is_closed_at_once(server, garbage):
    wire = connect_http(server)
    wire.socket.settimeout(5)
    wire.send_raw(garbage)
    assert b" 101 " not in wire.read_until_closed()
    assert WebSocket(server).call("ping") == "PONG"


def test_large_cookies_do_no_harm(server):
    assert admits(server, Cookie="x" * 12_000)


def test_by_default_only_local_pages_and_programs_get_in(server):
    assert admits(server)
    for origin in ("http://localhost:3000", "https://127.0.0.1", "http://[::1]:8080"):
        assert admits(server, Origin=origin)
    for origin in ("https://app.example", "null", "http://localhost.app.example", "file://",
                   "http://127.0.0.1.app.example", "http://localhost" + "x" * 1000):
        assert not admits(server, Origin=origin)
    for host in (f"127.0.0.1:{server.http_port}", "LOCALHOST", "[::1]:1"):
        assert admits(server, Host=host)
    for host in ("app.example", "localhost.app.example:80", "127.0.0.1.app.example"):
        assert not admits(server, Host=host, Origin="http://localhost")
    assert "http-origins" in fetch(server, http_request("/healthz", {"Origin": "null"}))[1]
    assert "http-hosts" in fetch(server, http_request("/healthz", {"Host": "app.example"}))[1]


def test_listed_origins_and_hosts_get_in_and_no_others(start_server):
    server = start_server("--http-origins", "https://App.example:443/", "http://b.example:81",
                          "--http-hosts", "weir.example", "c.example:81", http=True)
    assert admits(server, Origin="https://app.example", Host="WEIR.example:8443")
    assert admits(server, Origin="http://b.example:81", Host="c.example:81")
    assert admits(server, Origin="http://localhost")
    for origin in ("http://app.example", "https://app.example:444", "https://x.app.example",
                   "http://b.example", "https://weir.example"):
        assert not admits(server, Origin=origin)
    for host in ("c.example:82", "c.example", "app.example"):
        assert not admits(server, Host=host)


def test_a_star_lists_everything(start_server):
    server = start_server("--http-origins", "*", "--http-hosts", "*", http=True)
    assert admits(server, Origin="null", Host="app.example")


@pytest.mark.parametrize("path, file, kind", [
    ("/weir.js", "gateway/client/weir.js", "text/javascript"),
    ("/", "gateway/console/index.html", "text/html"),
    ("/console/main.js", "gateway/console/main.js", "text/javascript"),
    ("/console/dygraph.js", "/usr/share/javascript/dygraphs/dygraph.min.js", "text/javascript"),
    ("/chat", "docs/examples/chat.html", "text/html"),
    ("/chat.css", "docs/examples/chat.css", "text/css"),
    ("/chat.js?v=2", "docs/examples/chat.js", "text/javascript"),
])
def test_files_are_served_without_a_password(start_server, path, file, kind):
    server = start_server("--requirepass", "sesame", http=True)
    response = Http(server).call("GET", path)
    assert (response.status, response.body) == (200, (ROOT / file).read_bytes())
    assert response.headers["content-type"] == f"{kind}; charset=utf-8"
    assert response.headers["x-content-type-options"] == "nosniff"
    policy = response.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; ") and "unsafe" not in policy
    assert fetch(server, http_request(path, method="HEAD")) == (200, "")


def test_only_allowed_origins_get_cors_headers(start_server):
    server = start_server("--http-origins", "https://app.example", "--requirepass", "x", http=True)
    asks = {"Access-Control-Request-Method": "POST", "Origin": "https://app.example"}
    preflight = Http(server).call("OPTIONS", "/queues/jobs", asks)
    assert preflight.status == 204
    assert "POST" in preflight.headers["access-control-allow-methods"]
    assert "Authorization" in preflight.headers["access-control-allow-headers"]
    for method, path in (("OPTIONS", "/sse"), ("GET", "/weir.js"), ("GET", "/sse?channel=a"),
                         ("POST", "/queues/jobs")):
        headers = Http(server).call(method, path, asks).headers
        assert headers["access-control-allow-origin"] == "https://app.example"
        assert headers["vary"] == "Origin" and "access-control-allow-credentials" not in headers
        foreign = Http(server).call(method, path, {**asks, "Origin": "https://other.example"})
        assert foreign.status == 403 and "access-control-allow-origin" not in foreign.headers


def test_an_encoded_line_break_cannot_hide_the_host(server):
    wire = connect_http(server)
    wire.send_raw(http_request("/ws?%0A", {**HANDSHAKE, "Host": "app.example"}))
    assert b" 101 " not in wire.read_until_closed()


def test_a_handshake_may_arrive_a_byte_at_a_time(start_server):
    wire = connect_http(start_server(http=True))
    for byte in http_request("/ws", HANDSHAKE):
        wire.send_raw(bytes([byte]))
        time.sleep(0.001)
    assert read_head(wire).startswith("HTTP/1.1 101 ")


def test_a_kept_connection_upgrades_with_a_request_right_behind_the_handshake(server):
    wire = connect_http(server)
    wire.send_raw(http_request("/channels/news", method="OPTIONS"))
    assert read_head(wire).startswith("HTTP/1.1 204 ")
    client = server.connect()
    client.call("SUBSCRIBE", "news")
    wire.send_raw(http_request("/ws", HANDSHAKE) + request("pub", channel="news", data="early"))
    assert read_head(wire).startswith("HTTP/1.1 101 ")
    assert client.read() == [b"message", b"news", b"early"]


def test_a_path_that_only_begins_like_the_websockets_is_read_whole(server):
    wire = connect_http(server)
    for byte in http_request("/weir.js"):
        wire.send_raw(bytes([byte]))
        time.sleep(0.001)
    assert read_head(wire).startswith("HTTP/1.1 200 ")


def test_a_bad_certificate_or_key_stops_start_up_with_its_name(new_server, tmp_path):
    _, certificate, _, key = tls_flags(tmp_path)
    other_key = tls_flags(tmp_path / "other")[3]
    missing = tmp_path / "missing.pem"
    for files, expected in (((missing, key), f"cert-file {missing}: No such file"),
                            ((key, key), f"cert-file {key} is not a certificate"),
                            ((certificate, missing), f"key-file {missing}: No such file"),
                            ((certificate, other_key), f"key-file {other_key} is not the cert"),
                            ((certificate, ""), "must be set together")):
        assert expected in new_server("--http-tls-cert-file", files[0], "--http-tls-key-file",
                                      files[1], http=True).start_fails()


def test_a_tls_port_serves_no_plain_text(start_server, tmp_path):
    server = start_server(*tls_flags(tmp_path), http=True)
    wire = server.connect(address=("127.0.0.1", server.http_port))
    wire.send_raw(http_request("/healthz"))
    assert b"200" not in wire.read_until_closed()
    assert fetch(server, http_request("/healthz")) == (200, "ok\n")


def test_a_port_in_use_stops_start_up(new_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in new_server("--http-port", port).start_fails()
