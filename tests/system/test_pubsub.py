"""Channels, patterns and shard channels."""
import resource

import pytest

from support.resp import NULL, encode, fields, push
from support.wait import wait_for_info, wait_until

PATTERN_MAX_BYTES = 1024
CHANNEL_MAX_BYTES = 64 * 1024


def test_message_reaches_each_kind_of_subscription(server, client, protocol):
    subscriber = server.connect(protocol)
    assert subscriber.call("SUBSCRIBE", "news") == push(protocol, b"subscribe", b"news", 1)
    assert subscriber.call("PSUBSCRIBE", "n*") == push(protocol, b"psubscribe", b"n*", 2)
    assert subscriber.call("SSUBSCRIBE", "news") == push(protocol, b"ssubscribe", b"news", 1)

    assert client.call("PUBLISH", "other", "unheard") == 0
    assert client.call("PUBLISH", "news", "a") == 2
    assert client.call("SPUBLISH", "news", "b") == 1
    assert [subscriber.read() for _ in range(3)] == [
        push(protocol, b"message", b"news", b"a"),
        push(protocol, b"pmessage", b"n*", b"news", b"a"),
        push(protocol, b"smessage", b"news", b"b"),
    ]
    assert subscriber.is_silent()


def test_unsubscribe_counts_what_is_left(server, client, protocol):
    subscriber = server.connect(protocol)
    nothing = NULL if protocol == 3 else None
    assert subscriber.call("UNSUBSCRIBE") == push(protocol, b"unsubscribe", nothing, 0)
    subscriber.pipeline([("SUBSCRIBE", "a"), ("SUBSCRIBE", "a"), ("PSUBSCRIBE", "b*")])
    assert subscriber.call("UNSUBSCRIBE", "x") == push(protocol, b"unsubscribe", b"x", 2)
    assert subscriber.call("UNSUBSCRIBE") == push(protocol, b"unsubscribe", b"a", 1)
    assert subscriber.call("PUNSUBSCRIBE") == push(protocol, b"punsubscribe", b"b*", 0)
    assert client.pipeline([("PUBLISH", "a", "m"), ("PUBLISH", "b", "m")]) == [0, 0]
    assert subscriber.call("LLEN", "k") == 0


def test_resp2_subscriber_is_limited_to_subscription_commands_until_reset(client):
    client.call("SUBSCRIBE", "a")
    assert client.error("LLEN", "k").startswith("ERR Can't execute 'llen': only (P|S)SUBSCRIBE")
    assert client.call("PING") == [b"pong", b""]
    assert client.call("RESET") == "RESET"
    assert client.call("PUBLISH", "a", "m") == 0


def test_resp3_subscriber_runs_any_command_and_hears_itself_after_the_reply(server):
    client = server.connect(3)
    client.call("SUBSCRIBE", "a")
    client.send_raw(encode("PUBLISH", "a", "m") + encode("RPUSH", "k", "v") + encode("PING"))
    assert [client.read() for _ in range(4)] == [1, push(3, b"message", b"a", b"m"), 1, "PONG"]


def test_subscriber_that_changes_protocol_gets_the_new_framing(server, client):
    subscriber = server.connect(3)
    subscriber.call("SUBSCRIBE", "a")
    assert fields(subscriber.call("HELLO", 2))["proto"] == 2
    client.call("PUBLISH", "a", "m")
    assert subscriber.read() == [b"message", b"a", b"m"]


def test_channels_ignore_the_selected_database(server, client):
    subscriber = server.connect()
    subscriber.call("SELECT", 3)
    subscriber.call("SUBSCRIBE", "a")
    assert client.call("PUBLISH", "a", "m") == 1
    assert subscriber.read() == [b"message", b"a", b"m"]


def test_pubsub_reports_subscriptions_until_their_client_leaves(server, client):
    def report():
        return client.pipeline(
            ["PUBSUB", *words.split()] for words in
            ["CHANNELS a*", "NUMSUB a1 x", "NUMPAT", "SHARDCHANNELS", "SHARDNUMSUB s"])

    subscribers = [server.connect(), server.connect(3)]
    for subscriber in subscribers:
        subscriber.pipeline(
            [("SUBSCRIBE", "a1"), ("SUBSCRIBE", "b1"), ("PSUBSCRIBE", "p*"), ("SSUBSCRIBE", "s")])
    assert report() == [[b"a1"], [b"a1", 2, b"x", 0], 1, [b"s"], [b"s", 2]]
    for subscriber in subscribers:
        subscriber.close()
    wait_for_info(client, "connected_clients", 1)
    assert report() == [[], [b"a1", 0, b"x", 0], 0, [], [b"s", 0]]


def test_every_subscriber_sees_publish_order_across_channels_and_patterns(server, client, rng):
    channels = [b"room.%d" % number for number in range(6)]
    subscriptions = {}
    for number in range(12):
        subscriber = server.connect(2 + number % 2)
        own = {name: rng.choice([b"", name[:-1] + b"[%c]" % name[-1]])
               for name in rng.sample(channels, rng.randint(1, 6))}
        subscriber.pipeline(
            ("PSUBSCRIBE", pattern) if pattern else ("SUBSCRIBE", name)
            for name, pattern in own.items())
        subscriptions[subscriber] = own

    messages = [(rng.choice(channels), b"%d " % number + b"x" * rng.choice([0, 50, 50, 9000]))
                for number in range(3000)]
    commands = []
    for message in messages:
        # A write makes the messages after it wait for the disk; they must keep their place.
        commands += [("RPUSH", "k", "v")] * (rng.random() < 0.02) + [("PUBLISH", *message)]
    client.pipeline(commands)

    for subscriber, own in subscriptions.items():
        for name, payload in messages:
            if name in own:
                head = [b"pmessage", own[name]] if own[name] else [b"message"]
                assert subscriber.read() == push(subscriber.protocol, *head, name, payload)


def test_message_arrives_only_after_the_write_that_it_announces_is_stored(server, client):
    subscriber = server.connect()
    subscriber.call("SUBSCRIBE", "stored")
    client.send_raw(encode("RPUSH", "k", b"v" * 4_000_000) + encode("PUBLISH", "stored", "k"))
    assert subscriber.read() == [b"message", b"stored", b"k"]
    assert server.crash_and_restart().connect().call("LLEN", "k") == 1


@pytest.mark.parametrize("pattern, matching, others", [
    ("h?llo", ["hello", "h?llo"], ["hllo", "heello"]),
    ("h*llo", ["hllo", "heello"], ["hello!", "Hello"]),
    ("h[ae]llo", ["hallo", "hello"], ["hillo", "haello"]),
    ("h[^e]llo", ["hallo"], ["hello", "hllo"]),
    ("h[c-a]llo", ["hallo", "hcllo"], ["hdllo", "h-llo"]),
    (r"a\*b", ["a*b"], ["axb", r"a\*b"]),
    ("*.done", [".done", "a.done.done"], ["a.done.x"]),
    ("*mid*", ["mid", "amidb"], ["mi.d"]),
    ("ab*ab", ["abab", "abxab"], ["ab"]),
])
def test_glob_syntax(server, client, pattern, matching, others):
    server.connect().call("PSUBSCRIBE", pattern)
    assert [name for name in matching + others if client.call("PUBLISH", name, "m")] == matching


def test_publish_finds_its_patterns_among_ten_thousand(server, client):
    subscriber = server.connect()
    subscriber.pipeline(("PSUBSCRIBE", f"room.{number}.*") for number in range(10_000))
    assert client.call("PUBSUB", "NUMPAT") == 10_000
    assert client.call("PUBLISH", "room.10000.chat", "m") == 0
    assert client.call("PUBLISH", "room.77.chat", "m") == 1
    assert subscriber.read() == [b"pmessage", b"room.77.*", b"room.77.chat", b"m"]


@pytest.mark.parametrize("size", [PATTERN_MAX_BYTES + 1, 16 * 1024])
def test_pattern_past_the_limit_is_refused(client, size):
    pattern = b"*[" + b"a" * (size - 3) + b"]"
    assert "pattern" in client.error("PSUBSCRIBE", "fine*", pattern).lower()
    assert "pattern" in client.error("PUBSUB", "CHANNELS", pattern).lower()
    assert client.call("PUBSUB", "NUMPAT") == 0


@pytest.mark.parametrize("words", [["SUBSCRIBE"], ["SSUBSCRIBE"], ["PUBLISH", "m"],
                                   ["SPUBLISH", "m"]], ids=lambda words: words[0])
def test_channel_name_past_the_limit_is_refused(client, words):
    name = b"c" * (CHANNEL_MAX_BYTES + 1)
    assert "channel" in client.error(words[0], name, *words[1:]).lower()
    assert client.call("PING") == "PONG"


@pytest.mark.parametrize("pattern", [
    b"*[" + b"c" * 1019 + b"b]*",
    b"*" + b"a" * 1021 + b"b*",
    b"*" + b"?" * 1021 + b"b*",
    b"*" + b"[ab]" * 255 + b"b*",
    b"*a" * 510 + b"*b*",
], ids=["class", "literal", "any", "classes", "stars"])
def test_longest_pattern_against_the_longest_name_does_not_stall(server, client, pattern):
    subscriber = server.connect()
    subscriber.call("PSUBSCRIBE", pattern)
    stem = b"a" * (CHANNEL_MAX_BYTES - 2)
    before_seconds = server.cpu_seconds()
    assert client.pipeline([("PUBLISH", stem + b"aa", "m")] * 50) == [0] * 50
    # Processor time, so a busy machine does not matter. A matcher that backtracks needs more.
    assert server.cpu_seconds() - before_seconds < (5 if server.is_sanitized() else 0.5)
    assert client.call("PUBLISH", stem + b"ba", "m") == 1
    assert subscriber.read() == [b"pmessage", pattern, stem + b"ba", b"m"]


def test_subscribers_may_leave_in_the_turn_that_publishes_to_them(server, client):
    leavers = [server.connect() for _ in range(20)]
    stayer = server.connect()
    for subscriber in leavers[:10] + [stayer] + leavers[10:]:
        subscriber.call("SUBSCRIBE", "a")
    with server.paused():
        client.send("PUBLISH", "a", "m")
        for leaver in leavers:
            leaver.close()
    assert client.read() >= 1
    assert stayer.read() == [b"message", b"a", b"m"]
    wait_until(lambda: client.call("PUBSUB", "NUMSUB", "a") == [b"a", 1], "the leavers are gone")


def test_idle_subscriber_costs_under_1500_bytes(start_server):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = start_server()

    def subscribe(count):
        for _ in range(count):
            assert server.connect().call("SUBSCRIBE", "a") == [b"subscribe", b"a", 1]

    subscribe(200)
    resident = server.memory_bytes()
    subscribe(3000)
    server.assert_memory_below(resident + 3000 * 1500, "VmRSS")


def test_name_that_nearly_matches_very_many_patterns_is_refused_whole(server, client):
    count = 2000
    name = "".join(f".{number}." for number in range(count)).ljust(CHANNEL_MAX_BYTES, "-")
    subscriber = server.connect()
    subscriber.pipeline(("PSUBSCRIBE", f"*.{number}.*[xy]*") for number in range(count))
    subscriber.call("SUBSCRIBE", name)
    assert "too long to match" in client.error("PUBLISH", name, "refused")
    assert client.call("PUBLISH", ".7.".ljust(CHANNEL_MAX_BYTES - 1, "-") + "x", "fine") == 1
    assert subscriber.read()[-1] == b"fine"
