"""Streams over WebSocket: adding, history, and following with no silent gap."""
import pytest

from support.server import MIB
from support.websocket import WebSocket


@pytest.fixture
def server(start_server):
    return start_server(http=True)


@pytest.fixture
def browser(server):
    return WebSocket(server)


def fill(client, first, last, stream="s", value=None):
    client.pipeline([["XADD", stream, f"{n}-0", "n", value or n] for n in range(first, last + 1)])


def item(number):
    return {"sid": f"{number}-0", "fields": ["n", str(number)]}


def entry(number, stream="s"):
    return {"ev": "entry", "stream": stream, **item(number)}


def live(incarnation, cursor):
    return {"ev": "live", "stream": "s", "incarnation": incarnation, "cursor": cursor}


def gap(reason, after, following, incarnation, cursor):
    return {"ev": "gap", "stream": "s", "reason": reason, "after": after, "next": following,
            "incarnation": incarnation, "cursor": cursor}


def follow(browser):
    """Follows the stream from now, and returns its incarnation."""
    start = browser.call("sub", stream="s")
    assert browser.read() == live(**start)
    return start["incarnation"]


def test_a_follower_gets_old_entries_and_then_new_ones(browser, client):
    fill(client, 1, 5)
    start = browser.call("sub", stream="s", last=2)
    assert start["cursor"] == "3-0"
    assert [browser.read() for _ in range(3)] == [entry(4), entry(5),
                                                  live(start["incarnation"], "5-0")]
    fill(client, 6, 6)
    assert browser.read() == entry(6)
    assert browser.call("unsub", stream="s") == 0
    fill(client, 7, 7)
    assert browser.call("ping") == "PONG"


def test_added_fields_arrive_intact(server, browser, client):
    fields = ["", "a\n\0\"é", {"b64": "/wA="}, "x" * 200_000] + ["k", "v"] * 300
    fill(client, 1, 1)
    follow(browser)
    sid = WebSocket(server).call("add", stream="s", fields=fields, maxlen=1)
    assert browser.read() == {"ev": "entry", "stream": "s", "sid": sid, "fields": fields}
    assert browser.call("history", stream="s") == [{"sid": sid, "fields": fields}]


@pytest.mark.parametrize("bounds, numbers", [
    ({}, range(51, 151)), ({"count": 2}, [149, 150]), ({"after": "3-0", "count": 2}, [4, 5]),
    ({"before": "9-0", "count": 2}, [7, 8]), ({"after": "3", "before": "6"}, [4, 5]),
    ({"after": "150-0"}, []), ({"after": None, "count": 1}, [150])])
def test_history_is_in_id_order(browser, client, bounds, numbers):
    fill(client, 1, 150)
    assert browser.call("history", stream="s", **bounds) == [item(n) for n in numbers]


def test_a_history_that_is_too_large_is_refused(browser, client):
    fill(client, 1, 12, value="\1" * MIB)
    assert browser.reply("history", stream="s")["error"]["code"] == "LIMIT"
    assert len(browser.call("history", stream="s", count=1)) == 1


@pytest.mark.parametrize("op, fields, cause", [
    ("add", {"fields": ["k"]}, "a value after each name"), ("add", {"fields": []}, "not empty"),
    ("add", {"fields": ["k", 1]}, "each item"), ("add", {}, '"fields" is missing'),
    ("add", {"fields": ["k", "v"], "maxlen": -1}, '"maxlen" must be an integer'),
    ("history", {"count": 1001}, "from 1 to 1000"), ("history", {"after": 5}, "stream ids"),
    ("sub", {"after": "1-0", "last": 1}, "not both"), ("sub", {"incarnation": "a"}, "goes with"),
    ("sub", {"channel": "c"}, "give one of"), ("sub", {"presence": True}, "goes with"),
    ("ack", {"group": "g", "sids": ["force"]}, "stream ids"),
    ("consume", {"group": "g", "credit": 0}, '"credit" must be an integer')])
def test_a_bad_request_names_its_cause(browser, client, op, fields, cause):
    error = browser.reply(op, stream="s", **fields)["error"]
    assert error["code"] == "BADREQUEST" and cause in error["message"]
    assert client.call("DBSIZE") == 0


def test_a_key_of_another_type_is_refused(browser):
    assert browser.call("push", queue="s", data="a") == 1
    for op in ("sub", "history"):
        assert browser.reply(op, stream="s")["error"]["code"] == "WRONGTYPE"


def test_resuming_tells_of_every_kind_of_gap(browser, client):
    fill(client, 1, 5)
    incarnation = follow(browser)
    client.call("XTRIM", "s", "MAXLEN", 1)
    for start, reason in [({"after": "2-0", "incarnation": incarnation}, "trimmed"),
                          ({"after": "2-0", "incarnation": "other"}, "reset")]:
        browser.call("sub", stream="s", **start)
        assert [browser.read() for _ in range(3)] == [
            gap(reason, "2-0", "5-0", incarnation, "4-0"), entry(5), live(incarnation, "5-0")]
    browser.call("sub", stream="s", after="9-0", incarnation=incarnation)
    assert browser.read() == gap("ahead", "9-0", None, incarnation, "5-0")
