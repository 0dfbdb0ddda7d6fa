"""WEIR.HISTORY, WEIR.QUEUES, WEIR.CHANNELS and WEIR.ATTENTION."""
import pytest

from support.server import MIB
from support.wait import block, wait_until
from support.websocket import WebSocket

READ_ONLY = "+@read +info +client|list +@pubsub -publish".split()

pytestmark = pytest.mark.gateway


def asker(server, **login):
    """Runs commands through the gateway, whose replies are dicts and lists."""
    browser = WebSocket(server)
    if login:
        browser.call("auth", **login)
    return lambda *words: browser.call("command", args=[str(word) for word in words])


@pytest.fixture
def ask(server):
    return asker(server)


def names(rows):
    return [row["name"] for row in rows]


def concerns(ask):
    return [tuple(value for value in row.values() if value is not None)
            for row in ask("WEIR.ATTENTION")]


def test_history_follows_traffic_and_the_backlog(server, client, ask):
    client.call("RPUSH", "jobs", *[f"{number:0100}" for number in range(3000)])
    client.pipeline([("LPOP", "jobs", 500), ("LSET", "jobs", 900, "a"), ("LTRIM", "jobs", 700, -9),
                     ("COPY", "jobs", "copy"), ("RPUSH", "gone", "x"), ("DEL", "gone"),
                     ("LINSERT", "copy", "BEFORE", "a", "x" * 50_000), ("XADD", "s", "*", 1, 2)])
    queues = ask("WEIR.QUEUES")
    backlog = sum(row["bytes"] for row in queues["lists"] + queues["streams"])
    wait_until(lambda: ask("WEIR.HISTORY")["backlog"][-1:] == [backlog], "it is sampled")
    history = ask("WEIR.HISTORY")
    assert list(history) == "time in out backlog sync memory disk connections".split()
    assert len({len(values) for values in history.values()}) == 1
    assert 1500 < sum(history["in"]) <= 3003 and 250 < sum(history["out"]) <= 500
    assert min(history["memory"][-1], history["disk"][-1]) > 300_000
    assert history["connections"][-1] == 2

    client.pipeline([("FLUSHALL",), ("CONFIG", "RESETSTAT")])
    later = wait_until(lambda: (reply := ask("WEIR.HISTORY", "AFTER", history["time"][-1]))["time"]
                       and reply["backlog"][-1] == 0 and reply, "the next sample")
    assert later["time"][0] > history["time"][-1] and later["in"][-1] == 0
    assert max(ask("WEIR.HISTORY")["sync"]) > 0


def test_queues_shows_each_kind(server, client, ask):
    client.pipeline([("RPUSH", "jobs", "ab", "c"), *[("XADD", "s", "*", 1, 2)] * 2,
                     ("XGROUP", "CREATE", "s", "g", 0),
                     ("XREADGROUP", "GROUP", "g", "ann", "COUNT", 1, "STREAMS", "s", ">"),
                     ("SELECT", 2), ("WEIR.DELAY", "IN", 600_000, "LPUSH", "later", "a")])
    waiters = [block(server, "BRPOP", "idle", 0) for _ in range(2)]
    block(server, "BZPOPMIN", "no-list", 0)
    queues = ask("WEIR.QUEUES")
    assert queues["counts"] == {"lists": 2, "streams": 1, "groups": 1, "schedules": 1}
    assert queues["lists"] == [
        {"db": 0, "name": "jobs", "depth": 2, "bytes": 3, "waiters": 0, "growth": 0},
        {"db": 0, "name": "idle", "depth": 0, "bytes": 0, "waiters": 2, "growth": 0}]
    [stream], [group] = queues["streams"], queues["groups"]
    assert stream.pop("bytes") > 0 and 0 <= group.pop("oldest") < 60_000
    assert stream == {"db": 0, "name": "s", "length": 2, "groups": 1, "growth": 0}
    assert group == {"db": 0, "name": "s", "group": "g", "lag": 1, "pending": 1, "consumers": 1,
                     "dead": 0}
    assert queues["schedules"] == [
        {"db": 2, "name": "later", "delayed": 1, "leased": 0, "failed": 0}]
    waiters[0].close()
    wait_until(lambda: ask("WEIR.QUEUES", "MATCH", "i*")["lists"][0]["waiters"] == 1, "one is left")


def test_small_and_idle_queues_are_found_among_many(server, client, ask):
    client.pipeline([("RPUSH", f"q{number}", 1, 2) for number in range(10_000)]
                    + [("RPUSH", "small", 1), ("RPUSH", "large", 1, 2, 3)])
    block(server, "BRPOP", "idle", 0)
    queues = wait_until(lambda: (reply := ask("WEIR.QUEUES", "COUNT", 8))["counts"]["lists"]
                        == 10_003 and reply, "all are counted")
    assert names(queues["lists"])[::7] == ["large", "idle"]
    assert len(ask("WEIR.QUEUES", "COUNT", 1000)["lists"]) == 1000
    assert names(ask("WEIR.QUEUES", "MATCH", "sm*")["lists"]) == ["small"]
    for number in range(20):  # more questions than are remembered
        assert names(ask("WEIR.QUEUES", "MATCH", f"q{number}")["lists"]) == [f"q{number}"]


def test_channels_are_ranked_by_subscribers(server, ask):
    for words in [("SUBSCRIBE", "a")] * 3 + [("PSUBSCRIBE", "a*")] * 2 + [("SSUBSCRIBE", "b")]:
        server.connect().call(*words)
    assert ask("WEIR.CHANNELS") == {"total": 3, "channels": [
        {"name": "a", "kind": "channel", "subscribers": 3},
        {"name": "a*", "kind": "pattern", "subscribers": 2},
        {"name": "b", "kind": "shard", "subscribers": 1}]}
    matching = ask("WEIR.CHANNELS", "MATCH", "a*", "COUNT", 1)
    assert (matching["total"], names(matching["channels"])) == (2, ["a"])


def test_attention_lists_what_is_stuck_worst_first(server, client):
    def ask(*words):  # the test machine's own disk may be low
        return [row for row in asker(server)(*words) if row["kind"] != "low-disk"]

    assert concerns(ask) == []
    client.pipeline([
        ("XADD", "s", "*", 1, 2), ("XADD", "dead", "*", 1, 2),
        *[("XGROUP", "CREATE", "s", group, start) for group, start in [("a", 0), ("b", "$")]],
        *[("WEIR.POLICY", "s", group, "MAXDELIVER", 1, "DEADLETTER", "dead") for group in "ab"],
        ("RPUSH", "jobs", 1), ("WEIR.LEASE", "jobs", 1, "MAXDELIVER", 1, "DEADLETTER", "failed"),
        ("WEIR.DELAY", "IN", 50, "LPUSH", "text", 1), ("SET", "text", 1),
        ("CONFIG", "SET", "client-output-buffer-limit", "pubsub 32mb 0 0")])
    subscriber = server.connect(receive_buffer=4096)
    identity = subscriber.call("CLIENT", "ID")
    subscriber.call("SUBSCRIBE", "news")
    client.pipeline([("PUBLISH", "news", "x" * MIB)] * 28)
    wait_until(lambda: len(concerns(ask)) == 5, "all have happened")
    slow, deserted, failed, *dead = concerns(ask)
    assert slow[:2] == ("slow-subscriber", identity) and 50 <= slow[2] < 90
    assert deserted == ("no-consumers", 0, "s", "stream", "a", 1)
    assert failed == ("failed-messages", 0, "text", "list", 1)
    assert sorted(dead) == [("dead-letters", 0, "dead", "stream", 1),
                            ("dead-letters", 0, "failed", "list", 1)]

    subscriber.close()
    client.pipeline([("XREADGROUP", "GROUP", "a", "ann", "STREAMS", "s", ">"),
                     ("XTRIM", "dead", "MAXLEN", 0), ("DEL", "failed"),
                     ("CONFIG", "SET", "maxmemory", 1)])
    wait_until(lambda: concerns(ask) == [("low-memory", 0), failed], "the rest is mended")


def test_a_restricted_user_sees_only_its_own_names(server, client):
    client.call("ACL", "SETUSER", "viewer", "on", ">secret", "%R~my*", "&my*", *READ_ONLY)
    for name in ("my", "other"):
        client.pipeline([("XADD", f"{name}-s", "*", 1, 2),
                         ("XGROUP", "CREATE", f"{name}-s", "g", 0)])
        block(server, "BRPOP", f"{name}-idle", 0)
        server.connect().call("SUBSCRIBE", name)
    client.pipeline([("RPUSH", f"other{number}", 1, 2) for number in range(200)]
                    + [("RPUSH", "my-jobs", 1)])
    ask = asker(server, user="viewer", password="secret")
    replies = [ask(f"WEIR.{name}") for name in ("QUEUES", "CHANNELS", "ATTENTION", "HISTORY")]
    assert "other" not in str(replies)
    assert names(replies[0]["lists"]) == ["my-jobs", "my-idle"]
    assert names(replies[1]["channels"]) == ["my"] and "my-s" in names(replies[2])


def test_bad_arguments_are_refused(client):
    for line in ["WEIR.HISTORY AFTER", "WEIR.HISTORY AFTER x", "WEIR.HISTORY BEFORE 1",
                 "WEIR.QUEUES MATCH", "WEIR.QUEUES COUNT 0", "WEIR.CHANNELS COUNT 1001",
                 "WEIR.CHANNELS A B", "WEIR.QUEUES MATCH " + "x" * 2000]:
        assert client.error(*line.split()).startswith("ERR "), line
