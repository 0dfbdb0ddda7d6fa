"""What a comparison of replies cannot show about strings, bitmaps and HyperLogLogs."""
import pytest

from support.wait import wait_for_info, wait_until

MIB = 1 << 20


def logged_bytes(client, *words):
    before = int(client.info("persistence")["log_position"])
    client.call(*words)
    return int(client.info("persistence")["log_position"]) - before


def test_a_lock_keeps_its_deadline_across_a_crash(server, client):
    client.call("SET", "lock", "mine", "NX", "EX", 1000)
    client.call("SET", "lock", "still mine", "XX", "KEEPTTL")
    deadline = client.call("PEXPIRETIME", "lock")
    assert 990 < client.call("TTL", "lock") <= 1000
    server.crash_and_restart()
    assert server.connect().pipeline([("GET", "lock"), ("PEXPIRETIME", "lock")]) == [
        b"still mine", deadline]


@pytest.mark.parametrize("edit", [
    ("APPEND", "big", "x"), ("SETRANGE", "big", 5000, "x"), ("SETBIT", "big", 80 * MIB, 1),
    ("BITFIELD", "big", "INCRBY", "u8", 3, 1), ("PFADD", "sketch", "a", "b", "c"),
], ids=lambda edit: edit[0])
def test_a_small_edit_of_a_large_value_logs_little(client, edit):
    client.call("SET", "big", b"\0" * MIB)
    client.call("PFADD", "sketch", *range(3000))
    assert 0 < logged_bytes(client, *edit) < 100


@pytest.mark.parametrize("idle", [
    ("SETBIT", "k", 1, 1), ("BITFIELD", "k", "SET", "u8", 0, ord("a")), ("SETRANGE", "k", 9, ""),
    ("SET", "k", "b", "NX"), ("GETEX", "k", "PERSIST"), ("PFADD", "sketch", "a"),
    ("PFCOUNT", "sketch"), ("PFMERGE", "sketch", "absent"),
], ids=lambda idle: idle[0])
def test_a_command_that_changes_nothing_logs_nothing(client, idle):
    client.call("SET", "k", "a")
    client.call("PFADD", "sketch", "a")
    assert logged_bytes(client, *idle) == 0


@pytest.mark.parametrize("recipe", [
    ("BITOP", "NOT", "out", "big"), ("BITOP", "XOR", "big", "absent", "sketch", "big"),
    ("PFMERGE", "out", "absent", "sketch"),
], ids=lambda recipe: " ".join(recipe[:2]))
def test_a_large_result_is_logged_as_its_recipe(server, client, rng, recipe):
    client.call("SET", "big", rng.randbytes(MIB))
    client.call("PFADD", "sketch", *range(3000))
    assert 0 < logged_bytes(client, *recipe) < 100
    expected = client.call("MGET", "out", "big")
    assert server.crash_and_restart().connect().call("MGET", "out", "big") == expected


def test_a_result_is_right_though_a_checkpoint_read_its_source_later(server, client):
    size = 24 * MIB
    client.call("SETRANGE", "zeroes", size - 1, b"\0")
    client.call("BITOP", "NOT", "ones", "zeroes")
    client.call("DEL", "zeroes")
    client.pipeline([("BGSAVE",), ("BLPOP", "until it has begun", 0.001), ("MULTI",),
                     ("BITOP", "NOT", "out", "ones"), ("SETRANGE", "ones", size - 1, b"\0"),
                     ("EXEC",)])
    wait_for_info(client, "rdb_saves", 1)
    assert server.crash_and_restart().connect().pipeline([
        ("STRLEN", "out"), ("BITCOUNT", "out"), ("BITCOUNT", "ones")]) == [size, 0, 8 * size - 8]


def test_recipes_bring_a_checkpoint_nearer(start_server):
    client = start_server("--auto-aof-rewrite-min-size", "4mb").connect()
    client.call("SET", "big", b"x" * MIB)
    client.pipeline([("BITOP", "NOT", "out", "big")] * 20)
    wait_until(lambda: client.info("persistence")["rdb_saves"] != "0", "a checkpoint")


def test_a_count_comes_from_the_registers_not_the_header(client):
    client.call("PFADD", "sketch", "a", "b", "c")
    client.call("SETRANGE", "sketch", 8, (1000).to_bytes(8, "little"))
    assert client.call("PFCOUNT", "sketch") == 3
    client.call("PFADD", "sketch", "d")
    assert client.call("PFCOUNT", "sketch") == 4
    assert client.call("GETBIT", "sketch", 15 * 8) == 1, "Redis would believe the header"


def test_adding_to_a_corrupt_sketch_changes_nothing(client):
    half_covered = b"HYLL\1" + bytes(11) + b"\x5f\xff"
    client.call("SET", "sketch", half_covered)
    assert client.error("PFADD", "sketch", *range(100)).startswith("INVALIDOBJ")
    assert client.call("GET", "sketch") == half_covered


def test_the_sparse_limit_is_a_setting(client):
    client.call("PFADD", "sketch", *range(100))
    assert client.call("STRLEN", "sketch") < 400
    client.call("CONFIG", "SET", "hll-sparse-max-bytes", 100)
    client.call("PFADD", "sketch", "one more")
    assert client.call("STRLEN", "sketch") == 12304


def test_making_a_sketch_dense_keeps_its_registers(server, client):
    client.call("PFADD", "sketch", "a", "b", "c")
    registers = client.call("PFDEBUG", "GETREG", "sketch")
    assert len(registers) - registers.count(0) == 3
    assert client.call("PFDEBUG", "ENCODING", "sketch") == "sparse"
    assert client.pipeline([("PFDEBUG", "TODENSE", "sketch")] * 2) == [1, 0]
    server.crash_and_restart()
    assert server.connect().pipeline([
        ("PFDEBUG", "ENCODING", "sketch"), ("PFDEBUG", "GETREG", "sketch"), ("PFSELFTEST",),
    ]) == ["dense", registers, "OK"]


def test_limits_refuse_before_anything_is_stored(client):
    client.call("MSET", "long", b"a" * (MIB + 1), "medium", b"a" * 12_000)
    assert "limit is 1 MiB" in client.error("LCS", "long", "absent")
    assert "proto-max-bulk-len" in client.error("LCS", "medium", "medium")
    client.call("CONFIG", "SET", "proto-max-bulk-len", "1mb")
    assert "maximum allowed size" in client.error("SETRANGE", "k", MIB, "x")
    assert "out of range" in client.error("SETBIT", "k", 8 * MIB, 1)
    assert "out of range" in client.error("BITFIELD", "k", "SET", "u8", 8 * MIB - 1, 1)
    assert "out of range" in client.error("BITFIELD", "k", "SET", "u8", f"#{2**61}", 1)
    assert client.call("EXISTS", "k") == 0


def test_the_lowest_integer_saturates_downwards(client):
    assert client.call("BITFIELD", "k", "OVERFLOW", "SAT", "SET", "i8", 0, -2**63,
                       "GET", "i8", 0) == [0, -128]
