"""How one client's commands reach a node. The workload needs only `send` and `close`."""
import time

from support.resp import Client, Error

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
