"""What clients see of a shard when its leader changes, a follower is lost, or etcd is."""
import contextlib
import itertools
import shutil
import time

import pytest

from support import policies
from support.policies import HOUR_MS
from support.resp import Error, encode, fields
from support.tools import everything, weir
from support.wait import wait_until


def answer(node, *words):
    """The reply or the error, on a new connection; None if that is closed."""
    with contextlib.suppress(ConnectionError), node.connect() as client:
        return client.pipeline([words])[0]


def wait_for_error(node, code, *words):
    wait_until(lambda: isinstance(reply := answer(node, *words), Error)
               and reply.text.startswith(code), f"{words} gets {code}")


def wait_for_reply(node, expected, *words):
    wait_until(lambda: answer(node, *words) == expected, f"{words} answers {expected}")


def assert_publishes(sender, receiver):
    subscriber = receiver.connect()
    subscriber.call("SUBSCRIBE", "news")
    wait_until(lambda: answer(sender, "PUBLISH", "news", "hi") is not None
               and not subscriber.is_silent(), "the message arrives")
    assert subscriber.read() == [b"message", b"news", b"hi"]


@pytest.mark.parametrize("how", ["FAILOVER", "SIGTERM"])
def test_a_client_that_stays_on_the_old_leader_loses_nothing_in_a_handover(shard, how):
    nodes = shard()
    old = nodes.leader()
    writer, acknowledged = old.connect(), 0
    with contextlib.suppress(ConnectionError):
        for first in itertools.count(0, 10):
            writer.send_raw(b"".join(encode("RPUSH", "jobs", first + step) for step in range(10)))
            if first == 200 and how == "FAILOVER":
                assert old.connect().call("FAILOVER") == "OK"
            elif first == 200:
                old.process.terminate()
            for _ in range(10):
                reply = writer.read()
                if not (isinstance(reply, Error) and reply.text.startswith("READONLY")):
                    acknowledged += 1
                    assert reply == acknowledged
    if how == "SIGTERM":
        assert old.wait() == 0
    else:
        wait_for_error(old, "READONLY", "RPUSH", "jobs", "late")
    assert acknowledged >= 200
    # A handover commits everything first, so no write is left in doubt.
    assert nodes.connect(nodes.leader(other_than=old)).call("LRANGE", "jobs", 0, -1) == [
        b"%d" % number for number in range(acknowledged)]


def test_a_leader_that_restarts_at_once_with_an_empty_folder_catches_up_before_it_leads(shard):
    nodes = shard()
    old = nodes.leader()
    identity = nodes.info(old)["node_id"]
    old.connect().call("RPUSH", "jobs", *range(1000))
    old.kill()
    shutil.rmtree(old.dir)
    old.start()

    def has_caught_up():
        assert answer(old, "ROLE")[0] != b"master"
        length = answer(old, "LLEN", "jobs")
        assert length in (None, 1000) or length.text.startswith("MASTERDOWN")
        return length == 1000

    wait_until(has_caught_up, "it shows the jobs")
    assert nodes.info(old)["node_id"] != identity
    wait_until(lambda: answer(nodes.leader(), "FAILOVER", "TO", *old.address) == "OK",
               "it may be given the lead")
    wait_until(lambda: nodes.leader() is old, "it leads")
    assert old.connect().call("RPUSH", "jobs", "next") == 1001


def test_with_too_few_nodes_the_leader_refuses_until_one_returns(shard):
    nodes = shard()
    leader, (first, second) = nodes.leader(), nodes.followers()
    first.kill()
    assert leader.connect().call("SET", "key", "by two") == "OK"
    nodes.wait_in_sync(2)
    second.kill()
    wait_for_error(leader, "NOREPLICAS", "GET", "key")
    assert leader.connect().error("SET", "key", "by one").startswith("NOREPLICAS")
    assert_publishes(leader, leader)
    first.start()
    wait_for_reply(leader, b"by two", "GET", "key")
    assert leader.connect().call("SET", "key", "by two again") == "OK"


def test_what_works_while_etcd_is_unreachable(shard, etcd):
    nodes = shard()
    leader, (steady, restarted) = nodes.leader(), nodes.followers()
    etcd.stop()
    wait_until(lambda: all(nodes.info(node)["etcd_status"] == "down" for node in nodes.nodes),
               "every node has noticed")
    time.sleep(1.5)  # longer than any lease
    assert leader.connect().pipeline([("SET", "key", 1), ("GET", "key")]) == ["OK", b"1"]
    wait_for_reply(steady, b"1", "GET", "key")
    assert_publishes(steady, restarted)
    assert answer(steady, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main") == [
        b"127.0.0.1", b"%d" % leader.port]
    assert "etcd" in leader.connect().error("FAILOVER")
    assert "etcd" in weir("cluster", "status", *nodes.cluster_flags, status=1)

    restarted.crash_and_restart()
    wait_for_error(leader, "NOREPLICAS", "GET", "key")
    assert leader.connect().error("SET", "key", 2).startswith("NOREPLICAS")
    assert restarted.connect().error("GET", "key").startswith("MASTERDOWN")
    assert steady.connect().call("GET", "key") == b"1"

    etcd.start()
    wait_until(lambda: answer(nodes.wait_in_sync(3), "SET", "key", 3) == "OK", "writes resume")
    wait_for_reply(restarted, b"3", "GET", "key")


def test_a_long_script_causes_no_failover(shard):
    nodes = shard()
    leader = nodes.leader()
    epoch = nodes.info(leader)["epoch"]
    script = ("local function now() local t = redis.call('time') return t[1] + t[2] / 1e6 end "
              "local start = now() while now() - start < 3 do end return redis.call('incr', 'n')")
    assert leader.connect().call("EVAL", script, 0) == 1
    assert nodes.wait_in_sync(3) is leader
    assert [nodes.info(node)["epoch"] for node in nodes.nodes] == [epoch] * 3


def test_work_in_progress_survives_the_leaders_death(shard):
    nodes = shard()
    old = nodes.leader()
    client = old.connect()
    policies.join(client, "TIMEOUT", HOUR_MS, "MAXDELIVER", 2, "DEADLETTER", "dead")
    policies.add(client, 1, 2, 3)
    assert policies.read(client, "COUNT", 2) == [1, 2]
    client.call("RPUSH", "jobs", "waiting", "leased")
    lease, _ = client.call("WEIR.LEASE", "jobs", HOUR_MS)
    client.call("WEIR.DELAY", "IN", HOUR_MS, "ID", "later", "RPUSH", "jobs", "delayed")
    client.call("SET", "session", "ann", "PX", HOUR_MS)
    before = everything(old), policies.shown(client), client.call("WEIR.DELAYED", "jobs")

    old.kill()
    new = nodes.wait_in_sync(2)
    client = new.connect()
    assert (everything(new), policies.shown(client), client.call("WEIR.DELAYED", "jobs")) == before
    assert client.call("WEIR.ACK", "jobs", lease) == 1
    assert client.call("WEIR.LEASE", "jobs", HOUR_MS)[0] != lease
    policies.nack(client, 1)
    assert policies.read(client) == [1, 3]
    policies.nack(client, 1)
    wait_until(lambda: policies.dead_letters(client) == [(1, 2)], "it is a dead letter")


def test_timers_wait_for_a_leader_and_fire_once(shard, etcd):
    nodes = shard()
    old, followers = nodes.leader(), nodes.followers()
    client = old.connect()
    assert not any(isinstance(reply, Error) for reply in client.pipeline([
        ("MULTI",), ("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM"), ("XADD", "s", 1, "n", 1),
        ("WEIR.POLICY", "s", "g", "TIMEOUT", 300, "MAXDELIVER", 1, "DEADLETTER", "dead"),
        ("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">"),
        ("RPUSH", "jobs", "leased"), ("WEIR.LEASE", "jobs", 300),
        ("WEIR.DELAY", "IN", 300, "RPUSH", "due", "delayed"), ("SET", "brief", 1, "PX", 300),
        ("CLIENT", "PAUSE", HOUR_MS, "WRITE"), ("EXEC",)]))
    nodes.wait_applied()
    etcd.stop()
    old.kill()
    time.sleep(1)  # everything is due, and nobody leads
    for node in followers:
        client = node.connect()
        assert sorted(client.call("KEYS", "*")) == [b"s"]
        assert client.call("DBSIZE") == 2, "the expired key is hidden, and not yet removed"
        assert [fields(each)["job"] for each in client.call("WEIR.LEASES", "jobs")] == [b"leased"]

    etcd.start()
    old.start()
    nodes.wait_in_sync(3)
    for node in nodes.nodes:
        wait_for_reply(node, 4, "EXISTS", "s", "jobs", "due", "dead")
        wait_for_reply(node, 4, "DBSIZE")
        client = node.connect()
        assert client.call("LRANGE", "jobs", 0, -1) == [b"leased"]
        assert client.call("LRANGE", "due", 0, -1) == [b"delayed"]
        assert policies.dead_letters(client) == [(1, 1)]
