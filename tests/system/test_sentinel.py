"""What nodes say of their shard: SENTINEL, ROLE, INFO, FAILOVER, WAIT, the metrics and /readyz."""
from support.http import Http
from support.metrics import ask
from support.resp import NULL, NULL_ARRAY, Map, fields, push
from support.wait import block, wait_for_info, wait_until

HOST = b"127.0.0.1"


def address(node):
    return [HOST, b"%d" % node.port]


def named_leader(client, name="main"):
    return client.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)


def flags(client, subcommand):
    """By port."""
    rows = map(fields, client.call("SENTINEL", subcommand, "main"))
    return {int(row["port"]): row["flags"] for row in rows}


def concerns(client):
    return {fields(row)["kind"].decode() for row in client.call("WEIR.ATTENTION")}


def readiness(node):
    response = Http(node).call("GET", "/readyz")
    return response.status, response.body.decode().split()[0]


def test_a_single_node_leads_nobody_and_is_no_sentinel(client):
    role, offset, followers = client.call("ROLE")
    assert (role, followers) == (b"master", [])
    assert client.info()["master_repl_offset"] == str(offset)
    assert client.call("REPLICAOF", "no", "one") == "OK"
    for command, error in {
        "SENTINEL MASTERS": "ERR this node is not a sentinel",
        "SENTINEL FAILOVER main": "ERR this node is not a sentinel",
        "REPLICAOF localhost 65536": "ERR Invalid master port",
        "FAILOVER": "ERR FAILOVER requires connected replicas.",
        "FAILOVER ABORT": "ERR No failover in progress.",
        "FAILOVER TIMEOUT 0": "ERR FAILOVER timeout must be greater than 0",
        "FAILOVER TIMEOUT 1 ABORT": "ERR syntax error",
        "FAILOVER TO localhost": "ERR syntax error",
        "FAILOVER TO localhost 1 TIMEOUT 1 FORCE": "ERR FAILOVER FORCE is not supported",
    }.items():
        assert client.error(*command.split()).startswith(error), command
    assert "host" in client.error("REPLICAOF", "localhost\r\nrole:master", 1)
    assert client.info()["role"] == "master"


def test_replicaof_shows_in_role_and_info_and_wait_counts_it(start_server):
    leader, follower = start_server(), start_server()
    writer, reader = leader.connect(), follower.connect()
    writer.call("SET", "key", 1)
    waiter = block(leader, "WAIT", 1, 0)
    assert reader.call("REPLICAOF", *leader.address) == "OK"
    assert reader.call("SLAVEOF", *leader.address) == "OK Already connected to specified master"
    assert waiter.read() == 1
    assert writer.call("WAITAOF", 1, 1, 0) == [1, 1]

    with follower.paused():
        writer.call("SET", "key", 2)
        assert writer.pipeline([("WAIT", 1, 20), ("WAITAOF", 1, 1, 20)]) == [0, [1, 0]]
        assert fields(writer.call("WEIR.NODES")[1])["behind"] > 0
    assert writer.pipeline([("WAIT", 1, 0), ("WAIT", 2, 20)]) == [1, 1]
    offset = writer.call("ROLE")[1]
    assert writer.call("ROLE")[2] == [[*address(follower), b"%d" % offset]]
    assert writer.info()["slave0"] == (
        f"ip=127.0.0.1,port={follower.port},state=online,offset={offset},lag=0")
    wait_for_info(reader, "slave_repl_offset", offset)
    assert reader.call("ROLE") == [b"slave", HOST, leader.port, b"connected", offset]
    assert fields(reader.call("HELLO"))["role"] == b"replica"
    assert reader.error("WAIT", 0, 0).startswith("ERR WAIT cannot be used with replica")
    assert reader.error("WAITAOF", 0, 0, 0).startswith("ERR WAITAOF cannot be used with replica")
    assert "needs etcd" in writer.error("FAILOVER")

    leader.stop()
    wait_for_info(reader, "master_link_status", "down")
    assert concerns(reader) >= {"replication"} and ask(reader)["leader_link_up"] == 0
    assert reader.call("REPLICAOF", "NO", "ONE") == "OK"
    assert reader.call("INCR", "key") == 3
    assert reader.call("ROLE")[0] == b"master" and "replication" not in concerns(reader)


def test_every_node_describes_every_shard_to_an_ordinary_user(shard):
    main, other = shard(3), shard(1, "--min-insync", 1, name="other")
    leader, nodes = main.leader(), main.nodes + other.nodes
    for node, protocol in zip(nodes, (2, 3, 2, 3)):
        client = node.connect(protocol)
        client.call("ACL", "SETUSER", "ann", "on", ">secret", "+@connection")
        client.call("AUTH", "ann", "secret")
        wait_until(lambda: named_leader(client, "other") == address(other.nodes[0]), "both show")
        assert client.call("SENTINEL", "GET-PRIMARY-ADDR-BY-NAME", "main") == address(leader)
        masters = client.call("SENTINEL", "MASTERS")
        assert [fields(each)["name"] for each in masters] == [b"main", b"other"]
        assert masters[0] == client.call("SENTINEL", "MASTER", "main")
        assert isinstance(masters[0], Map) == (protocol == 3)
        assert fields(masters[0]).items() >= {
            "ip": HOST, "port": address(leader)[1], "flags": b"master", "num-slaves": b"2",
            "num-other-sentinels": b"3", "runid": main.connect().call("SENTINEL", "MYID")}.items()
        assert flags(client, "REPLICAS") == {each.port: b"slave" for each in main.followers()}
        assert flags(client, "SENTINELS") == {x.port: b"sentinel" for x in nodes if x is not node}
        assert client.call("SENTINEL", "CKQUORUM", "main").startswith("OK 4 usable")
        assert client.error("SENTINEL", "CKQUORUM", "other").startswith("NOQUORUM")
        assert named_leader(client, "nothing") == (NULL if protocol == 3 else NULL_ARRAY)
        assert client.error("SENTINEL", "SLAVES", "nothing") == "ERR No such master with that name"
        assert client.error("SENTINEL", "FAILOVER", "main").startswith("NOPERM")
    admin = main.connect()
    assert "not supported" in admin.error("SENTINEL", "REMOVE", "main")
    assert "Use FAILOVER" in admin.error("REPLICAOF", "NO", "ONE")
    assert "reserved" in admin.error("PUBLISH", "+switch-master", "main")
    assert "reserved" in admin.error("WEIR.DELAY", "IN", 1, "PUBLISH", "+switch-master", "main")
    refusal = admin.error("SENTINEL", "FAILOVER", "other")
    assert refusal.startswith("NOGOODSLAVE") and "requires connected replicas" in refusal


def test_each_node_tells_its_subscribers_once_of_each_new_leader(shard):
    trio = shard(3, "--requirepass", "sesame")
    subscribers = {node: trio.connect(node) for node in trio.nodes}
    for subscriber in subscribers.values():
        subscriber.call("SUBSCRIBE", "+switch-master")

    def assert_switch(old):
        new = trio.leader(other_than=old)
        news = b" ".join([b"main", *address(old), *address(new)])
        for node in (node for node in trio.nodes if node.process):
            assert subscribers[node].read() == push(2, b"message", b"+switch-master", news)
            assert subscribers[node].call("PING") == [b"pong", b""]
        return trio.wait_in_sync()

    first, chosen = trio.leader(), trio.followers()[1]
    assert "is a replica" in trio.connect(chosen).error("FAILOVER")
    admin = trio.connect()
    assert "not a replica" in admin.error("FAILOVER", "TO", *first.address)
    begun, again, aborted = admin.pipeline([("FAILOVER",), ("FAILOVER",), ("FAILOVER", "ABORT")])
    assert (begun, again.text, aborted) == ("OK", "ERR FAILOVER already in progress.", "OK")
    listener = trio.connect()
    listener.call("SUBSCRIBE", "news")
    assert admin.call("FAILOVER", "TO", *chosen.address, "TIMEOUT", 20000) == "OK"
    assert assert_switch(first) is chosen
    assert listener.read_until_closed() == b""
    assert admin.call("ROLE")[:3] == [b"slave", HOST, chosen.port]

    assert admin.call("SENTINEL", "FAILOVER", "main") == "OK"
    third = assert_switch(chosen)
    third.kill()
    last = trio.connect(assert_switch(third))
    assert ask(last).items() >= {"leader": 1, "in_sync_nodes": 2, "followers": 1,
                                 "epoch": int(last.info()["epoch"])}.items()
    assert "no-spare" in concerns(last)
    assert last.error("SENTINEL", "CKQUORUM", "main").startswith("NOQUORUM 2 usable")


def test_a_node_that_cannot_vouch_for_a_leader_sends_clients_on(shard, etcd):
    def names_nobody(node):
        with node.connect() as client:
            masters = client.call("SENTINEL", "MASTERS")
            return named_leader(client) == NULL_ARRAY and all(
                b"s_down" in fields(master)["flags"] for master in masters)

    trio = shard(3, http=True)
    leader, (follower, restarted) = trio.leader(), trio.followers()
    etcd.stop()
    for node in trio.nodes:
        client = node.connect()
        wait_for_info(client, "etcd_status", "down")
        wait_until(lambda: named_leader(client) == address(leader), "heartbeats vouch for it")
        assert "no-etcd" in concerns(client) and ask(client)["etcd_connected"] == 0
        wait_until(lambda: readiness(node) == (200, "ok"), "it is ready")

    restarted.crash_and_restart()
    assert names_nobody(restarted) and readiness(restarted) == (503, "MASTERDOWN")
    assert restarted.connect().call("SENTINEL", "REPLICAS", "main") == []
    wait_until(lambda: readiness(leader) == (503, "NOREPLICAS"), "the leader cannot commit")
    assert names_nobody(leader) and trio.info(leader)["trouble"]
    with leader.paused():
        wait_until(lambda: names_nobody(follower), "the follower misses its leader")
    assert readiness(follower) == (200, "ok")
