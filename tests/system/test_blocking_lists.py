"""Workers that wait for jobs."""
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import NULL, NULL_ARRAY, Error, encode
from support.server import MIB
from support.wait import block, blocked_ids, wait_for_info, wait_until

# A command that waits on `jobs`, its reply after RPUSH jobs a b c, and what it leaves.
WAITS = {
    "BLPOP other jobs": ([b"jobs", b"a"], [b"b", b"c"]),
    "BRPOP other jobs": ([b"jobs", b"c"], [b"a", b"b"]),
    "BLMOVE jobs taken LEFT RIGHT": (b"a", [b"b", b"c"]),
    "BRPOPLPUSH jobs taken": (b"c", [b"a", b"b"]),
    "BLMPOP 2 other jobs RIGHT COUNT 2": ([b"jobs", [b"c", b"b"]], [b"a"]),
}
POPS = [command for command in WAITS if "taken" not in command]


def with_timeout(command, seconds):
    name, *rest = command.split()
    return [name, seconds, *rest] if name == "BLMPOP" else [name, *rest, seconds]


def items(client, key="jobs"):
    return client.call("LRANGE", key, 0, -1)


@pytest.mark.parametrize("command", WAITS)
def test_push_wakes_a_waiter(server, client, command):
    reply, left = WAITS[command]
    waiter = block(server, *with_timeout(command, 0))
    assert client.call("RPUSH", "jobs", "a", "b", "c") == 3
    assert waiter.read() == reply
    assert items(client) == left
    assert items(client, "taken") == ([] if command in POPS else [reply])


def test_wait_ends_with_a_null_and_not_before_its_timeout(server, protocol):
    waiter = server.connect(protocol)
    for command in WAITS:
        start = time.monotonic()
        assert waiter.call(*with_timeout(command, 0.049)) == (NULL if protocol == 3 else NULL_ARRAY)
        assert time.monotonic() - start >= 0.048
    assert waiter.call("BLPOP", "jobs", 0.0001) in (NULL, NULL_ARRAY)


def test_keys_are_tried_in_the_order_given(client):
    client.pipeline([("RPUSH", "low", "l"), ("RPUSH", "high", "h")])
    assert client.pipeline([("BRPOP", "none", "high", "low", 0)] * 2) == [
        [b"high", b"h"], [b"low", b"l"]]


def test_waiters_are_served_first_come_first_served(server, client):
    waiters = [block(server, "BLPOP", f"own{number}", "jobs", 0) for number in range(20)]
    client.call("RPUSH", "jobs", *range(10))
    for number in range(10, 20):
        client.call("RPUSH", "jobs", number)
    assert [waiter.read() for waiter in waiters] == [[b"jobs", b"%d" % n] for n in range(20)]


def test_worker_that_waits_again_goes_to_the_back(server, client):
    eager = block(server, "BLPOP", "jobs", 0)
    eager.send("BLPOP", "jobs", 0)
    patient = block(server, "BLPOP", "jobs", 0)
    client.call("RPUSH", "jobs", "a", "b", "c")
    assert [eager.read()[1], patient.read()[1], eager.read()[1]] == [b"a", b"b", b"c"]


def test_waiter_is_served_before_the_pushers_own_next_command(server, client):
    waiter = block(server, "BLPOP", "jobs", 0)
    assert client.pipeline([("RPUSH", "jobs", "a"), ("LPOP", "jobs")]) == [1, None]
    assert waiter.read() == [b"jobs", b"a"]


def test_commands_behind_a_wait_run_after_it(server, client):
    waiter = block(server, "BLPOP", "jobs", 0)
    waiter.send("RPUSH", "after", "x")
    assert waiter.is_silent() and items(client, "after") == []
    client.call("RPUSH", "jobs", "a")
    assert [waiter.read(), waiter.read()] == [[b"jobs", b"a"], 1]


def test_one_push_runs_down_a_chain_of_moves(server, client):
    movers = [block(server, "BLMOVE", f"q{n}", f"q{n + 1}", "LEFT", "LEFT", 0) for n in range(30)]
    client.call("RPUSH", "q0", "job")
    assert [mover.read() for mover in movers] == [b"job"] * 30
    assert items(client, "q30") == [b"job"]


def test_move_to_the_wrong_type_fails_and_leaves_the_job_for_the_next(server, client):
    mover = block(server, "BLMOVE", "jobs", "stream", "LEFT", "LEFT", 0)
    worker = block(server, "BLPOP", "jobs", 0)
    client.pipeline([("XADD", "stream", "*", "f", "v"), ("RPUSH", "jobs", "a")])
    assert mover.read().text.startswith("WRONGTYPE")
    assert worker.read() == [b"jobs", b"a"]


def test_push_in_another_database_wakes_nobody(server, client):
    waiter = block(server, "BLPOP", "jobs", 0)
    client.pipeline([("SELECT", 1), ("RPUSH", "jobs", "a"), ("SELECT", 0), ("RPUSH", "jobs", "b")])
    assert waiter.read() == [b"jobs", b"b"]


@pytest.mark.parametrize("how, reply", [
    ([], NULL_ARRAY), (["TIMEOUT"], NULL_ARRAY),
    (["ERROR"], Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")),
], ids=["default", "timeout", "error"])
def test_client_unblock(server, client, how, reply):
    waiter = block(server, "BLPOP", "jobs", 0)
    [identity] = blocked_ids(client)
    assert client.pipeline([("CLIENT", "UNBLOCK", identity, *how)] * 2) == [1, 0]
    assert waiter.read() == reply
    client.call("RPUSH", "jobs", "a")
    assert items(waiter) == [b"a"]


@pytest.mark.parametrize("order", ["close-then-push", "push-then-close"])
@pytest.mark.parametrize("command", POPS)
def test_job_stays_queued_when_its_waiter_leaves_in_the_same_turn(server, client, command, order):
    waiter = block(server, *with_timeout(command, 0))
    actions = [waiter.close, lambda: client.send("RPUSH", "jobs", "a", "b", "c")]
    with server.paused():
        for action in actions if order == "close-then-push" else reversed(actions):
            action()
    assert client.read() == 3
    wait_for_info(client, "connected_clients", 1)
    assert items(client) == [b"a", b"b", b"c"]
    assert items(server.crash_and_restart().connect()) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("last_word", ["QUIT", "PING"])
def test_job_stays_queued_when_its_waiter_says_something_and_leaves(server, client, last_word):
    waiter = block(server, "BRPOP", "jobs", 0)
    with server.paused():
        waiter.send(last_word)
        waiter.close()
        client.send("LPUSH", "jobs", "a")
    assert client.read() == 1
    wait_for_info(client, "connected_clients", 1)
    assert items(client) == [b"a"]


def test_job_goes_back_if_its_waiter_leaves_after_its_quit_has_run(server, client):
    client.call("RPUSH", "large", b"x" * (16 * MIB))
    waiter = server.connect(receive_buffer=64 * 1024)
    waiter.send_raw(encode("LINDEX", "large", 0) + encode("BRPOP", "jobs", 0) + encode("QUIT"))
    wait_for_info(client, "blocked_clients", 1)
    client.call("LPUSH", "jobs", "a")
    waiter.half_close()
    wait_until(lambda: items(client) == [b"a"], "the job is back")


def test_job_of_a_waiter_that_left_goes_to_the_next_one(server, client):
    leaver, stayer = (block(server, "BRPOP", "jobs", 0) for _ in range(2))
    with server.paused():
        client.send("LPUSH", "jobs", "a")
        leaver.close()
    assert stayer.read() == [b"jobs", b"a"]


@pytest.mark.parametrize("command", POPS)
def test_job_goes_back_if_its_waiter_leaves_before_the_reply_is_sent(server, client, command):
    client.call("RPUSH", "large", b"x" * (16 * MIB))
    waiter = server.connect(receive_buffer=64 * 1024)
    waiter.send_raw(encode("LINDEX", "large", 0) + encode(*with_timeout(command, 0)))
    wait_for_info(client, "blocked_clients", 1)
    client.call("RPUSH", "jobs", "a", "b", "c")
    assert items(client) == WAITS[command][1]
    waiter.close()
    wait_until(lambda: items(client) == [b"a", b"b", b"c"], "the job is back in its place")
    assert items(server.crash_and_restart().connect()) == [b"a", b"b", b"c"]


def test_job_that_was_delivered_does_not_go_back(server, client):
    waiter = block(server, "BRPOP", "jobs", 0)
    client.call("LPUSH", "jobs", "a")
    assert waiter.read() == [b"jobs", b"a"]
    waiter.close()
    wait_for_info(client, "connected_clients", 1)
    assert items(client) == []


def test_pop_before_a_half_close_is_delivered_once(server, client):
    client.call("LPUSH", "jobs", "a")
    worker = server.connect()
    with server.paused():
        worker.send("BRPOP", "jobs", 0)
        worker.half_close()
    assert worker.read_until_closed() == encode("jobs", "a")
    assert items(client) == []


def test_each_job_goes_to_exactly_one_of_many_workers(server, client):
    def work(worker):
        taken = []
        while (job := worker.call("BRPOP", "jobs", 0)[1]) != b"stop":
            taken.append(int(job))
        return taken

    with ThreadPoolExecutor(8) as threads:
        results = threads.map(work, [server.connect() for _ in range(8)])
        client.pipeline(("LPUSH", "jobs", job) for job in [*range(2000), *["stop"] * 8])
        results = list(results)
    assert all(taken == sorted(taken) for taken in results)
    assert sorted(sum(results, [])) == list(range(2000))


def test_others_take_turns_with_a_long_backlog_of_refused_commands(server, client):
    waiter = server.connect()
    count = 200_000 if server.is_sanitized() else 2_000_000
    backlog = encode("CLIENT", "REPLY", "OFF") + b"x\n" * count + encode("SET", "done", 1)
    waiter.send_raw(encode("BRPOP", "jobs", 0) + backlog)
    wait_until(lambda: b" qbuf=%d " % len(backlog) in client.call("CLIENT", "LIST"), "all is read")
    client.call("LPUSH", "jobs", "a")
    assert client.call("EXISTS", "done") == 0
    wait_until(lambda: client.call("EXISTS", "done"), "the backlog has run")
