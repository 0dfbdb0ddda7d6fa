"""`weir cluster` planning moves, and a slot map that is lost, garbled or wrong."""
import base64
import json
import signal
import subprocess

import pytest

from support.cluster import SLOT_COUNT, key_slot
from support.etcd_proxy import LossyProxy
from support.resp import Error
from support.server import WEIR
from support.tools import weir
from support.wait import wait_until

MAP = "/weir/test/slots"
KEYS = [f"key{number}" for number in range(40)]
UPPER_KEY = next(key for key in KEYS if key_slot(key) >= SLOT_COUNT // 2)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def read_map(group):
    entry = group.etcd.entries().get(MAP)
    return entry and json.loads(entry["value"])


def write_map(group, text):
    group.etcd.call("kv/put", key=encoded(MAP), value=encoded(text))


def delete_map(group):
    group.etcd.call("kv/deleterange", key=encoded(MAP))


def shares(group):
    return {name: sum(last - first + 1 for first, last in ranges)
            for name, ranges in read_map(group)["owners"].items()}


def run(group, *words, status=0):
    return weir("cluster", *words, *group.cluster_flags, status=status)


def wait_for_status(group, text, status):
    def find():
        result = subprocess.run([WEIR, "cluster", "status", *group.cluster_flags], text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=30)
        return result.returncode == status and text in result.stdout and result.stdout
    return wait_until(find, f"status says '{text}' and exits with {status}")


def stop(group, node):
    node.stop()
    wait_until(lambda: not any(f'"port":{node.port},'.encode() in entry["value"]
                               for entry in group.etcd.entries().values()), "etcd forgets a node")


def fill(group):
    assert group.client().pipeline(("SET", key, key) for key in KEYS) == ["OK"] * len(KEYS)


def expect_whole(group):
    wait_for_status(group, "Slots", 0)
    group.wait_settled()
    wait_until(lambda: group.client().pipeline(("GET", key) for key in KEYS)
               == [key.encode() for key in KEYS], "every key is served")


def test_shards_are_added_drained_and_forgotten(cluster):
    group = cluster(3, balanced=False)
    fill(group)
    assert "10922 slots would move" in run(group, "rebalance", "--dry-run")
    assert read_map(group) == {"owners": {"a": [[0, SLOT_COUNT - 1]]}, "wanted": {}}
    assert "Moved 8192 slots" in run(group, "rebalance", "--without", "c")
    output = group.rebalance()
    assert "Moved 5461 slots" in output and "\r" not in output and "\033" not in output
    assert sorted(shares(group).values()) == [5461, 5461, 5462]
    assert "No slots need to move" in run(group, "rebalance")
    assert "is running" in run(group, "forget", "b", status=1)

    last = group.shards[2].nodes[0]
    stop(group, last)
    wait_for_status(group, "cannot take writes", 1)
    assert "shard c owns slots and has no leader" in run(group, "drain", "b", status=1)
    assert "it owns 5461 slots" in run(group, "forget", "c", "--force", status=1)
    last.start()
    wait_for_status(group, "Slots", 0)

    group.drain("c")
    assert shares(group) == {"a": 8192, "b": 8192}
    assert "c has been drained, and is filled again" in run(group, "rebalance", "--dry-run")
    assert "no other shard" in run(group, "drain", "a", "--without=b", "--without=c", status=1)
    stop(group, last)
    run(group, "forget", "c")
    expect_whole(group)

    assert "knows no shard c" in run(group, "drain", "c", status=1)
    assert "whole number" in run(group, "rebalance", "--timeout", "soon", status=1)
    for words in (["drain"], ["status", "--cancel"], ["rebalance", "--cancel", "--dry-run"]):
        assert "Usage" in run(group, *words, status=2)


def test_a_move_that_keeps_failing_is_named_and_can_be_cancelled(cluster):
    group = cluster(1)
    fill(group)
    group.add_shard("--maxmemory", "1")
    assert "since shard b did not take slots: the slots do not fit" in run(
        group, "rebalance", status=1)
    with subprocess.Popen([WEIR, "cluster", "rebalance", *group.cluster_flags], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as command:
        assert any("8192 of 8192 slots left" in line for line in command.stdout)
        command.send_signal(signal.SIGINT)
        assert "interrupted. The leaders go on" in command.stdout.read()
    assert command.returncode == 1
    assert "the time is up" in run(group, "rebalance", "--timeout", 1, status=1)
    assert "trouble: shard b did not take slots: the slots do not fit" in run(group, "status")
    run(group, "rebalance", "--cancel")
    assert read_map(group) == {"owners": {"a": [[0, SLOT_COUNT - 1]]}, "wanted": {}}
    expect_whole(group)


def test_a_garbled_or_wrong_map_deletes_nothing_and_is_written_again(cluster):
    group = cluster(2)
    fill(group)
    right = read_map(group)
    swapped = dict(zip(right["owners"], reversed(right["owners"].values())))
    for text, complaint in (('{"owners":{"a":[[0,', "cannot be read"),
                            (json.dumps({"owners": swapped}), "does not match")):
        write_map(group, text)
        wait_for_status(group, complaint, 1)
        wait_until(lambda: all(isinstance(reply, Error) and reply.text.startswith("CLUSTERDOWN")
                               for reply in group.client().pipeline(("GET", key) for key in KEYS)),
                   "no key is served")
        delete_map(group)
        expect_whole(group)
        assert read_map(group) == right


@pytest.fixture
def switching(cluster, etcd):
    """Shard a holds half of the slots still, and its transactions that give them to b are lost."""
    with LossyProxy(etcd) as proxy:
        group = cluster(0)
        group.add_shard("--etcd", proxy.url)
        group.add_shard()
        fill(group)
        proxy.withholds = encoded(MAP).encode()
        write_map(group, '{"owners":{"a":[[0,16383]]},"wanted":{"b":[[8192,16383]]}}')
        wait_until(lambda: proxy.withheld, "the giver tries to switch")
        yield group, proxy
        group.shards[0].close()


def test_a_late_switch_fails_once_the_map_or_the_takers_state_has_changed(etcd, switching):
    group, proxy = switching
    giver = group.shards[0].connect()

    def body(request):
        return json.loads(request[request.index(b"{"):])

    def deliver(request):
        return etcd.call("kv/txn", **body(request)).get("succeeded")

    for key in ("/weir/test/shards/b/state", MAP):
        late = proxy.withheld[-1]
        giver.send("GET", UPPER_KEY)
        assert giver.is_silent()
        value = etcd.entries()[key]["value"].decode()
        etcd.call("kv/put", key=encoded(key), value=encoded(value))
        assert giver.read() == UPPER_KEY.encode()
        assert not deliver(late)
        wait_until(lambda: body(proxy.withheld[-1]) != body(late), "the giver tries again")
    wait_until(lambda: deliver(proxy.withheld[-1]), "a switch that is current succeeds")
    assert shares(group) == {"a": 8192, "b": 8192}
    expect_whole(group)


def test_slots_that_were_changing_hands_when_the_map_was_lost_are_settled(switching):
    group, proxy = switching
    taker = group.nodes[1]
    stop(group, taker)
    delete_map(group)
    wait_until(lambda: group.nodes[0].connect().call("CLUSTER", "SLOTS") == [], "the map is gone")
    proxy.withholds = None
    wait_for_status(group, "Run `weir cluster settle`", 1)
    assert "shard b may hold slots" in run(group, "settle", status=1)
    taker.start()
    wait_for_status(group, "8192 slots have no owner", 1)
    assert "8192 slots go to shard a, which has their data" in run(group, "settle")
    expect_whole(group)


def test_a_shard_that_is_lost_with_the_map_is_replaced_by_an_empty_one(cluster):
    group = cluster(3, balanced=False)
    run(group, "rebalance", "--without", "c")
    stop(group, group.nodes[1])
    delete_map(group)
    wait_until(lambda: read_map(group), "the first shard writes its slots")
    assert "8192 slots have no owner" in run(group, "forget", "b", status=1)
    run(group, "forget", "b", "--force")
    assert "no running shard holds" in run(group, "settle", "--to", "a", status=1)
    assert "8192 slots go to shard c, empty" in run(group, "settle", "--to", "c")
    group.wait_settled()
    fill(group)


def test_a_node_without_cluster_enabled_stays_only_while_its_shard_has_every_slot(cluster):
    group = cluster(2, balanced=False)
    first = group.shards[0]
    plain = first.new_node("--cluster-enabled", "no").start()
    first.wait_in_sync(2)
    assert "runs without cluster-enabled" in run(group, "rebalance", status=1)
    stop(group, plain)
    group.rebalance()
    plain.start()
    wait_for_status(group, "Start it with `cluster-enabled yes`", 0)
    assert isinstance(plain.connect().pipeline([("GET", "key")])[0], Error)
