"""The servers of a soak, and connections to them that do not last."""
import contextlib
import socket
import struct

from support.http import EventSource
from support.resp import Client, Error
from support.server import Server
from support.tls import Certificates, tls_flags
from support.tokens import SECRET, holder, token
from support.wait import wait_for_info

EVERYTHING = (("*",), ("*",))
# Whatever is bounded has a low bound, so that it is reached while the soak warms up.
FLAGS = ("--jwt-secret", SECRET, "--user", "console", "on", ">secret", "~*", "&*", "+@all",
         "--backlog-memory", "2mb", "--auto-aof-rewrite-min-size", "4mb",
         "--repl-backlog-size", "8mb", "--client-output-buffer-limit", "pubsub", "1mb", 0, 0,
         "--stream-idmp-duration", 1, "--slowlog-max-len", 8, "--acllog-max-len", 8,
         "--latency-monitor-threshold", 1, "--notify-keyspace-events", "KEA",
         "--http-heartbeat", 20)


class Site:
    """`stack` stops the servers, which must exit cleanly. The follower's gateway speaks TLS."""

    def __init__(self, folder, has_follower, stack):
        self.certificates = Certificates(folder)
        self.servers = []
        self.leader = self._start(stack, folder / "leader")
        if has_follower:
            follower = self._start(stack, folder / "follower", *tls_flags(folder / "gateway"),
                                   "--replicaof", *self.leader.address)
            wait_for_info(follower.connect(), "master_link_status", "up")

    def _start(self, stack, folder, *flags):
        server = Server(folder, *FLAGS, *self.certificates.flags, *flags, http=True, tls=True)
        stack.callback(server.close)
        self.servers.append(server.start())
        return server

    def visit(self, chance):
        return Visit(self, self.leader, chance)

    def visit_any(self, chance):
        return Visit(self, chance.choice(self.servers), chance)


class Visit(contextlib.ExitStack):
    """Stands in for a Server. Its connections end with it, each by a close or a reset."""

    def __init__(self, site, server, chance):
        super().__init__()
        self.site, self.server, self.chance = site, server, chance
        self.http_port, self.arguments = server.http_port, server.arguments

    def connect(self, protocol=2, address=None, **options):
        client = Client(address or self.server.address, protocol, **options)
        self.callback(self._leave, client)
        return client

    def redis(self, protocol=2, **options):
        """One in eight uses TLS."""
        if self.chance.randrange(8):
            return self.connect(protocol, **options)
        return self.connect(protocol, self.server.tls_address,
                            tls=self.site.certificates.context, **options)

    def browser(self):
        return holder(self, *EVERYTHING, sub=f"user-{self.chance.random()}")

    def events(self, query, headers=None):
        return EventSource(self, query, {**bearer(), **(headers or {})})

    def _leave(self, client):
        if self.chance.randrange(2):
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()


def bearer():
    return {"Authorization": f"Bearer {token(*EVERYTHING)}"}


def run(client, *commands):
    """A pipeline in which nothing may fail."""
    replies = client.pipeline(commands)
    errors = [each for each in replies if isinstance(each, Error)]
    assert not errors, errors
    return replies
