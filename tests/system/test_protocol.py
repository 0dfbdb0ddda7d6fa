"""RESP framing, as seen on the wire."""
import contextlib

import pytest

from support.resp import NULL, NULL_ARRAY, Error, Map, encode, fields
from support.server import MIB
from support.wait import wait_for_info

EVERY_BYTE = bytes(range(256))


def send_until_refused(client, data):
    with contextlib.suppress(ConnectionError):
        client.send_raw(data)


def test_ping_is_answered_after_a_half_close(client):
    client.send_raw(b"ping\n")
    client.half_close()
    assert client.read_until_closed() == b"+PONG\r\n"


def test_writes_and_large_replies_are_finished_after_a_half_close(server, client):
    value = b"v" * (8 * MIB)
    client.send_raw(encode("RPUSH", "k", value) + encode("LINDEX", "k", 0) + b"*2\r\n$4\r\nLP")
    client.half_close()
    assert client.read() == 1
    assert client.read() == value
    assert client.read_until_closed() == b""


@pytest.mark.parametrize("line, word", [
    (b"ECHO plain\r\n", b"plain"),
    (b"eChO bare-newline\n", b"bare-newline"),
    (b"  ECHO \t padded  \r\n", b"padded"),
    (b"\r\n\n   \r\nECHO after-blanks\r\n", b"after-blanks"),
    (b'ECHO "two words"\r\n', b"two words"),
    (b'ECHO ""\r\n', b""),
    (rb'ECHO "\x00\xfF\n\r\t\"\\"' b"\r\n", b'\x00\xff\n\r\t"\\'),
    (rb"ECHO 'it\'s \n raw'" b"\r\n", rb"it's \n raw"),
    ("ECHO grüße\r\n".encode(), "grüße".encode()),
    (b"*0\r\n*-1\r\nECHO after-empty-arrays\r\n", b"after-empty-arrays"),
])
def test_inline_command(client, line, word):
    client.send_raw(line)
    assert client.read() == word
    assert client.call("PING") == "PONG"


CONVERSATION = encode("RPUSH", b"k\r\n", b"", b"$3\r\n" * 3) + b'LPOP "k\\r\\n" 2\r\nPING\n'
ANSWERS = [2, [b"", b"$3\r\n" * 3], "PONG"]


def test_input_may_be_split_at_any_byte(server, client):
    other = server.connect()
    for split in range(1, len(CONVERSATION)):
        client.send_raw(CONVERSATION[:split])
        assert other.call("PING") == "PONG"  # by now the first part has been read on its own
        client.send_raw(CONVERSATION[split:])
        assert [client.read() for _ in ANSWERS] == ANSWERS, f"split at {split}"


def test_input_may_arrive_one_byte_at_a_time(server, client):
    other = server.connect()
    for byte in CONVERSATION:
        client.send_raw(bytes([byte]))
        assert other.call("ECHO", "overwrites any shared buffer") == b"overwrites any shared buffer"
    assert [client.read() for _ in ANSWERS] == ANSWERS


def test_pipelines_of_mixed_sizes_are_answered_in_order(server, rng):
    clients = [server.connect() for _ in range(3)]
    sizes = [0, 1, 100, 4095, 16384, 65535, 65537, 300_000]
    words = [[rng.randbytes(rng.choice(sizes)) for _ in range(60)] for _ in clients]
    unsent = [memoryview(b"".join(encode("ECHO", word) for word in own)) for own in words]
    while any(unsent):
        index, size = rng.randrange(len(clients)), rng.choice(sizes)
        clients[index].send_raw(unsent[index][:size])
        unsent[index] = unsent[index][size:]
    for client, own in zip(clients, words):
        assert [client.read() for _ in own] == own


def test_command_with_many_arguments(client):
    items = [b"%d" % number for number in range(100_000)]
    assert client.call("RPUSH", "k", *items) == len(items)
    assert client.call("LRANGE", "k", 0, -1) == items


@pytest.mark.parametrize("name", [b"", EVERY_BYTE, b"a\0b"], ids=["empty", "every-byte", "nul"])
def test_names_and_values_are_binary_safe(server, client, name):
    assert client.call("RPUSH", name, name) == 1
    assert client.call("EXISTS", "a") == 0
    assert client.call("LPOP", name) == name

    assert client.call("XADD", name, "1-1", name, name) == b"1-1"
    assert client.call("XGROUP", "CREATE", name, name, 0) == "OK"
    assert client.call("XREADGROUP", "GROUP", name, name, "STREAMS", name, ">") == [
        [name, [[b"1-1", [name, name]]]]]

    subscriber = server.connect()
    assert subscriber.call("SUBSCRIBE", name) == [b"subscribe", name, 1]
    assert client.call("PUBLISH", name, name) == 1
    assert subscriber.read() == [b"message", name, name]


BROKEN_FRAMES = {
    "count-not-a-number": (b"*x\r\n", "invalid multibulk length"),
    "count-too-large": (b"*3000000000\r\n", "invalid multibulk length"),
    "count-overflows": (b"*18446744073709551617\r\n", "invalid multibulk length"),
    "not-a-bulk": (b"*1\r\n:1\r\n", "expected '$', got ':'"),
    "length-not-a-number": (b"*1\r\n$x\r\n", "invalid bulk length"),
    "length-empty": (b"*1\r\n$\r\n", "invalid bulk length"),
    "length-negative": (b"*1\r\n$-1\r\n", "invalid bulk length"),
    "length-too-large": (b"*1\r\n$536870913\r\n", "invalid bulk length, past proto-max-bulk-len"),
    "bulk-too-long": (b"*1\r\n$2\r\nPING\r\n", "a bulk string is longer than its stated length"),
    "open-quote": (b'ECHO "a\r\n', "unbalanced quotes in request"),
    "text-after-quote": (b'ECHO "a"b\r\n', "unbalanced quotes in request"),
    "endless-inline": (b"a" * 200_000, "too big inline request"),
    "endless-count": (b"*" + b"1" * 200_000, "too big mbulk count string"),
    "endless-length": (b"*1\r\n$" + b"1" * 200_000, "too big bulk count string"),
}


@pytest.mark.parametrize("name", BROKEN_FRAMES)
def test_broken_frame_gets_an_error_and_a_close(server, client, name):
    frame, reason = BROKEN_FRAMES[name]
    offender = server.connect()
    after = b"" if name.startswith("endless") else encode("RPUSH", "k", "after")
    send_until_refused(offender, encode("RPUSH", "k", "before") + frame + after)
    assert offender.read() == 1
    assert offender.read() == Error(f"ERR Protocol error: {reason}")
    assert offender.read_until_closed() == b""
    assert client.call("LRANGE", "k", 0, -1) == [b"before"]


def test_garbled_input_never_disturbs_another_client(server, client, rng):
    for _ in range(300):
        data = bytearray(encode("ECHO", "hello") + b'ECHO "a b"\r\n' + encode("LLEN", "k"))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            data[at:at + rng.randint(0, 3)] = rng.choices(b"*$-019\r\n\0\"' \xff", k=2)
        with server.connect() as offender:
            offender.send_raw(data)
            with contextlib.suppress(OSError):
                offender.half_close()
            offender.read_until_closed()
        assert client.call("PING") == "PONG"
    wait_for_info(client, "connected_clients", 1)


@pytest.mark.parametrize("announcement", [
    b"*3\r\n$5\r\nRPUSH\r\n$1\r\nk\r\n$500000000\r\nab", b"*500000000\r\n$5\r\nRPUSH\r\n",
], ids=["bulk", "arguments"])
def test_memory_follows_the_bytes_received_not_those_announced(server, client, announcement):
    resident, mapped = server.memory_bytes(), server.memory_bytes("VmSize")
    announcers = [server.connect() for _ in range(500)]
    for announcer in announcers:
        announcer.send_raw(b"PING\r\n" + announcement)
    assert [announcer.read() for announcer in announcers] == ["PONG"] * 500
    assert client.info()["connected_clients"] == "501"
    server.assert_memory_below(resident + 32 * MIB)
    server.assert_memory_below(mapped + 400 * MIB, "VmSize")


@pytest.mark.parametrize("method", [b"POST", b"post", b"PUT"])
def test_http_request_is_closed_and_its_body_does_not_run(server, client, method):
    browser = server.connect()
    browser.send_raw(method + b" / HTTP/1.1\r\nHost: localhost\r\n\r\nRPUSH k v\r\n")
    assert b":1" not in browser.read_until_closed()
    assert client.call("EXISTS", "k") == 0


def test_error_leaves_the_connection_usable(client):
    assert client.error("NOSUCH", "a").startswith("ERR unknown command 'NOSUCH'")
    assert client.error("LLEN") == "ERR wrong number of arguments for 'llen' command"
    assert client.error("CLIENT", "NOSUCH").startswith("ERR unknown subcommand 'NOSUCH'")
    assert client.error("HELLO", 4).startswith("NOPROTO")
    assert client.call("PING") == "PONG"


def test_text_quoted_in_an_error_cannot_forge_a_reply(client):
    assert "+OK" in client.error("x\r\n+OK", "y\r\n+OK")
    assert "+OK" in client.error("XPENDING", "k\r\n+OK", "g")
    assert client.call("PING") == "PONG"


def test_hello_switches_the_wire_types(client):
    def nulls():
        return client.pipeline([("LPOP", "missing"), ("LPOP", "missing", 1)])

    assert nulls() == [None, NULL_ARRAY]
    greeting = client.call("HELLO", 3)
    assert isinstance(greeting, Map) and fields(greeting)["proto"] == 3
    assert nulls() == [NULL, NULL]
    assert client.call("RESET") == "RESET"
    assert nulls() == [None, NULL_ARRAY]


def test_nothing_runs_after_quit(server, client):
    leaver = server.connect()
    leaver.send_raw(b"RPUSH k a\r\nQUIT\r\nRPUSH k b\r\n")
    assert leaver.read_until_closed() == b":1\r\n+OK\r\n"
    assert client.call("LLEN", "k") == 1
