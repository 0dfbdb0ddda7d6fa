"""What a restart brings back, and what it does about a log that is not whole."""
import os
import re
import time

import pytest

from support.resp import Error, fields
from support.server import MIB

HOUR_MS = 3_600_000

HISTORY = f"""
RPUSH flushed a | FLUSHALL
RPUSH jobs a b c d e f g h a | LPUSH jobs z | LPOP jobs | RPOP jobs 2 | BRPOP jobs 0
LSET jobs 1 B | LINSERT jobs AFTER c x | LREM jobs 1 d | LTRIM jobs 0 -2
LMOVE jobs taken LEFT RIGHT | LMPOP 1 jobs RIGHT | RPUSHX taken y | RPOPLPUSH taken taken
RPUSH emptied a | LPOP emptied | RPUSH retyped a | DEL retyped | XADD retyped * f v
XADD s 1 f v | XADD s 2 f v g w | XADD s 2-* other v | XADD s 3 f v | XADD s 4 f v
XADD s 5 f v | XADD s * f v | XADD s MAXLEN 7 * f v
XGROUP CREATE s g 0 | XGROUP CREATE s late $ ENTRIESREAD 8 | XGROUP CREATE s gone 0
XGROUP DESTROY s gone | XGROUP CREATECONSUMER s g idle | XGROUP CREATE s noack 0
XREADGROUP GROUP g a COUNT 3 STREAMS s > | XREADGROUP GROUP g b COUNT 2 STREAMS s >
XREADGROUP GROUP g dropped COUNT 1 STREAMS s > | XGROUP DELCONSUMER s g dropped
XREADGROUP GROUP noack a NOACK COUNT 2 STREAMS s > | XREADGROUP GROUP g a STREAMS s 0
XACK s g 2-1 | XCLAIM s g c 0 3 IDLE {2 * HOUR_MS} RETRYCOUNT 7 | XCLAIM s late a 0 5 FORCE
XDEL s 4 | XAUTOCLAIM s g d 0 4 COUNT 2 | XTRIM s MINID 3 | XGROUP SETID s late 3
XADD drained 9 f v | XDEL drained 9 | XSETID drained 20 ENTRIESADDED 5 MAXDELETEDID 10
XGROUP CREATE created g $ MKSTREAM
SELECT 1 | RPUSH flushed a | FLUSHDB | RPUSH jobs elsewhere | SELECT 0
"""
KEYS = ["flushed", "jobs", "taken", "emptied", "retyped", "s", "drained", "created"]


def without_seen_times(value):
    """A consumer's seen-time also moves on reads that change nothing, which are not logged."""
    if not isinstance(value, list):
        return value
    return [None if before == b"seen-time" else without_seen_times(item)
            for before, item in zip([None, *value], value)]


def stored_state(server):
    state = {}
    client = server.connect()
    for database in (0, 1):
        client.call("SELECT", database)
        for key in KEYS:
            if client.call("TYPE", key) == "stream":
                value = without_seen_times(client.call("XINFO", "STREAM", key, "FULL", "COUNT", 0))
            else:
                value = client.call("LRANGE", key, 0, -1)
            state[database, key] = value
    return state


def jobs(server):
    return server.connect().call("LRANGE", "jobs", 0, -1)


def job(number):
    return b"job %04d " % number + b"." * 100


def push_jobs(server, numbers):
    """One at a time, so that each is a record of its own."""
    client = server.connect()
    for number in numbers:
        client.call("RPUSH", "jobs", job(number))


def locate(server, number):
    """The log file that holds a job, and the offset of the job in it."""
    [place] = [(path, offset) for path in server.dir.glob("log-*.wal")
               if (offset := path.read_bytes().find(job(number))) >= 0]
    return place


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def refusal_that_changes_nothing(server):
    def files():
        return {path.name: hash(path.read_bytes()) for path in server.dir.iterdir()}

    before = files()
    message = server.start_fails()
    assert files() == before
    return message


@pytest.mark.parametrize("ending", ["restart", "crash_and_restart"])
@pytest.mark.parametrize("appendfsync", ["always", "everysec", "no"])
def test_every_kind_of_change_is_recovered(start_server, appendfsync, ending):
    server = start_server("--appendfsync", appendfsync)
    commands = re.split(r"[|\n]", HISTORY.strip())
    replies = server.connect().pipeline(command.split() for command in commands)
    assert not [reply for reply in replies if isinstance(reply, Error)]
    state = stored_state(server)
    assert state[0, "jobs"] == [b"B", b"c", b"x"] and state[1, "jobs"] == [b"elsewhere"]
    assert len(fields(state[0, "s"])["groups"]) == 3
    for _ in range(2):
        getattr(server, ending)()
        assert stored_state(server) == state


def test_ids_and_idle_times_carry_on_after_a_crash(server, client):
    ahead_ms = int(time.time() * 1000) + HOUR_MS
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    client.call("XADD", "s", ahead_ms, "f", "v")
    client.call("XCLAIM", "s", "g", "a", 0, ahead_ms, "FORCE", "IDLE", HOUR_MS)
    client.call("XTRIM", "s", "MAXLEN", 0)
    client = server.crash_and_restart().connect()
    assert client.call("XADD", "s", "*", "f", "v") == b"%d-1" % ahead_ms
    [[_, _, idle_ms, _]] = client.call("XPENDING", "s", "g", "-", "+", 10)
    assert HOUR_MS <= idle_ms < 2 * HOUR_MS


def test_large_and_binary_values_are_recovered(server, client, rng):
    values = [b"", bytes(70_000), rng.randbytes(20 * MIB), bytes(range(256)), bytes(70 * MIB), b"z"]
    for value in values:
        client.call("RPUSH", "jobs", value)
    assert jobs(server.crash_and_restart()) == values


@pytest.mark.parametrize("flags, kept", [
    (["--appendonly", "no"], 1), (["--save", ""], 1), (["--appendonly", "no", "--save", ""], 0),
], ids=["appendonly-no", "save-off", "both"])
def test_only_appendonly_no_with_save_off_keeps_nothing(start_server, flags, kept):
    server = start_server(*flags)
    push_jobs(server, [0])
    assert len(jobs(server.crash_and_restart())) == kept


@pytest.mark.parametrize("tear", ["zeroed", "truncated", "garbled"])
def test_torn_tail_is_dropped_and_the_log_goes_on(server, tear, rng):
    push_jobs(server, range(10))
    server.kill()
    path, offset = locate(server, 9)
    offset += 20
    size = path.stat().st_size
    os.truncate(path, offset)
    if tear == "garbled":
        overwrite(path, offset, rng.randbytes(5000))
    if tear != "truncated":
        os.truncate(path, size)

    assert jobs(server.start()) == [job(number) for number in range(9)]
    push_jobs(server, [10])
    assert jobs(server.crash_and_restart()) == [job(number) for number in [*range(9), 10]]


@pytest.mark.parametrize("ending, number", [("kill", 0), ("kill", 5), ("stop", 5), ("stop", 9)])
def test_damage_stops_start_up_naming_the_file_and_offset(server, ending, number):
    push_jobs(server, range(10))
    getattr(server, ending)()
    path, offset = locate(server, number)
    overwrite(path, offset, b"J")

    message = refusal_that_changes_nothing(server)
    assert path.name in message
    assert offset - 100 <= int(re.search(r"offset (\d+)", message)[1]) <= offset

    overwrite(path, offset, b"j")
    assert jobs(server.start()) == [job(number) for number in range(10)]


@pytest.mark.parametrize("damage", ["last-record", "header", "truncated", "missing"])
def test_damage_to_an_older_file_is_never_taken_for_a_torn_tail(server, damage):
    for number in range(3):
        push_jobs(server, [number])
        server.crash_and_restart()
    server.kill()
    path, offset = locate(server, 1)
    match damage:
        case "last-record":
            overwrite(path, offset, b"J")
        case "header":
            overwrite(path, 0, b"????")
        case "truncated":
            os.truncate(path, offset)
        case "missing":
            path.unlink()
    message = refusal_that_changes_nothing(server)
    assert ("log-" if damage == "missing" else path.name) in message


def test_second_process_on_one_folder_is_refused(server, new_server):
    push_jobs(server, [0])
    assert str(server.dir) in new_server("--dir", server.dir).start_fails()
    push_jobs(server, [1])
    assert jobs(server.crash_and_restart()) == [job(0), job(1)]
