"""Which node serves a command, and what becomes of clients whose slot leaves.

The errors are those of Redis 8.8 in cluster mode.
"""
import base64
import json

from support.cluster import SLOT_COUNT, key_slot
from support.resp import NULL_ARRAY, Error, Push
from support.wait import block, wait_until

CROSS_SLOT = "CROSSSLOT Keys in request don't hash to the same slot"
NOT_LOCAL = "ERR Script attempted to access a non local key in a cluster node"
TWO_SLOTS = "ERR Script attempted to access keys that do not hash to the same slot"
SORT_DENIED = ("ERR {} option of SORT denied in Cluster mode when keys formed by the pattern may "
               "be in different slots.")


def moved(key, node):
    return f"MOVED {key_slot(key)} 127.0.0.1:{node.port}"


def answer(client, *words):
    return client.pipeline([words])[0]


def write_map(cluster, **owners):
    key, value = (base64.b64encode(each.encode()).decode() for each in (
        "/weir/test/slots", json.dumps({"owners": owners, "wanted": {}})))
    cluster.etcd.call("kv/put", key=key, value=value)


def test_commands_transactions_and_scripts_stay_in_one_served_slot(cluster):
    cluster = cluster(2)
    a, b = cluster.shards
    client = a.connect()
    here, also, there = cluster.key_in(a, "x"), cluster.key_in(a, "y"), cluster.key_in(b)
    tagged, elsewhere = f"{{{here}}}:", moved(there, b.leader())

    for words in (["GET", there], ["SPUBLISH", there, "m"], ["SSUBSCRIBE", there], ["WATCH", there],
                  ["XREAD", "STREAMS", there, 0], ["EVAL", "return 1", 1, there],
                  ["WEIR.DELAY", "IN", 1, "PUBLISH", there, "m"]):
        assert client.error(*words) == elsewhere
    for words in (["MGET", here, also], ["MSET", here, 1, there, 2], ["SSUBSCRIBE", here, also],
                  ["ZUNIONSTORE", here, 1, also], ["SORT", here, "STORE", also],
                  ["WEIR.POLICY", here, "g", "MAXDELIVER", 1, "DEADLETTER", also],
                  ["WEIR.LEASE", here, 9, "MAXDELIVER", 1, "DEADLETTER", also]):
        assert client.error(*words) == CROSS_SLOT
    assert client.call("SUNSUBSCRIBE", there) == [b"sunsubscribe", there.encode(), 0]

    for words, error in (
            (["SELECT", 1], "ERR SELECT is not allowed in cluster mode"),
            (["MOVE", here, 1], "ERR MOVE is not allowed in cluster mode"),
            (["SWAPDB", 0, 1], "ERR SWAPDB is not allowed in cluster mode"),
            (["COPY", here, tagged, "DB", 1], "ERR DB index is out of range"),
            (["SORT", here, "BY", "weight*"], SORT_DENIED.format("BY")),
            (["SORT", here, "GET", "*" + tagged], SORT_DENIED.format("GET")),
            (["EVAL", "#!lua flags=no-cluster\nreturn 1", 0],
             "ERR Can not run script on cluster, 'no-cluster' flag is set.")):
        assert client.error(*words) == error
    assert client.pipeline([["SELECT", 0], ["ASKING"], ["RPUSH", here, 1], ["SET", tagged + "1", 5],
                            ["SORT", here, "BY", tagged + "*", "GET", "#", "GET", tagged + "*"]]) \
        == ["OK", "OK", 1, "OK", [b"1", b"5"]]
    assert "'announce'" in client.error("CONFIG", "SET", "cluster-announce-ip", "192.0.2.1")

    assert client.pipeline([["MULTI"], ["DEL", here], ["DEL", there], ["EXEC"]])[2:] == [
        Error(elsewhere), Error("EXECABORT Transaction discarded because of previous errors.")]
    assert client.pipeline([["MULTI"], ["DEL", here], ["DEL", also], ["EXEC"], ["LLEN", here]]) == [
        "OK", "QUEUED", "QUEUED", Error(CROSS_SLOT), 1]

    count = "local n = 0 for _, k in ipairs(ARGV) do n = n + redis.call('exists', k) end return n"
    crossing = "#!lua flags=allow-cross-slot-keys\n" + count
    assert client.call("EVAL", count, 1, here, tagged + "1") == 1
    assert client.call("EVAL", count, 0, here, tagged + "1") == 2
    assert client.call("EVAL", crossing, 1, also, here) == 1
    assert client.call("EVAL", count, 1, also, here) == 1
    assert client.error("EVAL", "#!lua\n" + count, 1, also, here).startswith(TWO_SLOTS)
    assert client.error("EVAL", "#!lua\n" + count, 0, also, here).startswith(TWO_SLOTS)
    assert client.error("EVAL", crossing, 1, here, there).startswith(NOT_LOCAL)
    assert client.error("EVAL", "return redis.call('mget', 'a', 'b')", 0).startswith(
        "ERR Command 'mget' in script attempted to access keys that don't hash to the same slot")


def test_a_follower_serves_only_who_asks_and_lets_go_when_the_slot_leaves(cluster):
    cluster = cluster(2, 2, balanced=False)
    a, b = cluster.shards
    leader, follower = a.leader(), a.followers()[0]
    a.connect().call("XADD", "s", "1-1", "f", "v")
    a.wait_applied()
    client, to_leader = follower.connect(), moved("s", leader)
    assert client.error("XLEN", "s") == to_leader
    assert client.error("EVAL_RO", "return redis.call('xlen', 's')", 0).startswith(NOT_LOCAL)
    assert client.error("FLUSHALL").startswith("READONLY")
    client.call("READONLY")
    assert client.call("XLEN", "s") == 1
    assert client.pipeline([["MULTI"], ["XLEN", "s"], ["EXEC"]])[2] == [1]
    assert client.error("DEL", "s") == client.error("EVAL", "return 1", 1, "s") == to_leader
    client.call("READWRITE")
    assert client.error("XLEN", "s") == to_leader

    listener = follower.connect(3)
    assert listener.call("SSUBSCRIBE", "s") == Push([b"ssubscribe", b"s", 1])
    a.connect().call("SPUBLISH", "s", "hello")
    assert listener.read() == Push([b"smessage", b"s", b"hello"])
    reader = follower.connect(3)
    reader.call("READONLY")
    reader.call("WEIR.FOLLOW", "s")
    assert reader.read().items[0] == b"live"

    cluster.drain("a")
    assert listener.read() == Push([b"sunsubscribe", b"s", 0])
    kind, *_, reason = reader.read().items
    assert kind == b"ended" and reason.decode() in (moved("s", b.leader()), to_leader)


def test_clients_are_sent_after_a_slot_that_leaves(cluster):
    cluster = cluster(2, balanced=False)
    a, b = (shard.leader() for shard in cluster.shards)
    client = a.connect()
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    client.call("XADD", "s", "1-1", "f", "v")
    consumer = a.connect(3)
    consumer.call("WEIR.CONSUME", "s", "g")
    consumer.call("WEIR.TAKE", "s", "g", 5)
    waiters = [("{q}", block(a, "BRPOP", "{q}1", "{q}2", 0)), ("{q}", block(a, "BRPOP", "{q}2", 0)),
               ("s", block(a, "XREADGROUP", "GROUP", "g", "c", "BLOCK", 0, "STREAMS", "s", ">"))]
    listener, reader, queued, watcher = a.connect(), a.connect(3), a.connect(), a.connect()
    listener.pipeline([["SUBSCRIBE", "c"], ["SSUBSCRIBE", "c"]])
    reader.call("WEIR.FOLLOW", "s")
    assert reader.read().items[0] == b"live"
    queued.pipeline([["MULTI"], ["SET", "k", 1]])
    watcher.call("WATCH", "never-set")

    cluster.drain("a")
    for key, waiter in waiters:
        assert waiter.read() == Error(moved(key, b))
    assert listener.read() == [b"sunsubscribe", b"c", 0]
    assert client.call("PUBSUB", "NUMSUB", "c") == [b"c", 1]
    kind, *_, reason = reader.read().items
    assert (kind, reason.decode()) == (b"ended", moved("s", b))
    assert queued.error("EXEC") == moved("k", b)
    assert client.call("KEYS", "*") == [] and client.call("RANDOMKEY") is None

    heir = b.connect(3)
    heir.call("WEIR.CONSUME", "s", "g")
    assert "1-1" in repr(heir.call("WEIR.TAKE", "s", "g", 5))

    cluster.drain("b")
    assert watcher.pipeline([["MULTI"], ["PING"], ["EXEC"]])[2] is NULL_ARRAY


def test_a_job_that_a_stalled_worker_has_popped_moves_with_its_slot(cluster):
    cluster = cluster(2, balanced=False)
    a, b = (shard.leader() for shard in cluster.shards)
    job = b"j" * (16 << 20)
    client, worker = a.connect(), a.connect(receive_buffer=4096)
    client.call("RPUSH", "jobs", job)
    worker.send("BRPOP", "jobs", 0)
    wait_until(lambda: client.call("LLEN", "jobs") == 0, "the job is popped")
    cluster.drain("a")
    worker.close()
    assert b.connect().call("LRANGE", "jobs", 0, -1) == [job]


def test_nothing_touches_a_slot_whose_owner_is_in_doubt(cluster):
    cluster = cluster(2, balanced=False)
    a, b = (shard.leader() for shard in cluster.shards)
    client, other, everything = a.connect(), b.connect(), [[0, SLOT_COUNT - 1]]
    consumer = a.connect(3)
    consumer.call("WEIR.CONSUME", "s", "g")
    waiter = block(a, "BRPOP", "jobs", 0)
    client.pipeline([["MULTI"], ["WEIR.DELAY", "IN", 0, "RPUSH", "due", "m"],
                     ["CLIENT", "PAUSE", 60000, "WRITE"], ["EXEC"]])

    other.call("CLIENT", "PAUSE", 60000, "WRITE")  # so that it cannot take the slots
    write_map(cluster, b=everything)
    assert waiter.read() == Error(moved("jobs", b))
    client.call("CLIENT", "UNPAUSE")
    consumer.close()
    position = client.info()["log_position"]
    wait_until(lambda: answer(other, "GET", "k").text.startswith("TRYAGAIN"), "b gives up waiting")
    assert other.error("FLUSHALL").startswith("TRYAGAIN")
    assert client.call("KEYS", "*") == [b"s"]
    assert client.info()["log_position"] == position

    write_map(cluster, a=everything)
    wait_until(lambda: answer(client, "LRANGE", "due", 0, -1) == [b"m"], "the message is delivered")
    wait_until(lambda: client.call("XINFO", "CONSUMERS", "s", "g") == [], "the consumer is gone")


def test_dead_letter_keys_from_before_the_cluster_lose_nothing(cluster):
    cluster = cluster(2, balanced=False)
    a, _ = cluster.shards
    node = a.leader()
    source, dead = "b", "a"  # in the lower half of the slots, and in the upper

    def restart(is_in_cluster):
        node.stop()
        node.arguments += ["--cluster-enabled", is_in_cluster]
        node.start()
        client = a.connect()
        wait_until(lambda: not isinstance(answer(client, "DEL", source), Error), "it takes writes")
        return client

    client = restart("no")
    stream, jobs = "{b}stream", "{b}jobs"
    client.call("XGROUP", "CREATE", stream, "g", 0, "MKSTREAM")
    client.call("WEIR.POLICY", stream, "g", "MAXDELIVER", 1, "DEADLETTER", dead)
    client.pipeline([["XADD", stream, entry, "f", "v"] for entry in ("1-1", "1-2")])
    client.call("XREADGROUP", "GROUP", "g", "c", "STREAMS", stream, ">")
    client.call("XNACK", stream, "g", "FATAL", "IDS", 1, "1-1")
    wait_until(lambda: client.call("XLEN", dead) == 1, "there is a dead letter")
    client.call("RPUSH", jobs, "job")
    lease, _ = client.call("WEIR.LEASE", jobs, 600000, "MAXDELIVER", 1, "DEADLETTER", "{a}list")

    restart("yes")
    cluster.rebalance()
    owner = cluster.owner(source)
    assert cluster.owner(dead) is not owner
    client = cluster.client()
    assert client.error("WEIR.REDRIVE", dead).endswith("comes from a stream in another hash slot")
    client.call("XNACK", stream, "g", "FATAL", "IDS", 1, "1-2")
    wait_until(lambda: "does not serve" in repr(client.call("WEIR.POLICY", stream, "g")),
               "the policy names its obstacle")
    assert client.call("XPENDING", stream, "g")[0] == 1
    assert client.call("WEIR.EXTEND", jobs, lease, 0) == 1
    kept, = client.call("WEIR.DELAYED", jobs)
    assert kept[5][-1] == b"job" and kept[7].startswith(b"CROSSSLOT")
    assert sorted(owner.connect().call("KEYS", "*")) == [stream.encode()]

    node.stop()
    node.arguments += ["--cluster-enabled", "no"]
    assert "holds 8192 of a cluster's 16384 slots" in node.start_fails()
