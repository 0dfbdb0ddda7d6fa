"""A key that expires or is evicted while clients wait for it, or for its blocks on disk."""
import pytest

from support.dataset import run_all, weir_succeeds
from support.policies import HOUR_MS
from support.resp import NULL_ARRAY, Error
from support.server import CHURNING
from support.tokens import code
from support.wait import block, wait_for_info, wait_until
from support.websocket import WebSocket, request

COUNT = 300


@pytest.fixture
def server(start_server):
    return start_server("--appendfsync", "no", "--maxmemory-policy", "volatile-ttl", *CHURNING,
                        http=True)


@pytest.fixture(params=["expiry", "eviction"])
def removal(request):
    """Commands that leave those keys gone, without any that names them afterwards."""
    def commands(*keys):
        if request.param == "expiry":
            return [*(("PEXPIRE", key, 1) for key in keys),
                    ("EVAL", "local t = os.clock() while os.clock() - t < 0.003 do end", 0)]
        return [*(("PEXPIRE", key, HOUR_MS) for key in keys), ("CONFIG", "SET", "maxmemory", 1),
                ("EVAL", "return 0", 0), ("CONFIG", "SET", "maxmemory", 0)]
    return commands


def body(number):
    return b"%04d" % number * 500


def spill(client):
    run_all(client, [("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")])
    run_all(client, [("RPUSH", "jobs", body(n)) for n in range(COUNT)])
    run_all(client, [*(("XADD", "s", n + 1, "f", body(n)) for n in range(COUNT)), "SAVE"])


def test_waiters_of_a_list_keep_their_places(server, client, removal):
    first, second = (block(server, *words) for words in [
        ("BLMOVE", "jobs", "taken", "LEFT", "RIGHT", 0),
        ("WEIR.LEASE", "jobs", HOUR_MS, "LEFT", "BLOCK", 0)])
    browser = WebSocket(server)
    browser.send_raw(request("pop", queue="jobs", timeout=HOUR_MS))
    wait_for_info(client, "blocked_clients", 3)
    run_all(client, ["SET jobs text", "SET taken text", *removal("jobs", "taken")])
    wait_until(lambda: client.call("DBSIZE") == 0, "both are gone")
    client.call("RPUSH", "jobs", "a", "b", "c")
    assert (first.read(), second.read()[1], browser.read()["ok"]) == (b"a", b"b", "c")
    assert client.call("LRANGE", "taken", 0, -1) == [b"a"]


def test_readers_of_a_stream_are_told_or_carry_on(server, client, removal):
    run_all(client, ["XADD s 5-0 a b", "XGROUP CREATE s g $"])
    member = block(server, "XREADGROUP", "GROUP", "g", "ann", "BLOCK", 0, "STREAMS", "s", ">")
    reader = block(server, "XREAD", "BLOCK", 0, "STREAMS", "s", "$")
    follower, consumer = WebSocket(server), WebSocket(server)
    follower.call("sub", stream="s")
    assert follower.read()["ev"] == "live"
    consumer.call("consume", stream="s", group="g")
    wait_for_info(client, "blocked_clients", 3)
    run_all(client, removal("s"))
    assert member.read().text.startswith("NOGROUP") and code(consumer.read()) == "NOGROUP"
    assert [follower.read().get("reason"), follower.read()["ev"]] == ["reset", "live"]
    client.call("XADD", "s", "6-0", "a", "b")
    assert reader.read()[0][1][0][0] == b"6-0" and follower.read()["sid"] == "6-0"


def test_a_command_that_waits_for_blocks_sees_all_of_the_key_or_none(server, client, removal):
    bodies = [body(n) for n in range(COUNT)]
    entries = [[b"%d-0" % (n + 1), [b"f", body(n)]] for n in range(COUNT)]
    outcomes = [
        (("LRANGE", "jobs", 0, -1), bodies, []), (("LINDEX", "jobs", 150), bodies[150], None),
        (("LPOS", "jobs", bodies[-1]), COUNT - 1, None),
        (("XRANGE", "s", "-", "+"), entries, []),
        (("XREAD", "COUNT", COUNT, "STREAMS", "s", 0), [[b"s", entries]], NULL_ARRAY),
        (("XREADGROUP", "GROUP", "g", "ann", "COUNT", COUNT, "STREAMS", "s", ">"),
         [[b"s", entries]], Error("NOGROUP No such key 's' or consumer group 'g' in XREADGROUP "
                                  "with GROUP option"))]
    readers, follower = [server.connect() for _ in outcomes], WebSocket(server)
    spill(client)
    commands = [("BGSAVE",), *removal("jobs", "s")]
    with server.paused():
        for reader, (command, *_) in zip(readers, outcomes):
            reader.send(*command)
        follower.send_raw(request("sub", stream="s", after="0-0"))
        for command in commands:
            client.send(*command)
    assert not [reply for _ in commands if isinstance(reply := client.read(), Error)]
    for reader, (_, *allowed) in zip(readers, outcomes):
        assert reader.read() in allowed

    wait_until(lambda: client.call("EXISTS", "jobs", "s") == 0, "both are gone")
    client.call("XADD", "s", "9999-0", "f", "new")
    events = [follower.read()]
    while events[-1].get("sid") != "9999-0":
        events.append(follower.read())
    followed = [each["sid"] for each in events[:-1] if each.get("ev") == "entry"]
    assert followed == [f"{n + 1}-0" for n in range(len(followed))]
    assert not followed or "reset" in [each.get("reason") for each in events]


def test_keys_that_go_during_a_checkpoint_stay_gone_and_leave_their_leases(server, client, removal):
    spill(client)
    identity, job = client.call("WEIR.LEASE", "jobs", HOUR_MS)
    run_all(client, ["COPY jobs kept", "BGSAVE"])
    run_all(client, removal("jobs", "s"))
    wait_until(lambda: client.call("DBSIZE") == 1, "both are gone")
    server.kill()
    weir_succeeds("check", server.dir)
    client = server.start().connect()
    assert client.call("KEYS", "*") == [b"kept"]
    assert client.call("LRANGE", "kept", 0, -1) == [body(n) for n in range(COUNT - 1)]
    assert client.call("WEIR.EXTEND", "jobs", identity, 0) == 1
    assert client.call("LRANGE", "jobs", 0, -1) == [job] and client.call("TTL", "jobs") == -1
