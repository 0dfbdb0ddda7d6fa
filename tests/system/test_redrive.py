"""WEIR.REDRIVE: dead letters go back to the group that they failed in."""
import pytest

from support.policies import add, dead_letters, ids, join, nack, pending, read, shown
from support.resp import Null
from support.wait import block


def fail(client, *numbers):
    add(client, *numbers)
    assert read(client) == list(numbers)
    nack(client, *numbers, mode="FATAL")


def forge(client, stream="s", group="g", entry="1-0"):
    client.call("XADD", "dead", "*", "n", 1, "weir-stream", stream, "weir-group", group,
                "weir-id", entry, "weir-deliveries", 1)


@pytest.fixture
def client(server):
    client = server.connect()
    join(client, "MAXDELIVER", 3, "DEADLETTER", "dead")
    return client


def test_entries_return_as_they_were_to_their_own_group_only(server, client):
    fail(client, 1, 2, 3)
    client.call("XGROUP", "CREATE", "s", "other", "$")
    client.call("XTRIM", "s", "MAXLEN", 0)
    waiter = block(server, "XREADGROUP", "GROUP", "g", "bob", "BLOCK", 0, "STREAMS", "s", ">")
    assert client.call("WEIR.REDRIVE", "dead", "COUNT", 2) == 2
    assert waiter.read()[0][1] == [[b"1-0", [b"n", b"1"]], [b"2-0", [b"n", b"2"]]]
    assert (pending(client), dead_letters(client)) == ({1: ("bob", 1), 2: ("bob", 1)}, [(3, 1)])
    assert client.call("XREADGROUP", "GROUP", "other", "c", "STREAMS", "s", ">") is Null.ARRAY
    assert client.call("XLEN", "s") == 0
    assert [client.call("WEIR.REDRIVE", key) for key in ("dead", "dead", "missing")] == [1, 0, 0]
    client = server.crash_and_restart().connect()
    assert (read(client), client.call("XLEN", "dead")) == ([3], 0)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_what_cannot_go_stays_and_holds_up_nothing(client, in_transaction):
    client.pipeline([["XADD", "dead", "*", "no", "letter"]] * 2000)
    fail(client, *range(1, 1001))
    forge(client, group="gone")
    fail(client, 1001)
    assert [client.call("WEIR.REDRIVE", "dead", "COUNT", 300) for _ in range(2)] == [300, 300]
    if in_transaction:
        assert client.pipeline([["MULTI"], ["WEIR.REDRIVE", "dead"], ["EXEC"]])[-1] == [401]
    else:
        assert client.pipeline([["WEIR.REDRIVE", "dead"], ["PING"]]) == [401, "PONG"]
    assert read(client, "COUNT", 2000) == list(range(1, 1002))
    assert "no entry can be handed back, of 2001" in client.error("WEIR.REDRIVE", "dead")


def test_a_count_comes_round_to_what_was_passed_over(client):
    fail(client, 1, 2, 3)
    client.call("XCLAIM", "s", "g", "ann", 0, 1, "FORCE")
    assert client.call("WEIR.REDRIVE", "dead", "COUNT", 1) == 1
    client.call("XACK", "s", "g", 1)
    assert client.call("WEIR.REDRIVE", "dead", "COUNT", 5) == 2
    assert read(client) == [1, 2, 3]


def test_it_ends_though_the_entries_fail_again_meanwhile(server, client):
    fail(client, *range(1, 3001))
    client.call("WEIR.POLICY", "s", "g", "TIMEOUT", 1, "MAXDELIVER", 1, "DEADLETTER", "dead")
    worker = server.connect()
    for _ in range(30):
        worker.send("XREADGROUP", "GROUP", "g", "bob", "COUNT", 100, "BLOCK", 1000,
                    "STREAMS", "s", ">")
    assert client.call("WEIR.REDRIVE", "dead") == 3000
    assert ids(worker.read()[0][1])[0] == 1


@pytest.mark.parametrize("origin, reason", [
    ({"stream": "missing"}, "group that is gone"),
    ({"stream": "dead"}, "as its origin"),
    ({"group": "plain"}, "has no policy"),
    ({"entry": "one"}, "is no dead letter"),
    ({"entry": "0-0"}, "is no dead letter"),
    ({"entry": "1-0"}, "is pending"),
    ({"entry": "2-0"}, "has yet to reach"),
])
def test_it_says_why_none_could_go(client, origin, reason):
    add(client, 1)
    read(client)
    client.call("XGROUP", "CREATE", "s", "plain", "$")
    forge(client, **origin)
    assert reason in client.error("WEIR.REDRIVE", "dead")
    assert (client.call("XLEN", "dead"), shown(client)["held"]) == (1, 0)


@pytest.mark.parametrize("words, error", [
    (("dead", "COUNT", 0), "COUNT must be"),
    (("dead", "COUNT"), "syntax"),
    (("dead", "LIMIT", 1), "syntax"),
    (("list",), "WRONGTYPE"),
])
def test_refusals(client, words, error):
    client.call("LPUSH", "list", "x")
    assert error in client.error("WEIR.REDRIVE", *words)
