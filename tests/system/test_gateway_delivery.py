"""Delays, leases and retry policies through the gateway."""
import time

import pytest

from support.http import Http
from support.resp import fields
from support.tokens import SECRET, code, holder
from support.wait import wait_for_info, wait_until
from support.websocket import WebSocket, event, request

HOUR_MS = 3_600_000
JOBS = {"stream": "s", "group": "g"}

pytestmark = pytest.mark.gateway


def delayed(client, name):
    return [fields(each) for each in client.call("WEIR.DELAYED", name)]


def test_delayed_writes_happen_when_due(server, browser, client):
    listener = WebSocket(server)
    listener.call("sub", channel="c")
    start = time.monotonic()
    browser.call("push", queue="q", data="job", delay=200)
    browser.call("add", stream="s", fields=["a", "1"], maxlen=5, at=int(time.time() * 1000) + 200)
    browser.call("pub", channel="c", data="later", delay=200)
    assert listener.read() == event("c", "later")
    assert time.monotonic() - start >= 0.19
    assert browser.call("pop", queue="q", timeout=5000) == "job"
    wait_until(lambda: client.call("XLEN", "s") == 1, "the entry is added")
    assert browser.call("history", stream="s")[0]["fields"] == ["a", "1"]


@pytest.mark.parametrize("op, target, body", [("push", {"queue": "n"}, {"data": "x"}),
                                              ("pub", {"channel": "n"}, {"data": "x"}),
                                              ("add", {"stream": "n"}, {"fields": ["a", "1"]})])
def test_an_id_replaces_and_cancels(browser, client, op, target, body):
    given = browser.call(op, **target, **body, delay=HOUR_MS)
    for _ in range(2):
        assert browser.call(op, **target, **body, delay=HOUR_MS, delayid="mine") == "mine"
    assert len(delayed(client, "n")) == 2
    assert [browser.call("cancel", **target, delayid=each)
            for each in (given, "mine", "mine")] == [1, 1, 0]
    assert delayed(client, "n") == []


def test_posts_can_be_delayed(server, client):
    http = Http(server)
    assert http.post("/streams/s?at=4000000000000&delayid=a%20b", b"body").json == {"ok": "a b"}
    [message] = delayed(client, "s")
    assert message["due"] == 4_000_000_000_000
    assert message["command"][1:] == [b"s", b"*", b"data", b"body"]
    assert http.post("/queues/q?delay=50", b"job").status == 200
    assert client.call("BRPOP", "q", 5) == [b"q", b"job"]


@pytest.mark.parametrize("query", ["delay=1&at=1", "delayid=a", "delay=-1", "delay=1s", "delay=",
                                   "delay=1&delay=2"])
def test_a_post_with_a_bad_delay_does_nothing(server, client, query):
    assert Http(server).post(f"/queues/q?{query}", b"job").json["error"]["code"] == "BADREQUEST"
    assert client.call("LLEN", "q") == 0 and delayed(client, "q") == []


@pytest.mark.parametrize("op, given", [
    ("push", {"data": "x", "delay": 1, "at": 1}), ("push", {"data": "x", "delayid": "a"}),
    ("push", {"data": "x", "delay": -1}), ("cancel", {}),
    ("cancel", {"stream": "s", "delayid": "a"}),
    ("pop", {"lease": 0}), ("pop", {"lease": 9, "maxdeliver": 2}),
    ("pop", {"maxdeliver": 2, "deadletter": "d"}), ("ack", {}), ("extend", {"leaseid": "1"})])
def test_a_bad_request_changes_nothing(browser, client, op, given):
    client.call("LPUSH", "q", "job")
    assert code(browser.reply(op, queue="q", **given)) == "BADREQUEST"
    assert client.call("LRANGE", "q", 0, -1) == [b"job"]


def test_a_lease_outlives_its_connection_and_is_settled_on_another(server, browser, client):
    assert browser.call("pop", queue="q", lease=HOUR_MS) is None
    client.call("LPUSH", "q", "first", b"\xff")
    lease, job = browser.call("pop", queue="q", lease=HOUR_MS)
    assert job == "first"
    browser.wire.close()
    wait_for_info(client, "connected_clients", 1)
    other = WebSocket(server)
    assert [other.call("ack", queue="q", leaseid=lease) for _ in range(2)] == [1, 0]
    assert other.call("extend", queue="q", leaseid=lease, lease=1) == 0
    assert other.call("pop", queue="q", lease=HOUR_MS)[1] == {"b64": "/w=="}


def test_a_leased_job_comes_back_and_is_dead_lettered_at_last(browser, client):
    terms = {"queue": "q", "lease": HOUR_MS, "maxdeliver": 3, "deadletter": "dead"}
    browser.send_raw(request("pop", id="waiting", timeout=60_000, **terms))
    assert browser.call("ping") == "PONG"
    client.call("LPUSH", "q", "job")
    assert browser.call("nack", queue="q", leaseid=browser.read()["ok"][0]) == 1
    lease, _ = browser.call("pop", **terms)
    assert browser.call("extend", queue="q", leaseid=lease, lease=20) == 1
    lease, job = browser.call("pop", timeout=5000, **terms)
    assert job == "job" and browser.call("nack", queue="q", leaseid=lease) == 1
    assert browser.call("pop", timeout=20, **terms) is None
    assert client.call("LRANGE", "dead", 0, -1) == [b"job"]


def test_tokens_cover_delays_and_dead_letter_lists(start_server):
    browser = holder(start_server("--jwt-secret", SECRET, http=True), ["*"], ["q"])
    assert code(browser.reply("pub", channel="c", data="x", delay=1)) == "NOPERM"
    assert code(browser.reply("cancel", queue="other", delayid="q")) == "NOPERM"
    assert code(browser.reply("push", queue="other", data="x", delay=1, delayid="q")) == "NOPERM"
    browser.call("push", queue="q", data="x", delay=1)
    terms = {"queue": "q", "lease": HOUR_MS, "timeout": 5000}
    assert code(browser.reply("pop", **terms, maxdeliver=1, deadletter="other")) == "NOPERM"
    assert browser.call("pop", **terms)[1] == "x"


def consume_with_policy(browser, client, *policy):
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    client.call("WEIR.POLICY", "s", "g", *policy)
    client.pipeline([("XADD", "s", sid, "a", "1") for sid in ("1-0", "2-0")])
    browser.call("consume", **JOBS, credit=1)


def test_credit_returns_when_a_job_times_out_or_is_dead_lettered(browser, client):
    consume_with_policy(browser, client, "TIMEOUT", 50, "MAXDELIVER", 2, "DEADLETTER", "dead")
    assert sorted(browser.read()["sid"] for _ in range(4)) == ["1-0", "1-0", "2-0", "2-0"]
    wait_until(lambda: client.call("XLEN", "dead") == 2, "both are dead-lettered")
    assert browser.wire.is_silent()
    client.call("WEIR.REDRIVE", "dead", "COUNT", 1)
    assert browser.read()["fields"] == ["a", "1"]


def test_a_nacked_job_backs_off_without_holding_credit(browser, client):
    consume_with_policy(browser, client, "BACKOFF", HOUR_MS, HOUR_MS)
    assert browser.read()["sid"] == "1-0"
    assert browser.call("nack", **JOBS, sids=["1-0"]) == 1
    assert browser.read()["sid"] == "2-0"
