"""A WebSocket client that shows every frame, and checks that the server's follow RFC 6455."""
import base64
import json
import ssl
import struct
from dataclasses import dataclass

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
MASK = b"\x37\xfa\x21\x3d"
HANDSHAKE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13",
             "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}


@dataclass(frozen=True)
class Close:
    code: int
    reason: str


@dataclass(frozen=True)
class Pong:
    data: bytes


def connect_http(server, **options):
    """A bare connection to the gateway's port, closed when the test ends."""
    wire = server.connect(address=("127.0.0.1", server.http_port), **options)
    if "--http-tls-cert-file" in server.arguments:
        certificate = server.arguments[server.arguments.index("--http-tls-cert-file") + 1]
        wire.socket = ssl.create_default_context(cafile=certificate).wrap_socket(
            wire.socket, server_hostname="localhost")
    return wire


def http_request(path, headers=None, method="GET"):
    headers = {"Host": "localhost", **(headers or {})}
    lines = [f"{method} {path} HTTP/1.1"] + [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join(lines + ["", ""]).encode()


def read_head(wire):
    """The status line and headers of a response."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += wire.read_raw(1)
    return head.decode()


def frame(opcode, data, final=True):
    first = opcode | (0x80 if final else 0)
    if len(data) < 126:
        header = struct.pack("!BB", first, 0x80 | len(data))
    elif len(data) < 1 << 16:
        header = struct.pack("!BBH", first, 0x80 | 126, len(data))
    else:
        header = struct.pack("!BBQ", first, 0x80 | 127, len(data))
    mask = (MASK * (len(data) // 4 + 1))[:len(data)]
    masked = int.from_bytes(data, "big") ^ int.from_bytes(mask, "big")
    return header + MASK + masked.to_bytes(len(data), "big")


def request(op, **fields):
    return frame(TEXT, json.dumps({"op": op, **fields}).encode())


def payload(data):
    """How the gateway must show these bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(data).decode()}


def event(channel, data, **fields):
    return {"ev": "msg", "channel": channel, "data": data, **fields}


class WebSocket:
    def __init__(self, server, wire=None, headers=None, **options):
        self.wire = wire or connect_http(server, **options)
        self.send_raw = self.wire.send_raw
        self.send_raw(http_request("/ws", {**HANDSHAKE, **(headers or {})}))
        head = read_head(self.wire)
        assert head.startswith("HTTP/1.1 101 "), head
        self._fragments = []

    def send_all(self, *requests):
        """Sends them in one write, with ids from 0."""
        self.send_raw(b"".join(request(id=n, **each) for n, each in enumerate(requests)))

    def reply(self, op, **fields):
        self.send_raw(request(op, id=7, **fields))
        reply = self.read()
        assert reply.pop("id") == 7
        return reply

    def call(self, op, **fields):
        """Runs an operation that must work, and returns its result."""
        reply = self.reply(op, **fields)
        assert list(reply) == ["ok"], reply
        return reply["ok"]

    def read(self):
        """The next message as parsed JSON, or a Pong or a Close."""
        while True:
            final, opcode, data = self._read_frame()
            if opcode == PING:
                self.send_raw(frame(PONG, data))
                continue
            if opcode == PONG:
                return Pong(data)
            if opcode == CLOSE:
                return Close(int.from_bytes(data[:2], "big"), data[2:].decode())
            assert opcode == (CONTINUATION if self._fragments else TEXT)
            self._fragments.append(data)
            if final:
                text, self._fragments = b"".join(self._fragments), []
                return json.loads(text.decode())

    def read_until_close(self):
        """The messages up to the close frame, and that frame, which is answered."""
        messages = []
        while not isinstance(message := self.read(), Close):
            messages.append(message)
        self.send_raw(frame(CLOSE, message.code.to_bytes(2, "big")))
        assert self.wire.read_until_closed() == b""
        return messages, message

    def _read_frame(self):
        first, size = self.wire.read_raw(2)
        assert not first & 0x70 and size <= 126, "reserved bits, a mask or a very long frame"
        if size == 126:
            size = int.from_bytes(self.wire.read_raw(2), "big")
            assert size >= 126, "a length must take its shortest form"
        return first & 0x80, first & 0x0f, self.wire.read_raw(size)
