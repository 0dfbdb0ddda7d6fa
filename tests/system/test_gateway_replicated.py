"""The gateway on a follower: forwarded writes, and streams that resume on another node."""
import time

import pytest

from support.http import EventSource, Http
from support.log_relay import LogRelay
from support.tokens import SECRET, code, holder, token
from support.wait import wait_for_info, wait_until
from support.websocket import Close, WebSocket


@pytest.fixture
def pair(new_server):
    """Makes a leader, and a node that follows it by REPLICAOF."""
    def start(*flags):
        leader = new_server(*flags, http=True).start()
        follower = new_server(*flags, "--replicaof", "127.0.0.1", leader.port, http=True).start()
        client = follower.connect()
        wait_until(lambda: client.info("replication")["master_link_status"] == "up", "it follows")
        return leader, follower
    return start


def console(server):
    return WebSocket(server, headers={"Origin": "http://localhost"})


def add(stream, value):
    return {"op": "add", "stream": stream, "fields": ["n", str(value)]}


def values(client, stream):
    return [int(fields[1]) for _, fields in client.call("XRANGE", stream, "-", "+")]


def write_much(client):
    """Far more than a follower applies in one turn."""
    for _ in range(24):
        client.call("SET", "ballast", b"x" * (1 << 20))


def test_every_kind_of_write_is_forwarded(pair):
    leader, follower = pair()
    browser, client = console(follower), leader.connect()
    assert browser.call("pop", queue="q") is None
    assert browser.call("push", queue="q", data={"b64": "/w=="}) == 1
    lease, item = browser.call("pop", queue="q", lease=60000)
    assert item == {"b64": "/w=="}
    assert browser.call("nack", queue="q", leaseid=lease) == 1
    assert browser.call("pop", queue="q") == item
    assert browser.call("pop", queue="q", timeout=20) is None
    assert browser.call("push", queue="q", data="x", delay=60000, delayid="d") == "d"
    assert browser.call("cancel", queue="q", delayid="d") == 1
    browser.call("push", queue="q", data="later", delay=20)
    assert browser.call("pop", queue="q", timeout=20000) == "later"

    assert browser.call("command", args=["ZADD", "z", "1.5", "a"], db=3) == 1
    assert browser.call("command", args=["ZPOPMIN", "z"], db=3) == ["a", 1.5]
    sha = browser.call("command", args=["SCRIPT", "LOAD", "return {redis.call('incr', 'n'), {}}"])
    assert browser.call("command", args=["EVALSHA", sha, "0"]) == [1, []]
    assert browser.call("command", args=["ROLE"])[0] == "slave"
    assert code(browser.reply("command", args=["BLPOP", "q", "0"])) == "BADREQUEST"
    assert code(browser.reply("push", queue="n", data="x")) == "WRONGTYPE"

    http = Http(follower)
    assert http.post("/queues/posted", b"a").json == {"ok": 1}
    assert http.post("/queues/n", b"a").status == 409
    assert http.post("/queues/posted", b"b", {"Connection": "close"}).json == {"ok": 2}
    assert http.wire.read_until_closed() == b""
    assert client.call("LRANGE", "posted", 0, -1) == [b"b", b"a"]


def test_replies_keep_their_order_and_reads_see_earlier_writes(pair):
    leader, follower = pair()
    browser = WebSocket(follower)
    newest = {"op": "history", "stream": "s", "count": 1}
    rounds = [[*(add("s", n) for n in range(count)), {"op": "nonsense"}, newest]
              for count in (1, 300, 2, 1)]
    with follower.paused():
        write_much(leader.connect())
        browser.send_all(*sum(rounds, []))
    number = 0
    for requests in rounds:
        replies = [browser.read() for _ in requests]
        assert [reply["id"] for reply in replies] == list(range(number, number + len(requests)))
        assert code(replies[-2]) == "BADREQUEST"
        assert replies[-1]["ok"][0]["sid"] == replies[-3]["ok"]
        number += len(requests)


def test_a_read_sees_a_write_that_went_over_an_earlier_connection(new_server):
    leader = new_server().start()
    with LogRelay(leader) as relay:
        follower = new_server("--replicaof", *relay.server_address, http=True).start()
        client, browser = leader.connect(), console(follower)
        wait_for_info(follower.connect(), "master_link_status", "up")
        relay.holds = lambda: True
        added = browser.call("add", stream="s", fields=["n", "1"])
        [forwarding] = [row for row in client.clients() if row["name"] == "weir-forwarding"]
        client.call("CLIENT", "KILL", "ID", forwarding["id"])
        wait_until(lambda: "ok" in browser.reply("command", args=["SCRIPT", "LOAD", "return 1"]),
                   "a request that logs nothing has gone over a new connection")
        browser.send_all({"op": "history", "stream": "s"})
        time.sleep(0.2)  # in which a read that did not wait would run
        relay.release()
        assert [entry["sid"] for entry in browser.read()["ok"]] == [added]


def test_browsers_share_one_connection_and_leave_nothing_behind(pair):
    leader, follower = pair()
    client = leader.connect()
    browsers = [WebSocket(follower) for _ in range(100)]
    browsers[0].call("push", queue="q", data="x")
    descriptors, clients = leader.descriptor_count(), client.info()["connected_clients"]
    for browser in browsers:
        browser.call("push", queue="q", data="x")
        browser.send_all({"op": "pop", "queue": "empty", "timeout": 60000})
    wait_for_info(client, "blocked_clients", 100)
    assert (leader.descriptor_count(), client.info()["connected_clients"]) == (descriptors, clients)
    for browser in browsers:
        browser.wire.close()
    wait_for_info(client, "blocked_clients", 0)


def test_when_a_follower_dies_only_its_undelivered_jobs_go_back(pair):
    leader, follower = pair()
    client, served, waiting = leader.connect(), WebSocket(follower), WebSocket(follower)
    client.call("LPUSH", "q", "first")
    assert served.call("pop", queue="q") == "first"
    served.call("push", queue="elsewhere", data="x")
    waiting.send_all({"op": "pop", "queue": "q", "timeout": 60000})
    wait_for_info(client, "blocked_clients", 1)
    with follower.paused():
        client.call("LPUSH", "q", "second")
        assert client.call("LLEN", "q") == 0
        follower.process.kill()
    follower.wait()
    assert wait_until(lambda: client.call("LRANGE", "q", 0, -1), "it is back") == [b"second"]


def test_a_job_that_a_browser_never_reads_goes_back(pair):
    leader, follower = pair()
    client, browser = leader.connect(), WebSocket(follower)
    client.call("LPUSH", "q", b"x" * (24 << 20))
    browser.send_all({"op": "pop", "queue": "q"})
    browser.wire.read_raw(1)
    assert client.call("LLEN", "q") == 0
    browser.wire.close()
    wait_until(lambda: client.call("LLEN", "q") == 1, "it is back")


def test_consumers_acknowledge_and_release(pair):
    leader, follower = pair()
    client, first, second = leader.connect(), WebSocket(follower), WebSocket(follower)
    ids = [first.call(**add("s", n)) for n in range(3)]
    first.call("consume", stream="s", group="g")
    assert first.read()["sid"] == ids[0]
    assert first.call("ack", stream="s", group="g", sids=ids[:1]) == 1
    assert first.read()["sid"] == ids[1]
    second.call("consume", stream="s", group="g", credit=5)
    assert second.read()["sid"] == ids[2]
    first.wire.close()
    assert second.read()["sid"] == ids[1]
    assert second.call("unsub", stream="s", group="g") == 1
    wait_until(lambda: client.call("XINFO", "CONSUMERS", "s", "g") == [], "both have left")
    wait_for_info(client, "blocked_clients", 0)


def test_a_token_limits_what_is_forwarded_until_it_expires(pair):
    leader, follower = pair("--jwt-secret", SECRET)
    client, browser = leader.connect(), holder(follower, ["mine*"], ["mine*"])
    assert code(browser.reply("push", queue="other", data="x")) == "NOPERM"
    bearer = {"Authorization": f"Bearer {token([], ['mine'])}"}
    http = Http(follower)
    assert [http.post("/queues/mine", b"x", bearer).status, http.post("/queues/mine", b"x").status,
            http.post("/queues/other", b"x", bearer).status] == [200, 401, 403]

    browser.call("consume", stream="mine-s", group="g")
    browser.send_all({"op": "pop", "queue": "mine-q", "timeout": 60000})
    wait_for_info(client, "blocked_clients", 2)
    browser.call("auth", token=token(["mine*"], ["mine*"], seconds=1.2))
    assert [code(browser.read()), code(browser.read())] == ["NOAUTH", "NOAUTH"]
    wait_until(lambda: client.call("XINFO", "CONSUMERS", "mine-s", "g") == [], "it has left")
    assert code(browser.reply("push", queue="mine", data="x")) == "NOAUTH"
    assert client.call("LLEN", "mine") == 1


def test_a_script_has_the_rights_that_its_user_has_on_the_follower(pair):
    leader, follower = pair()
    leader.connect().call("ACL", "SETUSER", "ann", "on", ">secret", "~*", "+@all")
    admin, browser = follower.connect(), console(follower)
    admin.call("ACL", "SETUSER", "ann", "on", ">secret", "~mine", "+@all", "-del")
    browser.call("auth", user="ann", password="secret")

    def run(words):
        return browser.reply("command", args=["EVAL", f"return redis.call({words})", "0"])

    assert run("'incr', 'mine'") == {"ok": 1}
    assert "No permissions to access a key" in run("'incr', 'other'")["error"]["message"]
    assert "'del' command" in run("'del', 'mine'")["error"]["message"]
    browser.send_all({"op": "pop", "queue": "mine", "timeout": 60000})
    assert code(browser.read()) == "WRONGTYPE"
    admin.call("ACL", "SETUSER", "ann", "+del")
    assert run("'del', 'mine'") == {"ok": 1}
    browser.send_all({"op": "pop", "queue": "mine", "timeout": 60000})
    wait_for_info(leader.connect(), "blocked_clients", 1)
    admin.call("ACL", "SETUSER", "ann", "-brpop")
    assert code(browser.read()) == "NOPERM"


def test_without_a_leader_requests_wait_and_are_then_refused(pair):
    leader, follower = pair()
    writer, reader, http = WebSocket(follower), WebSocket(follower), Http(follower)
    leader.stop()
    writer.send_all(add("s", 1), add("s", 2), {"op": "ping"})
    reader.send_all({"op": "sub", "stream": "s", "after": "5-0", "incarnation": "1" * 16})
    response = http.call("GET", "/sse?stream=s", {"Last-Event-ID": "1" * 16 + ":5-0"})
    body = http.wire.read_until_closed()
    assert response.status == 200 and b"MASTERDOWN" in body and b"id:" not in body
    assert [code(writer.read()) for _ in range(3)] == ["MASTERDOWN", "MASTERDOWN", None]
    assert code(reader.read()) == "MASTERDOWN"
    writer.send_all(add("s", 3))
    leader.start()
    assert "ok" in writer.read()
    assert values(leader.connect(), "s") == [3]


@pytest.mark.parametrize("earlier", ["nothing", "a part", "another stream"])
def test_a_follower_that_lags_waits_for_the_position(pair, earlier):
    leader, follower = pair()
    client, browser = leader.connect(), WebSocket(follower)
    if earlier != "nothing":
        browser.call("add", stream="s", fields=["a", "b"])
        browser.call("history", stream="s")
    with follower.paused():
        write_much(client)
        if earlier == "another stream":
            client.call("DEL", "s")
        client.call("XADD", "s", "*", "a", "b")
        at = WebSocket(leader).call("sub", stream="s")
        next_id = client.call("XADD", "s", "*", "a", "b").decode()
        browser.send_all({"op": "sub", "stream": "s", "after": at["cursor"],
                          "incarnation": at["incarnation"]})
    assert browser.read()["ok"] == at
    assert browser.read() == {"ev": "entry", "stream": "s", "sid": next_id, "fields": ["a", "b"]}

    source = EventSource(follower, "stream=s", {"Last-Event-ID": f"{'1' * 16}:{next_id}"})
    assert source.read_event()["reason"] == "reset"


def test_a_handover_leaves_no_write_in_doubt_and_waits_carry_on(shard):
    nodes = shard(3, http=True)
    old = nodes.leader()
    writers = [WebSocket(node) for node in nodes.followers()]
    waiters = [WebSocket(node) for node in nodes.followers()]
    for waiter in waiters:
        waiter.send_all({"op": "pop", "queue": "q", "timeout": 60000})
    admin = nodes.connect(old)
    wait_for_info(admin, "blocked_clients", 2)
    admin.call("FAILOVER")
    count = 0
    while count < 100 or nodes.leader() is old:
        for n, writer in enumerate(writers):
            writer.send_all(*(add(f"s{n}", count + more) for more in range(50)))
        assert {code(writer.read()) for writer in writers for _ in range(50)} == {None}
        count += 50
    client = nodes.connect()
    assert values(client, "s0") == values(client, "s1") == list(range(count))
    assert WebSocket(old).call("push", queue="q", data="job") == 1
    client.call("LPUSH", "q", "job")
    assert [waiter.read()["ok"] for waiter in waiters] == ["job", "job"]


def test_when_the_leader_dies_nothing_is_sent_twice(shard):
    nodes = shard(3, http=True)
    old, follower = nodes.leader(), nodes.followers()[0]
    writer, consumer, http = WebSocket(follower), WebSocket(follower), Http(follower)
    job = writer.call(**add("s", 0))
    consumer.call("consume", stream="s", group="g")
    assert consumer.read()["sid"] == job
    with old.paused():
        writer.send_all(add("s", 1))
        assert http.post("/streams/posted", b"x").status == 502
        assert code(writer.read()) == "UNKNOWN"
        old.process.kill()
    old.wait()
    assert consumer.read() == Close(1001, "the server is shutting down")
    writer.call(**add("s", 2))
    assert values(nodes.connect(), "s") == [0, 2]
    consumer = WebSocket(follower)
    consumer.call("consume", stream="s", group="g")
    assert consumer.read()["sid"] == job
