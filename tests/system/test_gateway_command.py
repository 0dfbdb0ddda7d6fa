"""The gateway's `command` operation."""
import pytest

from support.resp import Error
from support.server import MIB
from support.tokens import SECRET, holder
from support.wait import wait_until
from support.websocket import WebSocket, request

pytestmark = pytest.mark.gateway


def answer(browser, *args, **more):
    browser.send_raw(request("command", id=1, args=list(args), **more))
    return browser.read()


def run(browser, *args, **more):
    return answer(browser, *args, **more)["ok"]


def code(browser, *args, **more):
    return answer(browser, *args, **more)["error"]["code"]


def test_replies_become_json(browser, client):
    assert run(browser, "HSET", "h", "a", {"b64": "/w=="}) == 1
    assert run(browser, "HGETALL", "h") == {"a": {"b64": "/w=="}}
    client.call("HSET", "h", b"\xff", "b")
    assert run(browser, "HGETALL", "h") == ["a", {"b64": "/w=="}, {"b64": "/w=="}, "b"]
    client.call("HSET", "like-bytes", "b64", "x")
    assert run(browser, "HGETALL", "like-bytes") == ["b64", "x"]
    assert run(browser, "HGETALL", "none") == {}
    assert run(browser, "MGET", "none") == [None]
    assert run(browser, "INCRBY", "n", str(2 ** 53 - 1)) == 2 ** 53 - 1
    assert run(browser, "INCRBY", "n", "2") == str(2 ** 53 + 1)
    client.call("ZADD", "z", "1.5", "a", "inf", "b")
    assert run(browser, "ZMSCORE", "z", "a", "b") == [1.5, "inf"]
    script = "return {{{{{map={[1]={map={k={}}}}}}}}, {err='ODD one'}, true}"
    assert run(browser, "EVAL", script, "0") == [
        [[[[1, {"k": []}]]]], {"error": {"code": "ODD", "message": "one"}}, True]
    assert code(browser, "LLEN", "h") == "WRONGTYPE"
    assert code(browser, "NONSENSE") == code(browser, "CLIENT", "NONSENSE") == "ERR"
    assert code(browser) == code(browser, "GET", 1) == "BADREQUEST"


def test_a_database_is_chosen_for_one_command(browser, client):
    assert run(browser, "LPUSH", "jobs", "a", db=3) == 1
    assert browser.call("pop", queue="jobs") is None
    assert run(browser, "LLEN", "jobs", db=3) == 1
    assert code(browser, "PING", db=16) == "ERR"


def test_what_would_block_or_change_the_connection_is_refused(browser, client):
    for line in ["SUBSCRIBE a", "psubscribe a", "UNSUBSCRIBE", "WEIR.JOIN a", "MULTI", "WATCH a",
                 "MONITOR", "HELLO 2", "SELECT 1", "Client Reply OFF", "RESET", "QUIT", "AUTH a",
                 "WEIR.FOLLOW a", "WEIR.CONSUME a b", "WEIR.SLOW drop", "BACKUP START", "SAVE",
                 "WAIT 1 0", "BLPOP jobs 0", "XREAD BLOCK 0 STREAMS s $"]:
        assert code(browser, *line.split()) == "BADREQUEST", line
    client.call("LPUSH", "jobs", "a")
    assert run(browser, "LLEN", "jobs") == 1


def test_a_reply_that_is_too_large_is_an_error_unless_that_would_lose_it(browser, client):
    client.call("RPUSH", "jobs", *["x" * MIB] * 9)
    assert code(browser, "LRANGE", "jobs", "0", "-1") == "LIMIT"
    assert run(browser, "LPOP", "jobs", "9") == ["x" * MIB] * 9


def test_a_command_runs_as_the_connections_user(browser, client):
    client.call("ACL", "SETUSER", "viewer", "on", ">secret", "~a*", "+@read")
    browser.call("auth", user="viewer", password="secret")
    assert run(browser, "LLEN", "a") == 0
    assert code(browser, "LLEN", "b") == code(browser, "DEL", "a") == "NOPERM"
    assert code(browser, "LLEN", "a", db=1) == "NOPERM"
    client.call("ACL", "SETUSER", "viewer", "+select")
    assert run(browser, "LLEN", "a", db=1) == 0


def test_a_stranger_or_a_token_runs_nothing(start_server):
    server = start_server("--jwt-secret", SECRET, http=True)
    assert code(WebSocket(server), "PING") == "NOAUTH"
    assert code(holder(server, ["*"], ["*"]), "LLEN", "a") == "NOPERM"


def test_only_the_servers_own_pages_run_commands(start_server):
    def outcome(server, origin, host):
        page = WebSocket(server, headers={"Origin": origin, "Host": host})
        assert page.call("pub", channel="a", data="b") == 0
        reply = answer(page, "PING")
        return reply.get("ok") or reply["error"]["code"]

    server = start_server("--http-origins", "https://app.example", "--http-hosts", "weir.example",
                          http=True)
    assert outcome(server, "http://localhost:81", "localhost:81") == "PONG"
    assert outcome(server, "https://weir.example", "weir.example") == "PONG"
    for origin, host in [("http://localhost:3000", "localhost:81"),
                         ("http://localhost", "localhost:81"),
                         ("http://127.0.0.1:81", "localhost:81"),
                         ("https://app.example", "weir.example")]:
        assert outcome(server, origin, host) == "NOPERM"
    server = start_server("--http-origins", "*", "--http-hosts", "*", http=True)
    assert outcome(server, "http://10.0.0.5:81", "10.0.0.5:81") == "PONG"
    assert outcome(server, "http://rebound.example", "rebound.example") == "NOPERM"


def test_requests_that_arrive_during_a_long_script_wait_their_turn(browser, client):
    client.call("CONFIG", "SET", "busy-reply-threshold", 10)
    browser.send_raw(request("command", id="first", args=["EVAL", "while true do end", "0"]))
    wait_until(lambda: isinstance(client.pipeline([("PING",)])[0], Error), "the server is busy")
    browser.send_raw(request("command", id=2, args=["ECHO", "x" * 100_000]))
    client.call("SCRIPT", "KILL")
    first = browser.read()
    assert first["id"] == "first" and "killed" in first["error"]["message"]
    assert browser.read() == {"id": 2, "ok": "x" * 100_000}
