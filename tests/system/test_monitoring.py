"""SLOWLOG, LATENCY, MONITOR, MEMORY, INFO's counters, and unknown commands."""
import re

import pytest

from support.resp import Closed, fields, text
from support.server import MIB
from support.wait import block, wait_for_info, wait_until
from support.websocket import WebSocket

SPIN = "local t = redis.call('TIME') repeat local n = redis.call('TIME') " \
       "until (n[1] - t[1]) * 1e6 + n[2] - t[2] >= tonumber(ARGV[1])"


def logged(client):
    return [entry[3] for entry in reversed(client.call("SLOWLOG", "GET", -1))]


def test_slowlog_at_zero_keeps_every_command_cut_short(start_server):
    client = start_server("--slowlog-log-slower-than", 0).connect()
    client.call("CLIENT", "SETNAME", "me")
    client.call("SLOWLOG", "RESET")
    client.pipeline([("INCR", "n")] * 40)
    client.call("RPUSH", "k" * 130, *range(40))
    [[number, when, took, words, address, name]] = client.call("SLOWLOG", "GET", 1)
    assert words == [b"RPUSH", b"k" * 128 + b"... (2 more bytes)",
                     *[b"%d" % i for i in range(29)], b"... (11 more arguments)"]
    assert (address.decode(), name) == ("%s:%d" % client.socket.getsockname(), b"me")
    assert abs(when - int(client.call("TIME")[0])) < 60 and took >= 0 and number > 40
    assert logged(client).count([b"INCR", b"n"]) == 40
    client.call("EVAL", "redis.call('GET', 'inner')", 0)
    assert [b"GET", b"inner"] in logged(client)
    client.call("BRPOP", "none", "0.01")
    assert logged(client).count([b"BRPOP", b"none", b"0.01"]) == 1
    client.call("CONFIG", "SET", "slowlog-max-len", 3, "slowlog-log-slower-than", -1)
    assert client.call("SLOWLOG", "LEN") == 3
    assert "greater than or equal to -1" in client.error("SLOWLOG", "GET", -2)


def test_secrets_reach_neither_slowlog_nor_monitor(start_server):
    server = start_server("--slowlog-log-slower-than", 0, "--requirepass", "hunter2")
    client, monitor = server.connect(), server.connect()
    monitor.call("AUTH", "hunter2")
    monitor.call("MONITOR")
    client.call("HELLO", 2, "AUTH", "default", "hunter2")
    client.call("CONFIG", "SET", "requirepass", "hunter2")
    client.call("AUTH", "hunter2")
    assert [line[1] for line in read_lines(monitor, 2)] == [
        '"HELLO" "2" "AUTH" "(redacted)" "(redacted)"', '"AUTH" "(redacted)"']
    assert [b"CONFIG", b"SET", b"requirepass", b"(redacted)"] in logged(client)
    assert "hunter2" not in repr(logged(client))


def test_latency_keeps_spikes_and_distributions(client):
    assert "is off" in text(client.call("LATENCY", "DOCTOR"))
    client.call("CONFIG", "SET", "latency-monitor-threshold", 20)
    client.call("EVAL", SPIN, 0, 30000)
    client.pipeline([("INCR", "n")] * 100)
    [[_, when, latest, worst]] = [
        event for event in client.call("LATENCY", "LATEST") if event[0] == b"command"]
    assert worst >= latest >= 30
    assert client.call("LATENCY", "HISTORY", "command")[-1] == [when, latest]
    assert text(client.call("LATENCY", "GRAPH", "command")).startswith(f"command - high {worst} ms")
    assert "SLOWLOG" in text(client.call("LATENCY", "DOCTOR"))
    assert client.call("LATENCY", "RESET", "command", "nonsense") == 1
    assert "No samples" in client.error("LATENCY", "GRAPH", "command")

    _, incr, _, evaluated = client.call("LATENCY", "HISTOGRAM", "INCR", "eval", "INCR", "nonsense")
    assert (incr[1], incr[3][-1]) == (100, 100)
    assert evaluated[1] == 1 and evaluated[3][0] >= 30000
    client.call("CONFIG", "SET", "latency-tracking-info-percentiles", "0 99.99")
    line = client.info("latencystats")["latency_percentiles_usec_eval"]
    low, high = re.fullmatch(r"p0=([\d.]+),p99.99=([\d.]+)", line).groups()
    assert 30000 <= float(low) == float(high)
    client.call("CONFIG", "RESETSTAT")
    assert client.call("LATENCY", "HISTOGRAM", "eval") == []


def read_lines(monitor, count):
    """As (database and source, words)."""
    lines = [monitor.read() for _ in range(count)]
    return [re.fullmatch(r"\d+\.\d{6} \[(.*?)\] (.*)", line).groups() for line in lines]


def test_monitor_shows_each_command_once_whatever_its_route(start_server):
    server = start_server(http=True)
    client, monitor, browser = server.connect(), server.connect(), WebSocket(server)
    me = "0 %s:%d" % client.socket.getsockname()
    waiter = block(server, "BRPOP", "early", 0)
    assert monitor.call("MONITOR") == "OK"
    client.call("LPUSH", "early", b'a"\\\r\n\0\xff')
    client.call("CONFIG", "GET", "port")
    client.pipeline([("MULTI",), ("GET", "a"), ("EVAL", "redis.call('GET','b')", 0), ("EXEC",)])
    client.call("WEIR.DELAY", "IN", 1, "PUBLISH", "news", "later")
    assert read_lines(monitor, 8) == [
        (me, r'"LPUSH" "early" "a\"\\\r\n\x00\xff"'), (me, '"MULTI"'), (me, '"GET" "a"'),
        (me, '''"EVAL" "redis.call('GET','b')" "0"'''), ("0 lua", '"GET" "b"'), (me, '"EXEC"'),
        (me, '"WEIR.DELAY" "IN" "1" "PUBLISH" "news" "later"'),
        ("0 delayed", '"PUBLISH" "news" "later"')]
    assert waiter.read()[0] == b"early"
    browser.call("pub", channel="news", data="hello")
    assert read_lines(monitor, 1)[0][1] == '"publish" "news" "hello"'
    assert monitor.call("RESET") == "RESET"
    client.call("PING")
    assert monitor.is_silent()


@pytest.mark.parametrize("in_one_script", [False, True])
def test_a_monitor_that_falls_behind_is_cut_off(start_server, in_one_script):
    server = start_server("--client-output-buffer-limit", "pubsub 1mb 0 0")
    client, monitor = server.connect(), server.connect(receive_buffer=4096)
    monitor.call("MONITOR")
    if in_one_script:
        client.call("EVAL", "for i = 1, 200 do redis.call('ECHO', ARGV[1]) end", 0, "x" * 65536)
    else:
        for _ in range(200):
            client.call("EXISTS", "x" * 65536)
    wait_for_info(client, "client_output_buffer_limit_disconnections", 1)
    with pytest.raises(Closed):
        while True:
            monitor.read()


def test_unknown_commands_are_logged_once_by_name_only(start_server):
    server = start_server("--requirepass", "hunter2")
    client = server.connect()
    client.error("hunter2")
    client.call("AUTH", "hunter2")
    for name in ["FROB", "frob", "a\nb"]:
        client.error(name, "private")
    client.error("CLIENT", "FROB", "private")
    assert re.findall(r'unknown command (".*")', server.stdout) == [
        '"frob"', r'"a\x0ab"', '"client|frob"']
    client.pipeline([(f"frob{i}",) for i in range(500)])
    assert client.info()["unknown_commands"] == "505"
    assert server.stdout.count("unknown command") == 128
    assert "private" not in server.stdout and "hunter2" not in server.stdout


def test_rates_rise_with_traffic_and_fall_at_a_reset(server, client):
    server.connect().call("SUBSCRIBE", "news")

    def rates():
        client.pipeline([("PUBLISH", "news", "x")] * 50)
        info = client.info("stats")
        return all(float(info[f"instantaneous_{name}"]) > 0 for name in [
            "ops_per_sec", "input_kbps", "output_kbps", "published_per_sec", "delivered_per_sec"])
    wait_until(rates, "the rates are above zero")
    client.call("CONFIG", "RESETSTAT")
    assert client.info("stats")["instantaneous_published_per_sec"] == "0"


def test_memory_stats_account_for_the_data(server, protocol):
    client = server.connect(protocol)
    client.call("SET", "large", "x" * 8 * MIB)
    wait_until(lambda: fields(client.call("MEMORY", "STATS"))["aof.buffer"] < MIB,
               "the log lets go")
    assert int(client.info()["used_memory_dataset"]) >= 8 * MIB
    stats = fields(client.call("MEMORY", "STATS"))
    assert stats["keys.count"] == 1 and stats["dataset.bytes"] >= 8 * MIB
    assert stats["dataset.bytes"] + stats["overhead.total"] == stats["total.allocated"]
    assert client.call("MEMORY", "PURGE") == "OK"
    client.call("CONFIG", "SET", "maxmemory", 8 * MIB)
    assert "new data is refused" in text(client.call("MEMORY", "DOCTOR"))
