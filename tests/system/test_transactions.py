"""MULTI, EXEC and WATCH."""
import threading

import pytest

from support.resp import NULL, NULL_ARRAY, Error
from support.server import MIB
from support.wait import block, wait_for_info


def send(client, script):
    """Runs commands that are separated by semicolons, and returns their replies."""
    return client.pipeline(line.split() for line in script.split(";") if line)


def test_commands_run_only_at_exec(server, client):
    assert send(client, "MULTI; INCR n; SELECT 1; INCR n") == ["OK"] + ["QUEUED"] * 3
    assert server.connect().call("DBSIZE") == 0
    assert client.call("EXEC") == [1, "OK", 1]
    assert client.clients()[0]["db"] == "1"


@pytest.mark.parametrize("line", ["NOTHING", "GET", "CLIENT NOTHING", "SHUTDOWN"])
def test_a_refused_command_aborts_the_transaction(client, line):
    *_, refusal, _, result = send(client, f"MULTI; SET a 1; {line}; SET b 1; EXEC")
    assert isinstance(refusal, Error) and result.text.startswith("EXECABORT")
    assert client.call("DBSIZE") == 0


def test_a_command_that_fails_does_not_stop_the_rest(client):
    first, failure, last = send(client, "MULTI; SET a 1; LPOP a; INCR a; EXEC")[-1]
    assert (first, last) == ("OK", 2) and failure.text.startswith("WRONGTYPE")


def test_misplaced_commands_are_errors_that_abort_nothing(client):
    assert client.error("EXEC") == "ERR EXEC without MULTI"
    assert client.error("DISCARD") == "ERR DISCARD without MULTI"
    assert send(client, "MULTI; MULTI; WATCH a; INCR a; EXEC")[1:] == [
        Error("ERR MULTI calls can not be nested"), Error("ERR WATCH inside MULTI is not allowed"),
        "QUEUED", [1]]


@pytest.mark.parametrize("ending", ["DISCARD", "RESET", None])
def test_an_abandoned_transaction_leaves_nothing(server, client, ending):
    other = server.connect()
    send(other, "WATCH a b a; MULTI; SET a 1")
    row = client.clients()[1]
    assert (row["flags"], row["multi"], row["watch"]) == ("x", "1", "2")
    assert client.info().items() >= {"watching_clients": "1", "total_watched_keys": "2"}.items()
    if ending:
        other.call(ending)
    else:
        other.close()
    wait_for_info(client, "watching_clients", 0)
    assert client.info()["total_watched_keys"] == "0" and client.call("DBSIZE") == 0


def test_the_queue_is_bounded(client):
    client.call("CONFIG", "SET", "client-query-buffer-limit", "1mb")
    *_, refusal, result = client.pipeline(
        [("MULTI",), *[("RPUSH", "k", "x" * (MIB // 4))] * 4, ("EXEC",)])
    assert "client-query-buffer-limit" in refusal.text and result.text.startswith("EXECABORT")


@pytest.mark.parametrize("before, meanwhile, breaks", [
    ("", "SET k 1", True),
    ("", "SET k 1; DEL k", True),
    ("SET k 1", "SET k 1", True),
    ("SET k 1", "DEL k", True),
    ("SET k 1", "EXPIRE k 100", True),
    ("SET k 1 EX 100", "PERSIST k", True),
    ("SET k 1", "RENAME k x", True),
    ("SET x 1", "RENAME x k", True),
    ("SET x 1", "COPY x k", True),
    ("SET k 1", "MOVE k 1", True),
    ("SET k 1", "FLUSHALL", True),
    ("SET k 1", "SWAPDB 0 1", True),
    ("SET k 1; MOVE k 1", "SWAPDB 1 0", True),
    ("SET k 1", "SORT nothing STORE k", True),
    ("RPUSH k a b", "LPOP k", True),
    ("SET k 1", "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1; SET x 1", True),
    ("SET k 1", "GET k; TOUCH k; PERSIST k; SETNX k 2; LPOP k; RENAME k k; COPY k x", False),
    ("SET x 1", "DEL k; SWAPDB 0 1; FLUSHALL", False),
    ("SET k 1", "SWAPDB 0 0; SELECT 1; SET k 1; FLUSHDB", False),
    ("XADD k * n 1; XGROUP CREATE k g 0", "XREADGROUP GROUP g me STREAMS k >", False),
])
def test_what_breaks_a_watch(server, client, before, meanwhile, breaks):
    send(client, before)
    send(client, "WATCH k; SELECT 2")
    send(server.connect(), meanwhile)
    assert send(client, "MULTI; PING; EXEC")[-1] == (NULL_ARRAY if breaks else ["PONG"])


@pytest.mark.parametrize("ending", ["UNWATCH", "MULTI; EXEC", "MULTI; DISCARD", "RESET"])
def test_a_watch_ends(client, ending):
    assert send(client, f"WATCH k; INCR k; {ending}; INCR k; MULTI; EXEC")[-1] == []


def test_watching_again_does_not_forgive_a_change(server):
    assert send(server.connect(3), "WATCH k; INCR k; WATCH k; MULTI; EXEC")[-1] == NULL


def test_check_and_set_loses_no_update(server, client):
    def add_fifty(adder):
        added = 0
        while added < 50:
            total = int(send(adder, "WATCH n; GET n")[1] or 0)
            added += send(adder, f"MULTI; SET n {total + 1}; EXEC")[-1] != NULL_ARRAY

    threads = [threading.Thread(target=add_fifty, args=[server.connect()]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert client.call("GET", "n") == b"200"


def test_waiters_see_only_the_end_of_a_transaction(server, client):
    worker = block(server, "BLPOP", "jobs", 0)
    send(client, "MULTI; RPUSH jobs lost; DEL jobs; EXEC")
    assert send(client, "MULTI; LPUSH jobs a; LPUSH jobs b; LLEN jobs; EXEC")[-1] == [1, 2, 2]
    assert worker.read() == [b"jobs", b"b"]


def test_a_blocking_command_does_not_wait_inside_a_transaction(client):
    script = "MULTI; BLPOP a 0; BLMOVE a b LEFT LEFT 0; XREAD BLOCK 0 STREAMS a $; EXEC"
    assert send(client, script)[-1] == [NULL_ARRAY, None, NULL_ARRAY]
