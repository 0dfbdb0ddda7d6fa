"""Data of every type and encoding, and a way to read all of it back for comparison."""
import subprocess

from support.resp import Error, fields
from support.server import SANITIZER_REPORT, WEIR

FAR_MS = 4102444800000
INTEGERS = [sign * (2 ** bits + step) for bits in (0, 3, 6, 7, 12, 15, 23, 31, 62)
            for step in (-1, 0, 1) for sign in (1, -1)] + [12, 13, 2 ** 63 - 1, -2 ** 63]
# Around each size at which a length, or a listpack item's trailer, gets longer.
SIZES = [0, 1, 63, 64, 125, 126, 253, 254, 4095, 4096, 16377, 16378, 16379, 16383, 16384, 70000]
DISPUTED_SIZE = 16378  # in a listpack, old and new releases cannot read each other's
SCORES = ["-inf", "-1e300", "-1.5", "0", "5e-324", "0.1", "3", "4096", "1e18", "inf"]


def run_weir(*arguments, wrapper=()):
    result = subprocess.run([str(word) for word in (*wrapper, WEIR, *arguments)],
                            capture_output=True, text=True, timeout=120)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def weir_succeeds(*arguments):
    result = run_weir(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def weir_refuses(*arguments):
    result = run_weir(*arguments)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run_all(client, commands):
    commands = [each.split() if isinstance(each, str) else each for each in commands]
    for command, reply in zip(commands, client.pipeline(commands)):
        assert not isinstance(reply, Error), (command[:6], reply)


def pairs(names, values):
    return [word for pair in zip(names, values) for word in pair]


def collections(rng):
    noise = [rng.randbytes(size) for size in SIZES]
    texts = ["007", "-0", "1.0", "", "x" * 500, b"\0\xff\r\n"]
    for number, value in enumerate(INTEGERS + texts + noise):
        yield "SET", f"string:{number}", value
    yield "SET", b"\xff\0 name", 1
    yield "SET", 1234, 1
    yield "PFADD", "hll:sparse", *range(20)
    yield "PFADD", "hll:dense", *range(9000)
    shapes = {"int16": range(-5, 50), "int32": [1, 2 ** 20], "int64": INTEGERS,
              "small": ["a", "", 7, -300], "large": texts + noise, "long": range(3000)}
    for shape, items in shapes.items():
        yield "RPUSH", f"list:{shape}", *items
        yield "SADD", f"set:{shape}", *items
        yield "HSET", f"hash:{shape}", *pairs(items, reversed(items))
        yield "ZADD", f"zset:{shape}", *pairs([rng.choice(SCORES) for _ in items], items)
    yield "PEXPIREAT", "list:small", FAR_MS
    yield "PEXPIREAT", "string:0", FAR_MS + 1


def streams(rng):
    for number in range(1, 350):
        names = ["a", "b"] if number % 7 else ["other", number, "a"]
        values = [rng.choice(INTEGERS + ["text"]) for _ in names]
        yield "XADD", "stream", f"{number * number}-{rng.choice([0, 9, 2 ** 63])}", *pairs(
            names, values)
    for number, size in enumerate(sorted(set(SIZES) - {DISPUTED_SIZE}), 1):
        yield "XADD", "stream:large", f"{number}-1", "f", rng.randbytes(size)
    yield from [
        "XTRIM stream MAXLEN 340", "XGROUP CREATE stream workers 0", "XGROUP CREATE stream late $",
        "XREADGROUP GROUP workers ann COUNT 120 STREAMS stream >",
        "XREADGROUP GROUP workers bob COUNT 30 STREAMS stream >",
        "XREADGROUP GROUP workers ann COUNT 5 STREAMS stream >",
        f"PEXPIREAT stream {FAR_MS}",
        "XADD stream:holes 1-1 a 1", "XADD stream:holes 2-0 a 2", "XADD stream:holes 3-0 b 3",
        f"XADD stream:holes {2 ** 64 - 1}-{2 ** 64 - 1} a 4", "XGROUP CREATE stream:holes g 0",
        "XREADGROUP GROUP g c COUNT 3 STREAMS stream:holes >", "XACK stream:holes g 2-0",
        "XDEL stream:holes 2-0", "XCLAIM stream:holes g d 0 3-0 RETRYCOUNT 70000",
        "XGROUP CREATECONSUMER stream:holes g idle", "XGROUP CREATE stream:new g $ MKSTREAM",
        "XADD stream:drained MAXLEN 0 5-5 a b",
    ]


def fill(client, rng):
    run_all(client, [*collections(rng), *streams(rng), "SELECT 15", "SET far away", "SELECT 0"])


def read_stream(client, key, counters):
    stream = fields(client.call("XINFO", "STREAM", key, "FULL", "COUNT", 0))
    names = ["entries", "last-generated-id"]
    names += ["max-deleted-entry-id", "entries-added"] if counters else []
    return [stream[name] for name in names], [
        (group["name"], group["last-delivered-id"], counters and group["entries-read"],
         group["pending"],
         [(each["name"], each["pending"]) for each in map(fields, group["consumers"])])
        for group in map(fields, stream["groups"])]


def read_key(client, key, counters=True):
    kind = client.call("TYPE", key)
    if kind == "stream":
        return kind, read_stream(client, key, counters)
    if kind == "hash":
        items = client.call("HGETALL", key)
        return kind, dict(zip(items[::2], items[1::2]))
    if kind == "zset":
        items = client.call("ZRANGE", key, 0, -1, "WITHSCORES")
        return kind, items[::2], [float(score) for score in items[1::2]]
    if kind == "set":
        return kind, sorted(client.call("SMEMBERS", key))
    if kind == "list":
        return kind, client.call("LRANGE", key, 0, -1)
    value = client.call("GET", key)
    # A HyperLogLog's header may or may not hold its last count.
    return kind, value[:8] + value[16:] if value and value.startswith(b"HYLL") else value


def read_all(client, since_redis_7=True):
    """Redis 6 has neither a stream's counters nor a way to ask for a deadline."""
    found = {}
    for database in reversed(range(16)):
        client.call("SELECT", database)
        for key in client.call("KEYS", "*"):
            deadline = (client.call("PEXPIRETIME", key) if since_redis_7
                        else client.call("PTTL", key) > 0)
            found[database, key] = deadline, read_key(client, key, since_redis_7)
    return found


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for key in expected:
        assert found[key] == expected[key], key
