"""Nodes and `weir cluster` against a real etcd that is secured, fails, or holds nonsense."""
import base64
import contextlib
import http.server
import json
import shutil
import signal
import threading
import urllib.error

import pytest

from support.etcd_proxy import LossyProxy
from support.resp import Error
from support.tls import Certificates, Identity
from support.tools import weir
from support.wait import wait_until

PREFIX = "/weir/test/"
STATE = PREFIX + "shards/main/state"
LEADER = PREFIX + "shards/main/leader"


def encoded(text):
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


def put(etcd, key, value, lease=0):
    return etcd.call("kv/put", key=encoded(key), value=encoded(value), lease=lease)


def state_of(etcd):
    return json.loads(etcd.entries()[STATE]["value"])


def records(etcd):
    """Each running node's, by its port."""
    found = [{**json.loads(entry["value"]), "id": key.rpartition("/")[2], "lease": entry["lease"]}
             for key, entry in etcd.entries(PREFIX + "nodes/").items()]
    return {record["port"]: record for record in found}


def wait_for_record(etcd, node, trouble=""):
    def find():
        record = records(etcd).get(node.port)
        return record if record and trouble in record["trouble"] else None
    return wait_until(find, f"etcd has a record of {node.folder.name} that says '{trouble}'")


def wait_for_log(node, text, count=1):
    wait_until(lambda: node.stdout.count(text) >= count, f"{node.folder.name} logs '{text}'")


def cluster(group, action, *flags, status=0):
    return weir("cluster", action, *group.cluster_flags, *flags, status=status)


def write(group, key, value):
    def is_written():
        with contextlib.suppress(ConnectionError):
            return not isinstance(group.connect().pipeline([("SET", key, value)])[0], Error)
    wait_until(is_written, "the shard takes a write")


def hand_over(group):
    """Takes a proposal, and views that are current on both nodes."""
    old = group.wait_in_sync()

    def has_begun():
        try:
            return not isinstance(group.connect(old).pipeline([("FAILOVER",)])[0], Error)
        except ConnectionError:
            return True
    wait_until(has_begun, "the leader begins a handover")
    group.leader(other_than=old)
    return group.wait_in_sync()


def test_tls_checks_the_name_and_shows_a_client_certificate(new_etcd, shard, tmp_path):
    pki = Certificates(tmp_path)
    etcd = new_etcd("--cert-file", pki.server.cert_file, "--key-file", pki.server.key_file,
                    "--trusted-ca-file", pki.authority.cert_file, "--client-cert-auth",
                    tls=pki.context).start()
    trust = ("--etcd-ca-cert-file", pki.authority.cert_file)
    flags = (*trust, *pki.ann.flags("etcd"))
    group = shard(2, *flags, etcd=etcd)
    hand_over(group)
    assert "takes writes" in cluster(group, "status", *flags)

    assert "etcd cannot be used" in cluster(group, "status", *trust, status=1)
    stranger = ("--etcd-ca-cert-file", Identity(tmp_path / "stranger", "stranger").cert_file)
    assert "certificate is not accepted" in cluster(group, "status", *stranger,
                                                    *pki.ann.flags("etcd"), status=1)
    by_address = ("--etcd", etcd.url.replace("localhost", "127.0.0.1"))
    assert "mismatch" in cluster(group, "status", *flags, *by_address, status=1)
    assert "etcd-ca-cert-file /missing: No such file" in group.new_node(
        "--etcd-ca-cert-file", "/missing").start_fails()
    assert "is not certificates in PEM form" in weir(
        *group.cluster_flags, "--etcd-ca-cert-file", pki.ann.key_file, "--check-config", status=1)


def test_a_user_logs_in_again_when_the_token_expires(new_etcd, shard, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("for signing tokens")
    etcd = new_etcd("--bcrypt-cost", 4, "--auth-token",
                    f"jwt,priv-key={tmp_path / 'secret'},sign-method=HS256,ttl=1s").start()
    for name in ("root", "weir"):
        etcd.call("auth/user/add", name=name, password="sesame")
        etcd.call("auth/role/add", name=name)
        etcd.call("auth/user/grant", user=name, role=name)
    etcd.call("auth/role/grant", name="weir", perm={
        "permType": "READWRITE", "key": encoded("/weir/"), "range_end": encoded("/weir0")})
    user = ("--etcd-user", "weir")
    group = shard(2, *user, "--etcd-password", "sesame", etcd=etcd)
    etcd.call("auth/enable")
    hand_over(group)

    def expiries():
        return (etcd.members[0].folder / "log").read_text().count("expired")
    before = expiries()
    wait_until(lambda: expiries() >= before + 2, "tokens have expired")
    hand_over(group)

    assert "wants 'etcd-user'" in cluster(group, "status", status=1)
    refusal = cluster(group, "status", *user, "--etcd-password", "barley", status=1)
    assert "invalid user ID or password" in refusal and "barley" not in refusal
    monkeypatch.setenv("WEIR_ETCD_PASSWORD", "sesame")
    assert "takes writes" in cluster(group, "status", *user)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_the_failure_of_one_member_of_three_costs_no_lease(new_etcd, shard, fault):
    etcd = new_etcd(count=3, default_timing=True).start()
    # Nodes begin with the first URL. Losing etcd's own leader would stop all of it for a moment.
    status = etcd.call("maintenance/status")
    if status["leader"] == status["header"]["member_id"]:
        etcd.members.reverse()
    etcd.url = ",".join(member.url for member in etcd.members)
    group = shard(2, etcd=etcd)
    leases = {port: record["lease"] for port, record in records(etcd).items()}
    etcd.members[0].process.send_signal(fault)
    etcd.members.reverse()

    hand_over(group)
    witness = etcd.call("lease/grant", TTL=2)["ID"]
    wait_until(lambda: etcd.call("lease/timetolive", ID=witness).get("TTL") == "-1",
               "a lease that is not renewed has ended")
    assert {port: record["lease"] for port, record in records(etcd).items()} == leases
    assert "takes writes" in cluster(group, "status")


class Learner(http.server.BaseHTTPRequestHandler):
    """Refuses as a member of etcd 3.6 does until it is promoted. Earlier ones gave code 14."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(400)
        self.end_headers()
        self.wfile.write(b'{"code":9, "message":"etcdserver: rpc not supported for learner"}')


def test_a_member_that_is_still_a_learner_is_passed_over(etcd, shard):
    with http.server.HTTPServer(("127.0.0.1", 0), Learner) as learner:
        threading.Thread(target=learner.serve_forever, args=(0.01,), daemon=True).start()
        etcd.url = f"http://127.0.0.1:{learner.server_port},{etcd.url}"
        try:
            assert "takes writes" in cluster(shard(1, "--min-insync", 1), "status")
        finally:
            learner.shutdown()


def test_a_restart_and_a_compaction_of_etcd_are_logged_once_and_change_nothing(etcd, shard):
    group = shard(2)
    leader, (follower,), state = group.leader(), group.followers(), state_of(etcd)
    before = leader.stdout.count("etcd cannot be used"), leader.stdout.count("Connected to etcd")
    etcd.stop()
    wait_for_log(leader, "etcd cannot be used", before[0] + 1)
    write(group, "during", "the outage")
    assert "refused" in cluster(group, "status", status=1)
    with follower.paused():
        etcd.start()
        revision = put(etcd, PREFIX + "unknown", "key")["header"]["revision"]
        etcd.call("kv/compaction", revision=revision, physical=True)
    wait_for_log(leader, "Connected to etcd", before[1] + 1)
    assert leader.stdout.count("etcd cannot be used") == before[0] + 1
    assert state_of(etcd)["epoch"] == state["epoch"]
    wait_for_record(etcd, follower)
    assert group.connect(hand_over(group)).call("GET", "during") == b"the outage"


def test_silent_watches_and_lost_replies_to_writes_are_made_up_for_by_reading(etcd, shard):
    with LossyProxy(etcd) as proxy:
        group = shard(2, "--etcd", proxy.url)
        proxy.unanswered = (b"/v3/watch", b"request_put")
        epoch = state_of(etcd)["epoch"]
        hand_over(group)
        write(group, "after", "the handover")
        assert state_of(etcd)["epoch"] > epoch
        group.close()


@pytest.fixture
def led_through_proxy(etcd, shard):
    """A shard of two, and the proxy through which only its leader reaches etcd."""
    with LossyProxy(etcd) as proxy:
        group = shard(0)
        leader = single_node_with_data(group)
        leader.arguments += ["--etcd", proxy.url]
        leader.start()
        assert group.leader() is leader
        group.new_node().start()
        group.wait_in_sync(2)
        yield group, proxy
        group.close()


def test_a_leader_serves_nothing_while_its_handover_has_no_known_outcome(led_through_proxy):
    group, proxy = led_through_proxy
    old = group.leader()
    client = group.connect(old)
    proxy.unanswered = (b"",)
    client.call("FAILOVER")
    group.leader(other_than=old)
    assert client.error("GET", "own").startswith("NOREPLICAS")
    assert "The handover failed" not in old.stdout
    proxy.unanswered = ()
    assert group.wait_in_sync(2) is not old


def test_recover_outwaits_a_leader_that_does_not_hear_of_it(etcd, led_through_proxy):
    group, proxy = led_through_proxy
    client = group.connect()
    node_id = wait_for_record(etcd, single_node_with_data(group).start(), "of its own")["id"]
    proxy.unanswered = (b"/v3/watch", b"/v3/kv/")
    cluster(group, "recover", "--node", node_id)
    assert client.error("GET", "own").startswith("NOREPLICAS")


def test_a_handover_that_a_full_etcd_refuses_is_given_up(etcd, shard):
    group = shard(2)
    leader = group.leader()
    member_id = etcd.call("maintenance/status")["header"]["member_id"]
    etcd.call("maintenance/alarm", action="ACTIVATE", memberID=member_id, alarm="NOSPACE")
    group.connect().call("FAILOVER")
    wait_for_log(leader, "database space exceeded")
    write(group, "still", "served")
    assert group.leader() is leader


def test_a_revoked_lease_is_replaced(etcd, shard):
    group = shard(2)
    write(group, "before", "it")
    for node in (*group.followers(), group.leader()):
        lease = wait_for_record(etcd, node)["lease"]
        with contextlib.suppress(urllib.error.HTTPError):  # it may have ended by itself
            etcd.call("lease/revoke", ID=lease)
        assert wait_for_record(etcd, node)["lease"] != lease
        assert "lease in etcd has ended" in node.stdout
    wait_until(lambda: LEADER in etcd.entries(), "there is a leader key")
    write(group, "after", "it")
    assert group.connect().call("GET", "before") == b"it"


def test_after_a_wipe_nodes_wait_and_recover_picks_the_newest_log(etcd, shard):
    group = shard(3)
    behind = group.followers()[0]
    behind.stop()
    group.wait_in_sync(2)
    write(group, "kept", "yes")
    etcd.stop()
    shutil.rmtree(etcd.members[0].dir)
    etcd.start()
    group.new_node().start()
    behind.start()
    ids = {node: wait_for_record(etcd, node, "lost the shard's state")["id"]
           for node in group.nodes[:3]}
    assert STATE not in etcd.entries()
    assert all(group.info(node)["role"] != "master" for node in group.nodes)
    assert "cannot take writes: etcd has lost its state" in cluster(group, "status", status=1)

    output = cluster(group, "recover")
    assert output.count("log ends in epoch") == 3 and "has never joined" in output
    assert "is now the only member" in output and f"Node {ids[behind]} is now" not in output
    group.wait_in_sync(4)
    assert group.connect().call("GET", "kept") == b"yes"


def test_an_etcd_that_is_restored_to_an_older_epoch_needs_recovery(etcd, shard, tmp_path):
    group = shard(2)
    member = etcd.members[0]
    etcd.stop()
    shutil.copytree(member.dir, tmp_path / "backup")
    etcd.start()
    hand_over(group)
    write(group, "newer", "than the backup")
    epoch = state_of(etcd)["epoch"]
    etcd.stop()
    shutil.rmtree(member.dir)
    shutil.move(tmp_path / "backup", member.dir)
    etcd.start()
    for node in group.nodes:
        wait_for_record(etcd, node, "earlier epoch")
        assert "wiped, restored or replaced" in node.stdout
        assert group.info(node)["role"] != "master"
    assert "cannot take writes" in cluster(group, "status", status=1)

    cluster(group, "recover")
    group.wait_in_sync(2)
    assert state_of(etcd)["epoch"] > epoch
    assert group.connect().call("GET", "newer") == b"than the backup"


def test_nonsense_in_etcd_is_ignored_or_reported(etcd, shard):
    group = shard(2)
    write(group, "kept", "yes")
    lease = etcd.call("lease/grant", TTL=600)["ID"]
    record, state = records(etcd)[group.leader().port], state_of(etcd)
    changes = [{"host": "a\r\nb"}, {"host": "h" * 256}, {"host": ""}, {"port": 65536}, {"run": 1},
               {"epoch": -1}, {"epoch": 2 ** 63 - 1}, {"shard": "a/b"}, {"shard": "s" * 64}]
    values = [b"", b"\xff\0", b"null", b"[" * 5000, b"x" * 70000,
              *(json.dumps({**record, **change}) for change in changes)]
    for number, value in enumerate(values, 1):
        put(etcd, f"{PREFIX}nodes/{number:016x}", value, lease)
    for key in ("", "nodes/", "nodes/0000000000000000", "nodes/\0", "shards//state", "shards/x",
                "shards/a\0b/state", f"shards/{'s' * 999}/state", "shards/main/other"):
        put(etcd, PREFIX + key, json.dumps({**record, **state}), lease)
    hand_over(group)
    assert len(cluster(group, "status").splitlines()) == 4

    put(etcd, f"{PREFIX}nodes/{99:016x}",
        json.dumps({**record, "shard": "odd", "trouble": "\x1b[2J\n" + "é" * 999}), lease)
    output = cluster(group, "status", status=1)
    assert "trouble: ?[2J???" in output and "1 of 2 shards cannot take writes" in output
    etcd.call("lease/revoke", ID=lease)

    put(etcd, LEADER, "nobody")
    wait_until(lambda: etcd.entries()[LEADER].get("lease"), "the leader key is claimed again")
    put(etcd, STATE, json.dumps({**state, "in_sync": [f"{n:016x}" for n in range(1, 18)]}))
    for node in group.nodes:
        wait_for_record(etcd, node, "cannot be read")
    assert "state in etcd cannot be read" in cluster(group, "status", status=1)
    cluster(group, "recover")
    group.wait_in_sync(2)
    assert group.connect().call("GET", "kept") == b"yes"


def single_node_with_data(group):
    """A node of the group, not running, whose folder a single node has written to."""
    node = group.new_node()
    arguments = node.arguments
    node.arguments = arguments[:arguments.index("--etcd")]
    node.start().connect().call("SET", "own", "data")
    node.stop()
    node.arguments = arguments
    return node


def test_a_single_node_becomes_the_first_leader(shard):
    group = shard(0)
    first = single_node_with_data(group).start()
    assert group.leader() is first
    follower = group.new_node().start()
    group.wait_in_sync(2)
    group.wait_applied()
    assert group.connect(follower).call("GET", "own") == b"data"


def test_a_node_with_its_own_data_is_refused_until_it_is_chosen(etcd, shard):
    group = shard(2)
    write(group, "shared", "data")
    members = list(group.nodes)
    stranger = single_node_with_data(group).start()
    node_id = wait_for_record(etcd, stranger, "data of its own")["id"]
    assert "trouble: this node has data of its own" in cluster(group, "status")
    assert "has a leader" in cluster(group, "recover", status=1)

    output = cluster(group, "recover", "--node", node_id.upper())
    assert output.count("keeps any data of its own") == 2
    assert all(group.info(node)["role"] != "master" for node in members)
    wait_until(lambda: group.info(stranger)["role"] == "master", "the chosen node leads")
    assert group.connect(stranger).call("MGET", "own", "shared") == [b"data", None]

    # The others have lost nothing either.
    cluster(group, "recover", "--node", wait_for_record(etcd, members[0], "not the one")["id"])
    wait_until(lambda: group.info(members[0])["role"] == "master", "the old shard has a leader")
    assert group.connect(members[0]).call("MGET", "own", "shared") == [None, b"data"]


def test_a_copy_of_a_running_nodes_folder_takes_no_part(etcd, shard):
    group = shard(2)
    original, clone = group.followers()[0], group.new_node()
    shutil.copytree(original.dir, clone.dir)
    wait_for_log(clone.start(), "another process has this node's id")
    assert clone.port not in records(etcd) and original.port in records(etcd)
    assert group.info(clone).get("master_link_status") != "up"
    assert group.info(group.leader())["connected_slaves"] == "1"


def test_status_and_recover_when_the_members_are_gone(etcd, shard, tmp_path):
    group = shard(0)
    assert "knows no shard in the cluster test" in cluster(group, "status", status=1)
    leader = group.form(3).leader()
    survivor, follower = group.followers()
    write(group, "early", "write")
    survivor.stop()
    group.wait_in_sync(2)
    ids = {node: wait_for_record(etcd, node)["id"] for node in (leader, follower)}
    epoch = str(state_of(etcd)["epoch"])

    settings = tmp_path / "weir.conf"
    settings.write_text(f"etcd {etcd.url}\ncluster-name test\n")
    title, heading, *rows = weir("cluster", "status", settings).splitlines()
    assert title == f"Shard main, in epoch {epoch}, takes writes"
    assert heading.split() == ["NODE", "ADDRESS", "ROLE", "IN", "SYNC", "EPOCH"]
    assert sorted(row.split() for row in rows) == sorted(
        [ids[node], f"127.0.0.1:{node.port}", role, "yes", epoch]
        for node, role in ((leader, "leader"), (follower, "follower")))

    follower.stop()
    assert "fewer nodes are running and in sync" in cluster(group, "status", status=1)
    leader.stop()
    wait_for_record(etcd, survivor.start())
    assert cluster(group, "status", status=1).count("not running") == 2
    assert "is not running in shard" in cluster(group, "recover", "--node", ids[leader], status=1)
    assert "16 hex digits" in cluster(group, "recover", "--node", "7", status=1)
    refusal = cluster(group, "recover", status=1)
    assert f"Node {ids[leader]} was in sync, and is not running" in refusal and "--force" in refusal
    cluster(group, "recover", "--force")
    assert group.leader() is survivor
    assert group.connect().call("GET", "early") == b"write"


def test_recover_leaves_a_running_member_to_take_over(etcd, shard):
    group = shard(0)
    member = "00000000000000aa"
    put(etcd, STATE, json.dumps(
        {"shard_id": member, "epoch": 3, "leader": member, "in_sync": [member], "version": 3,
         "recovered_epoch": 0}))
    put(etcd, f"{PREFIX}nodes/{member}", json.dumps({
        "run": member, "shard": "main", "host": "127.0.0.1", "port": 1, "http_port": 0,
        "shard_id": member, "epoch": 3, "log_epoch": 3, "log_position": 9, "has_data": True,
        "version": 3, "min_insync": 1, "trouble": ""}), etcd.call("lease/grant", TTL=600)["ID"])
    before = etcd.entries()
    assert "recovery is not needed" in cluster(group, "recover", "--force", status=1)
    assert etcd.entries() == before
    assert "Usage" in weir("cluster", "repair", status=2)
    assert "--etcd" in weir("cluster", "status", status=1)
