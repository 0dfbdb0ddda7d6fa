"""Listeners, and what happens when there is no room for another connection."""
import resource
import stat

import pytest

from support.resp import Closed, Error
from support.server import MIB
from support.wait import wait_for_info


def connect_until_refused(server):
    """Returns the clients that were served."""
    served = []
    for _ in range(500):
        client = server.connect()
        try:
            client.send("PING")
            reply = client.read()
        except (Closed, BrokenPipeError):
            return served
        if isinstance(reply, Error):
            assert reply.text == "ERR max number of clients reached"
            assert client.read_until_closed() == b""
            return served
        served.append(client)
    raise AssertionError("no connection was refused")


@pytest.fixture
def path(tmp_path_factory):
    """Short, as a socket's has to be."""
    return tmp_path_factory.mktemp("socket") / "weir"


def test_ipv4_ipv6_and_unix_clients_share_one_broker(start_server, path):
    server = start_server("--unixsocket", path, "--unixsocketperm", "700")
    addresses = [server.address, ("::1", server.port), path]
    clients = [server.connect(address=address) for address in addresses]
    assert [client.call("RPUSH", "k", "v") for client in clients] == [1, 2, 3]
    local_ends = {row["laddr"] for row in clients[0].clients()}
    assert {f"127.0.0.1:{server.port}", f"[::1]:{server.port}"} < local_ends
    assert stat.S_IMODE(path.stat().st_mode) == 0o700


def test_unix_socket_left_by_a_crash_is_replaced_and_a_clean_stop_removes_it(new_server, path):
    server = new_server("--unixsocket", path)
    server.start(path).kill()
    assert path.exists()
    server.start(path).stop()
    assert not path.exists()


def test_port_in_use_stops_start_up(server, client, new_server):
    assert str(server.port) in new_server("--port", server.port).start_fails()
    assert client.call("PING") == "PONG"


def test_connections_past_maxclients_are_refused(start_server):
    server = start_server("--maxclients", 5)
    first = server.connect()
    wait_for_info(first, "connected_clients", 1)
    served = connect_until_refused(server)
    assert len(served) == 4
    served[0].close()
    wait_for_info(first, "connected_clients", 4)
    assert len(connect_until_refused(server)) == 1


def test_running_out_of_descriptors_refuses_new_connections_and_nothing_else(start_server):
    server = start_server(wrapper=["prlimit", "--nofile=100:100"])
    worker = server.connect()
    served = connect_until_refused(server)
    assert served
    for _ in range(20):
        assert connect_until_refused(server) == []

    # Enough to make the log open another file.
    job = b"j" * MIB
    for _ in range(150):
        assert worker.call("RPUSH", "jobs", job) == 1
        assert worker.call("LTRIM", "jobs", 1, 0) == "OK"

    for client in served:
        assert client.call("PING") == "PONG"
        client.close()
    wait_for_info(worker, "connected_clients", 1)
    assert server.connect().call("PING") == "PONG"


def test_descriptors_that_run_out_before_maxclients_do_not_spin_the_loop(server, client):
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    served = connect_until_refused(server)
    assert connect_until_refused(server) == []
    before_seconds = server.cpu_seconds()
    assert client.is_silent(1)
    assert server.cpu_seconds() - before_seconds < 0.25
    assert client.call("RPUSH", "k", "v") == 1

    for each in served:
        each.close()
    wait_for_info(client, "connected_clients", 1)
    assert server.connect().call("PING") == "PONG"
