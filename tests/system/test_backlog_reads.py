"""Commands that read blocks which are on disk, or damaged there, or too many to hold."""
import re

import pytest

from support.resp import Error
from support.server import MIB
from support.wait import wait_until

SMALL_CACHE = ("--backlog-memory", "1mb", "--appendfsync", "no")
DAMAGE = re.compile(r"ERR stored data cannot be read: .*segment-\w+\.seg is damaged at offset \d+")
SIZE = 1000


def value(rng, number, size=SIZE):
    return b"%08d" % number + rng.randbytes(size - 8)


def fill(clients, rng, count, size=SIZE):
    """The list `l` and the stream `s` hold the same values. Value n has the id n+1."""
    values = [value(rng, number, size) for number in range(count)]
    for client in clients:
        for first in range(0, count, 500):
            batch = values[first:first + 500]
            client.call("RPUSH", "l", *batch)
            client.pipeline(("XADD", "s", first + i + 1, "f", v) for i, v in enumerate(batch))
    return values


def segments(server):
    return sorted(server.dir.glob("segment-*.seg"))


def bytes_read(server):
    with open(f"/proc/{server.process.pid}/io") as counters:
        return int(re.search(r"rchar: (\d+)", counters.read())[1])


def spill(server, client, rng):
    """Pushes what came before out of memory."""
    before = sum(path.stat().st_size for path in segments(server))
    for _ in range(24):
        client.call("RPUSH", "filler", rng.randbytes(MIB))
    wait_until(lambda: sum(path.stat().st_size for path in segments(server)) > before + 22 * MIB,
               "the filler is on disk")


def flip(path, offsets):
    with open(path, "r+b") as file:
        for offset in offsets:
            file.seek(offset)
            byte = file.read(1)[0]
            file.seek(offset)
            file.write(bytes([byte ^ 1]))


def damage(server, needle):
    """Flips a bit in each stored copy of `needle`."""
    for path in segments(server):
        flip(path, [found.start() for found in re.finditer(re.escape(needle), path.read_bytes())])


def random_command(rng, values):
    count = len(values)
    index, other = rng.randrange(count), rng.randrange(count)
    few = rng.choice([1, 2, 13, 14, 15, 40])
    end, near = rng.choice(["LEFT", "RIGHT"]), rng.choice(values[:400] + values[-400:])
    group = rng.choice(["g", "h"])
    ids = [rng.randrange(1, count + 1) for _ in range(3)]
    return rng.choice([
        ("LINDEX", "l", index), ("LRANGE", "l", index, index + few),
        ("LSET", "l", index, value(rng, index, rng.choice([10, 9000]))),
        ("LPOP", "l", few), ("RPOP", "l"), ("BLPOP", "none", "l", 0),
        ("LMPOP", 1, "l", end, "COUNT", few), ("LMOVE", "l", "l", end, "LEFT"),
        ("LTRIM", "l", few, -1), ("LTRIM", "l", 0, -few),
        ("LPOS", "l", near, "RANK", rng.choice([1, -1]), "MAXLEN", 500, "COUNT", 0),
        ("LINSERT", "l", "AFTER", near, "x"), ("LREM", "l", rng.choice([1, -1]), near),
        ("SORT", "l", "BY", "nosort", "LIMIT", index, few, rng.choice(["ASC", "DESC"])),
        ("XRANGE", "s", index, "+", "COUNT", few), ("XRANGE", "s", f"({index}", index + few),
        ("XREVRANGE", "s", index, other, "COUNT", few),
        ("XREAD", "COUNT", few, "STREAMS", "s", "s", index, rng.choice([other, "+"])),
        ("XGROUP", "SETID", "s", group, index),
        ("XREADGROUP", "GROUP", group, "c", "COUNT", few, "STREAMS", "s", ">"),
        ("XREADGROUP", "GROUP", group, "c", "COUNT", few, "STREAMS", "s", index),
        ("XCLAIM", "s", group, "d", 0, *ids, "FORCE"),
        ("XAUTOCLAIM", "s", group, "c", 0, index, "COUNT", few),
        ("XDEL", "s", *ids), ("XDEL", "s", *range(index, index + few)),
        ("XDEL", "s", *range(1, index // 8 + 2)),
        ("XTRIM", "s", "MINID", index // 8), ("XTRIM", "s", "MAXLEN", "~", count - index // 8),
        ("XADD", "s", "MINID", index // 8, f"{count}-*", "f", "v"),
        ("XSETID", "s", index), ("XINFO", "GROUPS", "s"), ("XINFO", "STREAM", "s"),
    ])


@pytest.mark.parametrize("damaged", [False, True], ids=["sound", "damaged"])
@pytest.mark.parametrize("nested", [False, True], ids=["alone", "in-multi"])
def test_commands_answer_as_if_all_were_in_memory_or_change_nothing(
        start_server, rng, damaged, nested):
    server = start_server(*SMALL_CACHE)
    client = server.connect()
    model = start_server("--appendonly", "no", "--save", "").connect()
    values = fill([client, model], rng, 12_000)
    for each in client, model:
        each.pipeline(("XGROUP", "CREATE", "s", group, 0) for group in "gh")
    spill(server, client, rng)
    if damaged:
        for path in segments(server):
            flip(path, range(100_000, path.stat().st_size, 70_001))

    refused = 0
    for _ in range(2500):
        command = random_command(rng, values)
        print(*(word for word in command[:8] if not isinstance(word, bytes)))
        if nested:
            [reply] = client.pipeline([("MULTI",), command, ("EXEC",)])[2]
        else:
            [reply] = client.pipeline([command])
        if isinstance(reply, Error) and DAMAGE.match(reply.text):
            refused += 1
        else:
            assert [reply] == model.pipeline([command])
    assert refused > 100 if damaged else refused == 0
    for command in ("LLEN", "l"), ("XLEN", "s"), ("XPENDING", "s", "g"), ("XPENDING", "s", "h"):
        assert client.call(*command) == model.call(*command)


@pytest.fixture
def cold(start_server, rng):
    server = start_server(*SMALL_CACHE, "--maxmemory-clients", "32mb")
    client = server.connect()
    values = fill([client], rng, 12_000)
    spill(server, client, rng)
    return server, client, values


def test_a_damaged_block_is_logged_once_and_can_be_trimmed_away(cold):
    server, client, values = cold
    damage(server, values[5000])
    for _ in range(3):
        assert DAMAGE.match(client.error("LINDEX", "l", 5000))
    assert DAMAGE.match(client.error("LPOS", "l", "absent"))
    assert "is damaged at offset" in client.error("EVAL", "return redis.call('LINDEX','l',5000)", 0)
    assert (server.stdout + server.stderr).count("is damaged at offset") == 1
    client.call("LTRIM", "l", 5100, -1)
    assert client.call("LPOP", "l") == values[5100]


def test_a_command_that_waits_is_counted_and_announced_once(cold):
    server, client, values = cold
    listener = server.connect()
    listener.call("SUBSCRIBE", "__keyevent@0__:keymiss")
    client.call("CONFIG", "SET", "notify-keyspace-events", "Em")
    client.call("CONFIG", "RESETSTAT")
    reply = client.call("XREAD", "COUNT", 50, "STREAMS", "none", "s", 0, 5000)
    assert [entry[1][1] for entry in reply[0][1]] == values[5000:5050]
    stats = client.info("stats", "commandstats")
    assert (stats["keyspace_hits"], stats["keyspace_misses"]) == ("1", "1")
    assert stats["cmdstat_xread"].startswith("calls=1,")
    assert listener.read()[2] == b"none" and listener.is_silent()


def test_pipelined_commands_keep_their_order_while_they_wait(cold, rng):
    _, client, values = cold
    indexes = rng.sample(range(len(values)), 300)
    assert client.pipeline(("LINDEX", "l", i) for i in indexes) == [values[i] for i in indexes]


def test_a_woken_waiter_reads_from_disk(cold):
    server, client, values = cold
    waiter = server.connect()
    waiter.send("BLPOP", "jobs", 0)
    wait_until(lambda: client.info("clients")["blocked_clients"] == "1", "it blocks")
    client.call("RENAME", "l", "jobs")
    assert waiter.read() == [b"jobs", values[0]]


@pytest.mark.parametrize("command", [
    "LRANGE l 0 -1", "LPOP l 12000", "XRANGE s - +", "XREVRANGE s + -", "SORT l ALPHA",
    "XREAD COUNT 12000 STREAMS s 0", "XINFO STREAM s FULL COUNT 0", "COPY l new", "COPY s new",
])
def test_what_would_not_fit_in_memory_is_refused(cold, command):
    _, client, values = cold
    message = client.error(*command.split())
    assert f"more than {8 * MIB} bytes" in message and "maxmemory-clients" in message
    assert client.pipeline([("LLEN", "l"), ("EXISTS", "new")]) == [len(values), 0]
    client.call("CONFIG", "SET", "maxmemory-clients", "256mb")
    assert client.call(*command.split())


def test_reads_without_count_come_in_batches_that_miss_nothing(cold):
    _, client, values = cold
    client.call("XGROUP", "CREATE", "s", "g", 0)
    in_group = ("XREADGROUP", "GROUP", "g", "c")
    for command, is_new in (("XREAD",), False), (in_group, True), (in_group, False):
        seen, last = [], 0
        while len(seen) < len(values):
            [[_, entries]] = client.call(*command, "STREAMS", "s", ">" if is_new else last)
            assert 0 < len(entries) * SIZE < 5 * MIB
            seen += [entry[1][1] for entry in entries]
            last = entries[-1][0]
        assert seen == values


def test_taking_a_little_from_each_of_many_lists_reads_little(start_server, rng):
    server = start_server("--backlog-memory", "8mb", "--appendfsync", "no")
    client = server.connect()
    for key in range(100):
        client.call("RPUSH", key, *(rng.randbytes(SIZE) for _ in range(400)))
    spill(server, client, rng)
    before = bytes_read(server)
    for key in range(100):
        client.call("LPOP", key)
        client.call("LRANGE", key, 200, 201)
    assert MIB < bytes_read(server) - before < 6 * MIB


def test_scans_and_scripts_pass_over_a_list_without_holding_it(start_server, rng):
    server = start_server(*SMALL_CACHE)
    client = server.connect()
    for _ in range(200):
        client.call("RPUSH", "l", *(rng.randbytes(8192) for _ in range(128)))
    client.call("RPUSH", "l", "last")
    peak_bytes = server.memory_bytes("VmHWM")
    assert client.call("LPOS", "l", "last") == 25_600
    assert client.call("LINSERT", "l", "BEFORE", "last", "x") == 25_602
    assert client.call("LREM", "l", 0, "x") == 1
    script = "for i = 0, 25599 do redis.call('LINDEX', 'l', i) end return 1"
    assert client.call("EVAL", script, 0) == 1
    server.assert_memory_below(peak_bytes + 32 * MIB)


def test_large_and_small_blocks_share_a_segment_whether_or_not_they_shrink(start_server, rng):
    server = start_server(*SMALL_CACHE)
    client = server.connect()
    sizes = [rng.choice([100, 9000, 65000, 65536, 300000]) for _ in range(200)]
    values = [rng.randbytes(size) if i % 50 > 45 else (rng.randbytes(20) * size)[:size]
              for i, size in enumerate(sizes)]
    client.call("RPUSH", "l", *values)
    client.call("SAVE")
    spill(server, client, rng)
    server.restart()
    assert server.connect().call("LRANGE", "l", 0, -1) == values


def test_blocks_that_recovery_reads_and_makes_share_backlog_memory(start_server):
    """Replaying each trim reads the entry that has become the first."""
    server = start_server(*SMALL_CACHE, "--backlog-memory", "32mb",
                          "--auto-aof-rewrite-percentage", 0)
    client, names = server.connect(), range(200)
    empty_bytes = server.memory_bytes("VmHWM")
    for name in names:
        client.pipeline(("XADD", name, "*", "f", "x" * size) for size in (1, 190_000, 1))
    client.call("SAVE")
    assert set(client.pipeline(("XTRIM", name, "MAXLEN", 2) for name in names)) == {1}
    for _ in range(120):
        client.call("RPUSH", "l", "x" * 190_000)
    server.crash_and_restart()
    server.assert_memory_below(empty_bytes + 45 * MIB)
    assert server.connect().call("LLEN", "l") == 120
