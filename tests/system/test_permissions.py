"""What a token allows, and what ends when it does."""
import itertools

import pytest

from support.calls import every_call
from support.resp import Error, push
from support.tokens import SECRET, code, holder, token
from support.wait import wait_until
from support.websocket import WebSocket, event, request

NEEDS_NO_RIGHT = {"auth", "weir.auth", "hello", "ping", "echo", "quit", "reset", "unsubscribe",
                  "punsubscribe", "sunsubscribe", "weir.unfollow", "weir.release", "weir.slow"}
NEEDS_ONLY_WRITE = {"publish", "spublish", "lpush", "rpush", "lpushx", "rpushx", "xadd",
                    "weir.delay", "weir.cancel"}
TAKES_CHANNELS = {"subscribe", "psubscribe", "ssubscribe", "publish", "spublish", "weir.join",
                  "weir.presence"}
DANGEROUS = {"restore"}
REACHES_OTHER_KEYS = {"eval", "evalsha", "eval_ro", "evalsha_ro", "sort", "sort_ro", "move", "copy"}


@pytest.fixture
def server(start_server):
    return start_server("--jwt-secret", SECRET, http=True)


def endings(browser, count):
    """The next events, which must be `unsub`, as a set of (kind, name, error code)."""
    events = [browser.read() for _ in range(count)]
    assert {each.get("ev") for each in events} == {"unsub"}, events
    return {(kind, each[kind], code(each))
            for each in events for kind in ("channel", "pattern", "stream") if kind in each}


def follow(browser, stream):
    browser.call("sub", stream=stream)
    assert browser.read()["ev"] == "live"


def is_refused(server, text, words):
    """The command is followed by a close, so that one that would block ends too."""
    with server.connect(protocol=3) as client:
        client.call("WEIR.AUTH", text)
        client.send(*words)
        client.half_close()
        return b"NOPERM" in client.read_until_closed()


def test_the_whole_command_table_as_a_token_holder(server, client):
    elsewhere, reader, writer, both = (token(["2"], ["2"]), token(["1"]), token([], ["1"]),
                                       token(["*"], ["*"]))
    calls = [call for call in every_call(client) if call[0] not in NEEDS_NO_RIGHT]
    assert len(calls) > 200
    for name, flags, words in calls:
        assert is_refused(server, elsewhere, words), name
    assert client.call("DBSIZE") == 0

    for name, flags, words in calls:
        (keys,) = client.pipeline([("COMMAND", "GETKEYS", *words)])
        has_names = not isinstance(keys, Error) or name in TAKES_CHANNELS | {"weir.metrics"}
        runs = has_names and "admin" not in flags and name not in REACHES_OTHER_KEYS | DANGEROUS
        only_writes = name in NEEDS_ONLY_WRITE
        only_reads = "write" not in flags and not only_writes and name != "weir.metrics"
        assert [not is_refused(server, text, words) for text in (both, reader, writer)] == [
            runs, runs and only_reads, runs and only_writes], name


def test_every_key_of_a_command_is_checked(client):
    client.call("WEIR.AUTH", token(["mine*"], ["mine*"]))
    for command in ("MGET mine other", "MSET mine 1 other 2", "RENAME mine other",
                    "LMOVE other mine LEFT LEFT", "BLPOP mine other 1", "LMPOP 2 mine other LEFT",
                    "ZUNIONSTORE mine 2 mine2 other", "ZUNIONSTORE other 1 mine",
                    "XREAD COUNT 1 STREAMS mine other 0 0", "SUBSCRIBE mine other",
                    "XREADGROUP GROUP streams mine STREAMS other >", "SORT mine GET other",
                    "CONFIG GET jwt-secret", "AUTH default x", "HELLO 3 AUTH default x"):
        assert client.error(*command.split()).startswith("NOPERM"), command
    assert client.call("MSET", "mine", "other", "mine2", "other") == "OK"
    assert client.call("PING") == "PONG"


def test_a_pattern_wider_than_the_token_is_refused(server, client):
    browser = holder(server, ["room.*", "news", "user.?"], ["*"])
    for pattern in ("*", "room*", "room?*", "[r]oo?.*", "news*", "new?", "user.*", "a" * 2000):
        assert code(browser.reply("sub", pattern=pattern)) == "NOPERM", pattern
    assert client.call("PUBSUB", "NUMPAT") == 0
    for pattern in ("room.1*", "room.[2-9]", "news", "user.?"):
        browser.call("sub", pattern=pattern)
    client.call("PUBLISH", "room.12", "hello")
    assert browser.read() == event("room.12", "hello", pattern="room.1*")


def test_expiry_ends_subscriptions_and_a_new_token_carries_on(server, client):
    browser, lasting = holder(server, seconds=1), holder(server)
    lasting.call("sub", channel="news")
    browser.call("sub", channel="news")
    browser.call("sub", pattern="n*")
    follow(browser, "orders")
    assert endings(browser, 3) == {("channel", "news", "NOAUTH"), ("pattern", "n*", "NOAUTH"),
                                   ("stream", "orders", "NOAUTH")}
    assert client.call("PUBLISH", "news", "late") == 1
    client.call("XADD", "orders", "*", "k", "v")
    assert lasting.read() == event("news", "late")
    assert code(browser.reply("sub", channel="news")) == "NOAUTH"
    assert code(browser.reply("auth", token=token(sub="bob"))) == "WRONGPASS"
    browser.call("auth", token=token())
    assert browser.call("sub", channel="news") == 1


def test_exactly_the_messages_before_the_expiry_arrive(server, client):
    browser = holder(server, seconds=1)
    browser.call("sub", channel="news")
    sent = next(n for n in itertools.count() if not client.call("PUBLISH", "news", n))
    assert [browser.read() for _ in range(sent)] == [event("news", str(n)) for n in range(sent)]
    assert endings(browser, 1) == {("channel", "news", "NOAUTH")}
    assert code(browser.reply("ping")) == "NOAUTH"


def test_expiry_on_the_resp_port(server, client, protocol):
    subscriber, waiter = server.connect(protocol), server.connect(protocol)
    for each, words in ((subscriber, ("SUBSCRIBE", "news")), (waiter, ("BLPOP", "jobs", 0))):
        each.call("WEIR.AUTH", token(["*"], ["*"], seconds=1))
        each.send(*words)
    subscriber.read()
    expired = "NOAUTH the token has expired"
    assert subscriber.read() == push(protocol, b"channel-ended", b"news", expired.encode())
    assert waiter.read() == Error(expired)
    client.call("LPUSH", "jobs", "a")
    assert waiter.error("LPOP", "jobs").startswith("NOAUTH")
    assert client.call("LLEN", "jobs") == 1


def test_a_refresh_outlives_the_first_token(server, client):
    browser = holder(server, seconds=1)
    browser.call("sub", channel="news")
    browser.call("auth", token=token())
    clock = holder(server, seconds=1)
    wait_until(lambda: code(clock.reply("ping")), "the first token has expired")
    client.call("PUBLISH", "news", "still here")
    assert browser.read() == event("news", "still here")


def test_a_narrower_refresh_ends_exactly_what_it_does_not_cover(server, client):
    browser = holder(server)
    for name in ("a.1", "b.1", "a.2"):
        browser.call("sub", channel=name)
        follow(browser, name)
    for pattern in ("*", "a.3*"):
        browser.call("sub", pattern=pattern)
    browser.call("auth", token=token(["a.*"]))
    assert endings(browser, 3) == {("channel", "b.1", "NOPERM"), ("stream", "b.1", "NOPERM"),
                                   ("pattern", "*", "NOPERM")}
    assert client.pipeline(("PUBLISH", name, "x") for name in ("b.1", "a.1", "a.2", "a.3")) == [
        0, 1, 1, 1]
    assert [browser.read()["channel"] for _ in range(3)] == ["a.1", "a.2", "a.3"]
    for name in ("b.1", "a.2"):
        client.call("XADD", name, "*", "k", "v")
    assert browser.read()["stream"] == "a.2"


@pytest.mark.parametrize("op, fields, rights", [
    ("sub", {"channel": "a"}, "r"), ("sub", {"channel": "a", "presence": True}, "r"),
    ("sub", {"pattern": "a"}, "r"), ("sub", {"stream": "a"}, "r"),
    ("history", {"stream": "a"}, "r"), ("presence", {"channel": "a"}, "r"),
    ("pub", {"channel": "a", "data": "x"}, "w"), ("push", {"queue": "a", "data": "x"}, "w"),
    ("add", {"stream": "a", "fields": ["k", "v"]}, "w"),
    ("pop", {"queue": "a"}, "rw"), ("pop", {"queue": "a", "timeout": 1}, "rw"),
    ("consume", {"stream": "a", "group": "g"}, "rw"),
    ("ack", {"stream": "a", "group": "g", "sids": ["1-0"]}, "rw"),
    ("nack", {"stream": "a", "group": "g", "sids": ["1-0"]}, "rw"),
])
def test_each_operation_needs_its_rights(server, client, op, fields, rights):
    if "group" in fields:
        client.call("XGROUP", "CREATE", "a", "g", 0, "MKSTREAM")
    assert code(WebSocket(server).reply(op, **fields)) == "NOAUTH"
    for given in ("", "r", "w", "rw"):
        browser = holder(server, *(["a" if right in given else "b"] for right in "rw"))
        assert code(browser.reply(op, **fields)) == (None if rights in given else "NOPERM"), given


@pytest.mark.parametrize("cause", ["NOAUTH", "NOPERM"], ids=["expiry", "refresh"])
def test_consumers_waits_and_presence_end_with_the_token(server, client, cause):
    other = holder(server, ["*"], ["*"], sub="bob")
    other.call("sub", channel="room", presence=True)
    client.call("XADD", "busy", "1-0", "k", "v")

    browser = holder(server, ["*"], ["*"], seconds=1.5 if cause == "NOAUTH" else 600)
    browser.call("sub", channel="room", presence=True)
    assert other.read()["user"] == "ann"
    browser.call("consume", stream="idle", group="g")
    browser.call("consume", stream="busy", group="g")
    assert browser.read()["sid"] == "1-0"
    browser.send_raw(request("pop", id="waiting", queue="jobs", timeout=600_000))
    if cause == "NOPERM":
        browser.call("auth", token=token(["idle", "busy", "jobs"], ["room"]))
    ends = [browser.read() for _ in range(4)]
    assert {(end.get("id") or end.get("channel") or end["stream"], code(end)) for end in ends} == {
        (name, cause) for name in ("room", "idle", "busy", "waiting")}

    leave = other.read()
    assert (leave["ev"], leave["user"]) == ("leave", "ann")
    other.call("unsub", channel="room")
    other.call("consume", stream="busy", group="g")
    assert other.read()["sid"] == "1-0"
    client.call("XADD", "idle", "1-0", "k", "v")
    client.call("LPUSH", "jobs", "a")
    assert (client.call("XPENDING", "idle", "g")[0], client.call("LLEN", "jobs")) == (0, 1)
    assert browser.wire.is_silent()


def test_a_refresh_keeps_the_consumers_and_waits_that_it_covers(server, client):
    browser = holder(server, ["*"], ["*"])
    browser.call("consume", stream="orders", group="g")
    browser.send_raw(request("pop", id=1, queue="jobs", timeout=600_000))
    browser.call("auth", token=token(["orders", "jobs"], ["orders", "jobs"]))
    client.call("LPUSH", "jobs", "a")
    assert browser.read() == {"id": 1, "ok": "a"}
    client.call("XADD", "orders", "1-0", "k", "v")
    assert browser.read()["sid"] == "1-0"


def test_a_refused_refresh_changes_nothing(server):
    browser = holder(server, ["news"])
    for text in (token(sub="bob"), token(sub=None), token(exp=0)):
        assert code(browser.reply("auth", token=text)) == "WRONGPASS"
    assert browser.call("sub", channel="news") == 1
    assert code(browser.reply("sub", channel="other")) == "NOPERM"


def test_the_deadline_closes_only_connections_that_are_not_authenticated(start_server):
    server = start_server("--jwt-secret", SECRET, "--requirepass", "sesame",
                          "--http-auth-timeout", 700, http=True)
    with_token, with_password = holder(server), WebSocket(server)
    with_password.call("auth", password="sesame")
    for browser in (WebSocket(server), holder(server, seconds=1)):
        messages, close = browser.read_until_close()
        assert (messages, close.code) == ([], 4003)
    assert with_token.call("ping") == with_password.call("ping") == "PONG"


@pytest.mark.parametrize("kind", ["token", "password"])
def test_failed_attempts_are_limited(start_server, kind):
    browser = WebSocket(start_server("--jwt-secret", SECRET, "--requirepass", "sesame", http=True))
    browser.send_raw(request("auth", **{kind: "guess"}) * 5 + request("auth", password="sesame"))
    replies, close = browser.read_until_close()
    assert ([code(reply) for reply in replies], close.code) == (["WRONGPASS"] * 5, 4003)
