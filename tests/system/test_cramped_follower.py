"""A follower on a file system of 32 MiB, whose leader has plenty of room."""
import pytest

from support.server import MIB
from support.wait import wait_until


@pytest.mark.parametrize("appendfsync", ["always", "no"])
def test_it_takes_many_times_its_disk_in_log(small_disk, new_server, start_server, rng,
                                             appendfsync):
    leader = start_server("--appendfsync", "no")
    follower = small_disk.new_server(new_server, "--replicaof", "127.0.0.1", leader.port,
                                     "--appendfsync", appendfsync).start()
    writer, reader = leader.connect(), follower.connect()
    writer.call("SET", "mark", "first")
    wait_until(lambda: reader.pipeline([("GET", "mark")]) == [b"first"], "it follows")
    value = rng.randbytes(MIB // 16)
    for _ in range(12):
        writer.pipeline([("SET", f"key:{number}", value) for number in range(150)])
    writer.call("SET", "mark", "last")
    wait_until(lambda: reader.pipeline([("GET", "mark")]) == [b"last"], "it has caught up")
    assert reader.call("GET", "key:149") == value
    assert follower.stdout.count("Copying") == 1
