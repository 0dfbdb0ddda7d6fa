"""Nothing in the command table runs unauthenticated or outside its ACL, by any route."""
import base64

import pytest

from support.calls import every_call
from support.http import Http
from support.resp import Error, fields
from support.tokens import code
from support.websocket import WebSocket

HANDSHAKE = {"auth", "hello", "quit", "reset", "weir.auth"}
CHANNEL_COMMANDS = {"subscribe", "psubscribe", "ssubscribe", "publish", "spublish", "weir.join",
                    "weir.presence"}
RUN = "return redis.pcall(unpack(ARGV))"
GROUP = {"stream": "1", "group": "1"}
LEASE = {"queue": "1", "leaseid": "1"}

# Each operation of the gateway, and the rules that a user needs for it.
OPERATIONS = [
    ("+publish", "pub", {"channel": "1", "data": "x"}),
    ("+publish +weir.delay", "pub", {"channel": "1", "data": "x", "delay": 600000}),
    ("+subscribe", "sub", {"channel": "1"}),
    ("+subscribe", "sub", {"channel": "1", "presence": True}),
    ("+psubscribe", "sub", {"pattern": "1"}),
    ("+xread", "sub", {"stream": "1"}),
    ("+subscribe", "presence", {"channel": "1"}),
    ("+xadd", "add", {"stream": "1", "fields": ["a", "b"]}),
    ("+xrange", "history", {"stream": "1", "after": "0-0"}),
    ("+xrevrange", "history", {"stream": "1"}),
    ("+lpush", "push", {"queue": "1", "data": "x"}),
    ("+brpop", "pop", {"queue": "1"}),
    ("+brpop", "pop", {"queue": "1", "timeout": 1}),
    ("+brpop", "pop", {"queue": "1", "lease": 1000}),
    ("+brpop", "pop", {"queue": "1", "lease": 1000, "timeout": 1}),
    ("+brpop", "ack", LEASE),
    ("+brpop", "nack", LEASE),
    ("+brpop", "extend", {**LEASE, "lease": 1000}),
    ("+xreadgroup", "consume", GROUP),
    ("+xack", "ack", {**GROUP, "sids": ["1-1"]}),
    ("+xnack", "nack", {**GROUP, "sids": ["1-1"]}),
    ("+weir.cancel", "cancel", {"queue": "1", "delayid": "1"}),
]


@pytest.fixture
def server(start_server):
    return start_server("--requirepass", "sesame", "--appendfsync", "no", http=True)


@pytest.fixture
def admin(server):
    admin = server.connect()
    admin.call("AUTH", "sesame")
    return admin


@pytest.fixture
def calls(admin):
    found = list(every_call(admin))
    assert {name for name, flags, _ in found if "no_auth" in flags} == HANDSHAKE
    assert len(found) > 250
    return [call for call in found if call[0] not in HANDSHAKE]


def give(admin, rules):
    admin.call("ACL", "SETUSER", "ann", "reset", "on", ">secret", *rules.split())


def log_in(server):
    ann = server.connect()
    ann.call("AUTH", "ann", "secret")
    return ann


def inline(client, words):
    client.send_raw(" ".join(map(str, words)).encode() + b"\r\n")
    return client.read()


def says(reply, *texts):
    return isinstance(reply, Error) and any(text in reply.text for text in texts)


def commands_run(admin):
    stats = admin.info("commandstats")
    return {name.removeprefix("cmdstat_") for name in stats if "calls=0," not in stats[name][:8]}


def test_no_command_runs_before_logging_in(server, admin, calls):
    stranger = server.connect()
    before = commands_run(admin)
    for name, _, words in calls:
        assert says(stranger.pipeline([words])[0], "NOAUTH"), name
        assert says(inline(stranger, words), "NOAUTH"), name
    browser = WebSocket(server)
    for _, operation, given in OPERATIONS:
        assert code(browser.reply(operation, **given)) == "NOAUTH", operation
    assert commands_run(admin) - before <= {"info"}


def assert_refused_by_every_route(admin, ann, name, flags, words, rules):
    """The routes themselves are granted by a selector that names no key."""
    routes = "+multi +exec +eval".replace(f"+{name}", "").split()
    limited = f"{rules} ({' '.join(routes)})"
    give(admin, limited)
    assert says(ann.pipeline([words])[0], "NOPERM"), name
    assert says(inline(ann, words), "NOPERM"), name
    if name != "eval":
        (reply,) = ann.pipeline([("EVAL", RUN, 0, *words)])
        cause = "not allowed from script" if "noscript" in flags else "ACL failure"
        assert says(reply, cause), name
    if name in ("multi", "exec"):
        return
    _, queued, done = ann.pipeline([("MULTI",), words, ("EXEC",)])
    assert says(queued, "NOPERM") and says(done, "EXECABORT"), name
    if "no_multi" not in flags and name not in ("discard", "watch"):
        give(admin, "~* &* +@all")
        assert ann.pipeline([("MULTI",), words]) == ["OK", "QUEUED"], name
        give(admin, limited)
        assert says(ann.call("EXEC")[0], "NOPERM ACLs rules changed"), name


def test_no_command_runs_unless_it_is_granted(server, admin, calls):
    give(admin, "")
    ann = log_in(server)
    before = commands_run(admin)
    for name, flags, words in calls:
        assert_refused_by_every_route(admin, ann, name, flags, words, f"~* &* +@all -{name}")
    assert commands_run(admin) - before <= {"info", "acl|setuser", "multi", "exec", "eval"}


def test_no_command_reaches_a_name_that_is_not_granted(server, admin, calls):
    give(admin, "")
    ann = log_in(server)
    named = [(name, flags, words) for name, flags, words in calls if name in CHANNEL_COMMANDS
             or isinstance(admin.pipeline([("COMMAND", "GETKEYS", *words)])[0], list)]
    assert len(named) > 170
    for name, flags, words in named:
        others = "~* &2" if name in CHANNEL_COMMANDS else "~2 &*"
        assert_refused_by_every_route(admin, ann, name, flags, words, f"{others} +@all")
        give(admin, "~1 &1 +@all")
        assert admin.call("ACL", "DRYRUN", "ann", *words) == "OK", name
    assert admin.call("DBSIZE") == 0


@pytest.mark.parametrize("command", ["LPUSH 1 a", "RPUSH 1 a", "XADD 1 * a b", "PUBLISH 1 a"])
def test_a_delayed_command_needs_what_it_would_need_now(server, admin, command):
    name = command.split()[0]
    delayed = ("WEIR.DELAY", "IN", 600000, *command.split())
    give(admin, "")
    ann = log_in(server)
    wrong_name = "~* &2" if name == "PUBLISH" else "%R~1 ~2 &*"
    for rules in (f"~* &* +@all -{name}", "~* &* +@all -weir.delay", f"{wrong_name} +@all"):
        give(admin, rules)
        assert ann.error(*delayed).startswith("NOPERM"), rules
        assert says(ann.pipeline([("EVAL", RUN, 0, *delayed)])[0], "NOPERM", "ACL failure"), rules
        assert b"no permissions" in admin.call("ACL", "DRYRUN", "ann", *delayed)
    assert admin.call("WEIR.DELAYED", 1) == []
    give(admin, f"%W~1 &1 +weir.delay +{name}")
    ann.call(*delayed)
    assert len(admin.call("WEIR.DELAYED", 1)) == 1


def test_a_key_gives_no_right_to_the_delayed_messages_of_its_channel(server, admin):
    admin.call("WEIR.DELAY", "IN", 600000, "ID", "x", "PUBLISH", "news", "private")
    give(admin, "~* +@all")
    ann = log_in(server)
    assert fields(ann.call("WEIR.DELAYED", "news")[0])["command"] == []
    assert ann.error("WEIR.CANCEL", "news", "x").startswith("NOPERM")
    assert ann.error("WEIR.DELAY", "IN", 0, "ID", "x", "LPUSH", "news", "a").startswith("NOPERM")
    assert fields(admin.call("WEIR.DELAYED", "news")[0])["command"][-1] == b"private"


def test_each_operation_of_the_gateway_needs_its_commands_and_its_name(server, admin):
    for needed, operation, given in OPERATIONS:
        give(admin, "")
        browser = WebSocket(server)
        browser.call("auth", user="ann", password="secret")
        lacking = [f"~* &* +@all -{rule[1:]}" for rule in needed.split()]
        for rules in (*lacking, "~2 &2 +@all"):
            give(admin, rules)
            assert code(browser.reply(operation, **given)) == "NOPERM", (operation, rules)
        give(admin, f"~1 &1 {needed}")
        assert browser.call("ping") == "PONG"
        assert "NOPERM" not in str(browser.reply(operation, **given)), (operation, given)
        browser.wire.close()
        admin.call("FLUSHALL")


def test_each_http_request_runs_as_the_user_that_it_names(server, admin):
    give(admin, "&news +publish")
    http = Http(server)
    ann = {"Authorization": "Basic " + base64.b64encode(b"ann:secret").decode()}
    for anonymous in (401, 200):
        assert http.post("/channels/news", b"x", ann).status == 200
        assert http.post("/channels/other", b"x", ann).status == 403
        assert Http(server).call("GET", "/sse?channel=news", ann).status == 403
        assert http.post("/channels/other", b"x").status == anonymous
        admin.call("CONFIG", "SET", "requirepass", "")
    admin.call("ACL", "SETUSER", "default", "resetchannels")
    assert http.post("/channels/other", b"x").status == 403
    admin.call("ACL", "SETUSER", "default", "off")
    assert http.post("/channels/other", b"x").status == 401
