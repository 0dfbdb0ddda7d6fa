"""Clients of every kind that leave at every stage, and never wait to see what became of it."""
import contextlib
import itertools

from soak.site import EVERYTHING, bearer
from support.http import post
from support.resp import encode
from support.tokens import token
from support.websocket import (
    CLOSE, HANDSHAKE, TEXT, WebSocket, connect_http, frame, http_request, request)

TLS_HELLO_START = b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03"


def redis_requests(name):
    return [b"".join(encode(*command.split()) for command in script.split(";")) for script in (
        "PING;QUIT", f"HELLO 3 SETNAME {name};CLIENT SETINFO LIB-NAME {name};RESET",
        f"BRPOP {name} {name}:2 0;PING", f"BLMOVE {name} {name}:2 LEFT RIGHT 100",
        f"BZPOPMIN {name} 0", f"WEIR.LEASE {name} 1000 BLOCK 0", f"XREAD BLOCK 0 STREAMS {name} $",
        f"HELLO 3;WEIR.FOLLOW {name};WEIR.FOLLOW journal LAST 100;WEIR.JOIN {name}",
        f"SUBSCRIBE {name};PSUBSCRIBE {name}* *{name};SSUBSCRIBE {name}",
        f"WATCH {name};MULTI;SET {name} 1", f"SET {name}:3 {'x' * 40_000} PX 50",
        "LRANGE backlog 0 50", "XRANGE journal - + COUNT 50", f"{name} is no command", "MONITOR",
        f"WEIR.AUTH {token(*EVERYTHING)};SUBSCRIBE {name}", "WEIR.QUEUES", "WAIT 5 0",
    )] + [b"*1\r\n$x\r\n"]


def browser_requests(name):
    return [
        request("sub", channel=name, presence=True) + request("sub", pattern=f"{name}*"),
        request("sub", stream=name) + request("sub", stream="journal", last=100),
        request("pop", queue=name, timeout=600_000) + request("pop", queue=name, timeout=600_000,
                                                              lease=1000),
        request("history", stream="journal", after="0-0", count=50),
        request("pub", channel=name, data="x" * 40_000), request("auth", token="not a token"),
        frame(TEXT, b'{"op":', final=False), frame(TEXT, b"not JSON"), frame(TEXT, b"\xff"),
        frame(CLOSE, (1000).to_bytes(2, "big"))]


def http_requests(name):
    headers = bearer()
    return [
        http_request("/ws", HANDSHAKE), http_request(f"/sse?pattern={name}*", headers),
        http_request("/sse?stream=journal&last=100", headers), http_request("/metrics", headers),
        http_request("/metrics"), http_request(f"/{name}"), http_request("/weir.js"),
        post(f"/channels/{name}", b"x" * 40_000, headers), b"not HTTP\r\n\r\n",
        http_request(f"/channels/{name}", {**headers, "Transfer-Encoding": "chunked"}, "POST")
        + b"5\r\nhello\r\n0\r\n\r\n"]


def redis_visitor(visit, name):
    return visit.redis(), redis_requests(name)


def browser_visitor(visit, name):
    return visit.browser().wire, browser_requests(name)


def stranger(visit, name):
    return WebSocket(visit).wire, browser_requests(name)


def http_visitor(visit, name):
    return connect_http(visit), http_requests(name)


def handshaker(visit, _):
    port = visit.chance.choice((visit.server.tls_port, visit.http_port))
    return visit.connect(address=("127.0.0.1", port)), [TLS_HELLO_START]


def come_and_go(site, chance):
    kinds = [redis_visitor] * 4 + [browser_visitor, http_visitor] * 2 + [stranger, handshaker]
    for number in itertools.count():
        with site.visit_any(chance) as visit:
            wire, requests = chance.choice(kinds)(visit, f"visitor-{number}")
            data = chance.choice(requests)
            wire.send_raw(data if chance.randrange(3) else data[:chance.randrange(len(data))])
            wire.is_silent(chance.choice((0, 0.01)))
            if not chance.randrange(4):
                with contextlib.suppress(OSError):  # weir may have closed it first
                    wire.half_close()
        yield
