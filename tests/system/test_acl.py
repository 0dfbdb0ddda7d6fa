"""Logging in as a user, losing a permission, and secrets. tests/peers compares the rules."""
import pytest

from support.http import Http
from support.resp import Error, fields
from support.tls import Certificates
from support.tokens import SECRET, code, token
from support.wait import wait_until
from support.websocket import Close, WebSocket

EVERYTHING = ("on", ">secret", "~*", "&*", "+@all")
REVOKED = "NOPERM the user's permissions no longer allow this"


@pytest.fixture
def server(start_server):
    server = start_server("--jwt-secret", SECRET, http=True)
    server.connect().call("ACL", "SETUSER", "ann", *EVERYTHING)
    return server


def ann_on(server, protocol=2):
    ann = server.connect(protocol)
    ann.call("AUTH", "ann", "secret")
    return ann


def anns_browser(server):
    browser = WebSocket(server)
    browser.call("auth", user="ann", password="secret")
    return browser


def log_of(client):
    return [fields(entry) for entry in client.call("ACL", "LOG")]


def test_logging_in_and_out(server, client):
    ann = server.connect()
    assert ann.error("AUTH", "ann", "wrong").startswith("WRONGPASS")
    ann.call("HELLO", 3, "AUTH", "ann", "secret")
    assert ann.call("ACL", "WHOAMI") == b"ann"
    assert [each["user"] for each in client.clients()][-1] == "ann"
    client.call("ACL", "SETUSER", "default", "off")
    ann.call("RESET")
    assert ann.error("PING").startswith("NOAUTH")
    assert ann.error("AUTH", "default", "").startswith("WRONGPASS")
    client.call("ACL", "SETUSER", "default", "on", "-get")
    assert ann.call("ACL", "WHOAMI") == b"default"
    assert ann.error("GET", "a").startswith("NOPERM")


def test_a_refused_config_set_leaves_the_default_users_passwords(server, client):
    client.call("ACL", "SETUSER", "default", ">one")
    client.error("CONFIG", "SET", "requirepass", "two", "maxclients", "x")
    client.call("CONFIG", "SET", "maxclients", "100")
    assert server.connect().call("AUTH", "one") == "OK"
    client.call("CONFIG", "SET", "requirepass", "two")
    assert server.connect().error("AUTH", "one").startswith("WRONGPASS")
    assert server.connect().call("AUTH", "two") == "OK"


def test_setting_requirepass_to_what_it_was_still_replaces_the_passwords(server, client):
    client.call("CONFIG", "SET", "requirepass", "one")
    client.call("ACL", "SETUSER", "default", "nopass")
    client.call("CONFIG", "SET", "requirepass", "one")
    assert server.connect().error("PING").startswith("NOAUTH")
    assert server.connect().call("AUTH", "one") == "OK"


def test_a_follower_that_revokes_itself_in_a_transaction_gets_whole_replies(server):
    ann = ann_on(server, 3)
    ann.call("WEIR.FOLLOW", "orders")
    ann.read()
    *_, replies = ann.pipeline(
        [("MULTI",), ("ACL", "SETUSER", "ann", "-xread"), ("PING",), ("EXEC",)])
    assert replies == ["OK", "PONG"] and ann.read_until_closed() == b""


def test_copying_a_stream_gives_no_way_into_its_dead_letter_key(server, client):
    client.call("XGROUP", "CREATE", "orders", "g", 0, "MKSTREAM")
    client.call("WEIR.POLICY", "orders", "g", "MAXDELIVER", 1, "DEADLETTER", "dead")
    client.call("ACL", "SETUSER", "ann", "resetkeys", "%R~*", "~mine")
    ann = ann_on(server)
    assert ann.error("COPY", "orders", "mine").startswith("NOPERM")
    client.call("ACL", "SETUSER", "ann", "%W~dead")
    assert ann.call("COPY", "orders", "mine") == 1


@pytest.mark.parametrize("command, rules", [
    ("SUBSCRIBE news", "resetchannels &other"), ("SUBSCRIBE news", "-@pubsub"),
    ("PSUBSCRIBE n*", "resetchannels &news"), ("SSUBSCRIBE news", "resetchannels"),
    ("MONITOR", "-@dangerous")])
def test_a_redis_client_is_closed_when_it_loses_what_it_listens_to(server, client, command, rules):
    ann, idle = ann_on(server), ann_on(server)
    ann.call(*command.split())
    client.call("ACL", "SETUSER", "ann", "-get")
    assert len([each for each in client.clients() if each["user"] == "ann"]) == 2
    client.call("ACL", "SETUSER", "ann", *rules.split())
    client.call("PUBLISH", "news", "late")
    assert b"late" not in ann.read_until_closed()
    assert idle.call("PING") == "PONG"


def test_losing_a_key_ends_its_waits_follows_and_consumers(server, client):
    client.call("XGROUP", "CREATE", "orders", "g", 0, "MKSTREAM")
    client.call("XADD", "orders", "1-1", "a", "b")
    loser, keeper, follower, consumer = (ann_on(server, 3) for _ in range(4))
    loser.send("BLPOP", "jobs", 0)
    keeper.send("BLPOP", "mine", 0)
    follower.call("WEIR.FOLLOW", "orders")
    follower.read()
    consumer.call("WEIR.CONSUME", "orders", "g")
    consumer.call("WEIR.TAKE", "orders", "g", 1)
    wait_until(lambda: client.info()["blocked_clients"] == "2", "both wait")

    client.call("ACL", "SETUSER", "ann", "resetkeys", "~mine")
    assert loser.read() == Error(REVOKED)
    assert REVOKED.encode() in follower.read().items
    wait_until(lambda: client.call("XINFO", "CONSUMERS", "orders", "g") == [], "it is removed")
    client.pipeline([("LPUSH", "jobs", "a"), ("LPUSH", "mine", "b")])
    assert keeper.read() == [b"mine", b"b"]
    assert client.call("LLEN", "jobs") == 1


def test_a_browser_is_told_what_it_has_lost(server, client):
    client.call("XGROUP", "CREATE", "orders", "g", 0, "MKSTREAM")
    browser = anns_browser(server)
    browser.call("sub", channel="news")
    browser.call("sub", channel="mine")
    browser.call("consume", stream="orders", group="g")
    client.call("ACL", "SETUSER", "ann", "resetchannels", "&mine", "-xreadgroup")
    ended = [browser.read(), browser.read()]
    assert [(each["ev"], code(each)) for each in ended] == [("unsub", "NOPERM")] * 2
    assert [client.call("PUBLISH", name, "x") for name in ("news", "mine")] == [0, 1]
    assert browser.read()["channel"] == "mine"


@pytest.mark.parametrize("change", ["DELUSER ann", "SETUSER ann off"])
def test_deleting_or_disabling_a_user_closes_its_connections(server, client, change):
    idle, waiter, browser = ann_on(server), ann_on(server), anns_browser(server)
    waiter.send("BLPOP", "jobs", 0)
    wait_until(lambda: client.info()["blocked_clients"] == "1", "it waits")
    client.pipeline([("ACL", *change.split()), ("LPUSH", "jobs", "a")])
    assert idle.read_until_closed() == waiter.read_until_closed() == b""
    assert isinstance(browser.read(), Close)
    assert client.call("LLEN", "jobs") == 1


def test_a_user_that_deletes_itself_runs_nothing_more(server, client):
    ann = ann_on(server)
    *_, (deleted, refused) = ann.pipeline(
        [("MULTI",), ("ACL", "DELUSER", "ann"), ("SET", "a", 1), ("EXEC",)])
    assert deleted == 1 and refused.text.startswith("NOPERM")
    assert ann.read_until_closed() == b""
    assert client.call("DBSIZE") == 0


def test_a_token_reaches_no_further_than_the_user_who_shows_it(server, client):
    ann = ann_on(server)
    ann.call("WEIR.AUTH", token(["a*"], ["a*"]))
    client.call("ACL", "SETUSER", "ann", "resetkeys", "~*z")
    assert ann.call("SET", "az", 1) == "OK"
    assert all(ann.error("SET", key, 1).startswith("NOPERM") for key in "az")


def test_with_a_token_key_the_gateway_takes_no_user_without_a_password(server, client):
    client.call("ACL", "SETUSER", "ann", "nopass")
    assert code(WebSocket(server).reply("auth", user="ann", password="any")) == "WRONGPASS"
    assert server.connect().call("AUTH", "ann", "any") == "OK"


def test_a_certificate_logs_its_user_in(start_server, tmp_path):
    certificates = Certificates(tmp_path)
    server = start_server(*certificates.flags, "--tls-auth-clients-user", "CN", "--requirepass",
                          "sesame", tls=True)
    admin = server.connect()
    admin.call("AUTH", "sesame")
    secure = {"address": server.tls_address, "tls": certificates.context}
    assert server.connect(**secure).error("PING").startswith("NOAUTH")
    assert [(each["reason"], each["username"]) for each in log_of(admin)] == [(b"tls-cert", b"ann")]
    admin.call("ACL", "SETUSER", "ann", "on", "+acl|whoami")
    ann = server.connect(**secure)
    assert ann.call("ACL", "WHOAMI") == b"ann"
    assert ann.error("PING").startswith("NOPERM")


def test_a_client_that_does_not_log_in_is_closed(start_server):
    server = start_server("--auth-timeout", 300)
    early = server.connect()
    early.call("CONFIG", "SET", "requirepass", "sesame")
    member, silent, stalling = server.connect(), server.connect(), server.connect()
    member.call("AUTH", "sesame")
    with pytest.raises(ConnectionError):
        wait_until(lambda: stalling.call("RESET") != "RESET", "RESET buys no time")
    assert silent.read_until_closed() == b""
    assert early.call("PING") == member.call("PING") == "PONG"
    member.call("RESET")
    assert member.read_until_closed() == b""


def test_a_password_that_is_set_again_brings_a_new_deadline(start_server):
    server = start_server("--requirepass", "sesame", "--auth-timeout", 600_000,
                          "--http-auth-timeout", 600_000, http=True)
    admin, stranger, browser, page = (server.connect(), server.connect(), WebSocket(server),
                                      Http(server))
    admin.call("AUTH", "sesame")
    assert stranger.error("PING").startswith("NOAUTH") and code(browser.reply("ping")) == "NOAUTH"
    assert page.call("GET", "/metrics").status == 401
    admin.call("CONFIG", "SET", "requirepass", "", "auth-timeout", 50, "http-auth-timeout", 50)
    assert stranger.call("PING") == browser.call("ping") == "PONG"
    admin.call("CONFIG", "SET", "requirepass", "again")
    assert stranger.read_until_closed() == b""
    assert browser.read().code == 4003
    assert page.call("GET", "/metrics").status == 401


def test_no_password_shows_anywhere(start_server):
    server = start_server("--requirepass", "sesame", "--slowlog-log-slower-than", 0)
    admin, watcher, stranger = server.connect(), server.connect(), server.connect()
    admin.call("AUTH", "sesame")
    watcher.pipeline([("AUTH", "sesame"), ("MONITOR",)])
    seen = stranger.pipeline([("AUHT", "sesame"), ("AUTH sesame",), ("AUTH", "sesame", "ann"),
                              ("HELLO", 3, "AUTH", "ann", "sesame")])
    seen += admin.pipeline([
        ("AUTH sesame",), ("ACL", "SETUSER", "ann", ">sesame"), ("ACL", "SETUSER", "ann", "sesame"),
        ("ACL", "SETUSER", "ann", "<sesame2"), ("ACL", "SETUSER", "ann", "(>sesame)"),
        ("CONFIG", "SET", "maxclients", 99, "requirepass", "sesame"), ("WEIR.AUTH", "sesame"),
        ("MIGRATE", "localhost", 1, "k", 0, 1, "AUTH", "sesame"),
        ("ACL", "DRYRUN", "ann", "AUTH", "sesame"),
        ("ACL", "LIST"), ("ACL", "LOG"), ("SLOWLOG", "GET", -1), ("ECHO", "end")])
    while '"end"' not in (line := watcher.read()):
        seen.append(line)
    assert "(redacted)" in str(seen)
    assert "sesame" not in str(seen) + server.stdout + server.stderr


def test_denials_are_counted_and_the_log_is_bounded(server, client):
    client.call("ACL", "SETUSER", "ann", "resetkeys", "resetchannels", "-ping")
    ann = ann_on(server)
    ann.pipeline([("GET", n) for n in range(5)] + [("PING",), ("PUBLISH", 1, 1), ("AUTH", 1, 1)])
    info = client.info()
    assert [info[f"acl_access_denied_{kind}"] for kind in ("key", "cmd", "channel", "auth")] == [
        "5", "1", "1", "1"]
    client.call("CONFIG", "SET", "acllog-max-len", 2)
    ann.error("GET", "last")
    assert [entry["object"] for entry in log_of(client)] == [b"last", b"AUTH"]
