"""What CLUSTER, WEIR.SHARDS, INFO and the metrics say of a cluster."""
import re

from support.cluster import SLOT_COUNT, key_slot
from support.metrics import ask
from support.resp import Map, Verbatim, fields, text
from support.wait import wait_until


def node_lines(client):
    """The words of each line of CLUSTER NODES, by port."""
    lines = [line.split() for line in text(client.call("CLUSTER", "NODES")).splitlines()]
    return {int(re.search(r":(\d+)@", words[1])[1]): words for words in lines}


def cluster_info(client):
    return dict(line.split(":") for line in text(client.call("CLUSTER", "INFO")).split())


def test_a_node_outside_a_cluster_has_no_cluster_command(server):
    client = server.connect()
    assert client.error("CLUSTER", "SLOTS").startswith("ERR unknown command")
    assert client.info("cluster") == {"cluster_enabled": "0"}


def test_shards_are_described_in_each_form_and_through_a_handover(cluster):
    pair = cluster(1, 2, "--min-insync", 1)
    shard = pair.shards[0]
    leader, [follower] = shard.leader(), shard.followers()
    spare = pair.add_shard().leader()
    client = leader.connect(3)
    ids = {node: node.connect().call("CLUSTER", "MYID") for node in (leader, follower)}
    assert all(re.fullmatch(rb"[0-9a-f]{40}", each) for each in ids.values())
    assert (client.call("CLUSTER", "MYSHARDID") == follower.connect().call("CLUSTER", "MYSHARDID")
            != spare.connect().call("CLUSTER", "MYSHARDID"))
    assert fields(client.call("HELLO", 3))["mode"] == b"cluster"
    assert client.info()["redis_mode"] == "cluster" and client.info()["cluster_enabled"] == "1"

    def slots(*nodes):
        return [[0, 16383, *([b"127.0.0.1", node.port, ids[node], Map([])] for node in nodes)]]

    assert client.call("CLUSTER", "SLOTS") == slots(leader, follower)
    wait_until(lambda: cluster_info(client)["cluster_known_nodes"] == "4", "it knows of all nodes")
    first, second = map(fields, client.call("CLUSTER", "SHARDS"))
    assert (first["slots"], second["slots"]) == ([0, 16383], [])
    assert [(node["port"], node["role"], node["health"]) for node in map(fields, first["nodes"])
            ] == [(leader.port, b"master", b"online"), (follower.port, b"replica", b"online")]
    assert isinstance(client.call("CLUSTER", "NODES"), Verbatim)
    lines = node_lines(client)
    assert lines[leader.port][2:4] + lines[leader.port][7:] == [
        "myself,master", "-", "connected", "0-16383"]
    assert lines[follower.port][2:4] == ["slave", ids[leader].decode()]
    assert client.call("CLUSTER", "REPLICAS", ids[leader]) == [
        " ".join(lines[follower.port]).encode()]
    assert "not a master" in client.error("CLUSTER", "SLAVES", ids[follower])
    assert "Unknown node" in client.error("CLUSTER", "REPLICAS", "nobody")
    assert "weir cluster" in client.error("CLUSTER", "MEET", "127.0.0.1", spare.port)

    assert "to a replica" in client.error("CLUSTER", "FAILOVER")
    assert follower.connect().call("CLUSTER", "FAILOVER") == "OK"
    watcher = spare.connect(3)
    wait_until(lambda: watcher.call("CLUSTER", "SLOTS") == slots(follower, leader),
               "the other shard names the new leader")


def test_a_shard_without_a_leader_stays_in_the_map(cluster):
    two = cluster(2, 1, "--announce", "localhost")
    client, gone = two.nodes[0].connect(), two.nodes[1]
    before = client.call("CLUSTER", "SLOTS")
    assert {row[2][0] for row in before} == {b"localhost"}
    assert node_lines(client)[gone.port][1] == f"localhost:{gone.port}@0,localhost"
    gone.stop()
    wait_until(lambda: node_lines(client)[gone.port][2] == "master,fail", "its loss is seen")
    assert client.call("CLUSTER", "SLOTS") == before
    info = cluster_info(client)
    assert (info["cluster_state"], info["cluster_slots_fail"]) == ("ok", "8192")


def test_keys_are_found_by_slot_and_moves_are_counted(cluster):
    two = cluster(2, balanced=False)
    giver, taker = (node.connect() for node in two.nodes)
    giver.call("MSET", "{tag}1", 1, "{tag}2", 2)
    slot = key_slot("tag")
    assert giver.call("CLUSTER", "KEYSLOT", "a{tag}b") == slot
    assert len(giver.call("CLUSTER", "GETKEYSINSLOT", slot, 1)) == 1
    assert giver.error("CLUSTER", "COUNTKEYSINSLOT", SLOT_COUNT) == "ERR Invalid slot"
    assert giver.error("CLUSTER", "GETKEYSINSLOT", slot, -1).startswith("ERR Invalid slot or")

    two.drain("a")
    wait_until(lambda: [each.call("CLUSTER", "COUNTKEYSINSLOT", slot) for each in (giver, taker)]
               == [0, 2], "only the taker has the keys")
    assert sorted(taker.call("CLUSTER", "GETKEYSINSLOT", slot, 9)) == [b"{tag}1", b"{tag}2"]
    assert {row["name"]: (row["slots"], row["wanted"], row["ranges"])
            for row in map(fields, taker.call("WEIR.SHARDS"))
            } == {b"a": (0, 0, []), b"b": (SLOT_COUNT, SLOT_COUNT, [0, 16383])}
    metrics = ask(giver)
    assert (metrics["slots_owned"], ask(taker)["slots_owned"]) == (0, SLOT_COUNT)
    assert metrics["slot_moves_total"] == int(giver.info("cluster")["slot_moves"]) == 1
    assert metrics["slot_moved_bytes_total"] > 0 and metrics["slot_pause_max_seconds"] > 0

    taker.call("ACL", "SETUSER", "app", "on", ">secret", "+@slow", "-@dangerous")
    taker.call("AUTH", "app", "secret")
    assert all(taker.call("CLUSTER", name) for name in ("SLOTS", "SHARDS", "NODES", "INFO"))
