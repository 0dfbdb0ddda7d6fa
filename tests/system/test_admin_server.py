"""INFO, COMMAND, SHUTDOWN and the commands that weir leaves out."""
import os
import pty
import re
import select
import subprocess
import termios

import pytest

from support.resp import TIMEOUT_SECONDS, Set, fields, text
from support.wait import wait_for_info


def titles(client, *sections):
    return re.findall(r"^# (\w+)", text(client.call("INFO", *sections)), re.M)


def test_info_has_what_clients_look_for(server, protocol):
    info = server.connect(protocol).info()
    assert info.items() >= {
        "redis_version": "7.2.4", "redis_mode": "standalone", "loading": "0", "role": "master",
        "cluster_enabled": "0", "maxmemory_policy": "noeviction", "uptime_in_days": "0",
        "process_id": str(server.process.pid), "tcp_port": str(server.port)}.items()
    assert re.fullmatch(r"\d+\.\d+\.\d+", info["weir_version"])
    assert re.fullmatch(r"\d+\.\d\d[KM]", info["used_memory_human"])


def test_info_counts_what_happened(server, client):
    server.connect().call("SUBSCRIBE", "news")
    client.call("SELECT", 3)
    client.call("RPUSH", "jobs", "a")
    client.error("RPUSH", "jobs")
    info = client.info("all")
    assert info["db3"] == "keys=1,expires=0,avg_ttl=0" and "db0" not in info
    assert info["pubsub_clients"] == info["pubsub_channels"] == info["total_error_replies"] == "1"
    assert re.fullmatch(r"calls=1,.*,rejected_calls=1,failed_calls=0", info["cmdstat_rpush"])


def test_resetstat_zeroes_the_counters_but_not_the_peak(client):
    counters = ["keyspace_hits", "keyspace_misses", "total_error_replies", "errorstat_WRONGTYPE",
                "errorstat_ERR", "cmdstat_object|freq"]
    client.call("SET", "large", "x" * 4_000_000)
    client.pipeline(map(str.split, ["EXISTS large a", "LPOP large", "OBJECT FREQ large", "NO"]))
    info = client.info("all")
    assert [info[name] for name in counters[:5]] == ["1", "1", "3", "count=1", "count=2"]
    client.pipeline([("DEL", "large"), ("CONFIG", "RESETSTAT")])
    after = client.info("all")
    assert [after.get(name) for name in counters] == ["0", "0", "0", None, None, None]
    assert int(after["used_memory_peak"]) >= int(info["used_memory"]) > 4_000_000


def test_info_counts_the_keys_that_groups_wait_for(server, client):
    client.call("XGROUP", "CREATE", "orders", "billing", "$", "MKSTREAM")
    client.call("XGROUP", "CREATE", "orders", "shipping", "$")
    waiters = [server.connect() for _ in range(3)]
    waiters[0].send("BLPOP", "jobs", 0)
    for waiter, group in zip(waiters[1:], ["billing", "shipping"]):
        waiter.send("XREADGROUP", "GROUP", group, "ann", "BLOCK", 0, "STREAMS", "orders", ">")
    wait_for_info(client, "blocked_clients", 3)
    assert client.info()["total_blocking_keys_on_nokey"] == "1"
    client.call("DEL", "orders")
    info = client.info()
    assert (info["total_blocking_keys"], info["total_blocking_keys_on_nokey"]) == ("1", "0")


def test_info_counts_the_changes_that_no_checkpoint_holds(client):
    client.pipeline([["RPUSH", "jobs", "a", "b"], ["LPOP", "jobs"], ["LPOP", "nothing"]])
    assert client.info()["rdb_changes_since_last_save"] == "2"
    client.call("CONFIG", "SET", "auto-aof-rewrite-min-size", 1)
    wait_for_info(client, "rdb_changes_since_last_save", 0)


def test_info_counts_scripts(client):
    client.pipeline(["EVAL", f"return {number}", 0] for number in range(510))
    info = client.info()
    assert (info["number_of_cached_scripts"], info["evicted_scripts"]) == ("500", "10")
    assert int(info["used_memory_lua"]) > 0
    client.call("SCRIPT", "FLUSH")
    assert client.info()["number_of_cached_scripts"] == "0"


def test_info_gives_the_sections_asked_for(client):
    assert titles(client, "CPU", "server", "cpu", "nothing") == ["Server", "CPU"]
    assert titles(client) == titles(client, "default")
    assert set(titles(client, "all")) - set(titles(client)) == {"Commandstats", "Latencystats"}


def test_the_views_of_the_command_table_agree(client):
    table = client.call("COMMAND")
    docs = fields(client.call("COMMAND", "DOCS"))
    assert [row[0].decode() for row in table] == list(docs)
    assert client.call("COMMAND", "COUNT") == len(table)
    rows = [row for command in table for row in [command, *command[9]]]
    names = client.call("COMMAND", "LIST")
    assert names == [row[0] for row in rows]
    assert client.call("COMMAND", "INFO", *names, "nothing") == [*rows, None]
    for name, doc in fields(client.call("COMMAND", "DOCS", *names)).items():
        assert fields(doc)["summary"].endswith(b"."), name


def test_command_info_gives_flags_keys_and_categories(server):
    [row] = server.connect(3).call("COMMAND", "INFO", "BRPOP")
    assert row[:7] == [b"brpop", -3, Set(["write", "blocking"]), 1, -2, 1,
                       Set(["@write", "@list", "@slow", "@blocking"])]


def test_shard_channels_have_positions_but_are_not_keys(client):
    rows = client.call("COMMAND", "INFO", "SPUBLISH", "SSUBSCRIBE", "SUNSUBSCRIBE")
    assert [row[3:6] for row in rows] == [[1, 1, 1], [1, -1, 1], [1, -1, 1]]
    assert [fields(row[8][0])["flags"] for row in rows] == [["not_key"]] * 3


def test_getkeysandflags_tells_reads_from_writes(client):
    assert client.call("COMMAND", "GETKEYSANDFLAGS", "TTL", "a") == [[b"a", ["RO"]]]
    assert client.call("COMMAND", "GETKEYSANDFLAGS", "DEL", "a") == [[b"a", ["RW"]]]


def test_command_list_filters(client):
    assert client.call("COMMAND", "LIST", "FILTERBY", "PATTERN", "CONFIG|?ET") == [
        b"config|get", b"config|set"]
    dangerous = client.call("COMMAND", "LIST", "FILTERBY", "ACLCAT", "dangerous")
    assert b"client|kill" in dangerous and b"client|id" not in dangerous


@pytest.mark.parametrize("line, expected", [
    ("BRPOP a b 0", [b"a", b"b"]),
    ("LMPOP 2 a b LEFT", [b"a", b"b"]),
    ("XREAD COUNT 1 STREAMS a b 0 0", [b"a", b"b"]),
    ("XGROUP CREATE a group $", [b"a"]),
    ("SORT a BY store STORE b GET store STORE c", [b"a", b"c"]),
    ("SPUBLISH a b", "ERR The command has no key arguments"),
    ("NOTHING a", "ERR Invalid command specified"),
    ("PING", "ERR The command has no key arguments"),
    ("LPUSH a", "ERR Invalid number of arguments specified for command"),
    ("LMPOP 9 a LEFT", "ERR Invalid arguments specified for command"),
])
def test_getkeys(client, line, expected):
    run = client.call if isinstance(expected, list) else client.error
    assert run("COMMAND", "GETKEYS", *line.split()) == expected


def test_interactive_redis_cli_shows_help_from_the_table(server, tmp_path):
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 200))
    environment = {**os.environ, "HOME": str(tmp_path), "TERM": "dumb"}
    with subprocess.Popen(["redis-cli", "-p", str(server.port)], env=environment,
                          stdin=terminal, stdout=terminal, stderr=terminal) as cli:
        os.write(keyboard, b"help client unblock\nping\nquit\n")
        screen = b""
        while b"PONG" not in screen and select.select([keyboard], [], [], TIMEOUT_SECONDS)[0]:
            screen += os.read(keyboard, 4096)
        assert cli.wait(TIMEOUT_SECONDS) == 0
    os.close(keyboard)
    os.close(terminal)
    assert b"id [TIMEOUT|ERROR]" in screen and b"Ends the wait" in screen and b"PONG" in screen


@pytest.mark.parametrize("options", ["", "NOSAVE", "SAVE NOW FORCE"])
def test_shutdown_answers_earlier_commands_and_keeps_the_data(server, client, options):
    client.send_raw(f"RPUSH jobs a\nSHUTDOWN {options}\nRPUSH jobs b\n".encode())
    assert client.read_until_closed() == b":1\r\n"
    client.close()
    assert server.wait() == 0
    assert server.start().connect().call("LRANGE", "jobs", 0, -1) == [b"a"]


def test_a_bad_shutdown_leaves_the_server_running(client):
    for options in (["SAVE", "NOSAVE"], ["ABORT", "NOW"], ["SOON"]):
        assert client.error("SHUTDOWN", *options) == "ERR syntax error"
    assert client.error("SHUTDOWN", "ABORT") == "ERR No shutdown in progress."
    assert client.call("PING") == "PONG"


def test_commands_out_of_scope_say_so_and_are_not_advertised(client):
    for line in ("GEOADD", "FCALL", "FUNCTION LOAD", "MODULE", "VADD", "ARSET", "HEXPIRE",
                 "CLIENT TRACKING", "CLIENT CACHING"):
        name = line.lower().replace(" ", "|")
        assert client.error(*line.split(), "x").startswith(f"ERR '{name}' is not supported: weir")
        assert client.call("COMMAND", "INFO", name) == [None]
    assert client.call("FUNCTION", "FLUSH") == "OK"
