"""Dead peers are dropped, and idle or slow ones are not."""
import ctypes
import socket
import struct
import time

import pytest

from support.http import EventSource
from support.wait import wait_until
from support.websocket import PING, PONG, WebSocket, event, frame

SO_ATTACH_FILTER, BPF_RETURN = 26, 6
PING_FRAME = bytes([0x80 | PING, 1]) + b"?"


@pytest.fixture
def server(start_gateway):
    return start_gateway("--http-heartbeat", 1)


def pull_the_cable(wire):
    """The test's own socket discards every packet from now on, and so acknowledges none."""
    program = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
    wire.socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                           struct.pack("HP", 1, ctypes.addressof(program)))


def test_only_the_dead_are_dropped(server, client):
    idle, mute = WebSocket(server), WebSocket(server)
    idle_source, vanished = EventSource(server, "channel=a"), EventSource(server, "channel=a")
    pull_the_cable(vanished.wire)
    slow, stalled = WebSocket(server), WebSocket(server, receive_buffer=16384)
    stalled_source = EventSource(server, "channel=much", receive_buffer=16384)
    slow.call("sub", channel="little")
    stalled.call("sub", channel="much")
    data = "x" * 50_000
    client.pipeline([("PUBLISH", "little", data)] + [("PUBLISH", "much", data)] * 200)

    until = time.monotonic() + 6
    while time.monotonic() < until:
        assert idle.wire.read_raw(3) == PING_FRAME
        idle.send_raw(frame(PONG, b"?"))
        assert idle_source.read_block() == {"": ""}
    assert mute.wire.read_raw(3) == PING_FRAME
    assert mute.read().code == 4004
    wait_until(lambda: client.call("PUBLISH", "a", "b") == 1, "the vanished reader is dropped")

    assert idle_source.read_event() == event("a", "b")
    assert slow.read() == event("little", data)
    for _ in range(200):
        assert stalled.read() == stalled_source.read_event() == event("much", data)
    assert slow.call("ping") == stalled.call("ping") == "PONG"
