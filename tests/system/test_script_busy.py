"""While a script is slow, weir answers other clients from inside it."""
import pytest

from support.resp import NULL_ARRAY, Error, encode
from support.wait import block, wait_until
from support.websocket import WebSocket, event

FOREVER = "while true do end"
# Runs until the test hangs up the one subscriber of that channel.
UNTIL_RELEASED = " while redis.call('PUBSUB', 'NUMSUB', 'latch')[2] > 0 do end "
KILLED = "ERR Script killed by user with SCRIPT KILL..."


@pytest.fixture
def server(start_server, request):
    return start_server("--lua-time-limit", 5, *getattr(request, "param", ()), http=True)


@pytest.fixture
def latch(server):
    subscriber = server.connect()
    subscriber.call("SUBSCRIBE", "latch")
    return subscriber


def is_busy(reply):
    return isinstance(reply, Error) and reply.text.startswith("BUSY ")


def wait_until_busy(client):
    wait_until(lambda: is_busy(client.pipeline([["PING"]])[0]), "the script is slow")


def start_slow(server, script):
    """The script's client, once others get BUSY."""
    runner = server.connect()
    runner.send("EVAL", script, 0)
    with server.connect() as observer:
        wait_until_busy(observer)
    return runner


@pytest.mark.parametrize("script", [
    FOREVER,
    f"while true do pcall(function() {FOREVER} end) end",
    f"return pcall(function() {FOREVER} end)",
    f"xpcall(function() {FOREVER} end, function() {FOREVER} end)",
    f"xpcall(error, function() {FOREVER} end)",
    f"while true do coroutine.resume(coroutine.create(function() {FOREVER} end)) end",
    f"pcall(function() {FOREVER} end) redis.call('RPUSH', 'jobs', 'a')",
    f"table.sort({{1, 2}}, function() {FOREVER} end)",
    "local function f() return f() end f()",
    "while true do redis.call('KEYS', '*') end",
    "string.find(string.rep('a', 1e4), '.-.-.-.-.-b')",
    "pcall(string.match, string.rep('a', 99), string.rep('a?', 99) .. string.rep('a', 100))",
    "string.rep('(', 1e6):gsub('%b()', '')",
    "for _ in string.rep('a', 1e6):gmatch('(a*)%1b') do end",
    "table.insert({}, -2e9, 1)",
])
def test_a_script_that_has_not_written_can_be_killed(server, client, script):
    runner = start_slow(server, script)
    assert client.call("SCRIPT", "KILL") == "OK"
    assert runner.read().text.startswith(KILLED)
    assert runner.call("EVAL", "return redis.call('LLEN', 'jobs')", 0) == 0
    assert client.error("SCRIPT", "KILL").startswith("NOTBUSY ")


def test_nobody_sees_a_slow_script_until_it_has_ended(server, client, latch):
    waiter = block(server, "BLPOP", "jobs", 0)
    listener, browser = server.connect(), WebSocket(server)
    listener.call("SUBSCRIBE", "news")
    browser.call("sub", channel="news")
    runner = start_slow(server, "redis.call('LPUSH', 'jobs', 'a') redis.call('PUBLISH', 'news', 1)"
                        + UNTIL_RELEASED + "return redis.call('LPUSH', 'jobs', 'b')")
    assert client.error("SCRIPT", "KILL").startswith("UNKILLABLE ")
    assert all(map(is_busy, client.pipeline(
        [["LLEN", "jobs"], ["EVAL", "return 1", 0], ["SCRIPT", "FLUSH"], ["SHUTDOWN"]])))
    assert browser.reply("pub", channel="news", data="x")["error"]["code"] == "BUSY"
    assert waiter.is_silent() and listener.is_silent(0)

    latch.close()
    assert runner.read() == 2
    assert waiter.read() == [b"jobs", b"b"]
    assert listener.read() == [b"message", b"news", b"1"]
    assert browser.read() == event("news", "1")


def test_clients_come_and_go_meanwhile(server, client, latch):
    leaving = block(server, "BLPOP", "jobs", 0)
    timed = block(server, "BLPOP", "other", 1)
    runner = start_slow(server, "redis.call('LPUSH', 'jobs', 'a')" + UNTIL_RELEASED)
    descriptors = server.descriptor_count()
    for _ in range(20):
        with server.connect(protocol=3) as visitor:
            assert visitor.call("RESET") == "RESET"
        browser = WebSocket(server)
        assert "error" in browser.reply("ping")
        browser.wire.close()
    leaving.close()
    wait_until(lambda: server.descriptor_count() < descriptors, "their sockets are closed")
    with server.connect() as visitor:
        assert visitor.call("QUIT") == "OK"
        assert visitor.read_until_closed() == b""

    latch.close()
    assert runner.read() is None
    assert client.call("LRANGE", "jobs", 0, -1) == [b"a"]
    assert timed.read() == NULL_ARRAY


def test_the_input_of_the_script_and_of_others_is_kept_apart(server, client, latch):
    runner = server.connect()
    echo = encode("ECHO", "e" * 100)
    runner.send_raw(encode("RPUSH", "jobs", "a") + encode("EVAL", UNTIL_RELEASED, 0) + echo
                    + echo[:50])
    wait_until_busy(client)
    runner.send_raw(echo[50:] + encode("LLEN", "jobs"))
    assert all(map(is_busy, client.pipeline([["ECHO", "x" * 5000]] * 100)))
    client.send_raw(echo[:50])
    latch.close()
    assert [runner.read() for _ in range(5)] == [1, None, b"e" * 100, b"e" * 100, 1]
    client.send_raw(echo[50:])
    assert client.read() == b"e" * 100


def test_a_script_finishes_after_its_client_has_left(server, client, latch):
    runner = start_slow(server, UNTIL_RELEASED + "redis.call('RPUSH', 'jobs', 'a')")
    runner.close()
    assert all(map(is_busy, client.pipeline([["PING"]] * 10)))
    latch.close()
    wait_until(lambda: client.pipeline([["LLEN", "jobs"]]) == [1], "the script has written")


def test_a_transaction_carries_on_after_its_script_is_killed(server, client):
    runner = server.connect()
    runner.pipeline([["MULTI"], ["RPUSH", "jobs", "a"], ["EVAL", FOREVER, 0], ["LLEN", "jobs"]])
    runner.send("EXEC")
    wait_until_busy(client)
    assert runner.is_silent()
    client.call("SCRIPT", "KILL")
    pushed, killed, length = runner.read()
    assert (pushed, length) == (1, 1) and killed.text.startswith(KILLED)


def test_the_transactions_of_others_fail_whole(server, client, latch):
    queued, watcher = server.connect(), server.connect()
    queued.pipeline([["MULTI"], ["RPUSH", "jobs", "a"]])
    runner = start_slow(server, UNTIL_RELEASED + "redis.call('RPUSH', 'watched', 'a')")
    assert queued.error("EXEC").startswith("EXECABORT ")
    assert client.call("MULTI") == "OK"
    assert client.error("RPUSH", "jobs", "b").startswith("BUSY ")
    assert watcher.call("WATCH", "watched") == "OK"
    latch.close()
    runner.read()
    assert client.error("EXEC").startswith("EXECABORT ")
    assert watcher.pipeline([["MULTI"], ["EXEC"]])[1] == NULL_ARRAY
    assert client.call("LLEN", "jobs") == 0


# Only requests that one thread reads are sure to share a turn, and to keep their order.
@pytest.mark.parametrize("server", [("--io-threads", 1), ("--io-threads", 2)], indirect=True,
                         ids=["alone", "relayed"])
def test_clients_that_share_a_turn_with_the_script_are_answered(server, latch):
    before, runner, after = (server.connect() for _ in range(3))
    for each in (after, runner, before):  # epoll may list the latest reader first
        each.call("PING")
    with server.paused():
        before.send("RPUSH", "jobs", "a")
        runner.send("EVAL", UNTIL_RELEASED, 0)
        after.send("LLEN", "jobs")
    assert is_busy(after.read())
    latch.close()
    assert (before.read(), runner.read()) == (1, None)


def test_time_stands_still_for_keys(client):
    assert client.call("EVAL", """
        redis.call('SET', 'a', 'kept', 'PX', 1)
        local start = os.clock()
        while os.clock() - start < 0.05 do end
        return redis.call('GET', 'a')""", 0) == b"kept"
    assert client.call("GET", "a") is None


@pytest.mark.parametrize("how", ["SHUTDOWN NOSAVE", "SIGTERM"])
def test_stopping_drops_the_whole_script(server, client, how):
    client.call("RPUSH", "jobs", "acknowledged")
    waiter = block(server, "BLPOP", "half", 0)
    runner = start_slow(server, """
        redis.call('LPOP', 'jobs')
        for i = 1, 3 do redis.call('RPUSH', 'half', string.rep('x', 1e6)) end """ + FOREVER)
    if how == "SIGTERM":
        server.stop()
    else:
        client.send("SHUTDOWN", "NOSAVE")
        assert server.wait() == 0
    assert runner.read_until_closed() == waiter.read_until_closed() == b""
    client = server.start().connect()
    assert client.call("LRANGE", "jobs", 0, -1) == [b"acknowledged"]
    assert client.call("EXISTS", "half") == 0
