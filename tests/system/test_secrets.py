"""Secrets from a file or the environment, and the places that they must not reach."""
import hashlib
from pathlib import Path

import pytest

from support.tools import weir
from support.wait import wait_until

SECRET = "correct horse battery staple, twice over"


@pytest.mark.parametrize("source", ["line", "flag", "variable", "file variable"])
def test_a_secret_kept_apart_works_and_is_written_nowhere(start_server, tmp_path, monkeypatch,
                                                          source):
    secret_file, path = tmp_path / "secret", tmp_path / "weir.conf"
    secret_file.write_bytes(f"\ufeff{SECRET}\r\n".encode())
    path.write_text("requirepass overridden\n" + (source == "line") *
                    f"REQUIREPASS-FILE {secret_file}\njwt-secret-file {secret_file}\n")
    flags = ["--requirepass-file", secret_file, "--jwt-secret-file", secret_file]
    for name in ("WEIR_REQUIREPASS", "WEIR_JWT_SECRET"):
        monkeypatch.setenv(name, SECRET if source == "variable" else "")
        monkeypatch.setenv(name + "_FILE", str(secret_file) if source == "file variable" else "")
    server = start_server(*flags * (source == "flag"), "--loglevel", "debug", config=path)
    client = server.connect()
    assert "WRONGPASS" in client.error("AUTH", "overridden")
    assert client.call("AUTH", SECRET) == "OK"
    assert client.call("CONFIG", "GET", "jwt-secret") == [b"jwt-secret", SECRET.encode()]
    assert b"jwt-secret" not in client.call("CONFIG", "GET", "*")

    client.call("CONFIG", "SET", "requirepass", SECRET)
    client.call("ACL", "SETUSER", "default", "-flushall")
    client.call("ACL", "SETUSER", "default", ">second")
    assert "whose hash would be written" in client.error("CONFIG", "REWRITE")
    client.call("ACL", "SETUSER", "default", "<second")
    assert client.call("CONFIG", "REWRITE") == "OK"
    assert "left out 'requirepass'" in server.stdout
    seen = path.read_text() + server.stdout + server.stderr
    seen += weir(*server.arguments, "--check-config")
    assert SECRET not in seen and hashlib.sha256(SECRET.encode()).hexdigest() not in seen

    client = server.restart().connect()
    assert client.error("PING").startswith("NOAUTH")
    assert client.call("AUTH", SECRET) == "OK"
    assert client.error("FLUSHALL").startswith("NOPERM")


@pytest.mark.parametrize("content, error", [
    (b"\xef\xbb\xbf\r\n", "is empty"),
    (b"horse\nhorse\n", "several lines"),
    ("horse".encode("utf-16"), "UTF-16"),
])
def test_a_bad_secret_file_stops_start_up(new_server, tmp_path, monkeypatch, content, error):
    (tmp_path / "secret").write_bytes(content)
    monkeypatch.setenv("WEIR_REQUIREPASS_FILE", str(tmp_path / "secret"))
    message = new_server().start_fails()
    assert "WEIR_REQUIREPASS_FILE" in message and error in message and "horse" not in message
    monkeypatch.setenv("WEIR_REQUIREPASS", "horse")
    assert "not both" in new_server().start_fails()


def test_flags_win_and_leave_the_command_line(start_server, monkeypatch):
    monkeypatch.setenv("WEIR_REQUIREPASS", "overridden")
    server = start_server("--requirepass", "--horse", f"--jwt-secret={SECRET}",
                          "--user", "ann", "on", ">horse", "--maxclients", 77)
    command_line = Path(f"/proc/{server.process.pid}/cmdline").read_text()
    assert "horse" not in command_line and "--maxclients\00077" in command_line
    assert server.connect().call("AUTH", "--horse") == "OK"
    assert server.connect().call("AUTH", "ann", "horse") == "OK"


@pytest.mark.parametrize("hides", ["no", "yes"])
def test_the_log_can_leave_out_the_names_of_keys_and_groups(server, client, hides):
    client.call("CONFIG", "SET", "hide-user-data-from-log", hides)
    client.pipeline([
        ("XGROUP", "CREATE", "ann-stream", "ann-group", 0, "MKSTREAM"),
        ("WEIR.POLICY", "ann-stream", "ann-group", "TIMEOUT", 1, "MAXDELIVER", 1,
         "DEADLETTER", "ann-dead"), ("SET", "ann-dead", 1), ("XADD", "ann-stream", "*", "a", 1),
        ("XREADGROUP", "GROUP", "ann-group", "c", "STREAMS", "ann-stream", ">")])
    wait_until(lambda: "stay pending" in server.stdout, "the obstacle is logged")
    assert server.stdout.count("ann-") == (0 if hides == "yes" else 3)
