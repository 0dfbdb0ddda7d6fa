"""HTTP and server-sent events on one bare connection."""
import json
from dataclasses import dataclass

from support.websocket import connect_http, http_request, read_head


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def post(path, body, headers=None):
    return http_request(path, {"Content-Length": len(body), **(headers or {})}, "POST") + body


class Http:
    def __init__(self, server, **options):
        self.wire = connect_http(server, **options)

    def read(self):
        first, *lines = read_head(self.wire).strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = self.wire.read_raw(int(headers.get("content-length", 0)))
        return Response(int(first.split()[1]), headers, body)

    def call(self, method, path, headers=None):
        self.wire.send_raw(http_request(path, headers, method))
        return self.read()

    def post(self, path, body, headers=None):
        self.wire.send_raw(post(path, body, headers))
        return self.read()


class EventSource(Http):
    """Keeps `last_id` as a browser does."""

    def __init__(self, server, query, headers=None, **options):
        super().__init__(server, **options)
        self.response = self.call("GET", f"/sse?{query}", headers)
        assert self.response.status == 200, self.response
        self.last_id = None
        self.opening = self.read_block()

    def read_block(self):
        """The fields up to the next blank line. A comment is a field without a name."""
        fields = {}
        while line := self.wire.read_line(b"\n").decode():
            name, _, value = line.partition(":")
            assert name not in fields and "\r" not in line
            fields[name] = value.removeprefix(" ")
        self.last_id = fields.get("id", self.last_id)
        return fields

    def read_event(self):
        while "data" not in (fields := self.read_block()):
            assert fields == {"": ""}
        data = json.loads(fields["data"])
        assert fields["event"] == data["ev"]
        return data
