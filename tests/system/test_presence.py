"""Who is on a channel, for browsers and for RESP3 clients."""
import pytest

from support.resp import Null, Push, fields
from support.tokens import SECRET, holder
from support.websocket import WebSocket, event

pytestmark = pytest.mark.gateway


def named(server, name, protocol=2):
    client = server.connect(protocol)
    client.call("CLIENT", "SETNAME", name)
    return client, client.call("CLIENT", "ID")


def test_only_watchers_hear_who_joins_and_leaves(server, client):
    watcher, plain = WebSocket(server), WebSocket(server)
    assert watcher.call("presence", channel="c") == []
    assert watcher.call("sub", channel="c", presence=True) == 1
    plain.call("sub", channel="c")
    joined = watcher.read()
    assert joined == {"ev": "join", "channel": "c", "client": joined["client"], "user": None}
    ann, ann_id = named(server, 'a"nn')
    member = {"client": ann_id, "user": 'a"nn'}
    ann.call("SUBSCRIBE", "c")
    ann.call("SUBSCRIBE", "c")
    assert watcher.read() == {"ev": "join", "channel": "c", **member}
    members = plain.call("presence", channel="c")
    assert len(members) == 3 and member in members
    ann.close()
    assert watcher.read() == {"ev": "leave", "channel": "c", **member}
    assert client.call("PUBLISH", "c", "hi") == 2
    assert watcher.read() == plain.read() == event("c", "hi")
    watcher.call("unsub", channel="c")
    plain.call("unsub", channel="c")
    assert watcher.call("presence", channel="c") == []


def test_the_user_is_the_subject_of_the_token(start_server):
    browser = holder(start_server("--jwt-secret", SECRET, http=True), sub="ada")
    browser.call("sub", channel="c")
    assert [member["user"] for member in browser.call("presence", channel="c")] == ["ada"]


def test_a_departure_does_not_break_into_the_reply_that_caused_it(server, client):
    assert "RESP3" in str(client.error("WEIR.JOIN", "c"))
    watcher = server.connect(3)
    assert watcher.call("WEIR.JOIN", "c") == 1
    ann, ann_id = named(server, "ann")
    ann.call("SUBSCRIBE", "c")
    assert watcher.read() == Push([b"join", b"c", ann_id, b"ann"])
    users = [fields(each)["user"] for each in watcher.call("WEIR.PRESENCE", "c")]
    assert b"ann" in users and any(isinstance(user, Null) for user in users)
    assert watcher.pipeline([["MULTI"], ["CLIENT", "KILL", "ID", ann_id], ["EXEC"]])[-1] == [1]
    assert watcher.read() == Push([b"leave", b"c", ann_id, b"ann"])
