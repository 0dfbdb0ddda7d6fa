"""AUTH, HELLO, RESET and the other commands about one's own connection."""
import pytest

from support.resp import Map, Push, encode, fields

WRONGPASS = "WRONGPASS invalid username-password pair or user is disabled."
NOAUTH = "NOAUTH Authentication required."


@pytest.fixture
def locked(start_server):
    return start_server("--requirepass", "hunter2")


@pytest.mark.parametrize("credentials", [["hunter2"], ["default", "hunter2"]])
def test_only_the_exact_password_lets_a_client_in(locked, credentials):
    client = locked.connect()
    for guess in ("", "hunter", "hunter22", "HUNTER2", b"hunter2\0"):
        assert client.error("AUTH", guess) == WRONGPASS
    assert client.error("AUTH", "bob", "hunter2") == WRONGPASS
    assert client.error("PING") == NOAUTH
    assert client.call("AUTH", *credentials) == "OK"
    assert client.error("AUTH", "wrong") == WRONGPASS
    assert client.call("PING") == "PONG"


def test_auth_without_a_password_set(client):
    assert "without any password configured" in client.error("AUTH", "anything")
    assert client.call("AUTH", "default", "anything") == "OK"


def test_hello_answers_in_redis_order(client):
    reply = client.call("HELLO", 3, "SETNAME", "worker")
    assert reply == Map([
        b"server", b"redis", b"version", b"7.2.4", b"proto", 3, b"id", client.call("CLIENT", "ID"),
        b"mode", b"standalone", b"role", b"master", b"modules", []])
    assert client.call("CLIENT", "GETNAME") == b"worker"
    assert client.call("HELLO") == reply


def test_a_refused_hello_changes_nothing(locked):
    client = locked.connect()
    login = ("AUTH", "default", "hunter2")
    assert client.error("HELLO", 3, "SETNAME", "a").startswith("NOAUTH HELLO must be called")
    assert client.error("HELLO", 3, "SETNAME", "a", "AUTH", "default", "x") == WRONGPASS
    assert client.error("HELLO", 4, *login) == "NOPROTO unsupported protocol version"
    assert client.error("HELLO", 3, *login, "SETNAME", "a b").startswith("ERR Client names")
    assert client.error("HELLO", 3, *login, "x") == "ERR Syntax error in HELLO option 'x'"
    assert client.error("PING") == NOAUTH
    client.call("AUTH", "hunter2")
    assert client.call("CLIENT", "GETNAME") is None
    assert fields(locked.connect().call("HELLO", 3, *login))["proto"] == 3


def test_hello_changes_how_messages_arrive(server, client):
    subscriber = server.connect(3)
    assert subscriber.call("SUBSCRIBE", "news") == Push([b"subscribe", b"news", 1])
    assert subscriber.call("PING") == "PONG"
    subscriber.call("HELLO", 2)
    client.call("PUBLISH", "news", "hi")
    assert subscriber.read() == [b"message", b"news", b"hi"]
    assert subscriber.call("PING") == [b"pong", b""]
    assert subscriber.call("PING", "x") == [b"pong", b"x"]


def test_reset_makes_the_connection_new(locked):
    client = locked.connect()
    client.call("HELLO", 3, "AUTH", "default", "hunter2", "SETNAME", "worker")
    client.call("SELECT", 3)
    client.call("SUBSCRIBE", "news")
    assert client.call("RESET") == "RESET"
    assert client.error("PING") == NOAUTH
    client.call("AUTH", "hunter2")
    me = client.clients()[-1]
    assert [me[field] for field in ("name", "db", "sub", "resp")] == ["", "0", "0", "2"]


def test_select_keeps_databases_apart(client):
    client.call("RPUSH", "jobs", "a")
    assert client.call("SELECT", 15) == "OK"
    for index in (16, -1):
        assert client.error("SELECT", index) == "ERR DB index is out of range"
    assert client.call("LLEN", "jobs") == 0


def test_quit_answers_and_runs_nothing_after_it(server, client):
    client.send_raw(encode("ECHO", b"\0\r\n") + encode("QUIT") + encode("RPUSH", "jobs", "a"))
    assert client.read_until_closed() == b"$3\r\n\0\r\n\r\n+OK\r\n"
    assert server.connect().call("LLEN", "jobs") == 0
