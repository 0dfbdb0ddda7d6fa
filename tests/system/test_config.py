"""The configuration file, the flags and CONFIG, on a real process."""
import re
import runpy

import pytest

from support.resp import Map, fields
from support.server import ROOT, WEIR
from support.tools import weir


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
    (["mptcp", "yes"], "weir does not support"),
    (["cluster-enabled", "yes"], "can't set immutable config"),
    (["notify-keyspace-events", "KEQ"], "Invalid event class character"),
    (["maxmemory", "1mb", "maxmemory-policy", "oldest"], "allkeys-lru"),
])
def test_a_refused_set_changes_nothing(client, rest, error):
    before = client.call("CONFIG", "GET", "*")
    assert error in client.error("CONFIG", "SET", "maxclients", 5, *rest)
    assert client.call("CONFIG", "GET", "*") == before


def test_the_references_and_the_chart_in_the_manual_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    pages = runpy.run_path(str(ROOT / "scripts/update_references.py"))["pages"](WEIR)
    for path, text in pages.items():
        assert path.read_text() == text, "run `make docs`"


def test_help_and_the_manual_agree_with_the_server(client):
    manual = weir("reference", "settings")
    rows = re.findall(r"^\| `(\S+)` \| `(.+?)` \| (yes|no) \|", manual, re.M)
    assert len(rows) > 20
    usage = weir("--help")
    for name, default, changeable in rows:
        assert f"  --{name} {default}\n" in usage
        [reply] = client.pipeline([("CONFIG", "SET", name, setting(client, name))])
        assert (reply == "OK") == (changeable == "yes"), name
    assert weir("--version") == f"weir {client.info('server')['weir_version']}\n"


def test_includes_apply_in_place_and_in_order(start_server, tmp_path):
    (tmp_path / "b.part").write_text("hz 2\nmaxclients 20\n")
    (tmp_path / "a.part").write_bytes(b"\xef\xbb\xbfHZ 1\r\ndatabases 3\r\n")
    path = tmp_path / "weir.conf"
    path.write_text(f"databases 2\ninclude {tmp_path}/*.part\ninclude {tmp_path}/none/*\n"
                    "maxclients 30\n")
    client = start_server(config=path).connect()
    assert [setting(client, name) for name in ("databases", "hz", "maxclients")] == ["3", "2", "30"]


@pytest.mark.parametrize("line, error", [
    ("port x", "inner.conf, line 2: 'port': argument couldn't"),
    ("include {}/weir.conf", "inner.conf, line 2: 'include': {}/weir.conf is being read already"),
    ("include {}/missing", "inner.conf, line 2: 'include': cannot open {}/missing"),
    ("include {}/deep-0", "deep-14, line 1: 'include': files are nested more than 16 deep"),
    ("include {}/deep-10", "'include': there are more than 1000 files"),
])
def test_a_bad_include_is_named_with_its_line(tmp_path, line, error):
    for depth in range(20):
        (tmp_path / f"deep-{depth}").write_text(f"include {tmp_path}/deep-{depth + 1}\n" * 9)
    (tmp_path / "deep-20").write_text("")
    (tmp_path / "inner.conf").write_text("\n" + line.format(tmp_path))
    (tmp_path / "weir.conf").write_text(f"include {tmp_path}/inner.conf")
    assert error.format(tmp_path) in weir(tmp_path / "weir.conf", "--check-config", status=1)


def test_rename_command_turns_commands_off_by_every_route(start_server, tmp_path):
    path = tmp_path / "weir.conf"
    path.write_text('rename-command FLUSHALL ""\nrename-command config ""\n'
                    'rename-command FLUSHDD ""\n')
    server = start_server(config=path)
    client = server.connect()
    client.call("SET", "kept", 1)
    assert "unknown command" in client.error("FLUSHALL")
    assert "unknown command" in client.error("CONFIG", "GET", "*")
    assert "unknown command" in client.error("EVAL", "return redis.call('flushall')", 0)
    client.pipeline([("MULTI",), ("FLUSHALL",), ("EXEC",)])
    assert client.call("GET", "kept") == b"1"
    assert "no command 'FLUSHDD'" in server.stdout


def test_check_config_touches_neither_data_nor_ports(server, tmp_path):
    assert "is valid" in weir("--check-config", *server.arguments)
    before = sorted(tmp_path.iterdir())
    assert "is valid" in weir("--dir", tmp_path / "a/b", "--logfile", tmp_path / "log",
                              "--pidfile", tmp_path / "pid", "--check-config")
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("flags", [
    "--dir {}/junk", "--dir {}/junk/data", "--logfile {}/none/log", "--logfile {}",
    "--unixsocket {}/none/socket", "--jwt-key-file {}/junk", "--aclfile {}/junk",
    "--requirepass-file {}/none",
    "--port 0 --tls-port {1} --tls-cert-file {0}/junk --tls-key-file {0}/junk",
    "--http-tls-cert-file {0}/junk --http-tls-key-file {0}/junk",
])
def test_check_config_refuses_what_start_up_would(new_server, tmp_path, flags):
    (tmp_path / "junk").write_text("junk\n")
    server = new_server(http=True)
    server.arguments += flags.format(tmp_path, server.port).split()
    assert str(tmp_path) in weir(*server.arguments, "--check-config", status=1)
    assert str(tmp_path) in server.start_fails()
