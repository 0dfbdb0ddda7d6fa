"""What slots hold arrives whole in another shard, while it is being written."""
import subprocess

from support import dataset
from support.resp import fields
from support.server import WEIR
from support.tools import SPILLING
from support.wait import meanwhile, wait_until

HOUR_MS = 3_600_000


def fill(client, rng):
    dataset.run_all(client, [
        *dataset.collections(rng), *dataset.streams(rng),
        *(("RPUSH", "backlog", rng.randbytes(2000)) for _ in range(600)),
        *(("LPUSH", "backlog", f"{number} " * 300) for number in range(600)),
        *(("XADD", "{s}", "IDMP", "maker", number, "*", "n", rng.randbytes(900))
          for number in range(900)),
        "XCFGSET {s} IDMP-DURATION 3600", "XADD {s} IDMP maker last * n 1",
        "XGROUP CREATE {s} g 0", f"WEIR.RETAIN {{s}} MAXAGE {HOUR_MS} MAXBYTES 1gb",
        f"WEIR.POLICY {{s}} g TIMEOUT {HOUR_MS} MAXDELIVER 3 DEADLETTER {{s}}:dead",
        "XREADGROUP GROUP g ann COUNT 5 STREAMS {s} >",
        f"WEIR.DELAY IN {HOUR_MS} ID later RPUSH jobs x", f"WEIR.DELAY IN {HOUR_MS} PUBLISH news x",
    ])


def read_everything(client):
    found = {key: (client.call("PEXPIRETIME", key), dataset.read_key(client, key))
             for key in client.call("KEYS", "*") if not key.startswith(b"{w}")}
    found[b"delayed"] = [client.call("WEIR.DELAYED", name) for name in ("jobs", "news")]
    return found


def read_settings(client):
    return client.call("WEIR.POLICY", "{s}", "g"), client.call("WEIR.RETAIN", "{s}")


def repeating(cluster, act):
    """Calls `act(client, number)` again and again. Yields the numbers that are done so far."""
    client = cluster.client()

    def step(done):
        act(client, len(done))
        done.append(len(done))

    return meanwhile(step, 5)


def write_number(client, number):
    assert client.call("RPUSH", "{w}list", number) == number + 1
    assert client.call("INCR", "{w}new") == 1
    client.call("RENAME", "{w}new", f"{{w}}{number}")


def assert_written(client, numbers):
    assert client.call("LRANGE", "{w}list", 0, -1) == [b"%d" % number for number in numbers]
    assert client.call("EXISTS", *(f"{{w}}{number}" for number in numbers)) == len(numbers)


def wait_until_empty(client):
    wait_until(lambda: client.info("keyspace") == {}
               and client.call("WEIR.SCHEDULES", 0, "COUNT", 1000) == [b"0", []],
               "the giver's copies are gone")


def test_everything_arrives_and_outlasts_a_restart(cluster, rng):
    made = cluster(2, 2, *SPILLING, balanced=False)
    giver, taker = made.shards
    before = giver.connect()
    fill(before, rng)
    expected, settings = read_everything(before), read_settings(before)
    last_id = before.call("XREVRANGE", "{s}", "+", "-", "COUNT", 1)[0][0]
    assert list(giver.leader().dir.glob("segment-*"))
    with repeating(made, write_number) as numbers:
        made.drain("a")

    def check(client):
        dataset.assert_same(read_everything(client), expected)
        assert_written(client, numbers)

    check(taker.connect())
    taker.wait_applied()
    follower = taker.followers()[0].connect()
    follower.call("READONLY")
    check(follower)
    wait_until_empty(before)
    wait_until_empty(giver.followers()[0].connect())

    for node in taker.nodes:
        node.kill()
    for node in taker.nodes:
        node.start()
    after = taker.wait_in_sync().connect()
    check(after)
    assert read_settings(after) == settings
    assert after.call("XADD", "{s}", "IDMP", "maker", "last", "*", "n", 1) == last_id


def test_leases_keep_their_time_and_their_ids(cluster):
    made = cluster(1)
    before = made.shards[0].connect()
    before.call("RPUSH", "jobs", "short", "long")
    lease, _ = before.call("WEIR.LEASE", "jobs", HOUR_MS)
    # Each shard's lease clock counts from its own start.
    wait_until(lambda: int(before.info()["uptime_in_seconds"]) >= 2, "the clocks will differ")
    made.add_shard()
    due_ms = fields(before.call("WEIR.LEASES", "jobs")[0])["due"]
    before.call("WEIR.LEASE", "jobs", 1000)
    made.drain("a")

    after = made.shards[1].connect()
    assert after.call("BRPOP", "jobs", 20) == [b"jobs", b"short"]
    [kept] = map(fields, after.call("WEIR.LEASES", "jobs"))
    assert abs(kept["due"] - due_ms) < 900
    assert after.call("WEIR.ACK", "jobs", lease) == 1
    assert after.call("LLEN", "jobs") == 0


def test_what_falls_due_during_moves_happens_once(cluster):
    made = cluster(2, balanced=False)
    listener = made.nodes[0].connect()
    listener.call("SUBSCRIBE", "{t}news")
    made.client().call("XGROUP", "CREATE", "{t}stream", "g", 0, "MKSTREAM")
    made.client().call("WEIR.POLICY", "{t}stream", "g", "TIMEOUT", 15, "MAXDELIVER", 1,
                       "DEADLETTER", "{t}letters")
    wait_until(lambda: made.nodes[1].connect().call("PUBLISH", "{t}news", "ready")
               or not listener.is_silent(), "the other shard knows of the subscriber")

    def schedule(client, number):
        client.call("WEIR.DELAY", "IN", number % 40, "RPUSH", "{t}fired", number)
        client.call("WEIR.DELAY", "IN", number % 40, "PUBLISH", "{t}news", number)
        client.call("SET", f"{{t}}brief{number}", 1, "PX", 1 + number % 40)
        client.call("RPUSH", "{t}jobs", number)
        client.call("WEIR.LEASE", "{t}jobs", 1 + number % 40, "MAXDELIVER", 1,
                    "DEADLETTER", "{t}dead")
        client.call("XADD", "{t}stream", "*", "n", number)
        client.call("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "{t}stream", ">")

    with repeating(made, schedule) as numbers:
        for name in "abab":
            made.drain(name)

    client = made.shards[0].connect()
    wait_until(lambda: client.call("WEIR.SCHEDULES", 0, "COUNT", 1000) == [b"0", []]
               and client.call("XPENDING", "{t}stream", "g")[0] == 0
               and client.call("DBSIZE") == 4, "all that was due is done, and has expired")
    for key in ("{t}fired", "{t}dead"):
        assert sorted(map(int, client.call("LRANGE", key, 0, -1))) == numbers, key
    letters = client.call("XRANGE", "{t}letters", "-", "+")
    assert sorted(int(fields(each)["n"]) for _, each in letters) == numbers
    for node in made.nodes:
        node.connect().call("PUBLISH", "{t}news", "end")
    heard = []
    while heard.count(b"end") < 2:
        heard.append(listener.read()[2])
    assert sorted(int(each) for each in heard if each.isdigit()) == numbers


def test_a_taker_without_room_changes_nothing_and_says_why(cluster, rng):
    made = cluster(2)
    giver, taker = (shard.connect() for shard in made.shards)
    tag, own = (made.key_in(shard) for shard in made.shards)
    values = {f"{{{tag}}}{number}": rng.randbytes(100_000) for number in range(200)}
    dataset.run_all(giver, [("SET", *item) for item in values.items()])
    taker.call("SET", own, "mine")
    taker.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru",
               "maxmemory", int(taker.info()["used_memory"]) + (8 << 20))
    ranges = made.ranges()

    with subprocess.Popen([WEIR, "cluster", "drain", "a", *made.cluster_flags],
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as draining:
        try:
            wait_until(lambda: "of its maxmemory"
                       in dataset.run_weir("cluster", "status", *made.cluster_flags).stdout,
                       "the status says why")
        finally:
            draining.kill()
    assert made.ranges() == ranges
    assert giver.call("MGET", *values) == list(values.values())
    assert taker.call("KEYS", "*") == [own.encode()]
    assert taker.info()["evicted_keys"] == "0"

    taker.call("CONFIG", "SET", "maxmemory", 0)
    wait_until(lambda: made.owner(tag) is made.shards[1], "the plan is carried out")
    assert made.client().call("MGET", *values) == list(values.values())


def test_a_shard_with_too_few_nodes_in_sync_takes_no_slots(cluster):
    made = cluster(2, balanced=False)
    giver, taker = (shard.connect() for shard in made.shards)
    giver.call("SET", "kept", "whole")
    taker.call("CONFIG", "SET", "min-insync", 2)
    dataset.run_weir("cluster", "drain", "a", "--timeout", "1", *made.cluster_flags)
    assert giver.call("GET", "kept") == b"whole"
    assert made.owner("kept") is made.shards[0]

    taker.call("CONFIG", "SET", "min-insync", 1)
    wait_until(lambda: made.owner("kept") is made.shards[1], "the plan is carried out")
    assert made.client().call("GET", "kept") == b"whole"


def test_a_single_nodes_data_becomes_a_cluster(cluster, start_server, rng):
    alone = start_server(*SPILLING)
    client = alone.connect()
    fill(client, rng)
    client.call("SAVE")
    # None of these could be carried to another shard from the log.
    dataset.run_all(client, ["RENAME backlog renamed", "BITOP NOT bits string:75", "SELECT 1",
                             "SET moved 1", "MOVE moved 0", "SELECT 0"])
    expected = read_everything(client)
    alone.stop()

    made = cluster(0)
    made.add_shard(*SPILLING, "--dir", alone.dir)
    made.add_shard()
    made.rebalance()
    shares = [shard.connect() for shard in made.shards]
    wait_until(lambda: sum(share.call("DBSIZE") for share in shares) == len(expected) - 1,
               "each key is in one shard")
    assert all(share.call("DBSIZE") > 20 for share in shares)
    made.drain("a")
    dataset.assert_same(read_everything(shares[1]), expected)
    wait_until_empty(shares[0])
