"""A folder of each released format opens whole, and a newer format is refused."""
import shutil

import pytest

from fixtures import format_1, format_1_delivery
from support.resp import NULL_ARRAY, fields
from support.server import ROOT
from support.tools import contents, everything, weir


def crc32c(data):
    value = 0xFFFFFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value ^ 0xFFFFFFFF


@pytest.fixture
def old(new_server):
    server = new_server()
    shutil.copytree(ROOT / "tests/fixtures/format-1", server.dir)
    return server


def test_format_1_opens_whole(old, server, client):
    assert "is sound, and holds 25 keys" in weir("check", old.dir)
    for command in format_1.BEFORE_CHECKPOINT + [("SELECT", 0)] + format_1.AFTER_CHECKPOINT:
        client.call(*command)
    assert everything(old.start()) == everything(server)


@pytest.fixture(params=["saved", "logged"])
def delivery(request, new_server):
    """A client of a server on format-1-delivery, and the prefix of one half of its keys."""
    server = new_server()
    shutil.copytree(ROOT / "tests/fixtures/format-1-delivery", server.dir)
    assert "is sound" in weir("check", server.dir)
    return server.start().connect(), request.param


def test_a_stored_policy_carries_on(delivery):
    client, prefix = delivery
    events, dead, years_ms = f"{prefix}:events", f"{prefix}:dead", format_1_delivery.YEARS_MS
    assert fields(client.call("WEIR.POLICY", events, "g")).items() >= {
        "timeout": years_ms, "backoff-base": years_ms - 1, "backoff-max": years_ms, "maxdeliver": 3,
        "deadletter": dead.encode(), "waiting": 2, "held": 3, "dead-lettered": 2}.items()
    assert client.call("WEIR.POLICY", events, "plain") is None
    retention = fields(client.call("WEIR.RETAIN", events))
    assert (retention["maxage"], retention["maxbytes"]) == (5, 7)

    def read(consumer, id):
        reply = client.call("XREADGROUP", "GROUP", "g", consumer, "STREAMS", events, id)
        return reply if reply is NULL_ARRAY else [int(number) for _, [_, number] in reply[0][1]]

    assert read("first", 0) == [4]
    assert read("second", ">") == [1, 5, 6]
    assert client.call("WEIR.REDRIVE", dead) == 1
    assert [read("second", ">"), read("second", ">")] == [[2], NULL_ARRAY]


def test_stored_producers_carry_on(delivery):
    client, prefix = delivery
    assert [client.call("XADD", f"{prefix}:once", "IDMP", "producer", name, "*", "n", name)
            for name in "bcab"] == [b"%d-%d" % (format_1_delivery.YEAR_2200_MS, sequence)
                                    for sequence in (2, 3, 4, 5)]


def test_stored_delayed_messages_carry_on(delivery):
    client, prefix = delivery
    later, due_ms = f"{prefix}:later".encode(), format_1_delivery.YEAR_2200_MS
    messages = [fields(each) for each in client.call("WEIR.DELAYED", later)]
    assert [(each["id"], each["due"], each["command"], bool(each["error"]))
            for each in messages] == [
        (b"failed", 2, [b"XADD", later, b"*", b"n", b"1"], True),
        (b"push", due_ms + 1, [b"RPUSH", later, b"a", b"\0\xff"], False),
        (b"publish", due_ms + 2, [b"PUBLISH", later, b"news"], False)]
    assert client.call("LRANGE", later, 0, -1) == [b"ran"]


def test_stored_leases_carry_on(delivery):
    client, prefix = delivery
    jobs, failed = f"{prefix}:jobs", f"{prefix}:failed"
    [lease] = map(fields, client.call("WEIR.LEASES", jobs))
    assert client.call("WEIR.EXTEND", jobs, lease["id"], 0) == 1
    assert client.call("LRANGE", jobs, 0, -1) == [b"dropped too", b"waiting", b"returned"]
    id, _ = client.call("WEIR.LEASE", jobs, 60000, "MAXDELIVER", 2, "DEADLETTER", failed)
    assert client.call("WEIR.EXTEND", jobs, id, 0) == 1
    assert client.call("LRANGE", failed, 0, -1) == [b"returned"]


def test_stored_terms_are_read_and_shown(new_server):
    """format-1-terms is frozen: a term, a SET, a checkpoint that kept its log, a term, a SET."""
    server = new_server()
    shutil.copytree(ROOT / "tests/fixtures/format-1-terms", server.dir)
    assert "is sound, and holds 2 keys" in weir("check", server.dir)
    terms = [line.split() for line in weir("log", server.dir).splitlines() if " - term " in line]
    assert [epoch for *_, epoch, _ in terms] == ["1", "300"]
    assert all(position == start for position, *_, start in terms)
    assert server.start().connect().call("MGET", "saved", "logged") == [b"1", b"2"]


def test_a_stored_ledger_and_staged_keys_are_read_and_shown(new_server):
    """format-1-ledger is frozen. Lists of the slots of {a} (15495) and {c} (7365) were staged
    before and after a checkpoint, and only {a} adopted. Of {b} (3300), one key is purged."""
    server = new_server()
    shutil.copytree(ROOT / "tests/fixtures/format-1-ledger", server.dir)
    assert "is sound, and holds 3 keys" in weir("check", server.dir)
    lines = [line.split(" ", 1)[1] for line in weir("log", server.dir).splitlines()]
    assert {"0 - slots owned 0-4095", "0 - slots arrived 7365 15495", "0 - adopt 15495",
            'staged "{c}logged" create list', "0 - slots gone 3300",
            '0 "{b}old" purge 3300'} <= set(lines)
    client = server.start().connect()
    assert sorted(client.call("KEYS", "*")) == [b"{a}logged", b"{a}saved", b"{b}left"]
    assert client.call("LRANGE", "{a}saved", 0, -1) == [b"head", b"tail"]


def test_an_export_leaves_out_slots_that_are_not_the_shards(new_server, tmp_path):
    server = new_server()
    shutil.copytree(ROOT / "tests/fixtures/format-1-ledger", server.dir)
    assert "handed to this shard (1)" in weir("export", server.dir, tmp_path / "out.rdb")
    exported = (tmp_path / "out.rdb").read_bytes()
    assert b"{a}saved" in exported and b"{b}" not in exported and b"{c}" not in exported


@pytest.mark.parametrize("pattern, header_bytes",
                         [("checkpoint", 20), ("segment-*", 20), ("log-*", 36)])
def test_a_newer_version_is_refused_and_not_taken_for_damage(old, pattern, header_bytes):
    path = min(old.dir.glob(pattern))
    data = bytearray(path.read_bytes())
    data[8] = 2
    data[header_bytes:header_bytes + 4] = crc32c(data[:header_bytes]).to_bytes(4, "little")
    path.write_bytes(data)
    before = contents(old.dir)
    for message in old.start_fails(), weir("check", "--repair", old.dir, status=2):
        assert f"{path} has format version 2" in message and "run a newer weir" in message
        assert "damage" not in message and "weir check" not in message
    assert contents(old.dir) == before
