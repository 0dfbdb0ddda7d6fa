"""Asynchronous followers: REPLICAOF, and how one node connects to another."""
import itertools
import socket
import time

import pytest

from support.calls import every_call
from support.dataset import assert_same, fill, read_all, run_all, run_weir
from support.log_relay import LogRelay
from support.resp import Error
from support.server import CHURNING, MIB
from support.tls import Certificates, Identity
from support.wait import wait_until
from support.websocket import WebSocket

COPY = "needs a copy of the data"
MARKS = itertools.count()
THREADS = pytest.mark.parametrize("threads", [1, 3])


def following(leader, host="127.0.0.1"):
    return "--replicaof", host, leader.port


def catch_up(writer, reader):
    """Returns once `reader`'s node shows all that `writer`'s has."""
    mark = str(next(MARKS)).encode()
    writer.call("SET", "mark", mark)
    wait_until(lambda: reader.pipeline([("GET", "mark")]) == [mark], "the follower has caught up")


def assert_alike(leader, follower):
    writer, reader = leader.connect(), follower.connect()
    catch_up(writer, reader)
    assert_same(read_all(reader), read_all(writer))


def wait_for_log(server, text):
    wait_until(lambda: text in server.stdout, f"the log says {text}")


@THREADS
def test_all_types_arrive_as_they_are_written(start_server, rng, threads):
    leader = start_server("--io-threads", threads)
    follower = start_server(*following(leader, "localhost"))
    writer, reader = leader.connect(), follower.connect()
    catch_up(writer, reader)
    fill(writer, rng)
    writer.call("SET", "large", rng.randbytes(20 * MIB))
    assert_alike(leader, follower)
    assert reader.error("SET", "mine", 1).startswith("READONLY")
    assert "disconnected" not in leader.stdout
    assert_alike(leader, follower.restart())


def test_a_backlog_on_disk_is_copied_under_writes(start_server, rng):
    leader = start_server(*CHURNING, "--repl-backlog-size", 0, "--appendfsync", "no")
    writer = leader.connect()
    fill(writer, rng)
    for _ in range(40):
        writer.call("RPUSH", "jobs", *(rng.randbytes(2000) for _ in range(500)))
    writer.call("SAVE")
    follower = start_server(*following(leader), "--backlog-memory", "64kb")

    def write_until_copied():
        run_all(writer, [("RPUSH", "jobs", rng.randbytes(2000)), "LPOP jobs", "INCR turns"] * 20)
        with follower.connect() as probe:
            return probe.call("EXISTS", "turns")

    wait_until(write_until_copied, "the copy is in use")
    assert COPY in leader.stdout
    assert_alike(leader, follower)
    assert not list(follower.dir.glob("replaced-*"))


def test_a_follower_that_is_slow_to_load_a_copy_needs_no_second(start_server, rng):
    leader = start_server("--repl-backlog-size", 0, "--appendfsync", "no")
    writer = leader.connect()
    run_all(writer, ["SET first 1", "SAVE"])
    with LogRelay(leader) as relay:
        relay.holds = lambda: COPY in leader.stdout
        follower = start_server("--replicaof", *relay.server_address)
        wait_for_log(leader, COPY)
        for _ in range(48):  # a log file more than the leader and the sockets queue
            writer.call("SET", "large", rng.randbytes(MIB) * 4)
        time.sleep(6)  # longer than the leader waits for any other follower
        run_all(writer, ["DEL large", "SAVE", "SET last 1", "SAVE"])
        relay.release()
        assert_alike(leader, follower)
    assert follower.connect().info("replication")["full_copies"] == "1"


@pytest.mark.parametrize("how", ["restart", "crash_and_restart"])
def test_after_a_restart_of_either_the_log_is_enough(start_server, how):
    leader = start_server()
    follower = start_server(*following(leader))
    assert_alike(leader, follower)
    copies = leader.stdout.count(COPY)
    follower.stop() if how == "restart" else follower.kill()
    run_all(leader.connect(), ["RPUSH jobs a b c", "SAVE", "LPOP jobs"])
    assert_alike(leader, follower.start())
    assert leader.stdout.count(COPY) == copies

    getattr(leader, how)().connect().call("RPUSH", "jobs", "d")
    assert_alike(leader, follower)
    assert COPY not in leader.stdout


def test_data_that_the_leader_lacks_is_set_aside(start_server):
    leader, follower = start_server(), start_server()
    leader.connect().call("SET", "theirs", 1)
    run_all(follower.connect(), ["RPUSH mine a b", ("REPLICAOF", *leader.address)])
    wait_for_log(follower, "replaced-")
    assert_alike(leader, follower)
    (folder,) = follower.dir.glob("replaced-*")
    rescued = start_server("--dir", folder).connect()
    assert rescued.call("KEYS", "*") == [b"mine"]
    assert rescued.call("LRANGE", "mine", 0, -1) == [b"a", b"b"]


def test_no_one_promotes_and_the_file_remembers(start_server, tmp_path):
    leader = start_server()
    file = tmp_path / "weir.conf"
    file.write_text("")
    follower = start_server(config=file)
    run_all(follower.connect(), [("REPLICAOF", *leader.address), "CONFIG REWRITE"])
    assert_alike(leader, follower.restart())
    client = follower.connect()
    assert client.call("CONFIG", "GET", "slaveof")[1] == b"127.0.0.1 %d" % leader.port
    assert "immutable" in client.error("CONFIG", "SET", "replicaof", "")

    run_all(client, ["REPLICAOF NO ONE", "CONFIG REWRITE", "SET promoted 1"])
    assert client.call("CONFIG", "GET", "replicaof")[1] == b""
    follower.restart().connect().call("INCR", "promoted")
    leader.connect().call("REPLICAOF", *follower.address)
    assert_alike(follower, leader)
    assert not list(leader.dir.glob("replaced-*"))


def test_a_follower_logs_in_and_says_why_it_cannot(start_server):
    leader = start_server("--requirepass", "sesame", "--user", "node", "on", ">key", "+ping")
    follower = start_server(*following(leader))
    writer, reader = leader.connect(), follower.connect()
    writer.call("AUTH", "sesame")
    wait_for_log(follower, "NOAUTH")
    reader.call("CONFIG", "SET", "masterauth", "key")
    wait_for_log(follower, "WRONGPASS")
    reader.call("CONFIG", "SET", "primaryuser", "node")
    wait_for_log(follower, "NOPERM")
    writer.call("ACL", "SETUSER", "node", "-ping", "+weir.peer")
    catch_up(writer, reader)
    catch_up(writer, start_server(*following(leader), "--masterauth", "sesame").connect())


def test_what_is_no_leader_is_named_in_the_log(start_server, new_server):
    absent = new_server()
    follower = start_server(*following(absent))
    wait_for_log(follower, "cannot connect: Connection refused")
    wait_for_log(start_server(*following(follower)), "this node is not a leader")
    with socket.create_server(("127.0.0.1", 0)) as web:
        follower.connect().call("REPLICAOF", *web.getsockname())

        def answer():
            with web.accept()[0] as connection:
                connection.recv(1000)
                connection.sendall(b"HTTP/1.1 400 \x1b[0m\r\n\r\n")
            return 'no weir node: it answered "HTTP/1.1 400 ?[0m"' in follower.stdout

        wait_until(answer, "the log quotes the answer")


@THREADS
def test_over_tls(start_server, tmp_path, rng, threads):
    certificates = Certificates(tmp_path)
    leader = start_server(*certificates.flags, "--io-threads", threads, "--tls-auth-clients-user",
                          "CN", "--user", "ann", "on", "+weir.peer", "--user", "default", "on",
                          "nopass", "~*", "+@all", "-weir.peer", tls=True)
    follower = start_server(*certificates.flags, *certificates.ann.flags("tls-client"),
                            "--tls-replication", "yes", "--replicaof", "localhost", leader.tls_port)
    writer = leader.connect()
    catch_up(writer, follower.connect())
    with follower.paused():
        run_all(writer, [("RPUSH", "jobs", rng.randbytes(size)) for size in [9, 5000, MIB] * 12])
    assert_alike(leader, follower)


def test_certificates_are_checked_both_ways(start_server, tmp_path):
    certificates, stranger = Certificates(tmp_path), Identity(tmp_path / "stranger")
    leader = start_server(*certificates.flags, tls=True)
    cases = {
        "IP address mismatch": ("127.0.0.1", *certificates.flags),
        "its certificate is refused": ("localhost", "--tls-ca-cert-file", stranger.cert_file),
        "certificate required": ("localhost", *certificates.flags[-2:]),
    }
    followers = {
        cause: start_server("--tls-replication", "yes", "--replicaof", host, leader.tls_port, *rest)
        for cause, (host, *rest) in cases.items()}
    followers["speaks only TLS"] = start_server("--replicaof", "localhost", leader.tls_port)
    for cause, follower in followers.items():
        wait_for_log(follower, cause)
    assert "is connected" not in leader.stdout
    checked = run_weir("--check-config", "--dir", tmp_path, "--tls-replication", "yes")
    assert "set tls-ca-cert-file" in str(checked.stderr)


@THREADS
def test_a_follower_gets_in_past_maxclients(start_server, threads):
    leader = start_server("--io-threads", threads)
    follower = start_server(*following(leader))
    writer = leader.connect()
    catch_up(writer, follower.connect())
    writer.call("CONFIG", "SET", "maxclients", 1)
    assert leader.connect().error("PING") == "ERR max number of clients reached"
    idlers = [leader.connect() for _ in range(150)]
    assert idlers[0].read() == Error("ERR max number of clients reached")
    catch_up(writer, follower.restart().connect())


def test_weir_peer_is_only_for_a_connection_of_its_own(start_server):
    server = start_server(http=True)
    refusal = WebSocket(server).reply("command", args=["WEIR.PEER", "log"])
    assert "only for other nodes" in str(refusal["error"])
    client = server.connect()
    assert "purpose" in client.error("WEIR.PEER", "other")
    assert "not allowed from script" in client.error("EVAL", "redis.call('WEIR.PEER', 'log')", 0)
    client.call("MULTI")
    assert "inside a transaction" in client.error("WEIR.PEER", "log")


def test_no_read_changes_a_followers_log(start_server):
    leader = start_server()
    follower = start_server(*following(leader))
    writer, reader = leader.connect(), follower.connect()
    reads = [words for _, flags, words in every_call(writer) if "readonly" in flags]
    assert len(reads) > 70
    reads += ["XINFO STREAM 1 FULL".split(), "XPENDING 1 1 - + 9".split(), ["SORT_RO", 1, "ALPHA"]]
    makers = [["SET 1 1"], ["PFADD 1 a b"], ["RPUSH 1 1 2"], ["HSET 1 1 1"], ["SADD 1 1"],
              ["ZADD 1 1 1"],
              ["XADD 1 5 a b", "XGROUP CREATE 1 1 0", "XREADGROUP GROUP 1 1 STREAMS 1 >"]]

    def read_everything():
        before = reader.info("replication")["master_repl_offset"]
        reader.pipeline(reads)
        assert reader.info("replication")["master_repl_offset"] == before != "0"

    for commands in makers:
        run_all(writer, ["DEL 1", *commands])
        catch_up(writer, reader)
        read_everything()
    writer.call("PEXPIRE", 1, 300)
    catch_up(writer, reader)
    with leader.paused():
        wait_until(lambda: not reader.call("EXISTS", 1), "the key is past its deadline")
        read_everything()
    assert_alike(leader, follower)


def test_showing_a_policy_or_retention_is_a_read(start_server):
    leader = start_server()
    follower = start_server(*following(leader))
    writer, reader, viewer, owner = (each.connect() for each in (leader, follower, leader, leader))
    changes = ["WEIR.POLICY s g TIMEOUT 5000", "WEIR.RETAIN s MAXAGE 7000"]
    run_all(writer, ["XGROUP CREATE s g 0 MKSTREAM", *changes,
                     "ACL SETUSER viewer on >secret %R~s +@read",
                     "ACL SETUSER owner on >secret ~s +weir.policy +weir.retain"])
    viewer.call("AUTH", "viewer", "secret")
    owner.call("AUTH", "owner", "secret")
    catch_up(writer, reader)
    for *show, name, value in map(str.split, changes):
        shown = owner.call(*show)
        assert shown[:2] == [name.lower().encode(), int(value)]
        assert reader.call(*show) == viewer.call(*show) == shown
        assert reader.call("EVAL_RO", "return redis.call(unpack(ARGV))", 0, *show) == shown
        assert reader.pipeline([["MULTI"], show, ["EXEC"]])[-1] == [shown]
        assert reader.call("COMMAND", "GETKEYS", *show) == [b"s"]
        for client, refusal in (reader, "READONLY"), (viewer, "NOPERM"):
            assert client.pipeline([show, [*show, "OFF"]])[1].text.startswith(refusal)
