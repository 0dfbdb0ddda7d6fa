"""The configuration file, the flags and CONFIG, on a real process."""
import re
import subprocess

import pytest

from support.resp import Map, fields
from support.server import ROOT, WEIR


def setting(client, name):
    return fields(client.call("CONFIG", "GET", name))[name].decode()


def test_flags_override_the_file(start_server, tmp_path):
    path = tmp_path / "weir.conf"
    path.write_bytes(b"\xef\xbb\xbfMAXCLIENTS\t7\r\ndatabases 2\r\nhz 50\r\nrdbchecksum no\r\n")
    server = start_server("--maxclients", 9, config=path)
    client = server.connect()
    assert [setting(client, name) for name in ("maxclients", "databases", "hz")] == ["9", "2", "50"]
    assert client.error("SELECT", 2) == "ERR DB index is out of range"
    assert client.info("server")["config_file"] == str(path)
    assert re.findall("Ignoring.*: (.*)", server.stdout) == ["hz rdbchecksum"]


def test_a_bad_line_stops_start_up_before_anything_is_made(new_server, tmp_path):
    path = tmp_path / "weir.conf"
    path.write_text("requirepass hunter2\n\nappendfsync sometimes\n")
    server = new_server(config=path)
    assert f"{path}, line 3: 'appendfsync'" in server.start_fails()
    assert "hunter2" not in server.stdout + server.stderr
    assert not server.dir.exists()


@pytest.mark.parametrize("flag", ["--bind", "--http-bind"])
def test_an_open_listener_off_loopback_is_refused(new_server, flag):
    assert "--requirepass" in new_server(flag, "0.0.0.0", http=True).start_fails()


def test_a_memory_only_server_does_not_pretend_to_be_durable(start_server):
    server = start_server("--appendonly", "no", "--save", "")
    client = server.connect()
    assert "memory-only" in client.error("CONFIG", "SET", "appendonly", "yes")
    assert "memory-only" in client.error("SHUTDOWN", "SAVE")
    assert client.info("persistence")["aof_enabled"] == "0"
    assert not server.dir.exists()


def test_get_takes_patterns_and_aliases_and_answers_each_name_once(server, protocol):
    client = server.connect(protocol)
    reply = client.call("CONFIG", "GET", "MAXCLIENT?", "maxclients", "Lua-Time-Limit", "nothing")
    expected = [b"maxclients", b"65536", b"Lua-Time-Limit", b"5000"]
    assert reply == (Map(expected) if protocol == 3 else expected)
    assert "limit" in client.error("CONFIG", "GET", "*" * 2000)


def test_set_takes_effect_at_once(server, client):
    assert client.call("CONFIG", "SET", "requirepass", "hunter2", "loglevel", "debug") == "OK"
    assert client.call("PING") == "PONG"
    assert server.connect().error("PING").startswith("NOAUTH")
    assert "hunter2" not in server.stdout + server.stderr


@pytest.mark.parametrize("rest, error", [
    (["nothing", 1], "Unknown option or number of arguments for CONFIG SET - 'nothing'"),
    (["hz"], "syntax error"),
    (["MaxClients", 6], "argument 'MaxClients') - duplicate parameter"),
    (["databases", 1], "argument 'databases') - can't set immutable config"),
    (["appendonly", "x"], "argument 'appendonly') - argument must be 'yes' or 'no'"),
    (["cluster-enabled", "yes"], "weir does not support"),
    (["notify-keyspace-events", "KEQ"], "Invalid event class character"),
    (["maxmemory", "1mb", "maxmemory-policy", "oldest"], "allkeys-lru"),
])
def test_a_refused_set_changes_nothing(client, rest, error):
    before = client.call("CONFIG", "GET", "*")
    assert error in client.error("CONFIG", "SET", "maxclients", 5, *rest)
    assert client.call("CONFIG", "GET", "*") == before


def test_the_manual_agrees_with_the_program(client):
    usage = subprocess.run([WEIR, "--help"], capture_output=True, text=True, check=True).stdout
    manual = (ROOT / "docs/configuration.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \| `(.+?)` \| (yes|no) \| (.+) \|$", manual, re.M)
    assert len(rows) > 20
    assert [(name, default, text) for name, default, _, text in rows] == re.findall(
        r"^  --(\S+) (.+)\n +(.+)", usage, re.M)
    for name, _, changeable, _ in rows:
        [reply] = client.pipeline([("CONFIG", "SET", name, setting(client, name))])
        assert (reply == "OK") == (changeable == "yes"), name
