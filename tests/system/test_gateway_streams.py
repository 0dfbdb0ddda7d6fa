"""Streams over WebSocket: adding, history, and following with no silent gap."""
from dataclasses import dataclass, field

import pytest

from support.resp import fields
from support.server import CHURNING, MIB
from support.wait import wait_until
from support.websocket import WebSocket

pytestmark = pytest.mark.gateway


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
    strings = ["", "a\n\0\"é", {"b64": "/wA="}, "x" * 200_000] + ["k", "v"] * 300
    fill(client, 1, 1)
    follow(browser)
    sid = WebSocket(server).call("add", stream="s", fields=strings, maxlen=1)
    assert browser.read() == {"ev": "entry", "stream": "s", "sid": sid, "fields": strings}
    assert browser.call("history", stream="s") == [{"sid": sid, "fields": strings}]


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


@pytest.mark.parametrize("op, members, cause", [
    ("add", {"fields": ["k"]}, "a value after each name"), ("add", {"fields": []}, "not empty"),
    ("add", {"fields": ["k", 1]}, "each item"), ("add", {}, '"fields" is missing'),
    ("add", {"fields": ["k", "v"], "maxlen": -1}, '"maxlen" must be an integer'),
    ("history", {"count": 1001}, "from 1 to 1000"), ("history", {"after": 5}, "stream ids"),
    ("sub", {"after": "1-0", "last": 1}, "not both"), ("sub", {"incarnation": "a"}, "goes with"),
    ("sub", {"channel": "c"}, "give one of"), ("sub", {"presence": True}, "goes with"),
    ("ack", {"group": "g", "sids": ["force"]}, "stream ids"),
    ("consume", {"group": "g", "credit": 0}, '"credit" must be an integer')])
def test_a_bad_request_names_its_cause(browser, client, op, members, cause):
    error = browser.reply(op, stream="s", **members)["error"]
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


@pytest.mark.parametrize("command", [
    ["DEL", "s"], ["UNLINK", "s"], ["PEXPIRE", "s", 20], ["RENAME", "s", "t"], ["MOVE", "s", 1],
    ["SWAPDB", 0, 1], ["FLUSHALL"], ["FLUSHDB", "ASYNC"], ["SET", "s", "text"],
    ["RENAME", "set", "s"], ["SUNIONSTORE", "s", "set"], ["COPY", "set", "s", "REPLACE"]], ids=str)
def test_a_follower_is_told_when_its_stream_goes(browser, client, command):
    fill(client, 1, 2)
    client.call("SADD", "set", "a")
    follow(browser)
    client.call(*command)
    assert [browser.read(), browser.read()] == [gap("reset", "2-0", None, None, "0-0"),
                                                live(None, "0-0")]
    client.call("DEL", "s")
    fill(client, 1, 1)
    first, then = browser.read(), browser.read()
    assert then["incarnation"] and first == {**entry(1), "incarnation": then["incarnation"]}


def test_lowering_the_last_id_is_a_reset(browser, client):
    fill(client, 1, 3)
    client.call("XTRIM", "s", "MAXLEN", 0)
    before = follow(browser)
    client.call("XSETID", "s", "1-0")
    reset = browser.read()
    assert reset["reason"] == "reset" and reset["incarnation"] not in (before, None)
    assert browser.read()["ev"] == "live"
    fill(client, 2, 2)
    assert browser.read() == entry(2)


def test_an_entry_too_large_to_send_ends_the_subscription(browser, client):
    fill(client, 1, 1)
    follow(browser)
    client.pipeline([["MULTI"], ["XADD", "s", 2, "n", 2], ["XADD", "s", 3, "n", b"x" * 128 * MIB],
                     ["EXEC"]])
    assert browser.read() == entry(2)
    ended = browser.read()
    assert (ended["ev"], ended["stream"], ended["error"]["code"]) == ("unsub", "s", "LIMIT")


def pretend_reboot(server):
    for marker in server.dir.glob("unsynced-*"):
        marker.rename(server.dir / "unsynced-another-boot")


@pytest.mark.parametrize("at_start, later, end, reboots, changes", [
    ("always", "always", "kill", True, False), ("everysec", "everysec", "kill", False, False),
    ("no", "no", "stop", True, False), ("everysec", "everysec", "kill", True, True),
    ("always", "no", "kill", True, True)])
def test_only_a_power_cut_with_unsynced_commits_changes_the_incarnation(
        start_server, at_start, later, end, reboots, changes):
    server = start_server("--appendfsync", at_start, http=True)
    server.connect().call("CONFIG", "SET", "appendfsync", later)
    fill(server.connect(), 1, 1)
    before = follow(WebSocket(server))
    getattr(server, end)()
    if reboots:
        pretend_reboot(server)
    after = follow(WebSocket(server.start()))
    assert (after != before) == changes
    wait_until(lambda: not (server.dir / "unsynced-another-boot").exists(), "the marker goes")
    assert follow(WebSocket(server.crash_and_restart())) == after


@pytest.mark.parametrize("trims", [False, True])
def test_a_slow_follower_lags_without_costing_memory(start_server, trims):
    server = start_server("--backlog-memory", "1mb", "--maxmemory-clients", "8mb", http=True)
    client, browser = server.connect(), WebSocket(server, receive_buffer=65536)
    fill(client, 1, 1)
    follow(browser)
    for first in range(2, 3002, 100):
        fill(client, first, first + 99, value="x" * 10_000)
    if trims:
        client.call("XTRIM", "s", "MAXLEN", 100)
    number, gaps = 1, []
    while number < 3001:
        message = browser.read()
        if message["ev"] == "gap":
            gaps.append((message["reason"], message["after"] == f"{number}-0", message["next"]))
            number = 2901
        else:
            number += 1
            assert message["sid"] == f"{number}-0"
    assert gaps == ([("trimmed", True, "2902-0")] if trims else [])


def number_of(sid):
    return int(sid.split("-")[0])


@dataclass
class Life:
    """All that was ever in one incarnation of a stream."""
    values: dict = field(default_factory=dict)
    deleted: set = field(default_factory=set)
    trimmed_to: int = 0
    last: int = 0

    def present(self):
        return [n for n in self.values if n > self.trimmed_to and n not in self.deleted]


class Reader:
    """Keeps its place as a client library would, and checks each event against `lives`."""

    def __init__(self, server, lives):
        self.server, self.lives = server, lives
        self.incarnation, self.cursor, self.unchecked = None, 0, []
        self.browser = None
        self.reconnect()

    def reconnect(self):
        if self.browser:
            self.browser.wire.close()
        if not self.incarnation:
            self.cursor, self.unchecked = 0, []
        self.browser = WebSocket(self.server, receive_buffer=32768)
        start = self.browser.call("sub", stream="s", after=f"{self.cursor}-0",
                                  incarnation=self.incarnation)
        self.incarnation = start["incarnation"]

    def step(self):
        message = self.browser.read()
        if message["ev"] == "entry":
            self.advance(number_of(message["sid"]), message["fields"][1])
        elif message["ev"] == "live":
            assert self.incarnation in (None, message["incarnation"])
            self.incarnation = message["incarnation"]
            self.advance(number_of(message["cursor"]), None)
        else:
            assert number_of(message["after"]) == self.cursor
            if message["reason"] == "reset":
                # A stream can come and go before the reader has been told its incarnation.
                assert not self.incarnation or message["incarnation"] != self.incarnation
            else:
                assert message["reason"] == "trimmed"
                assert self.incarnation in (None, message["incarnation"])
            self.incarnation, self.cursor = message["incarnation"], number_of(message["cursor"])
            self.unchecked = []
            assert self.cursor <= self.lives[self.incarnation].trimmed_to

    def advance(self, number, value):
        assert number > self.cursor or (value is None and number == self.cursor)
        self.unchecked.append((self.cursor, number, value))
        self.cursor = number
        while self.incarnation and self.unchecked:
            life, (after, number, value) = self.lives[self.incarnation], self.unchecked.pop()
            assert value is None or life.values[number] == value
            passed = range(after + 1, number + (value is None))
            assert all(n in life.deleted or n not in life.values for n in passed)


def test_a_stream_that_comes_and_goes_before_its_reader_is_live_ends_in_a_reset(server, client):
    reader = Reader(server, {None: Life()})
    reader.step()
    adds = [["XADD", "s", number, "n", "x" * 20_000] for number in range(1, 1000)]
    client.pipeline([["MULTI"], *adds, ["EXEC"]])
    message = reader.browser.read()
    client.call("DEL", "s")
    while message["ev"] == "entry":
        last, message = message, reader.browser.read()
    assert (message["reason"], message["incarnation"]) == ("reset", None)
    assert message["after"] == last["sid"]


@pytest.mark.parametrize("flags", [(), CHURNING], ids=["in-memory", "on-disk"])
def test_every_entry_comes_once_and_in_order_or_a_gap_says_otherwise(start_server, rng, flags):
    server = start_server(*flags, http=True)
    client = server.connect(3)
    lives = {None: Life()}
    here, aside = None, {"RENAME": None, "SWAPDB": None}

    def incarnation():
        with server.connect(3) as probe:
            found = fields(probe.call("WEIR.FOLLOW", "s"))["incarnation"]
        return found.decode() if isinstance(found, bytes) else None

    readers = [Reader(server, lives) for _ in range(4)]
    for _ in range(400):
        life = lives[here] if here else Life()
        action, = rng.choices(
            ["add", "trim", "XDEL", "XSETID", "DEL", "RENAME", "SWAPDB", "reconnect", "crash"],
            [30, 5, 4, 3, 1, 1, 1, 4, 0.3])
        if action == "add" or not here:
            size, count = rng.choice([(5, 1), (5, 3), (5, 1500), (200, 40), (20_000, 40)])
            added = {life.last + 1 + i: rng.randbytes(size).hex() for i in range(count)}
            commands = [["XADD", "s", n, "n", value] for n, value in added.items()]
            client.pipeline([["MULTI"], *commands, ["EXEC"]] if rng.random() < 0.3 else commands)
            life.values.update(added)
            life.last += count
            here = here or incarnation()
            lives[here] = life
        elif action == "trim" and life.present():
            life.trimmed_to = rng.choice([rng.choice(life.present()), life.present()[-1]])
            client.call("XTRIM", "s", "MINID", life.trimmed_to + 1)
        elif action == "XDEL" and life.present():
            number = rng.choice([rng.choice(life.present()), life.present()[-1]])
            life.deleted.add(number)
            client.call("XDEL", "s", number)
        elif action == "XSETID":
            last = max(1, *life.present(), *life.deleted, life.last + rng.randint(-3, 2))
            client.call("XSETID", "s", last)
            if last < life.last:
                here = incarnation()
                assert here not in lives
                life = lives[here] = Life({n: life.values[n] for n in life.present()},
                                          set(life.deleted), min(life.trimmed_to, last))
            life.last = last
        elif action == "DEL":
            client.call("DEL", "s")
            here = None
        elif action in aside:
            swap = [["RENAME", "s", "t"], ["RENAME", "aside", "s"], ["RENAME", "t", "aside"]]
            if action == "SWAPDB":
                swap = [["MOVE", "aside", 1], ["SWAPDB", 0, 1]]
            client.pipeline([["MULTI"], *swap, ["EXEC"]])
            here, aside[action] = aside[action], here
        elif action == "reconnect":
            rng.choice(readers).reconnect()
        elif action == "crash":
            client = server.crash_and_restart().connect(3)
            for reader in readers:
                reader.reconnect()
        for reader, most in zip(readers, [2000, 100, 10, 0]):
            for _ in range(most):
                if reader.browser.wire.is_silent(0):
                    break
                reader.step()

    life = lives[here] if here else Life()
    life.values[life.last + 1] = "end"
    client.call("XADD", "s", life.last + 1, "n", "end")
    lives[incarnation()] = life
    for reader in readers:
        while lives[reader.incarnation] is not life or reader.cursor <= life.last:
            reader.step()
