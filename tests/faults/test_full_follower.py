"""A follower whose disk another program has filled."""
import shutil

import pytest

from support.server import MIB
from support.tools import everything, weir
from support.wait import wait_until


def stall(small_disk, writer, follower, rng):
    """Writes more than the follower has room for, even with its reserve."""
    small_disk.fill()
    for number in range(12):
        assert writer.call("SET", f"key:{number}", rng.randbytes(MIB)) == "OK"
    wait_until(lambda: follower.connect().info("persistence")["disk_state"] == "stalled",
               "its log waits for room")


@pytest.mark.long
def test_a_shard_goes_on_without_it_and_it_returns_once_there_is_room(small_disk, shard, new_server,
                                                                      rng):
    nodes = shard(2)
    cramped = small_disk.new_server(new_server, *nodes.flags).start()
    nodes.nodes.append(cramped)
    old = nodes.wait_in_sync(3)
    stall(small_disk, old.connect(), cramped, rng)
    nodes.wait_in_sync(2)
    assert "disk has no room" in nodes.info(cramped)["trouble"]
    wait_until(lambda: "disk has no room" in weir("cluster", "status", *nodes.cluster_flags),
               "the operator is told")
    expected = everything(old)

    old.crash_and_restart()
    assert nodes.wait_in_sync(2) is not cramped
    cramped.restart()
    small_disk.unfill()
    assert everything(nodes.wait_in_sync(3)) == expected
    nodes.wait_applied()
    assert everything(cramped) == expected
    wait_until(lambda: "trouble" not in weir("cluster", "status", *nodes.cluster_flags),
               "it no longer complains")


@pytest.mark.long
def test_it_cuts_records_that_it_had_no_room_for(small_disk, shard, new_server, tmp_path, rng):
    nodes = shard(2)
    cramped = small_disk.new_server(new_server, *nodes.flags).start()
    nodes.nodes.append(cramped)
    nodes.wait_in_sync(3)
    next(node for node in nodes.followers() if node is not cramped).stop()
    other = nodes.wait_in_sync(2)
    other.connect().call("SET", "key", "kept")
    shutil.copytree(other.dir, tmp_path / "before")
    small_disk.fill()
    other.connect().send("SET", "key", rng.randbytes(12 * MIB))
    wait_until(lambda: nodes.info(cramped).get("disk_state") == "stalled", "its log waits")
    other.kill()
    shutil.rmtree(other.dir)  # as if the write had not reached this disk either
    shutil.move(tmp_path / "before", other.dir)
    other.start()

    # It has the newest log, so it leads until it finds that it cannot commit.
    wait_until(lambda: "Dropping the last" in cramped.stdout, "it follows one that lacks those")
    small_disk.unfill()
    assert nodes.wait_in_sync(2) is other
    wait_until(lambda: other.connect().pipeline([("GET", "key")]) == [b"kept"], "it serves")
    nodes.wait_applied()
    assert cramped.connect().call("GET", "key") == b"kept"


def test_it_loads_a_copy_while_its_log_waits(small_disk, new_server, start_server, rng):
    old, new = start_server(), start_server()
    follower = small_disk.new_server(new_server, "--replicaof", *old.address).start()
    writer = old.connect()
    writer.call("SET", "earlier", "yes")
    assert writer.call("WAIT", 1, 0) == 1
    stall(small_disk, writer, follower, rng)
    new.connect().call("SET", "later", "yes")

    def copy_or_be_refused():
        """Frees room for the copy and not for the log, though the reserve may take it first."""
        refusals = follower.stdout.count("copying its data")
        with open(small_disk.path / "filler", "r+b") as filler:
            filler.truncate(filler.seek(0, 2) - MIB // 16)
        follower.connect().pipeline(("REPLICAOF", *each.address) for each in (old, new))
        wait_until(lambda: has_copy() or follower.stdout.count("copying its data") > refusals,
                   "the copy has ended")
        return has_copy()

    def has_copy():
        return "The leader lacks data" in follower.stdout

    wait_until(copy_or_be_refused, "it has the copy")
    assert everything(follower) == everything(new)


@pytest.mark.long
def test_its_leader_does_not_keep_log_for_it_without_end(small_disk, new_server, start_server, rng):
    leader = start_server("--appendfsync", "no", "--repl-backlog-size", "1gb")
    follower = small_disk.new_server(new_server, "--replicaof", *leader.address).start()
    writer = leader.connect()
    writer.call("SET", "mark", "first")
    assert writer.call("WAIT", 1, 0) == 1
    follower.stop()
    small_disk.fill()
    for _ in range(30):  # more than the follower's memory and the sockets take
        writer.call("SET", "large", rng.randbytes(MIB) * 4)
    writer.call("SET", "mark", "last")
    follower.start()
    wait_until(lambda: "has no room for the log" in follower.stdout, "it stops catching up")
    first_log = min(leader.dir.glob("log-*.wal"))
    writer.call("CONFIG", "SET", "repl-backlog-size", "1mb")
    writer.pipeline([("DEL", "large"), ("SAVE",)])
    wait_until(lambda: not first_log.exists(), "the leader removes its old log")
    assert follower.stdout.count("A checkpoint failed") < 8
    small_disk.unfill()
    wait_until(lambda: follower.connect().pipeline([("GET", "mark")]) == [b"last"], "it is back")
