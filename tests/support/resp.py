"""A raw RESP2 and RESP3 client. Replies of different wire types never compare equal.

    +OK  str          $2  bytes        :1  int         *2  list        -ERR  Error
    $-1  None         *-1 NULL_ARRAY   _   NULL        ,   Double      #     Boolean
    %    Map          ~   Set          >   Push        =   Verbatim    (     BigNumber
"""
import enum
import select
import socket
from dataclasses import dataclass

TIMEOUT_SECONDS = 30


class Null(enum.Enum):
    ARRAY = b"*-1"
    RESP3 = b"_"


NULL_ARRAY, NULL = Null.ARRAY, Null.RESP3


@dataclass(frozen=True)
class Error:
    text: str


@dataclass(frozen=True)
class Double:
    text: str


@dataclass(frozen=True)
class BigNumber:
    text: str


@dataclass(frozen=True)
class Boolean:
    value: bool


@dataclass(frozen=True)
class Verbatim:
    data: bytes


@dataclass
class Map:
    """Keys and values alternate in `items`, in wire order."""
    items: list


@dataclass
class Set:
    items: list


@dataclass
class Push:
    items: list


class ErrorReply(Exception):
    """A command that was expected to work answered with an error."""


class Closed(ConnectionError):
    """The server closed the connection."""


def to_bytes(word):
    return word if isinstance(word, bytes) else str(word).encode()


def encode(*words):
    """One command as an array of bulk strings."""
    parts = [b"*%d\r\n" % len(words)]
    for word in map(to_bytes, words):
        parts.append(b"$%d\r\n%s\r\n" % (len(word), word))
    return b"".join(parts)


def fields(reply):
    """A RESP3 map, or RESP2's flat array for one, as a dict with text keys."""
    items = reply.items if isinstance(reply, Map) else reply
    return {name.decode(): value for name, value in zip(items[::2], items[1::2])}


def text(reply):
    """A bulk or verbatim string as text."""
    return (reply.data[4:] if isinstance(reply, Verbatim) else reply).decode()


def push(protocol, *items):
    """How a pub/sub event arrives in that protocol."""
    return Push(list(items)) if protocol == 3 else list(items)


class Client:
    """`address` is (host, port) or the path of a Unix socket.

    A small `receive_buffer` stops the kernel from hiding that a client does not read. `tls` is
    an ssl.SSLContext, and `tls_session` one to resume.
    """

    def __init__(self, address, protocol=2, receive_buffer=None, tls=None, tls_session=None):
        if isinstance(address, tuple):
            self.socket = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            address = str(address)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.settimeout(TIMEOUT_SECONDS)
        try:
            self.socket.connect(address)
            if tls:
                self.socket = tls.wrap_socket(self.socket, server_hostname="localhost",
                                              session=tls_session)
        except OSError:
            self.socket.close()
            raise
        self._input = bytearray()
        self.protocol = protocol
        if protocol == 3:
            self.call("HELLO", 3)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def half_close(self):
        socket.socket.shutdown(self.socket, socket.SHUT_WR)  # ssl's own would stop decrypting

    def send_raw(self, data):
        self.socket.sendall(data)

    def send(self, *words):
        self.send_raw(encode(*words))

    def call(self, *words):
        """Runs a command and returns its reply. An error reply raises ErrorReply."""
        self.send(*words)
        reply = self.read()
        if isinstance(reply, Error):
            raise ErrorReply(reply.text)
        return reply

    def error(self, *words):
        """Runs a command that must fail, and returns the text of its error."""
        self.send(*words)
        reply = self.read()
        assert isinstance(reply, Error), f"{words} answered {reply!r}"
        return reply.text

    def pipeline(self, commands):
        """Sends all the commands, then returns a reply for each, errors included."""
        frames = [encode(*words) for words in commands]
        self.send_raw(b"".join(frames))
        return [self.read() for _ in frames]

    def info(self, *sections):
        """INFO as a dict of text."""
        lines = text(self.call("INFO", *sections)).split("\r\n")
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def clients(self):
        """CLIENT LIST as one dict of text for each client."""
        lines = text(self.call("CLIENT", "LIST")).splitlines()
        return [dict(pair.split("=", 1) for pair in line.split()) for line in lines]

    def is_silent(self, seconds=0.1):
        """Whether nothing, not even a close, arrives for that long."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not self._input and not poller.poll(seconds * 1000)

    def read(self):
        """The next frame of any type. Raises Closed if there is none."""
        line = self.read_line()
        kind, rest = line[:1], line[1:]
        match kind:
            case b"$":
                return None if rest == b"-1" else self._read_bulk(int(rest))
            case b"*":
                return NULL_ARRAY if rest == b"-1" else self._read_items(int(rest))
            case b":":
                return int(rest)
            case b"+":
                return rest.decode("latin-1")
            case b"-":
                return Error(rest.decode("latin-1"))
            case b"_" if not rest:
                return NULL
            case b",":
                return Double(rest.decode())
            case b"(":
                return BigNumber(rest.decode())
            case b"#" if rest in (b"t", b"f"):
                return Boolean(rest == b"t")
            case b"=":
                return Verbatim(self._read_bulk(int(rest)))
            case b"%":
                return Map(self._read_items(2 * int(rest)))
            case b"~":
                return Set(self._read_items(int(rest)))
            case b">":
                return Push(self._read_items(int(rest)))
        raise AssertionError(f"not a RESP frame: {line[:100]!r}")

    def read_raw(self, size):
        while len(self._input) < size:
            self._fill()
        data = bytes(self._input[:size])
        del self._input[:size]
        return data

    def read_until_closed(self):
        """Every byte that arrives before the server closes the connection."""
        try:
            while True:
                self._fill()
        except Closed:
            return self.read_raw(len(self._input))

    def _fill(self):
        try:
            data = self.socket.recv(1 << 18)
        except ConnectionResetError as error:
            raise Closed("connection reset") from error
        if not data:
            raise Closed("connection closed")
        self._input += data

    def read_line(self, ending=b"\r\n"):
        while (end := self._input.find(ending)) < 0:
            self._fill()
        return self.read_raw(end + len(ending))[:end]

    def _read_bulk(self, size):
        data = self.read_raw(size)
        assert self.read_raw(2) == b"\r\n", "a bulk string is longer than it announced"
        return data

    def _read_items(self, count):
        return [self.read() for _ in range(count)]
