"""scripts/cluster, which `make cluster` runs."""
import contextlib
import os
import random
import re
import signal
import socket
import subprocess

import pytest

from support.resp import Client
from support.server import ROOT, WEIR


@pytest.fixture
def ports():
    """Eight sockets that are bound to ports in a row, and do not listen."""
    while True:
        first = random.randrange(20000, 30000)
        with contextlib.ExitStack() as stack:
            holders = [stack.enter_context(socket.socket()) for _ in range(8)]
            try:
                for port, holder in enumerate(holders, first):
                    holder.bind(("127.0.0.1", port))
                    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            except OSError:
                continue
            yield holders
            return


def command(folder, ports):
    return [ROOT / "scripts/cluster", "--weir", WEIR, "--dir", folder / "my cluster",
            "--base-port", str(ports[0].getsockname()[1] - 1)]


@contextlib.contextmanager
def leader_of_cluster(folder, ports):
    with subprocess.Popen(command(folder, ports), stdout=subprocess.PIPE, text=True,
                          start_new_session=True) as script:
        try:
            greeting = ""
            while "Ctrl-C" not in greeting:
                greeting += (line := script.stdout.readline())
                assert line, greeting
            with Client(ports[0].getsockname()) as node:
                host, port = node.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
            with Client((host.decode(), int(port))) as leader:
                yield leader
        finally:
            os.killpg(script.pid, signal.SIGINT)
    assert script.returncode == 0
    pids = re.findall(r"process (\d+)", greeting)
    assert len(pids) == 3 and not any(os.path.exists(f"/proc/{pid}") for pid in pids)


def test_ctrl_c_stops_everything_and_the_data_is_kept(tmp_path, ports):
    with leader_of_cluster(tmp_path, ports) as leader:
        leader.call("RPUSH", "jobs", "hello")
    with leader_of_cluster(tmp_path, ports) as leader:
        assert leader.call("LPOP", "jobs") == b"hello"


def test_a_port_in_use_is_named(tmp_path, ports):
    ports[6].listen()
    result = subprocess.run(command(tmp_path, ports), capture_output=True, text=True, timeout=30)
    assert result.returncode == 1
    assert f"port {ports[6].getsockname()[1]} is in use" in result.stderr
    assert not list(tmp_path.iterdir())
