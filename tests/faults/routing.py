"""How one client's commands reach a node. The workload needs only `send` and `close`."""
import time

from support.cluster import key_slot
from support.resp import Client, Error, encode

PATIENCE_SECONDS = 1.5


class Unsent(Exception):
    """No node was found to send to."""


class LeaderRouter:
    """Stays with any node that says it leads, deposed or not, until that refuses or is silent."""

    def __init__(self, addresses, rng):
        self._addresses = addresses
        self._rng = rng
        self._client = None

    def send(self, key, commands):
        """Yields a reply to each command, all of which are about `key`. An OSError leaves the
        outcome of the rest unknown."""
        self._client = self._client or self._find_leader()
        is_trusted = False
        try:
            refusals = 0
            for words in commands:
                self._client.send(*words)
            for _ in commands:
                reply = self._client.read()
                refusals += isinstance(reply, Error)
                yield reply
            is_trusted = not refusals
        finally:
            if not is_trusted:
                self.close()
                time.sleep(0.1)

    def close(self):
        if self._client:
            self._client.close()
        self._client = None

    def _find_leader(self):
        for address in self._rng.sample(self._addresses, len(self._addresses)):
            try:
                self._client = Client(address)
                self._client.socket.settimeout(0.5)
                if self._client.call("ROLE")[0] == b"master":
                    self._client.socket.settimeout(PATIENCE_SECONDS)
                    return self._client
            except OSError:
                pass
            self.close()
        time.sleep(0.2)
        raise Unsent()


class SlotRouter:
    """Asks whichever node last served a key's slot, until that names another, refuses or is silent.

    `addresses` are by the address that each node announces.
    """

    def __init__(self, addresses, rng):
        self._addresses = addresses
        self._rng = rng
        self._servers = {}
        self._clients = {}

    def send(self, key, commands):
        slot = key_slot(key)
        address = self._servers.pop(slot, None) or self._rng.choice(list(self._addresses.values()))
        client = self._clients.pop(address, None) or self._connect(address)
        try:
            client.send_raw(b"".join(encode(*words) for words in commands))
            refusal = None
            for _ in commands:
                reply = client.read()
                refusal = reply.text if isinstance(reply, Error) else refusal
                yield reply
        except OSError:
            client.close()
            raise
        self._clients[address] = client
        if not refusal:
            self._servers[slot] = address
        elif refusal.startswith("MOVED"):
            self._servers[slot] = self._addresses[refusal.split()[2]]
        else:
            time.sleep(0.05)

    def close(self):
        while self._clients:
            self._clients.popitem()[1].close()

    @staticmethod
    def _connect(address):
        try:
            client = Client(address)
        except OSError as error:
            time.sleep(0.05)
            raise Unsent() from error
        client.socket.settimeout(PATIENCE_SECONDS)
        return client
