"""On a file system of 32 MiB, filled by weir or by another program."""
import itertools

import pytest

from support.resp import Error
from support.server import MIB
from support.wait import block, wait_for_info, wait_until


def is_refusal(reply):
    return isinstance(reply, Error) and reply.text.startswith("OOM ") and "disk" in reply.text


def until_refused(client, commands):
    """Returns the commands that were accepted."""
    accepted = []
    while True:
        batch = list(itertools.islice(commands, 20))
        replies = client.pipeline(batch)
        assert all(is_refusal(reply) for reply in replies if isinstance(reply, Error))
        accepted += [words for words, reply in zip(batch, replies) if not is_refusal(reply)]
        if is_refusal(replies[-1]):
            return accepted


def push_until_refused(client, rng):
    pushes = (("RPUSH", "jobs", rng.randbytes(2000)) for _ in itertools.count())
    return [words[2] for words in until_refused(client, pushes)]


def drain(client, jobs):
    """As a worker does: takes each job, notes that it has it, and acknowledges it."""
    for start in range(0, len(jobs), 10):
        batch = jobs[start:start + 10]
        assert client.call("LPOP", "jobs", 10) == batch
        client.call("HSET", "unacked", "batch", b"".join(batch))
        client.call("HDEL", "unacked", "batch")
    assert client.call("EXISTS", "jobs") == 0


def file_bytes(server, pattern):
    try:
        return sum(path.stat().st_size for path in server.dir.glob(pattern))
    except FileNotFoundError:
        return file_bytes(server, pattern)


@pytest.mark.parametrize("appendfsync", ["always", "everysec"])
def test_a_backlog_fills_most_of_the_disk_and_drains(cramped_server, rng, appendfsync):
    client = cramped_server.connect()
    client.call("CONFIG", "SET", "appendfsync", appendfsync)
    jobs = push_until_refused(client, rng)
    assert len(jobs) * 2000 > 16 * MIB
    client = cramped_server.crash_and_restart().connect()
    drain(client, jobs)
    wait_for_info(client, "disk_state", "ok")
    assert len(push_until_refused(client, rng)) * 2000 > 16 * MIB


def test_another_program_fills_the_disk_and_gives_it_back(small_disk, cramped_server, rng):
    client, subscriber = cramped_server.connect(), cramped_server.connect()
    subscriber.call("SUBSCRIBE", "news")
    waiter = block(cramped_server, "BLMOVE", "moved", "done", "LEFT", "LEFT", 0)
    small_disk.fill()
    jobs = push_until_refused(client, rng)
    assert "disk" in client.error("XADD", "events", "*", "a", "b")
    assert client.info()["disk_state"] == "low"
    assert client.call("LRANGE", "jobs", 0, -1) == jobs
    assert client.call("PUBLISH", "news", "hello") == 1
    assert subscriber.read() == [b"message", b"news", b"hello"]
    client.call("LMOVE", "jobs", "moved", "LEFT", "LEFT")
    assert waiter.read() == jobs[0]

    small_disk.unfill()
    wait_for_info(client, "disk_state", "ok")
    assert client.call("RPUSH", "jobs", "more") == len(jobs)
    wait_until(lambda: "has room again" in cramped_server.stdout, "the recovery is logged")
    assert cramped_server.stdout.count("The disk of") == 2


def test_a_queue_drains_through_restarts_with_no_byte_free(small_disk, cramped_server, rng):
    client = cramped_server.connect()
    jobs = [rng.randbytes(2000) for _ in range(4000)]
    for start in range(0, len(jobs), 100):
        client.call("RPUSH", "jobs", *jobs[start:start + 100])
    small_disk.fill()
    jobs += push_until_refused(client, rng)
    for end in cramped_server.stop, cramped_server.kill:
        small_disk.fill()
        end()
        small_disk.fill()
        client = cramped_server.start().connect()
    small_disk.fill()
    drain(client, jobs)


def test_nothing_acknowledged_is_lost_to_a_program_that_takes_every_freed_byte(
        small_disk, cramped_server, rng):
    client = cramped_server.connect()
    with small_disk.kept_full(0.001):
        jobs = push_until_refused(client, rng)
        client = cramped_server.crash_and_restart().connect()
        assert client.call("LRANGE", "jobs", 0, -1) == jobs


@pytest.mark.parametrize("deletion", [("DEL", "results"), ("FLUSHALL",)])
def test_deleting_is_the_way_out_when_the_reserve_is_used_up(small_disk, cramped_server, rng,
                                                             deletion):
    client = cramped_server.connect()
    client.call("RPUSH", "jobs", "a")
    small_disk.fill()
    until_refused(client, (("HSET", "results", n, rng.randbytes(2000)) for n in itertools.count()))
    assert client.info()["disk_state"] == "full"
    assert "disk" in client.error("LPOP", "jobs")
    client.call(*deletion)
    wait_for_info(client, "disk_state", "ok")
    client.call("RPUSH", "jobs", "b")


def test_a_write_larger_than_the_disk_is_refused_and_changes_nothing(cramped_server, rng):
    client = cramped_server.connect()
    for command in "SET", "RPUSH":
        assert "disk" in client.error(command, "huge", bytes(40 * MIB))
    client.call("RPUSH", "jobs", *(rng.randbytes(1000) for _ in range(5000)))
    copies = until_refused(client, (("COPY", "jobs", n) for n in itertools.count()))
    assert client.call("DBSIZE") == 1 + len(copies)
    assert "no room for the log" not in cramped_server.stdout


def test_a_start_with_no_room_at_all_serves_reads_until_there_is_some(small_disk, cramped_server):
    cramped_server.connect().call("RPUSH", "jobs", "a")
    cramped_server.stop()
    (cramped_server.dir / "reserve").unlink()
    small_disk.fill()
    cramped_server.start().stop()
    client = cramped_server.start().connect()
    assert client.call("LRANGE", "jobs", 0, -1) == [b"a"]
    assert "disk" in client.error("SET", "a", "b")
    small_disk.unfill()
    wait_for_info(client, "disk_state", "ok")
    client.call("RPUSH", "jobs", "b")
    assert cramped_server.crash_and_restart().connect().call("LLEN", "jobs") == 2


def test_an_idle_server_gives_back_its_old_log(server, client):
    assert file_bytes(server, "*") < 12 * MIB
    for _ in range(30):
        client.call("SET", "value", bytes(MIB))
    client.call("DEL", "value")
    wait_until(lambda: file_bytes(server, "*.wal") < 2 * MIB, "the log is small")
