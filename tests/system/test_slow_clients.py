"""Clients that read slowly or not at all: what they may cost, and when they are cut off."""
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import TIMEOUT_SECONDS, encode
from support.server import MIB
from support.wait import wait_for_info, wait_until

# What the kernel may hold for one connection, in both directions, besides what weir does.
SOCKET_BUFFER_BYTES = 48 * MIB


def payload(number, size):
    return (b"%d " % number).ljust(size, b".")


def subscribe(server, channel="news"):
    subscriber = server.connect(receive_buffer=64 * 1024)
    subscriber.call("SUBSCRIBE", channel)
    return subscriber


def publish(client, count, size, channel="news"):
    """Returns the number of receivers of each message."""
    return client.pipeline(("PUBLISH", channel, payload(number, size)) for number in range(count))


def expect_messages(subscriber, count, size, channel=b"news"):
    for number in range(count):
        assert subscriber.read() == [b"message", channel, payload(number, size)]


def publish_until_unheard(client, size):
    for number in range(64 * MIB // size):
        if client.call("PUBLISH", "news", payload(number, size)) == 0:
            return number
    raise AssertionError("the subscriber was never cut off")


def test_subscriber_reading_20_mb_a_second_gets_all_of_a_200_mb_burst(server, client):
    count, size = 2000, 100_000
    subscriber = subscribe(server)
    with ThreadPoolExecutor() as threads:
        receivers = threads.submit(publish, client, count, size)
        wait_until(lambda: not subscriber.is_silent(), "the burst begins")
        start = time.monotonic()
        for number in range(count):
            time.sleep(max(0, start + number * size / 20e6 - time.monotonic()))
            assert subscriber.read() == [b"message", b"news", payload(number, size)]
    assert receivers.result() == [1] * count
    assert subscriber.call("PING") == [b"pong", b""]


def test_200_stalled_subscribers_share_one_copy_and_hold_up_nobody(start_server):
    count, size = 16 * 1024, 1024
    server = start_server("--maxmemory-clients", "64mb")
    stalled = [subscribe(server) for _ in range(200)]
    healthy = subscribe(server)
    with ThreadPoolExecutor() as threads:
        receivers = threads.submit(publish, server.connect(), count, size)
        expect_messages(healthy, count, size)
    assert receivers.result() == [201] * count
    server.assert_memory_below(64 * MIB)
    expect_messages(stalled[0], count, size)


def test_stalled_subscriber_of_a_quiet_channel_does_not_pin_a_busy_one(server, client):
    stalled, busy = subscribe(server, "quiet"), subscribe(server)
    publish(client, 8, MIB, "quiet")
    for number in range(3000):
        assert client.pipeline([("PUBLISH", "quiet", number)]
                               + [("PUBLISH", "news", payload(0, 16_000))] * 4) == [1] * 5
        for _ in range(4):
            busy.read()
    server.assert_memory_below(64 * MIB)
    expect_messages(stalled, 8, MIB, b"quiet")
    assert [int(stalled.read()[2]) for _ in range(3000)] == list(range(3000))


def test_40_mib_message_and_then_one_byte_both_arrive(server, client):
    subscriber = subscribe(server)
    large = payload(0, 40 * MIB)
    assert client.pipeline([("PUBLISH", "news", large), ("PUBLISH", "news", "!")]) == [1, 1]
    assert subscriber.read() == [b"message", b"news", large]
    assert subscriber.read() == [b"message", b"news", b"!"]


def test_subscriber_past_its_limit_gets_whole_frames_then_a_close_and_no_error(start_server):
    size = 100_003
    server = start_server("--client-output-buffer-limit", "pubsub", "4mb", 0, 0)
    client, subscriber = server.connect(), subscribe(server)
    published = publish_until_unheard(client, size)
    received = subscriber.read_until_closed()

    frames = [encode("message", "news", payload(number, size)) for number in range(published)]
    count, left_over = divmod(len(received), len(frames[0]))
    assert left_over == 0 and 0 < count < published
    assert received == b"".join(frames[:count])
    assert client.info()["client_output_buffer_limit_disconnections"] == "1"
    assert "limit" in server.stdout


def test_subscriber_past_its_limit_is_closed_even_if_it_never_reads(start_server):
    server = start_server("--client-output-buffer-limit", "pubsub", "4mb", 0, 0)
    client = server.connect()
    client.call("PING")  # so that it has been accepted
    descriptors = server.descriptor_count()
    subscribe(server)
    publish_until_unheard(client, 100_003)
    wait_until(lambda: server.descriptor_count() <= descriptors, "its socket is closed")
    wait_for_info(client, "connected_clients", 1)


def test_soft_limit_cuts_off_only_the_subscriber_that_stays_above_it(start_server):
    server = start_server("--client-output-buffer-limit", "pubsub", 0, "1mb", 3)
    client, recovering = server.connect(), subscribe(server)
    subscribe(server)
    start = time.monotonic()
    assert publish(client, 12, MIB) == [2] * 12
    expect_messages(recovering, 12, MIB)
    wait_until(lambda: client.call("PUBLISH", "news", "tick") == 1, "the stalled one is cut off")
    assert time.monotonic() - start >= 3
    assert recovering.read() == [b"message", b"news", b"tick"]
    assert client.info()["client_output_buffer_limit_disconnections"] == "1"


def test_each_class_of_client_has_its_own_limit(start_server):
    server = start_server("--client-output-buffer-limit", "normal", "4mb", 0, 0)
    client, subscriber = server.connect(), subscribe(server)
    assert publish(client, 16, MIB) == [1] * 16
    client.call("RPUSH", "k", payload(0, MIB))
    hoarder = server.connect(receive_buffer=64 * 1024)
    hoarder.send_raw(encode("LINDEX", "k", 0) * 32)
    wait_for_info(client, "client_output_buffer_limit_disconnections", 1)
    assert len(hoarder.read_until_closed()) < 32 * MIB
    expect_messages(subscriber, 16, MIB)


def test_maxmemory_clients_evicts_the_largest_backlog_first(start_server):
    server = start_server("--maxmemory-clients", "48mb")
    client, small = server.connect(), subscribe(server, "small")
    subscribe(server)
    assert publish(client, 120, 100_000, "small") == [1] * 120
    assert publish_until_unheard(client, 100_000) > 120
    assert client.info()["evicted_clients"] == "1"
    expect_messages(small, 120, 100_000, b"small")


def test_maxmemory_clients_counts_commands_that_are_never_finished(start_server):
    server = start_server("--maxmemory-clients", "16mb")
    client, hoarder = server.connect(), server.connect()
    with pytest.raises(ConnectionError):
        hoarder.send_raw(b"*2\r\n$4\r\nECHO\r\n$500000000\r\n" + b"x" * (100 * MIB))
    assert client.info()["evicted_clients"] == "1"


def test_client_that_never_reads_is_paused_at_64_mib_of_replies(server, client):
    value = payload(0, MIB)
    client.call("RPUSH", "large", value)
    hoarder = server.connect(receive_buffer=64 * 1024)
    hoarder.send_raw((encode("LINDEX", "large", 0) + encode("RPUSH", "done", "x")) * 300)
    wait_until(lambda: client.call("LLEN", "done") >= 60, "the replies pile up")
    time.sleep(0.3)
    assert client.call("LLEN", "done") < 80
    server.assert_memory_below(128 * MIB)
    for number in range(1, 301):
        assert hoarder.read() == value
        assert hoarder.read() == number


def test_client_that_never_reads_is_not_read_past_128_mib_of_commands(server, client):
    size = 64 * 1024
    allowed_bytes = (64 + 128) * MIB
    hoarder = server.connect(receive_buffer=64 * 1024)
    sent_bytes = 0
    with pytest.raises(TimeoutError):
        for number in itertools.count():
            frame = encode("ECHO", payload(number, size))
            # Only silence past the allowance means that weir has stopped reading.
            hoarder.socket.settimeout(1 if sent_bytes >= allowed_bytes else TIMEOUT_SECONDS)
            hoarder.send_raw(frame)
            sent_bytes += len(frame)
            assert sent_bytes < allowed_bytes + SOCKET_BUFFER_BYTES
    assert sent_bytes >= allowed_bytes - MIB
    assert client.call("PING") == "PONG"
    server.assert_memory_below(2 * allowed_bytes)

    hoarder.socket.settimeout(TIMEOUT_SECONDS)
    for echoed in range(number):
        assert hoarder.read() == payload(echoed, size)
