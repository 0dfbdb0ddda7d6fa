"""What real servers write, weir imports equal, key by key, and exports back equal."""
import time

import pytest

from peers.releases import PEERS, as_peer
from support.dataset import (DISPUTED_SIZE, assert_same, fill, read_all, read_key, run_all,
                             weir_refuses, weir_succeeds)
from support.resp import fields
from support.wait import wait_until

AOF = ["--appendonly", "yes", "--appendfsync", "no"]
FORMS = {
    "rdb": ["--maxmemory-policy", "allkeys-lru"],
    "rdb-plain": ["--rdbcompression", "no", "--rdbchecksum", "no",
                  "--maxmemory-policy", "allkeys-lfu"],
    "aof": AOF,
    "aof-preamble": AOF,
    "aof-rewritten": [*AOF, "--aof-use-rdb-preamble", "no"],
}


@pytest.fixture
def new_peer(new_server):
    return lambda name, *flags: as_peer(new_server(), name, *flags)


def connect_loaded(peer):
    client = peer.start().connect()
    wait_until(lambda: client.info("persistence")["loading"] == "0", "the data is loaded")
    return client


def rewrite(client):
    client.call("BGREWRITEAOF")
    wait_until(lambda: client.info("persistence")["aof_rewrite_in_progress"] == "0", "rewritten")


def imported(new_server, peer):
    peer.stop()
    weir = new_server()
    weir_succeeds("import", peer.dir, "--dir", weir.dir)
    return weir.start()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", PEERS)
def test_there_and_back(new_server, new_peer, rng, name, form):
    is_recent = name != "redis-6.2"
    peer = new_peer(name, *FORMS[form], *["--aof-timestamp-enabled", "yes"] * is_recent)
    client = connect_loaded(peer)
    fill(client, rng)
    if form.startswith("aof-"):
        rewrite(client)
    run_all(client, [
        "MULTI", "RPOPLPUSH list:long moved", "SPOP set:long 5", "EXEC", "SET lease a EX 9000",
        "INCRBYFLOAT float 1.1", "PFCOUNT hll:dense", "XADD stream MAXLEN ~ 200 * a b",
        "XREADGROUP GROUP late cat STREAMS stream >", "XDEL stream:holes 1-1",
        ("EVAL", "return redis.call('incr', KEYS[1])", 1, "scripted"), "SWAPDB 15 3",
        "SORT list:int16 STORE sorted",
        ("RESTORE", "copy", 9000000, client.call("DUMP", "hash:small")),
    ])
    if form.startswith("rdb"):
        client.call("SAVE")
    elif name == "redis-7.0":  # which leaves a group's entries-read out of its file
        peer.stop()
        client = connect_loaded(peer)
    expected = read_all(client, is_recent)

    weir = imported(new_server, peer)
    assert_same(read_all(weir.connect(), is_recent), expected)
    weir.stop()
    back = new_peer(name if is_recent else "redis-7.0", "--sanitize-dump-payload", "yes")
    weir_succeeds("export", weir.dir, back.dir / "dump.rdb")
    assert_same(read_all(connect_loaded(back), is_recent), expected)


@pytest.mark.parametrize("name", PEERS)
def test_dump_and_restore_both_ways(client, new_peer, rng, name):
    is_recent = name != "redis-6.2"
    peer = connect_loaded(new_peer(name, "--sanitize-dump-payload", "yes"))
    fill(peer, rng)
    for key in peer.call("KEYS", "*"):
        expected = read_key(peer, key, is_recent)
        client.call("RESTORE", key, 0, peer.call("DUMP", key))
        assert read_key(client, key, is_recent) == expected, key
        if is_recent:
            peer.call("RESTORE", key, 0, client.call("DUMP", key), "REPLACE")
            assert read_key(peer, key) == expected, key


@pytest.mark.parametrize("name", ["redis-7.0", "redis-8.8", "valkey-9.1"])
def test_stream_fields_that_releases_pack_differently(new_server, new_peer, name):
    peer, back = new_peer(name), new_peer(name, "--sanitize-dump-payload", "yes")
    client = connect_loaded(peer)
    client.call("XADD", "s", "*", "a", "x" * DISPUTED_SIZE, "b", "y" * (2 ** 21 - 6))
    client.call("SAVE")
    expected = read_all(client)
    weir = imported(new_server, peer)
    payload = weir.connect().call("DUMP", "s")
    weir.stop()
    assert "--listpacks" in weir_refuses("export", weir.dir, back.dir / "dump.rdb")
    weir_succeeds("export", weir.dir, back.dir / "dump.rdb",
                  "--listpacks", "old" if name == "redis-7.0" else "new")
    client = connect_loaded(back)
    assert_same(read_all(client), expected)
    if name == "redis-8.8":
        client.call("RESTORE", "s", 0, payload, "REPLACE")
        assert_same(read_all(client), expected)
    else:
        assert "version" in client.error("RESTORE", "s", 0, payload, "REPLACE")


def test_restore_answers_as_redis_does(client, new_peer):
    peer = connect_loaded(new_peer("redis-8.8"))
    client.call("SET", "k", "v")
    payload = client.call("DUMP", "k")
    commands = [("SET", "k", "v"), ("DUMP", "none")] + [
        command for key in ("k", "new") for ttl in (0, -1, "x", 5000)
        for data in (payload, payload[1:], b"")
        for options in ("", "REPLACE", "REPLACE ABSTTL", "IDLETIME -1", "IDLETIME x", "FREQ 256",
                        "FREQ", "FREQ 1 IDLETIME 1", "REPLACE IDLETIME 9")
        for command in (("RESTORE", key, ttl, data, *options.split()), ("EXISTS", key))]
    assert client.pipeline(commands) == peer.pipeline(commands)


NEWER_COMMANDS = {
    "redis-8.8": ["SET k a IFNE b", "MSETEX 2 a 1 b 2 NX EX 9000", "DELEX a IFEQ 1", "INCREX n",
                  "XADD s 1-1 a b", "XCFGSET s IDMP-DURATION 7"],
    "valkey-9.1": ["MSETEX 2 a 1 b 2 NX EX 9000", "DELIFEQ a 1"],
}


@pytest.mark.parametrize("name", NEWER_COMMANDS)
def test_newer_commands_in_the_append_only_file(new_server, new_peer, name):
    peer = new_peer(name, *AOF)
    client = connect_loaded(peer)
    run_all(client, NEWER_COMMANDS[name] + [
        "SET k v", "SET k ifeq IFEQ v GET PX 9000000", "HSETEX h FNX FIELDS 2 a 1 b 2",
        "HGETDEL h FIELDS 1 a", "GEOADD places 13.3 38.1 home"])
    expected = read_all(client)
    assert_same(read_all(imported(new_server, peer).connect()), expected)


def test_stream_removals_that_mind_groups(new_server, new_peer, rng):
    peer = new_peer("redis-8.8", *AOF)
    client = connect_loaded(peer)
    for key in range(40):
        commands = [f"XGROUP CREATE {key} {group} 0 MKSTREAM" for group in "gh"[:1 + key % 2]]
        for step in range(1, 60):
            ids = [f"{rng.randint(max(1, step - 15), step)}-0" for _ in range(3)]
            mode, group = rng.choice(["KEEPREF", "DELREF", "ACKED"]), rng.choice("gh"[:1 + key % 2])
            limit = rng.choice(["MAXLEN 12", "MAXLEN ~ 9", f"MINID {max(1, step - 14)}"])
            commands += [f"XADD {key} {step}-0 a b", rng.choice([
                f"XADD {key} {mode} {limit} {step}-1 a b", f"XTRIM {key} {limit} {mode}",
                f"XDELEX {key} {mode} IDS 3 {' '.join(ids)}",
                f"XACKDEL {key} {group} {mode} IDS 3 {' '.join(ids)}",
                f"XACK {key} {group} {' '.join(ids)}",
                *[f"XREADGROUP GROUP {group} c COUNT 4 STREAMS {key} >"] * 2])]
        run_all(client, commands)
    # Redis leaves some of what they do to pending entries out of its file.
    peer.stop()
    client = connect_loaded(peer)
    expected = read_all(client)
    assert_same(read_all(imported(new_server, peer).connect()), expected)


@pytest.mark.parametrize("name", PEERS)
def test_keys_do_not_expire_during_the_replay(new_server, new_peer, name):
    peer = new_peer(name, *AOF)
    run_all(connect_loaded(peer), [
        "MULTI", "SET kept 1 PX 200", "INCR kept", "PERSIST kept", "RPUSH gone a",
        "PEXPIRE gone 200", "RPUSH gone b", "XADD s 1-1 a b", "PEXPIRE s 200",
        "XGROUP CREATE s g 0", "PEXPIRE s 9000000", "EXEC"])
    peer.stop()
    time.sleep(0.2)
    weir = new_server()
    weir_succeeds("import", peer.dir, "--dir", weir.dir)
    client = weir.start().connect()
    assert sorted(client.call("KEYS", "*")) == [b"kept", b"s"]
    assert client.call("GET", "kept") == b"2"


@pytest.mark.parametrize("name", ["redis-8.8", "valkey-9.1"])
def test_hashes_whose_fields_no_longer_expire(new_server, new_peer, name):
    peer = new_peer(name)
    client = connect_loaded(peer)
    for key, value in ("packed", "v"), ("table", "v" * 100):
        run_all(client, [f"HSET {key} a {value} b 2", f"HEXPIRE {key} 9000 FIELDS 1 a",
                         f"HPERSIST {key} FIELDS 1 a"])
    client.call("SAVE")
    expected = read_all(client)
    assert_same(read_all(imported(new_server, peer).connect()), expected)


@pytest.mark.parametrize("source", ["dump.rdb", "appendonlydir"])
def test_released_entries_go_there_and_back(new_server, new_peer, source):
    peer, weir, back = new_peer("redis-8.8", *AOF), new_server(), new_peer("redis-7.0")
    run_all(connect_loaded(peer), [
        *(f"XADD s {n} a b" for n in (1, 2, 3)), "XGROUP CREATE s g 0",
        "XREADGROUP GROUP g weir-released STREAMS s >", "XNACK s g FATAL IDS 1 3",
        "XNACK s g FAIL IDS 1 1", "SAVE"])
    peer.stop()
    weir_succeeds("import", peer.dir / source, "--dir", weir.dir)
    client = weir.start().connect()
    client.call("RESTORE", "restored", 0, client.call("DUMP", "s"))
    for key in ("s", "restored"):
        first, held, last = client.call("XPENDING", key, "g", "-", "+", 9)
        assert [first, held[1], last] == [
            [b"1-0", b"", -1, 1], b"weir-released", [b"3-0", b"", -1, 2**63 - 1]]
    weir.stop()
    weir_succeeds("export", weir.dir, back.dir / "dump.rdb")
    claimed = connect_loaded(back).call("XAUTOCLAIM", "s", "g", "c", 3_600_000, 0, "JUSTID")
    assert claimed[1] == [b"1-0", b"3-0"]


PRODUCED = ["XADD s IDMP p 1 * a b", "XADD s IDMP p 2 * a b", "XADD s IDMP q 1 * a b",
            "XADD s IDMPAUTO p * a b c d", "XADD s IDMPAUTO q * long " + "x" * 3000]


def produce(client):
    run_all(client, ["XGROUP CREATE s g 0 MKSTREAM", "XCFGSET s IDMP-DURATION 900 IDMP-MAXSIZE 3",
                     "XADD s IDMP p displaced * a b"])
    ids = client.pipeline(command.split() for command in PRODUCED)
    run_all(client, ["XREADGROUP GROUP g c STREAMS s >",
                     ("XNACK", "s", "g", "FAIL", "IDS", 1, ids[0])])
    return ids


def assert_remembers(client, ids, added=6):
    info = fields(client.call("XINFO", "STREAM", "s", "FULL"))
    assert [info[name] for name in ("idmp-duration", "idmp-maxsize", "pids-tracked", "iids-tracked",
                                    "iids-added")] == [900, 3, 2, 5, added]
    assert fields(info["groups"][0])["nacked-count"] == 1
    assert client.pipeline(command.split() for command in PRODUCED) == ids


def assert_displaces_oldest(client, ids):
    client.call("XADD", "s", "IDMP", "p", "new", "*", "a", "b")
    assert client.call(*PRODUCED[1].split()) == ids[1]
    assert client.call(*PRODUCED[0].split()) not in ids


@pytest.mark.parametrize("form", ["rdb", "aof", "aof-preamble", "aof-rewritten"])
def test_producers_go_there_and_back(new_server, new_peer, form):
    peer, back = new_peer("redis-8.8", *FORMS[form]), new_peer("redis-8.8")
    client = connect_loaded(peer)
    ids = produce(client)
    if form.startswith("aof-"):
        rewrite(client)
    if form == "rdb":
        client.call("SAVE")
    added = 5 if form == "aof-rewritten" else 6  # that file has no counts
    weir = imported(new_server, peer)
    assert_remembers(weir.connect(), ids, added)
    weir.stop()
    weir_succeeds("export", weir.dir, back.dir / "dump.rdb")
    for client in connect_loaded(back), weir.start().connect():
        assert_remembers(client, ids, added)
        assert_displaces_oldest(client, ids)


@pytest.mark.parametrize("to_redis", [False, True])
def test_producers_are_dumped_and_restored(client, new_peer, to_redis):
    peer = connect_loaded(new_peer("redis-8.8", "--sanitize-dump-payload", "yes"))
    source, target = (client, peer) if to_redis else (peer, client)
    ids = produce(source)
    assert source.call(*PRODUCED[0].split()) == ids[0]
    source.call("XDEL", "s", ids[1])
    target.call("RESTORE", "s", 0, source.call("DUMP", "s"))
    assert fields(target.call("XINFO", "STREAM", "s"))["iids-duplicates"] == 1
    assert read_key(target, "s") == read_key(source, "s")
    assert_remembers(target, ids)
    assert_displaces_oldest(target, ids)


def test_older_releases_refuse_producers_until_they_are_forgotten(client, new_peer):
    peer = connect_loaded(new_peer("redis-7.0"))
    produce(client)
    assert "version" in peer.error("RESTORE", "s", 0, client.call("DUMP", "s"))
    client.call("XCFGSET", "s", "IDMP-DURATION", 100, "IDMP-MAXSIZE", 100)
    assert peer.call("RESTORE", "s", 0, client.call("DUMP", "s")) == "OK"


def test_an_id_that_expired_in_redis_is_no_duplicate_in_its_file(new_server, new_peer):
    peer = new_peer("redis-8.8", *AOF)
    client = connect_loaded(peer)
    run_all(client, ["XADD s 1 a b", "XIDMPRECORD s p 1 1-0"])
    wait_until(lambda: fields(client.call("XINFO", "STREAM", "s"))["iids-tracked"] == 0, "expired")
    added = client.call(*PRODUCED[0].split())
    client = imported(new_server, peer).connect()
    assert [client.call(*PRODUCED[0].split()), client.call("XLEN", "s")] == [added, 2]


@pytest.mark.parametrize("length", [0, 1, 3])
def test_groups_of_redis_6_get_an_estimate_of_what_they_have_read(client, new_peer, length):
    old, new = (connect_loaded(new_peer(name)) for name in ("redis-6.2", "redis-8.8"))
    run_all(old, [*(f"XADD s MAXLEN {length} {number} a b" for number in range(1, 6)),
                  *(f"XGROUP CREATE s {number} {number}" for number in range(7))])
    estimates = []
    for each in client, new:
        each.call("RESTORE", "s", 0, old.call("DUMP", "s"))
        estimates.append([fields(row)["entries-read"] for row in each.call("XINFO", "GROUPS", "s")])
    assert estimates[0] == estimates[1]


FIELD_DEADLINE = "HEXPIRE odd 9000 FIELDS 1 a"
LIBRARY = "#!lua name=lib\nredis.register_function('f', function() end)"
UNSUPPORTED = {
    "field-deadline": ("redis-8.8", ["HSET odd a 1", FIELD_DEADLINE], "fields that expire"),
    "table-deadline": ("redis-8.8", ["HSET odd a " + "v" * 99, FIELD_DEADLINE], "fields that"),
    "valkey-deadline": ("valkey-9.1", ["HSETEX odd EX 9000 FIELDS 1 a 1"], "fields that expire"),
    "array": ("redis-8.8", ["ARSET odd 0 x"], "does not support"),
    "vector-set": ("redis-8.8", ["VADD odd VALUES 2 1 1 e"], "does not support"),
    "function": ("redis-8.8", [("FUNCTION", "LOAD", LIBRARY)], "FUNCTION"),
}


@pytest.mark.parametrize("source", ["dump.rdb", "appendonlydir"])
@pytest.mark.parametrize("case", UNSUPPORTED)
def test_what_weir_cannot_hold_stops_the_import(new_peer, tmp_path, case, source):
    name, commands, cause = UNSUPPORTED[case]
    peer = new_peer(name, *AOF)
    run_all(connect_loaded(peer), ["SELECT 2", "SET fine 1", *commands, "SAVE"])
    peer.stop()
    message = weir_refuses("import", peer.dir / source, "--dir", tmp_path / "weir")
    assert cause in message
    assert case == "function" or 'key "odd" in database 2' in message
    assert not list((tmp_path / "weir").iterdir())
