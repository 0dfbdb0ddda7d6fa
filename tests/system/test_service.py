"""weir as a service: the background, the pid file, the log and systemd's notifications."""
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from support.resp import TIMEOUT_SECONDS
from support.tools import weir
from support.wait import wait_until


def datagram_socket(path):
    receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    receiver.bind(str(path))
    receiver.settimeout(TIMEOUT_SECONDS)
    return receiver


def log(client, text):
    client.call("EVAL", "redis.log(redis.LOG_WARNING, ARGV[1])", 0, text)


def thread_names(pid):
    return {path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/comm")}


def test_the_parent_of_a_daemon_exits_once_it_serves_or_has_failed(new_server, server, tmp_path,
                                                                   monkeypatch):
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)  # with it, weir stays in the foreground
    pidfile, logfile = tmp_path / "pid", tmp_path / "log"
    daemon = new_server("--daemonize", "yes", "--pidfile", pidfile, "--logfile", logfile)
    assert weir(*daemon.arguments) == ""
    pid = int(pidfile.read_text())
    try:
        assert daemon.connect().info("server")["process_id"] == str(pid)
        assert os.getsid(pid) == pid
        wait_until(lambda: thread_names(pid) >= thread_names(server.process.pid),
                   "it has the threads of a server in the foreground")
        assert "in use by another process" in weir(*daemon.arguments, status=1)
        assert "Exiting: the data folder" in logfile.read_text()
        assert "cannot listen" in weir(*daemon.arguments, "--dir", tmp_path / "other", status=1)
        assert int(pidfile.read_text()) == pid
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not pidfile.exists(), "the pid file is gone")
    assert logfile.read_text().endswith("Stopped\n")


def test_a_pid_file_that_cannot_be_written_is_only_a_warning(start_server, tmp_path):
    (tmp_path / "pid").symlink_to(tmp_path / "target")
    assert "'pidfile': cannot write" in start_server("--pidfile", tmp_path / "pid").stdout
    assert not (tmp_path / "target").exists()


def test_sighup_opens_the_log_again(start_server, tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    server = start_server("--logfile", folder / "log")
    client = server.connect()
    old = folder.rename(tmp_path / "old") / "log"
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "cannot open" in old.read_text(), "the failure is in the old file")
    folder.mkdir()
    server.process.send_signal(signal.SIGHUP)
    wait_until((folder / "log").exists, "there is a new file")
    log(client, "rotated")
    assert "rotated" in (folder / "log").read_text() and "rotated" not in old.read_text()
    assert server.stdout == ""


def test_each_json_line_is_json_whatever_a_client_sends(start_server):
    server = start_server("--log-format", "json", "--hz", 5)
    client = server.connect()
    log(client, b'"}\n{"\\ caf\xc3\xa9 \xff\x1b')
    lines = [json.loads(line) for line in server.stdout.splitlines()]
    assert lines[-1]["message"] == 'Script says: "}\n{"\\ caf\xe9 \\xff\x1b'
    assert (lines[-1]["level"], lines[-1]["pid"]) == ("warning", server.process.pid)
    client.call("CONFIG", "SET", "log-format", "text")
    log(client, "a\nb")
    assert server.stdout.endswith(" warning: Script says: a\\x0ab\n")


def test_lines_go_to_syslog_too(start_server, tmp_path):
    devices = tmp_path / "dev"
    devices.mkdir()
    own_devices = ["unshare", "--map-root-user", "--mount", "sh", "-c",
                   'mount --bind "$0" /dev && exec "$@"', devices]
    with datagram_socket(devices / "log") as receiver:
        server = start_server("--syslog-enabled", "yes", "--syslog-ident", "jobs", "--loglevel",
                              "warning", "--syslog-facility", "local3", "--maxclients", 10,
                              wrapper=own_devices)
        log(server.connect(), "100%s\n")
        line = receiver.recv(4096).decode()
    assert line.startswith("<156>")
    assert line.endswith(f"jobs[{server.process.pid}]: Script says: 100%s\\x0a")


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    with datagram_socket(tmp_path / "notify") as receiver:
        yield lambda: receiver.recv(4096).decode()


def test_systemd_hears_of_each_stage(new_server, systemd):
    server = new_server("--daemonize", "yes")
    server.launch()
    assert systemd() == "STATUS=Starting"
    assert systemd().startswith("READY=1\n")
    client = server.connect()
    assert client.info("server")["process_id"] == str(server.process.pid)
    client.send("SHUTDOWN")
    assert systemd().startswith("STOPPING=1\n")
    assert server.wait() == 0

    new_server("--dir", server.folder / "stdout").start_fails()
    assert systemd() == "STATUS=Starting"
    assert systemd().startswith("STATUS=Failed: cannot open the data folder")
