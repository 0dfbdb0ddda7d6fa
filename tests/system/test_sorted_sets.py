"""What a comparison with Redis cannot show: refunds, random picks and scans in steps."""
import pytest

from support.resp import encode
from support.server import MIB
from support.wait import wait_for_info

JOBS = [b"a", b"-1.5", b"b", b"2", b"c", b"inf"]


def entries(client):
    return client.call("ZRANGE", "jobs", 0, -1, "WITHSCORES")


def pop_without_delivery(server, client, command):
    """Returns a worker that has popped, and whose reply is stuck behind a large one."""
    client.call("RPUSH", "large", b"x" * (16 * MIB))
    worker = server.connect(receive_buffer=64 * 1024)
    worker.send_raw(encode("LINDEX", "large", 0) + encode(*command.split()))
    wait_for_info(client, "blocked_clients", 1)
    client.call("ZADD", "jobs", -1.5, "a", 2, "b", "inf", "c")
    return worker


def leave(worker, client):
    worker.close()
    wait_for_info(client, "connected_clients", 1)


@pytest.mark.parametrize("command, left", [
    ("BZPOPMIN other jobs 0", JOBS[2:]),
    ("BZPOPMAX jobs 0", JOBS[:4]),
    ("BZMPOP 0 1 jobs MIN COUNT 5", []),
])
def test_job_goes_back_with_its_score_if_its_worker_leaves(server, client, command, left):
    worker = pop_without_delivery(server, client, command)
    assert entries(client) == left
    leave(worker, client)
    assert entries(client) == JOBS
    assert entries(server.crash_and_restart().connect()) == JOBS


def test_returned_job_does_not_overwrite_a_newer_score(server, client):
    worker = pop_without_delivery(server, client, "BZMPOP 0 1 jobs MIN COUNT 2")
    assert client.call("ZADD", "jobs", 7, "a") == 1
    leave(worker, client)
    assert entries(client) == [b"b", b"2", b"a", b"7", b"c", b"inf"]


def test_returned_job_leaves_a_key_of_another_type_alone(server, client):
    worker = pop_without_delivery(server, client, "BZPOPMIN jobs 0")
    client.call("SET", "jobs", "text")
    leave(worker, client)
    assert client.call("GET", "jobs") == b"text"


@pytest.fixture(params=[20, 400], ids=["packed", "large"])
def scores(request, client):
    scores = {b"m%d" % number: b"%d.5" % number for number in range(request.param)}
    client.call("ZADD", "board", *(word for item in scores.items() for word in reversed(item)))
    return scores


def pairs(reply):
    return list(zip(reply[::2], reply[1::2]))


def test_random_picks_are_members_and_reach_them_all(client, scores):
    for count in (3, len(scores) - 1, len(scores) + 1):
        picked = pairs(client.call("ZRANDMEMBER", "board", count, "WITHSCORES"))
        assert len(picked) == len(set(picked)) == min(count, len(scores))
        assert set(picked) <= scores.items()
    assert dict(pairs(client.call("ZRANDMEMBER", "board", -20_000, "WITHSCORES"))) == scores


def test_scan_in_steps_gives_every_member(client, scores):
    cursor, found = 0, {}
    while cursor != b"0":
        cursor, page = client.call("ZSCAN", "board", cursor)
        found.update(pairs(page))
    assert found == scores
