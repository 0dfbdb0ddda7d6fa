"""Each limit lets through what is just within it, and refuses the rest by name, cheaply."""
import contextlib
import os

import pytest

from support.http import Http
from support.resp import Error
from support.server import MIB
from support.tokens import SECRET, token
from support.tools import weir
from support.websocket import TEXT, WebSocket, frame, http_request, read_head

KIB = 1 << 10
HOUR_MS = 3_600_000
SMALL = ("--maxmemory", "32mb", "--maxmemory-clients", "16mb", "--appendfsync", "no")


def errors(replies):
    """Those inside a transaction's reply too."""
    return [text for each in replies for text in
            ([each.text] if isinstance(each, Error) else errors(each) if isinstance(each, list)
             else [])]


def bytes_read():
    """By this process, and the children that it has waited for."""
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


def script(text, *arguments):
    return ("EVAL", text, 0, *arguments)


def repeated(count, call):
    return [script(f"local v = ('v'):rep(2^20) for i = 1, {count} do redis.call({call}) end")]


def nested(depth, use):
    return script(f"local t = 1 for i = 1, {depth} do t = {{t}} end return {use}")


# The commands for a size, the largest size that works, and what the refusal of the next says.
BOUNDARIES = {
    "glob": (lambda n: ("KEYS", "a" * n), KIB, "limit of 1024 bytes"),
    "scan-glob": (lambda n: ("SCAN", 0, "MATCH", "a" * n), KIB, "limit of 1024 bytes"),
    "pattern": (lambda n: ("PSUBSCRIBE", "a" * n), KIB, "limit of 1024 bytes"),
    "subscribe": (lambda n: ("SUBSCRIBE", "a" * n), 64 * KIB, "limit of 65536 bytes"),
    "publish": (lambda n: ("SPUBLISH", "a" * n, ""), 64 * KIB, "limit of 65536 bytes"),
    "delayed-publish": (lambda n: ("WEIR.DELAY", "IN", HOUR_MS, "PUBLISH", "a" * n, ""), 64 * KIB,
                        "limit of 65536 bytes"),
    "due": (lambda n: ("WEIR.DELAY", "AT", n, "LPUSH", "q", ""), 253402300799999, "year 10000"),
    "user-name": (lambda n: ("ACL", "SETUSER", "a" * n), 256, "256"),
    "rule": (lambda n: ("ACL", "SETUSER", "u", "~" + "a" * (n - 1)), KIB, "1024"),
    "rules": (lambda n: ("ACL", "SETUSER", "u", *["on"] * n), 4096, "4096 rules"),
    "password-bits": (lambda n: ("ACL", "GENPASS", n), 4096, "4096"),
    "names-listed": (lambda n: ("WEIR.CHANNELS", "COUNT", n), 1000, "1000"),
    "bulk-setting": (lambda n: ("CONFIG", "SET", "proto-max-bulk-len", n), 512 * MIB, "536870912"),
    "json-depth": (lambda n: nested(n, "#cjson.encode(t)"), 1000, "excessive nesting"),
    "json-decoded-depth": (lambda n: script("cjson.decode(ARGV[1])", "[" * n + "]" * n), 1000,
                           "too many nested"),
    "msgpack-depth": (lambda n: script("cmsgpack.unpack(ARGV[1])", b"\x91" * n + b"\1"), 32,
                      "32 deep"),
}


def test_the_largest_size_works_and_the_next_is_refused(server):
    for name, (command, most, named) in BOUNDARIES.items():
        assert not errors(server.connect().pipeline([command(most)])), name
        assert named in server.connect().error(*command(most + 1)), name


# The commands for a size, a size that works, one that would take far too much, and the limit.
AMPLIFIERS = {
    "setrange": (lambda n: [("SETRANGE", "k", n, "x")], MIB, 500 * MIB, "'maxmemory'"),
    "setbit": (lambda n: [("SETBIT", "k", 8 * n, 1)], MIB, 500 * MIB, "'maxmemory'"),
    "bitfield": (lambda n: [("BITFIELD", "k", "SET", "u8", f"#{n}", 1)], MIB, 500 * MIB,
                 "'maxmemory'"),
    "repeats": (lambda n: [("SADD", "s", 1), ("SRANDMEMBER", "s", -n)], 1000, 13_000_000,
                "maxmemory-clients"),
    "copy": (lambda n: [("SETRANGE", "k", n, "x"), ("COPY", "k", "copy", "REPLACE")], MIB, 20 * MIB,
             "'maxmemory'"),
    "held-entries": (lambda n: [
        ("DEL", "s"), ("XADD", "s", "*", "f", "v" * MIB),
        *[words for group in range(n) for words in (
            ("XGROUP", "CREATE", "s", group, 0), ("WEIR.POLICY", "s", group, "TIMEOUT", HOUR_MS),
            script("redis.call('XREADGROUP', 'GROUP', ARGV[1], 'c', 'STREAMS', 's', '>')", group))],
        ("XTRIM", "s", "MAXLEN", 0)], 4, 200, "'maxmemory'"),
    "script-keys": (lambda n: repeated(n, "'SET', i, v"), 4, 1000, "'maxmemory'"),
    "script-log": (lambda n: repeated(n, "'SET', 'k', v"), 4, 1000, "'maxmemory'"),
    "script-arguments": (lambda n: [script(
        f"local t, v = {{}}, ('v'):rep(2^20) for i = 1, {n} do t[i] = v end "
        "redis.call('RPUSH', 'q', unpack(t))")], 4, 1000, "'maxmemory'"),
    "transaction": (lambda n: [("SET", "k", "v" * MIB), ("MULTI",),
                               *[("COPY", "k", i, "REPLACE") for i in range(n)], ("EXEC",)],
                    4, 1000, "'maxmemory'"),
}


@pytest.mark.parametrize("name", AMPLIFIERS)
def test_a_small_request_cannot_take_all_the_memory(start_server, name):
    commands, modest, huge, named = AMPLIFIERS[name]
    server = start_server(*SMALL)
    client = server.connect()
    client.call("RPUSH", "jobs", "kept")
    assert not errors(client.pipeline(commands(modest)))
    assert named in errors(client.pipeline(commands(huge)))[0]
    server.assert_memory_below(150 * MIB)
    keys = client.call("DBSIZE")
    client = server.crash_and_restart().connect()
    assert (client.call("DBSIZE"), client.call("LPOP", "jobs")) == (keys, b"kept")


def test_at_maxmemory_workers_carry_on_but_names_cannot_pile_up(client):
    long, known = "n" * (KIB + 1), "k" * (KIB + 1)
    client.pipeline([("RPUSH", "q", *range(9)), ("SADD", "set", 1, 2), ("SET", "k", 1),
                     *[("XGROUP", "CREATE", "s", group, 0, "MKSTREAM") for group in ("g", "full")],
                     ("XGROUP", "CREATECONSUMER", "s", "g", known),
                     script("for i = 1, 10000 do "
                            "redis.call('XGROUP', 'CREATECONSUMER', 's', 'full', i) end"),
                     ("CONFIG", "SET", "maxmemory", 1)])
    for words in ["XREADGROUP GROUP g {} STREAMS s >", "XCLAIM s g {} 0 1-1",
                  "XAUTOCLAIM s g {} 0 0", "RPOPLPUSH q list{}", "SMOVE set set{} 1",
                  "RENAME k k{}", "WEIR.CONSUME s g {}",
                  f"WEIR.LEASE q {HOUR_MS} MAXDELIVER 1 DEADLETTER {{}}"]:
        assert client.error(*words.format(long).split()).startswith("OOM"), words
        client.call(*words.format("other").split())
    assert client.error("XREADGROUP", "GROUP", "full", "new", "STREAMS", "s", ">").startswith("OOM")
    for group, consumer in (("g", known), ("full", 1)):
        client.call("XREADGROUP", "GROUP", group, consumer, "STREAMS", "s", ">")


@pytest.mark.parametrize("setting", ["proto-max-bulk-len", "client-query-buffer-limit",
                                     "maxmemory-clients"])
def test_a_request_that_is_too_large_is_refused_at_its_header(start_server, setting):
    server = start_server(f"--{setting}", "2mb")
    client = server.connect()
    client.call("SET", "k", "v" * (2 * MIB - 128 * KIB))
    client.send("STRLEN", "k")
    client.send_raw(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n" % (2 * MIB + 1))
    assert client.read() == 2 * MIB - 128 * KIB
    assert setting in client.read().text
    assert client.read_until_closed() == b""


@pytest.mark.parametrize("command, most", [(lambda n: ("AUTH", "x" * n), 16 * KIB),
                                           (lambda n: ("DEL", *range(n - 1)), 10)],
                         ids=["bytes", "arguments"])
def test_a_stranger_may_send_little(start_server, command, most):
    stranger = start_server("--requirepass", "sesame").connect()
    assert "Protocol error" not in stranger.error(*command(most))
    with contextlib.suppress(ConnectionError):
        stranger.send(*command(most + 1))
    assert "Protocol error: unauthenticated" in stranger.read().text


def test_the_gateway_and_its_tokens_take_their_largest_sizes(start_server):
    server = start_server("--jwt-secret", SECRET, http=True)
    stream = {"stream": "s", "group": "g"}
    for operation, fields, most in [
            ("history", lambda n: {"stream": "s", "count": n}, 1000),
            ("consume", lambda n: {**stream, "credit": n}, 10_000),
            ("sub", lambda n: {"channel": "a" * n}, 64 * KIB),
            ("auth", lambda n: {"token": token(["a"] * n)}, 256),
            ("auth", lambda n: {"token": token(["a" * n])}, KIB)]:
        browser = WebSocket(server)
        browser.call("auth", token=token(["*"], ["*"]))
        assert str(most) in browser.reply(operation, **fields(most + 1))["error"]["message"]
        browser.call(operation, **fields(most))

    browser.send_raw(frame(TEXT, b'{"op":"ping"}'.ljust(MIB)))
    assert browser.read()["ok"] == "PONG"
    browser.send_raw(frame(TEXT, bytes(MIB + 1))[:64])
    assert browser.read().code == 1009

    spare = 16 * KIB - len(http_request("/healthz", {"Cookie": ""}))
    for size, status in ((spare, "200"), (16 * KIB, "431")):
        wire = Http(server).wire
        wire.send_raw(http_request("/healthz", {"Cookie": "x" * size}))
        assert read_head(wire).split()[1] == status


def test_an_import_refuses_a_string_that_is_too_large_without_reading_it(tmp_path):
    size, source = 512 * MIB + 1, tmp_path / "dump.rdb"
    source.write_bytes(b"REDIS0011\0\1k\x80" + size.to_bytes(4, "big"))
    os.truncate(source, 2 * size)
    before = bytes_read()
    assert "strings over 512 MiB" in weir("import", source, "--dir", tmp_path / "out", status=1)
    assert bytes_read() - before < 64 * MIB
