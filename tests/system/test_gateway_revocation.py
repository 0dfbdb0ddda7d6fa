"""A change of users, passwords or keys applies at once to all that a browser has under way."""
import base64
import json
import socket
import struct

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.algorithms import ECAlgorithm

from support.dataset import run_all
from support.http import EventSource, Http, post
from support.tokens import SECRET, code, holder, token
from support.wait import wait_for_info, wait_until
from support.websocket import WebSocket, request

ANN = "user ann on >secret ~* &* +@all\n"
BASIC = {"Authorization": "Basic " + base64.b64encode(b"ann:secret").decode()}


@pytest.fixture
def users(tmp_path):
    path = tmp_path / "users.acl"
    path.write_text(ANN)
    return path


@pytest.fixture
def server(start_server, users):
    return start_server("--aclfile", users, "--backlog-memory", "64kb", http=True)


def anns_browser(server):
    browser = WebSocket(server)
    browser.call("auth", user="ann", password="secret")
    return browser


def busy_browser(server, client):
    """It watches `room`, follows `feed`, holds the one job of `orders`, and waits for two lists."""
    run_all(client, ["XADD orders 1-1 a b", "XADD feed 1-1 a b"])
    browser = anns_browser(server)
    browser.call("sub", channel="room", presence=True)
    browser.call("sub", stream="feed")
    assert browser.read()["ev"] == "live"
    browser.call("consume", stream="orders", group="g")
    assert browser.read()["ev"] == "job"
    browser.send_raw(request("pop", id="pop", queue="jobs", timeout=600_000)
                     + request("pop", id="lease", queue="mail", timeout=600_000, lease=600_000))
    wait_for_info(client, "blocked_clients", 2)
    return browser


def assert_nothing_is_held(server, client):
    run_all(client, ["LPUSH jobs a", "LPUSH mail a", "XADD feed * a b"])
    assert client.call("PUBLISH", "room", "late") == 0
    heir = server.connect()
    heir.call("WEIR.CONSUME", "orders", "g")
    assert heir.call("WEIR.TAKE", "orders", "g", 1) == [[b"1-1", [b"a", b"b"]]]
    wait_until(lambda: [client.call("LLEN", name) for name in ("jobs", "mail")] == [1, 1],
               "both jobs are in their lists")


def test_loading_the_same_users_ends_nothing(server, client):
    browser = busy_browser(server, client)
    source = EventSource(server, "channel=news", BASIC)
    client.call("ACL", "LOAD")
    run_all(client, ["PUBLISH news a", "PUBLISH room a", "XADD feed * a b", "LPUSH jobs a",
                     "LPUSH mail a"])
    assert source.read_event()["data"] == "a"
    arrived = [browser.read() for _ in range(4)]
    assert {each.get("ev") or each["id"] for each in arrived} == {"msg", "entry", "pop", "lease"}
    assert not any(map(code, arrived))
    assert browser.call("ack", stream="orders", group="g", sids=["1-1"]) == 1


def test_loading_narrower_rules_ends_everything_that_they_do_not_cover(server, client, users):
    browser = busy_browser(server, client)
    sources = [EventSource(server, query, BASIC) for query in ("channel=news", "stream=feed")]
    assert sources[1].read_event()["ev"] == "live"
    users.write_text("user ann on >secret ~mine &mine +@all\n")
    client.call("ACL", "LOAD")
    assert [code(browser.read()) for _ in range(5)] == ["NOPERM"] * 5
    for source in sources:
        assert code(source.read_event()) == "NOPERM"
        assert b"data" not in source.wire.read_until_closed()
    assert_nothing_is_held(server, client)
    assert browser.call("push", queue="mine", data="a") == 1


@pytest.mark.parametrize("is_paused", [False, True])
def test_loading_a_file_without_the_user_closes_it_and_loses_no_job(server, client, users,
                                                                    is_paused):
    browser = busy_browser(server, client)
    source = EventSource(server, "channel=news", BASIC)
    watcher = server.connect(3)
    watcher.call("WEIR.JOIN", "room")
    users.write_text("")
    if is_paused:
        client.call("CLIENT", "PAUSE", 600_000, "WRITE")
    client.call("ACL", "LOAD")
    assert browser.read_until_close()[1].code == 4000
    assert b"data" not in source.wire.read_until_closed()
    assert watcher.read().items[0] == b"leave"
    watcher.call("UNSUBSCRIBE")
    client.call("CLIENT", "UNPAUSE")
    assert_nothing_is_held(server, client)


def test_a_password_shuts_out_requests_that_brought_none(server, client):
    source, poster = EventSource(server, "channel=news"), Http(server)
    assert poster.post("/queues/jobs", b"a").status == 200
    client.call("CONFIG", "SET", "requirepass", "new")
    assert code(source.read_event()) == "NOAUTH"
    assert poster.post("/queues/jobs", b"b").status == 401
    assert client.call("LLEN", "jobs") == 1


def test_a_write_that_waits_is_judged_by_the_rules_at_its_turn(server, client):
    browser, poster = anns_browser(server), Http(server)
    client.call("CLIENT", "PAUSE", 600_000, "WRITE")
    browser.send_raw(request("push", queue="jobs", data="a"))
    poster.wire.send_raw(post("/queues/jobs", b"a", BASIC))
    wait_for_info(client, "paused_clients", 2)
    run_all(client, ["ACL SETUSER ann resetkeys", "CLIENT UNPAUSE"])
    assert (code(browser.read()), poster.read().status) == ("NOPERM", 403)
    assert client.call("EXISTS", "jobs") == 0


def test_losing_presence_ends_a_watch_but_no_plain_subscription(server, client):
    watcher, listener = anns_browser(server), anns_browser(server)
    listener.call("sub", channel="room")
    watcher.call("sub", channel="room", presence=True)
    client.call("ACL", "SETUSER", "ann", "-weir.join")
    assert client.call("PUBLISH", "room", "a") == 1
    assert (code(watcher.read()), listener.read()["data"]) == ("NOPERM", "a")


def test_a_command_that_is_refused_while_it_waits_for_blocks_leaves_nothing_behind(server, client):
    run_all(client, ["SELECT 1", *[("RPUSH", "jobs", "x" * 5000)] * 200, "SAVE"])
    browser = anns_browser(server)
    for index in range(5, 200, 15):
        client.call("ACL", "SETUSER", "ann", "+select")
        with server.paused():
            browser.send_raw(request("command", args=["LINDEX", "jobs", str(index)], db=1)
                             + request("command", args=["WEIR.REDRIVE", "absent"]))
        client.call("ACL", "SETUSER", "ann", "-select")
        assert code(browser.read()) in (None, "NOPERM")
        assert browser.read()["ok"] == 0


def test_a_peer_that_leaves_while_its_token_is_checked_is_forgotten(start_server):
    server = start_server("--jwt-secret", SECRET, http=True)
    client = server.connect()
    headers = {"Authorization": f"Bearer {token(write=['*'])}"}
    last = post("/channels/news", b"a", {**headers, "Connection": "close"})
    for _ in range(10):
        poster = Http(server)
        assert poster.post("/channels/news", b"a", headers).status == 200
        poster.wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        poster.wire.send_raw(post("/channels/news", b"a", headers) * 50 + last)
        poster.read()
        poster.wire.close()
    wait_until(lambda: len(client.clients()) == 1, "only this client is left")


def test_removing_a_key_ends_the_access_of_its_tokens_alone(start_server, tmp_path):
    path = tmp_path / "keys"
    leaked, kept, added = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))

    def trust(*keys):
        path.write_text(json.dumps({"keys": [json.loads(ECAlgorithm.to_jwk(key.public_key()))
                                             for key in keys]}))

    def signed(key):
        return token(key=key, algorithm="ES256")

    trust(leaked, kept)
    server = start_server("--jwt-key-file", path, http=True)
    client, narrowed = server.connect(), server.connect()
    narrowed.call("WEIR.AUTH", signed(leaked))
    thief, bystander, renewed, gone = (holder(server, key=key, algorithm="ES256")
                                       for key in (leaked, kept, leaked, leaked))
    for browser in (thief, bystander, renewed):
        browser.call("sub", channel="news")
    gone.wire.close()

    trust(added, kept, leaked)
    server.hang_up("Reloaded jwt-key-file")
    assert thief.call("ping") == "PONG"
    assert renewed.call("auth", token=signed(added)) == "OK"

    # A key is the same key in another format.
    path.write_bytes(b"".join(
        key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        for key in (kept, added)))
    server.hang_up("whose keys are gone")
    assert code(thief.read()) == code(thief.reply("sub", channel="news")) == "NOAUTH"
    assert narrowed.error("GET", "k").startswith("NOAUTH")
    assert client.call("PUBLISH", "news", "a") == 2
    assert bystander.read()["data"] == renewed.read()["data"] == "a"
    assert code(thief.reply("auth", token=signed(leaked))) == "WRONGPASS"
    assert thief.call("auth", token=signed(kept)) == "OK"
