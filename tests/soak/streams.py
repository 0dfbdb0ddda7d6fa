"""Streams that outlive their consumers and followers."""
import collections
import itertools
import time

from soak.queues import payload
from soak.site import run
from support.resp import NULL_ARRAY, TIMEOUT_SECONDS, fields
from support.websocket import request

MAX_DELIVERIES = 3


def work_off(site, chance, client, names, poisoned):
    """New consumers acknowledge, refuse or forget entries until none is left. Each must be
    acknowledged once or become one dead letter. Returns the dead."""
    deliveries, acknowledged = collections.Counter(), []
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while set(deliveries) != names or client.call("XPENDING", "orders", "workers")[0]:
        assert time.monotonic() < deadline, f"lost or stuck: {names - set(acknowledged)}"
        consumer = f"consumer-{chance.random()}"
        with site.visit(chance) as visit:
            worker = visit.redis()
            reply = worker.call("XREADGROUP", "GROUP", "workers", consumer, "COUNT", 8,
                                "BLOCK", 300, "STREAMS", "orders", ">")
            for name, _ in [] if reply is NULL_ARRAY else reply[0][1]:
                assert name in names and name not in acknowledged, name
                deliveries[name] += 1
                if name not in poisoned:
                    acknowledged += [name] * worker.call("XACK", "orders", "workers", name)
                elif chance.randrange(2):
                    worker.call("XNACK", "orders", "workers", "FAIL", "IDS", 1, name)
        if not chance.randrange(4):
            client.call("BLPOP", "nothing", 0.25)  # what it holds times out
        client.call("XGROUP", "DELCONSUMER", "orders", "workers", consumer)
    dead = [fields(each)["weir-id"] for _, each in client.call("XRANGE", "orders:dead", "-", "+")]
    assert sorted(acknowledged + dead) == sorted(names), (acknowledged, dead)
    assert max(deliveries.values()) <= MAX_DELIVERIES, deliveries
    return set(dead)


def retry(site, chance):
    client = site.leader.connect()
    run(client, ("XGROUP", "CREATE", "orders", "workers", 0, "MKSTREAM"),
        ("WEIR.POLICY", "orders", "workers", "TIMEOUT", 200, "BACKOFF", 5, 20,
         "MAXDELIVER", MAX_DELIVERIES, "DEADLETTER", "orders:dead"),
        ("WEIR.RETAIN", "orders", "MAXAGE", 500))
    for number in itertools.count():
        names = run(client, *(("XADD", "orders", "IDMP", f"producer-{number}", index, "*",
                               "item", "x" * 500) for index in range(16)))
        dead = work_off(site, chance, client, set(names), names[:2])
        assert dead >= set(names[:2])
        assert client.call("WEIR.REDRIVE", "orders:dead") == len(dead)
        work_off(site, chance, client, dead, ())
        client.call("XTRIM", "orders:dead", "MAXLEN", 0)
        yield


def consume(site, chance):
    """A browser leaves with jobs in hand, and the next gets them. weir names both."""
    client = site.leader.connect()
    while True:
        names = {each.decode() for each in run(
            client, *[("XADD", "tasks", "MAXLEN", 50, "*", "task", "x" * 500)] * 8)}
        with site.visit_any(chance) as visit:
            deserter = visit.browser()
            deserter.call("consume", stream="tasks", group="browsers", credit=3)
            assert {deserter.read()["sid"] for _ in range(3)} <= names
        with site.visit_any(chance) as visit:
            browser = visit.browser()
            browser.call("consume", stream="tasks", group="browsers", credit=8)
            assert {browser.read()["sid"] for _ in names} == names
            assert browser.call("ack", stream="tasks", group="browsers", sids=[*names]) == 8
        yield


def entry_names(read, count):
    names = []
    while len(names) < count:
        event = read()
        assert event.get("ev") != "gap" and "error" not in event, event
        names += [event["sid"]] if event.get("ev") == "entry" else []
    return names


def follow(site, chance):
    """A WebSocket and an EventSource resume where the last ones stopped."""
    client = site.leader.connect()
    last = client.call("XADD", "feed", "*", "n", 0).decode()

    def add():
        return [each.decode() for each in run(
            client, *[("XADD", "feed", "MAXLEN", "~", 100, "*", "text", "x" * 500)] * 5)]

    while True:
        names = add()
        with site.visit_any(chance) as visit:
            browser, source = visit.browser(), visit.events(f"stream=feed&after={last}")
            browser.send_raw(request("sub", stream="feed", after=last))
            names += add()
            assert entry_names(browser.read, 10) == entry_names(source.read_event, 10) == names
        last = names[-1]
        yield


def replay(site, chance):
    """A group reads from disk, far behind the producer, and retention trims behind it."""
    client, batch, lag = site.leader.connect(), 32, 1024
    run(client, ("XGROUP", "CREATE", "journal", "readers", 0, "MKSTREAM"),
        ("WEIR.RETAIN", "journal", "MAXBYTES", "1mb"))
    for first in itertools.count(1, batch):
        run(client, *(("XADD", "journal", number, "data", payload(number))
                      for number in range(first, first + batch)))
        if first > lag:
            entries = client.call("XREADGROUP", "GROUP", "readers", "reader", "COUNT", batch,
                                  "STREAMS", "journal", ">")[0][1]
            assert entries == [[b"%d-0" % number, [b"data", payload(number)]]
                               for number in range(first - lag, first - lag + batch)]
            assert client.call("XACK", "journal", "readers", *dict(entries)) == batch
            yield
