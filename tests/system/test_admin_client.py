"""CLIENT."""
import pytest

from support.resp import NULL_ARRAY, Error, text
from support.wait import wait_until
from support.websocket import WebSocket


def address_of(client):
    return "%s:%d" % client.socket.getsockname()


def block(server, client):
    """A new client that waits in BRPOP, and its id."""
    waiter = server.connect()
    waiter_id = waiter.call("CLIENT", "ID")
    waiter.send("BRPOP", "jobs", 0)
    wait_until(lambda: client.info("clients")["blocked_clients"] == "1", "it blocks")
    return waiter, waiter_id


def test_list_describes_each_client(server, client):
    subscriber = server.connect(3)
    subscriber.call("CLIENT", "SETNAME", "listener")
    subscriber.call("CLIENT", "SETINFO", "LIB-NAME", "library")
    subscriber.call("CLIENT", "SETINFO", "lib-ver", "1.2")
    subscriber.call("SELECT", 2)
    subscriber.call("PSUBSCRIBE", "a*")
    waiter, waiter_id = block(server, client)

    listed = {each["addr"]: each for each in client.clients()}
    assert listed[address_of(subscriber)].items() >= {
        "name": "listener", "flags": "P", "db": "2", "psub": "1", "resp": "3", "cmd": "psubscribe",
        "lib-name": "library", "lib-ver": "1.2", "laddr": "%s:%d" % server.address}.items()
    assert listed[address_of(waiter)]["flags"] == "b"
    assert listed[address_of(client)]["cmd"] == "client|list"

    [line] = text(client.call("CLIENT", "LIST", "TYPE", "pubsub")).splitlines()
    assert " name=listener " in line
    [line] = text(client.call("CLIENT", "LIST", "ID", 9999, waiter_id)).splitlines()
    assert line.startswith(f"id={waiter_id} ")
    assert f" addr={address_of(client)} " in text(client.call("CLIENT", "INFO"))


@pytest.mark.parametrize("label", ["a b", "a\nid=1", b"a\0", "é"])
def test_a_label_cannot_forge_a_line(client, label):
    assert "cannot contain spaces" in client.error("CLIENT", "SETNAME", label)
    assert "cannot contain spaces" in client.error("CLIENT", "SETINFO", "lib-name", label)
    assert client.call("CLIENT", "GETNAME") is None


def test_kill_closes_only_those_that_match_every_filter(server, client):
    subscriber, bystander = server.connect(), server.connect()
    subscriber.call("SUBSCRIBE", "news")
    bystander_id = bystander.call("CLIENT", "ID")
    assert client.call("CLIENT", "KILL", "ID", bystander_id, "TYPE", "pubsub") == 0
    assert client.call("CLIENT", "KILL", "MAXAGE", 1000) == 0
    assert client.call("CLIENT", "KILL", "LADDR", "127.0.0.1:1") == 0
    assert client.call("CLIENT", "KILL", "ADDR", "") == 0
    assert client.error("CLIENT", "KILL", "ID", bystander_id, "TYPE") == "ERR syntax error"
    assert client.error("CLIENT", "KILL", "USER", "bob") == "ERR No such user 'bob'"
    assert client.error("CLIENT", "KILL", "127.0.0.1:1") == "ERR No such client"

    assert client.call("CLIENT", "KILL", "TYPE", "pubsub", "USER", "default") == 1
    assert subscriber.read_until_closed() == b""
    assert bystander.call("PING") == "PONG"
    assert client.call("CLIENT", "KILL", address_of(bystander)) == "OK"
    assert bystander.read_until_closed() == b""


def test_a_client_that_kills_itself_gets_the_answer_first(client):
    own_id = client.call("CLIENT", "ID")
    assert client.call("CLIENT", "KILL", "ID", own_id) == 0
    client.send("CLIENT", "KILL", "ID", own_id, "SKIPME", "no")
    assert client.read_until_closed() == b":1\r\n"


def test_a_killed_waiter_takes_no_job(server, client):
    _, waiter_id = block(server, client)
    commands = [("CLIENT", "KILL", "ID", waiter_id), ("RPUSH", "jobs", "a"), ("LLEN", "jobs")]
    assert client.pipeline(commands) == [1, 1, 1]


@pytest.mark.parametrize("reason, reply", [
    ([], NULL_ARRAY),
    (["TIMEOUT"], NULL_ARRAY),
    (["ERROR"], Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")),
])
def test_unblock_ends_a_wait(server, client, reason, reply):
    waiter, waiter_id = block(server, client)
    assert client.call("CLIENT", "UNBLOCK", waiter_id, *reason) == 1
    assert waiter.read() == reply
    assert client.call("CLIENT", "UNBLOCK", waiter_id) == 0
    assert waiter.call("PING") == "PONG"


def test_reply_silences_one_command_or_all(client):
    client.send_raw(b"CLIENT REPLY SKIP\nECHO 1\nECHO 2\n"
                    b"CLIENT REPLY OFF\nCLIENT REPLY SKIP\nECHO 3\nECHO 4\n"
                    b"CLIENT REPLY ON\nECHO 5\n")
    assert [client.read() for _ in range(3)] == [b"2", "OK", b"5"]


def test_switches_take_on_and_off(client):
    assert client.call("CLIENT", "NO-EVICT", "on") == "OK"
    assert " flags=e " in text(client.call("CLIENT", "INFO"))
    assert client.call("CLIENT", "NO-TOUCH", "off") == "OK"
    for switch in ("NO-EVICT", "NO-TOUCH", "REPLY"):
        assert client.error("CLIENT", switch, "maybe") == "ERR syntax error"


def listed(client, *options):
    lines = text(client.call("CLIENT", "LIST", *options)).splitlines()
    return [dict(field.split("=") for field in line.split(" ")) for line in lines]


def test_list_says_what_each_client_waits_on(start_server):
    server = start_server(http=True)
    client, worker, browser = server.connect(), server.connect(), WebSocket(server)
    client.call("XGROUP", "CREATE", "orders", "packers", "$", "MKSTREAM")
    worker.send("BRPOP", "a b,c=\n", *range(9), 0)
    browser.call("consume", stream="orders", group="packers", credit=1)
    wait_until(lambda: len(listed(client, "FLAGS", "b")) == 2, "both wait")
    [row] = listed(client, "MATCH", "cmd=brpop")
    assert (row["wait-keys"], row["wait-key-count"]) == ("a%20b%2Cc%3D%0A,0,1,2,3,4,5,6", "10")
    [row] = listed(client, "MATCH", "transport=websocket")
    assert (row["wait-keys"], row["wait-group"]) == ("orders", "packers")


def test_list_pages_and_finds_who_is_furthest_behind(server, client):
    subscribers = [server.connect(receive_buffer=4096) for _ in range(3)]
    for number, subscriber in enumerate(subscribers):
        subscriber.call("CLIENT", "SETNAME", number)
        subscriber.call("SUBSCRIBE", number)
    client.pipeline([("PUBLISH", channel, "x" * (1 << 20)) for channel in [1] * 8 + [2] * 16])
    wait_until(lambda: int(listed(client, "NAME", 1)[0]["behind-ms"]) > 0, "it has been behind")
    first, second = listed(client, "TOP", 2)
    assert (first["name"], second["name"]) == ("2", "1")
    assert int(first["backlog"]) > int(second["backlog"]) > 0
    page = listed(client, "TYPE", "pubsub", "USER", "default", "COUNT", 2)
    rest = listed(client, "TYPE", "pubsub", "COUNT", 2, "AFTER", page[-1]["id"])
    assert [[row["name"] for row in rows] for rows in (page, rest)] == [["0", "1"], ["2"]]
    assert client.error("CLIENT", "KILL", "TOP", 1) == "ERR syntax error"
    assert client.call("CLIENT", "KILL", "FLAGS", "P") == 3
