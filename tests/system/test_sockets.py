"""Idle clients, the Unix socket's group, and the limit on descriptors."""
import grp
import os
import time

from support.wait import block


def test_timeout_closes_only_clients_that_wait_for_nothing(server, client):
    subscriber, follower, uploader, idle = (server.connect() for _ in range(4))
    subscriber.call("SUBSCRIBE", "news")
    follower.call("HELLO", 3)
    follower.call("WEIR.FOLLOW", "events")
    waiter = block(server, "BRPOP", "jobs", 0)
    uploader.send_raw(b"ECHO ")
    client.call("CONFIG", "SET", "timeout", 1)
    began = time.monotonic()
    idle.call("PING")
    while idle.is_silent(0.1):
        uploader.send_raw(b"x")
        client.call("PING")
    assert idle.read_until_closed() == b"" and time.monotonic() - began > 1
    assert len(client.clients()) == 5
    client.call("LPUSH", "jobs", "a")
    assert waiter.read() == [b"jobs", b"a"]


def test_the_unix_socket_gets_its_group(new_server):
    usable = grp.getgrall() if os.getuid() == 0 else map(grp.getgrgid, os.getgroups())
    group = max([grp.getgrgid(os.getgid()), *usable], key=lambda each: each.gr_gid != os.getgid())
    server = new_server("--unixsocket", "socket", "--unixsocketgroup", group.gr_name).start()
    assert (server.folder / "socket").stat().st_gid == group.gr_gid
    assert "unixsocketgroup no-such: there is no such group" in new_server(
        "--unixsocket", "socket", "--unixsocketgroup", "no-such").start_fails()


def test_a_low_descriptor_limit_is_raised_or_reported(start_server):
    server = start_server("--maxclients", 500, wrapper=["prlimit", "--nofile=100:1000"])
    assert "limit on open files" not in server.stdout
    server.connect().call("CONFIG", "SET", "maxclients", 5000)
    assert "maxclients is 5000, but the limit on open files leaves room for fewer than 968" in (
        server.stdout)
