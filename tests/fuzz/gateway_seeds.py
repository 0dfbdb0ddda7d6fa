"""Writes the first inputs of gateway_fuzz to FOLDER/gateway."""
import json
import sys
from pathlib import Path

from support.http import post
from support.websocket import HANDSHAKE, http_request

REQUESTS = [
    {"op": "auth", "token": "a.b.c"},
    {"op": "sub", "channel": {"b64": "/wA="}, "presence": True},
    {"op": "sub", "stream": "s", "after": "1-0", "incarnation": "k3"},
    {"op": "unsub", "pattern": "a*"},
    {"op": "pub", "channel": "a", "data": "\u0000\u00e9"},
    {"op": "add", "stream": "s", "fields": ["k", "v"], "maxlen": 10},
    {"op": "history", "stream": "s", "before": "9-0", "count": 5},
    {"op": "push", "queue": "q", "data": "x"},
    {"op": "pop", "queue": "q", "timeout": 100},
    {"op": "consume", "stream": "s", "group": "g", "credit": 2, "consumer": "c"},
    {"op": "nack", "stream": "s", "group": "g", "sids": ["1-0", "2-0"]},
]
HTTP = [
    http_request("/ws", HANDSHAKE),
    http_request("/chat", method="HEAD"),
    http_request("/sse", {"Origin": "https://app.example:443"}, "OPTIONS"),
    http_request("/sse?stream=a%00+b&last=5&token=t", {"Last-Event-ID": "k3:1-0"}),
    http_request("/sse?stream=a&after=1-0&incarnation=k3", {"Sec-Fetch-Site": "none"}),
    http_request("/sse?pattern=a*", {"Host": "127.0.0.1:80"}),
    post("/queues/a%2Fb", b"job", {"Authorization": "Basic OnNlc2FtZQ=="}) * 2,
    post("/streams/s", b"x", {"Authorization": "Bearer t", "Expect": "100-continue"}),
    http_request("/channels/c", {"Transfer-Encoding": "chunked"}, "POST")
    + b"2\r\nab\r\n0\r\nOrigin: x\r\n\r\n",
]

if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "gateway"
    folder.mkdir(parents=True, exist_ok=True)
    texts = [json.dumps({"id": number, **each}).encode() for number, each in enumerate(REQUESTS)]
    for number, seed in enumerate(texts + HTTP):
        (folder / f"seed-{number}").write_bytes(seed)
