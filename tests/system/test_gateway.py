"""The weir.v1 protocol: operations, payloads and errors."""
import asyncio
import json
import subprocess

import pytest
import websockets

from support.server import MIB
from support.websocket import (BINARY, CLOSE, CONTINUATION, PING, PONG, TEXT, Close, Pong,
                               WebSocket, event, frame, payload, request)

pytestmark = pytest.mark.gateway


@pytest.mark.parametrize("subprotocols", [None, ["weir.v1"]])
def test_a_websocket_library_receives_a_redis_cli_publish(server, subprotocols):
    async def listen():
        url = f"ws://127.0.0.1:{server.http_port}/ws"
        async with websockets.connect(url, subprotocols=subprotocols) as socket:
            assert socket.subprotocol == (subprotocols and "weir.v1")
            await socket.send('{"id":1,"op":"sub","channel":"news"}')
            assert await socket.recv() == '{"id":1,"ok":1}'
            for data in ("hello", "é" * 200_000):
                output = subprocess.check_output(
                    ["redis-cli", "-p", str(server.port), "-x", "PUBLISH", "news"],
                    input=data.encode())
                assert output == b"1\n"
                assert await socket.recv() == f'{{"ev":"msg","channel":"news","data":"{data}"}}'
        assert socket.close_code == 1000
    asyncio.run(listen())


def test_a_redis_subscriber_receives_what_a_browser_publishes(browser, client):
    client.call("SUBSCRIBE", "news")
    assert browser.call("pub", channel="news", data="hello") == 1
    assert client.read() == [b"message", b"news", b"hello"]


def test_patterns_and_channels_deliver_until_they_are_unsubscribed(browser, client):
    assert browser.call("sub", channel="room.1") == 1
    assert browser.call("sub", pattern="room.*") == 2
    assert client.call("PUBLISH", "room.1", "a") == 2
    assert browser.read() == event("room.1", "a")
    assert browser.read() == event("room.1", "a", pattern="room.*")

    assert browser.call("unsub", channel="room.1") == 1
    assert client.call("PUBLISH", "room.1", "b") == 1
    assert browser.read() == event("room.1", "b", pattern="room.*")
    assert browser.call("unsub", pattern="room.*") == 0
    assert client.call("PUBLISH", "room.1", "c") == 0
    assert browser.call("ping") == "PONG"


def test_a_subscriber_gets_the_reply_to_its_own_publish_first(browser):
    browser.call("sub", channel="chat")
    assert browser.call("pub", channel="chat", data="hi") == 1
    assert browser.read() == event("chat", "hi")
    assert browser.call("ping") == "PONG"


def test_messages_held_for_the_disk_arrive_in_order(browser, client):
    browser.call("sub", channel="jobs")
    client.pipeline([command for number in range(200)
                     for command in (("LPUSH", "jobs", number), ("PUBLISH", "jobs", number))])
    assert [browser.read()["data"] for _ in range(200)] == [str(number) for number in range(200)]


@pytest.mark.parametrize("id", [0, -1, 2 ** 63 - 1, "", 'a"\0é', None])
def test_an_id_comes_back_as_it_was_sent(browser, id):
    browser.send_raw(request("ping", id=id))
    assert browser.read() == {"id": id, "ok": "PONG"}


@pytest.mark.parametrize("data", [
    b"", b"a\0b", bytes(range(128)), bytes(range(256)), "é€😀\u2028".encode(), b"\xed\xa0\x80",
    b'{"price":0.1,"big":123456789012345678901234567890}', b'{"b64":"AA=="}'])
def test_any_bytes_are_a_name_or_a_payload_in_both_directions(server, browser, client, data):
    browser.call("sub", channel=payload(data))
    client.call("PUBLISH", data, data)
    assert browser.read() == event(payload(data), payload(data))
    client.call("SUBSCRIBE", data)
    assert WebSocket(server).call("pub", channel=payload(data), data=payload(data)) == 2
    assert client.read() == [b"message", data, data]


def test_payloads_of_every_size_around_a_frame_boundary_arrive(browser, client):
    browser.call("sub", channel="c")
    sizes = [*range(70, 110), *range(65480, 65510), *range(131010, 131040), 5 * MIB]
    client.pipeline([("PUBLISH", "c", "x" * size) for size in sizes])
    for size in sizes:
        assert browser.read() == event("c", "x" * size)


def test_a_request_may_be_fragmented_at_every_byte_with_a_ping_inside(browser):
    text = '{"id":"é😀","op":"ping"}'.encode()
    browser.send_raw(frame(TEXT, b"", final=False) + frame(PING, b"inside"))
    assert browser.read() == Pong(b"inside")
    for byte in text:
        browser.send_raw(frame(CONTINUATION, bytes([byte]), final=False))
    browser.send_raw(frame(CONTINUATION, b""))
    assert browser.read() == {"id": "é😀", "ok": "PONG"}


def test_each_bad_request_is_told_its_cause_and_the_connection_lives_on(browser):
    for text, id, cause in [
        ("", None, "malformed JSON"),
        ('{"id":1,"op":', None, "malformed JSON at byte 13"),
        ('{"op":"ping"} x', None, "malformed JSON"),
        ('{"op":"ping","op":"ping"}', None, "duplicate"),
        ('{"op":"\\ud800"}', None, "Unicode"),
        ("[" * 100_000, None, "depth"),
        ("[1]", None, "must be a JSON object"),
        ('{"id":[],"op":"ping"}', None, '"id" must be an integer or a string'),
        ('{"id":1}', 1, '"op" is missing'),
        ('{"id":2,"op":5}', 2, '"op" must be a string'),
        ('{"id":3,"op":"flushall"}', 3, 'unknown operation "flushall"'),
        ('{"id":3,"op":"x' + "é" * 99 + '"}', 3, 'unknown operation "x'),
        ('{"id":4,"op":"sub"}', 4, 'one of "channel", "pattern"'),
        ('{"id":5,"op":"unsub","channel":"a","pattern":"b"}', 5, 'one of "channel", "pattern"'),
        ('{"id":6,"op":"sub","pattern":1}', 6, '"pattern" must be a string'),
        ('{"id":7,"op":"pub","channel":"a"}', 7, '"data" is missing'),
        ('{"id":8,"op":"pub","channel":"a","data":{"x":1}}', 8, '"data" must be a string'),
        ('{"id":9,"op":"pub","channel":"a","data":{"b64":"A!"}}', 9, "not valid base64"),
    ]:
        browser.send_raw(frame(TEXT, text.encode()) + request("ping"))
        reply = browser.read()
        assert (reply["id"], reply["error"]["code"]) == (id, "BADREQUEST")
        assert cause in reply["error"]["message"]
        assert browser.read() == {"id": None, "ok": "PONG"}
    browser.send_raw(frame(BINARY, b'{"op":"ping"}'))
    assert "text message" in browser.read()["error"]["message"]


def test_the_limits_on_names_are_the_brokers(browser):
    assert browser.reply("sub", pattern="x" * 1025)["error"]["code"] == "ERR"
    assert browser.reply("sub", channel="x" * 65537)["error"]["code"] == "ERR"
    assert browser.call("sub", channel="x" * 65536) == 1


def padded_ping(size):
    return json.dumps({"op": "ping"}).encode().ljust(size)


@pytest.mark.parametrize("too_large", [
    frame(TEXT, padded_ping(MIB + 1)),
    frame(TEXT, padded_ping(MIB), final=False) + frame(CONTINUATION, b" "),
    frame(TEXT, padded_ping(2 * MIB))[:100],
], ids=["whole", "fragmented", "announced"])
def test_a_request_over_one_mebibyte_closes_after_earlier_ones_are_answered(browser, too_large):
    browser.send_raw(frame(TEXT, padded_ping(MIB)) + too_large)
    assert browser.read() == {"id": None, "ok": "PONG"}
    assert browser.read() == Close(1009, "too large: past http-max-request-size")


@pytest.mark.parametrize("broken, code", [
    (frame(TEXT, b'"\xff"'), 1007), (frame(CONTINUATION, b"{}"), 1002), (frame(3, b""), 1002),
    (frame(TEXT, b'"\xc3', final=False) + frame(CONTINUATION, b""), 1007),
], ids=["utf-8", "continuation", "opcode", "cut-character"])
def test_a_broken_frame_closes_that_connection_alone(server, browser, broken, code):
    other = WebSocket(server)
    other.send_raw(broken)
    assert other.read().code == code
    assert browser.call("ping") == "PONG"


def test_a_close_frame_that_is_not_text_is_not_sent_back(browser):
    browser.send_raw(frame(CLOSE, b"\x03\xe8\xff"))
    assert browser.wire.read_until_closed() == b""


def test_control_frames_may_come_in_the_middle_of_a_character(browser):
    text = '{"op":"ping","id":"€"}'.encode()
    browser.send_raw(frame(TEXT, text[:-4], final=False) + frame(PONG, b"\xff")
                     + frame(CONTINUATION, text[-4:-3], final=False) + frame(PING, b"p")
                     + frame(CONTINUATION, text[-3:]))
    replies = [browser.read(), browser.read()]
    assert Pong(b"p") in replies and {"id": "€", "ok": "PONG"} in replies


def test_with_a_password_everything_is_denied_until_auth(start_server):
    browser = WebSocket(start_server("--requirepass", "sesame", http=True))
    assert browser.reply("auth", password="wrong")["error"]["code"] == "WRONGPASS"
    for op in ("sub", "unsub", "pub", "ping"):
        assert browser.reply(op, channel="news", data="x") == {
            "error": {"code": "NOAUTH", "message": "Authentication required."}}
    assert browser.call("auth", password="sesame") == "OK"
    assert browser.call("sub", channel="news") == 1
