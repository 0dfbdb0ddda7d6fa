"""Pub/sub: every message once and in order, or else accounted for."""
import itertools

from soak.site import EVERYTHING, bearer, run
from support.http import Http
from support.resp import Closed
from support.tokens import token
from support.websocket import Close, WebSocket

MISSED = b"__weir__:missed"


def fan_out(site, chance):
    """One subscriber stays, and keeps changing its subscriptions. The others come and go."""
    publisher = site.leader.connect()
    resident = site.leader.connect(3, site.leader.tls_address, tls=site.certificates.context)
    for number in itertools.count():
        channel = f"room.{number}.news"
        pattern = chance.choice((f"room.{number}.*", f"*.{number}.news", f"r??m.{number}.[mn]*"))
        messages = [f"{number}:{index}:" + "x" * chance.randrange(500) for index in range(20)]
        with site.visit(chance) as visit:
            plain, joiner, sharded = visit.redis(), visit.redis(3), visit.redis()
            browser, source = visit.browser(), visit.events(f"channel={channel}")
            resident.call("PSUBSCRIBE", pattern)
            plain.call("SUBSCRIBE", channel)
            sharded.call("SSUBSCRIBE", channel)
            browser.call("sub", pattern=pattern)
            joiner.call("WEIR.JOIN", channel)
            counts = run(publisher, *(("PUBLISH", channel, each) for each in messages[:-1]))
            posted = Http(visit).post(f"/channels/{channel}", messages[-1].encode(), bearer())
            assert {*counts, posted.json["ok"]} == {5}, (counts, posted)
            assert publisher.call("SPUBLISH", channel, number) == 1
            assert int(sharded.read()[-1]) == number
            for message in messages:
                assert resident.read().items[-1].decode() == plain.read()[-1].decode() == message
                assert browser.read()["data"] == source.read_event()["data"] == message
            assert resident.call("PUNSUBSCRIBE", pattern).items[0] == b"punsubscribe"
            assert plain.call("PING") == [b"pong", b""] and browser.call("ping") == "PONG"
        yield


def stalled_client(visit, channel, mode):
    """Subscribes. Then yields each message's bytes, or the number missed, until it is closed."""
    client = visit.redis(receive_buffer=1 << 16)
    client.call("WEIR.SLOW", mode)
    yield client.call("SUBSCRIBE", channel)
    while True:
        _, name, data = client.read()
        yield int(data) if name == MISSED else data


def stalled_browser(visit, channel, mode):
    browser = WebSocket(visit, receive_buffer=1 << 16)
    browser.call("auth", token=token(*EVERYTHING))
    yield browser.call("sub", channel=channel, slow=mode)
    while not isinstance(event := browser.read(), Close):
        yield event["count"] if event["ev"] == "missed" else event["data"].encode()
    raise Closed(event.reason)


def stall(site, chance):
    """Far more is published than the sockets and the output limit can hold."""
    publisher, count = site.leader.connect(), 400
    kinds = itertools.product(("disconnect", "drop", "latest"), (stalled_client, stalled_browser))
    for number, (mode, subscriber) in enumerate(itertools.cycle(kinds)):
        channel = f"flood.{number}"
        with site.visit(chance) as visit:
            events, deserter = subscriber(visit, channel, mode), subscriber(visit, channel, mode)
            next(events), next(deserter)
            for first in range(0, count, 10):
                run(publisher, *(("PUBLISH", channel, b"%-20000d" % index)
                                 for index in range(first, first + 10)))
            position = missed = 0
            try:
                while position < count:
                    if isinstance(event := next(events), int):
                        position, missed = position + event, missed + event
                    else:
                        assert int(event[:10]) == position, (event[:10], position)
                        position += 1
                assert mode != "disconnect" and position == count and missed, (mode, position)
            except Closed:
                assert mode == "disconnect" and not missed, mode
        yield
