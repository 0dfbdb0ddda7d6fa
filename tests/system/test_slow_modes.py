"""WEIR.SLOW: subscribers that lose messages at their limit, and are told how many."""
import pytest

from support.http import EventSource, Http
from support.resp import Push, fields
from support.server import MIB
from support.tokens import code
from support.wait import wait_for_info, wait_until
from support.websocket import WebSocket, request

MISSED = b"__weir__:missed"
SMALL_BUFFER = {"receive_buffer": 64 * 1024}
LIMIT = ("--client-output-buffer-limit", "pubsub", "1mb", 0, 0)
COUNT = 16_000  # of 1 kB each: far past the limit and the kernel's buffers together


def text(number, size=1000):
    return f"{number} ".ljust(size, ".")


def flood(client, count=COUNT, channel=lambda number: "news", size=1000, command="PUBLISH"):
    for start in range(0, count, 1000):
        client.pipeline((command, channel(number), text(number, size))
                        for number in range(start, min(count, start + 1000)))


class Redis:
    """Each kind of subscriber reads as a count of missed messages, or a channel and a payload."""

    def __init__(self, server, mode, protocol=2, command="PSUBSCRIBE", name="*"):
        self.client = server.connect(protocol, **SMALL_BUFFER)
        self.protocol = protocol
        self.client.call(command, name)
        assert self.client.call("WEIR.SLOW", mode) == "OK"

    def read(self):
        frame = self.client.read()
        assert isinstance(frame, Push) == (self.protocol == 3)
        kind, *_, channel, data = frame.items if self.protocol == 3 else frame
        if channel == MISSED:
            assert kind == b"message"
            return int(data)
        return channel.decode(), data.decode()


def from_event(event):
    if event["ev"] == "missed":
        assert list(event) == ["ev", "count"]
        return event["count"]
    return event["channel"], event["data"]


class Browser:
    def __init__(self, server, mode):
        self.socket = WebSocket(server, **SMALL_BUFFER)
        self.socket.call("sub", pattern="*", slow=mode)

    def read(self):
        return from_event(self.socket.read())


class Events:
    def __init__(self, server, mode):
        self.source = EventSource(server, f"pattern=*&slow={mode}", **SMALL_BUFFER)

    def read(self):
        return from_event(self.source.read_event())


def read_all(subscriber, count=COUNT, size=1000):
    """Checks that each gap is told exactly, where it is. Returns the numbers that arrived."""
    expected, arrived = 0, []
    while expected < count:
        item = subscriber.read()
        if isinstance(item, int):
            assert item > 0
            expected += item
        else:
            assert item[1] == text(expected, size)
            arrived.append(expected)
            expected += 1
    assert expected == count and arrived[-1] == count - 1
    return arrived


def dropped(client):
    return [int(each["dropped"]) for each in client.clients() if each["slow"] != "disconnect"]


@pytest.fixture
def server(start_server):
    return start_server(*LIMIT, http=True)


@pytest.fixture(params=[Redis, lambda *given: Redis(*given, protocol=3), Browser, Events],
                ids=["resp2", "resp3", "websocket", "sse"])
def subscribe(request):
    return request.param


def test_the_mode_is_shown_set_and_reset(client):
    assert client.call("WEIR.SLOW") == b"disconnect"
    client.call("SUBSCRIBE", "news")
    assert client.call("WEIR.SLOW", "LaTest") == "OK"
    assert "disconnect, drop or latest" in client.error("WEIR.SLOW", "never")
    assert "wrong number" in client.error("WEIR.SLOW", "drop", "drop")
    assert client.call("WEIR.SLOW") == b"latest"
    client.call("RESET")
    assert client.call("WEIR.SLOW") == b"disconnect"


@pytest.mark.parametrize("count, size", [(COUNT, 1000), (120, 150_000)])
def test_drop_loses_the_oldest_and_counts_them(server, client, subscribe, count, size):
    subscriber = subscribe(server, "drop")
    flood(client, count, size=size)
    arrived = read_all(subscriber, count, size)
    newest = MIB // 2 // size
    assert arrived[-newest:] == list(range(count - newest, count))
    assert dropped(client) == [count - len(arrived)] != [0]


def test_latest_keeps_the_last_of_every_channel(server, client, subscribe):
    def channel(number):  # 80 channels, each busy for a while, with names that look like JSON
        return f'{number // 1000}.{number % 5}","data":'

    subscriber = subscribe(server, "latest")
    flood(client, channel=channel)
    arrived = read_all(subscriber)
    assert set({channel(number): number for number in range(COUNT)}.values()) <= set(arrived)
    assert dropped(client) == [COUNT - len(arrived)] != [0]


@pytest.mark.parametrize("mode", ["drop", "latest"])
@pytest.mark.parametrize("command, publish", [("SUBSCRIBE", "PUBLISH"), ("SSUBSCRIBE", "SPUBLISH")])
def test_channels_and_shard_channels_are_shed_too(server, client, mode, command, publish):
    subscriber = Redis(server, mode, command=command, name="news")
    flood(client, command=publish)
    assert len(read_all(subscriber)) < COUNT


def test_latest_is_cut_off_after_whole_frames_if_no_channel_repeats(server, client):
    subscriber = Redis(server, "latest")
    for start in range(0, COUNT, 100):
        if 0 in client.pipeline(("PUBLISH", n, text(n)) for n in range(start, start + 100)):
            break
    received = subscriber.client.read_until_closed()
    assert received.endswith(b".\r\n") and MISSED not in received
    assert client.info()["client_output_buffer_limit_disconnections"] == "1"


def test_no_publisher_can_forge_the_notice(server, client):
    for words in (["PUBLISH", MISSED, 1], ["SPUBLISH", MISSED, 1],
                  ["EVAL", "return redis.call('publish', ARGV[1], 1)", 0, MISSED]):
        assert "reserved" in client.error(*words)
    assert Http(server).post("/channels/__weir__:missed", b"1").status == 400


def test_replies_entries_and_presence_are_never_dropped(server, client):
    browser = Browser(server, "drop").socket
    browser.call("sub", stream="s")
    assert browser.read()["ev"] == "live"
    browser.call("sub", channel="room", presence=True)
    browser.send_raw(request("pop", id="pop", queue="q", timeout=60_000))
    flood(client)
    client.call("XADD", "s", "1-0", "message", "v")
    client.call("LPUSH", "q", "job")
    server.connect().call("SUBSCRIBE", "room")
    browser.send_raw(request("pub", id="pub", channel="news", data="own"))
    wait_until(lambda: "publish" in [each["cmd"] for each in client.clients()], "it has run")
    flood(client)

    total, others = 0, []
    while total < 2 * COUNT + 1 or "entry" not in others:
        frame = browser.read()
        total += {"msg": 1, "missed": frame.get("count")}.get(frame.get("ev"), 0)
        if frame.get("ev") not in ("msg", "missed"):
            others.append(frame.get("ev") or frame["id"])
    assert total == 2 * COUNT + 1
    assert [others.count(kind) for kind in ("entry", "join", "pop", "pub")] == [1] * 4
    browser.wire.close()
    wait_for_info(client, "pubsub_patterns", 0)
    assert client.call("LLEN", "q") == 0


def test_a_job_that_waited_among_dropped_messages_goes_back(server, client):
    browser = Browser(server, "drop").socket
    browser.send_raw(request("pop", id="pop", queue="q", timeout=60_000))
    flood(client)
    client.call("LPUSH", "q", "job")
    flood(client, 4000)
    assert client.call("LLEN", "q") == 0
    browser.wire.close()
    wait_until(lambda: client.call("LRANGE", "q", 0, -1) == [b"job"], "the job is back")


def test_the_soft_limit_sheds_once_its_time_is_up(start_server):
    server = start_server("--client-output-buffer-limit", "pubsub", 0, "1mb", 1)
    client, subscriber = server.connect(), Redis(server, "drop")
    flood(client)
    wait_until(lambda: all(int(each["omem"]) < MIB for each in client.clients()), "it has shed")
    assert len(read_all(subscriber)) < COUNT


def test_maxmemory_clients_sheds_and_really_frees_shared_messages(start_server):
    count = 12_000
    server = start_server("--maxmemory-clients", "16mb")
    client = server.connect()
    subscribers = [Redis(server, mode) for mode in ["drop", "latest"] * 10]
    Redis(server, "disconnect")
    flood(client, count, size=10_000)
    assert client.info()["evicted_clients"] == "1"
    server.assert_memory_below(64 * MIB)
    for subscriber in subscribers[:2]:
        assert 1000 < len(read_all(subscriber, count, 10_000)) < count / 2


def test_a_bad_mode_in_the_gateway_is_refused_and_subscribes_to_nothing(server, client):
    browser = WebSocket(server)
    for wrong in ({"channel": "c", "slow": "never"}, {"channel": "c", "slow": 1},
                  {"stream": "s", "slow": "drop"}):
        assert code(browser.reply("sub", **wrong)) == "BADREQUEST"
    for query in ("channel=c&slow=never", "stream=s&slow=drop"):
        assert "slow" in Http(server).call("GET", f"/sse?{query}").json["error"]["message"]
    assert fields(client.call("PUBSUB", "NUMSUB", "c")) == {"c": 0}
