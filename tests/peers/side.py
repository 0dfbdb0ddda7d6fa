"""One of the two servers under comparison, with the connections that the test drives."""
from support.resp import encode
from support.wait import blocked_ids, wait_for_info

# The database that each connection works in.
DATABASES = [0, 0, 0, 0, 0, 0, 1]

# Sent after each command, since one may earn any number of frames, or none for now.
MARK = b"end of frames"
MARK_REPLIES = (MARK, [b"pong", MARK])


class Side:
    def __init__(self, server, protocol):
        self.server = server
        self.protocol = protocol
        self.connect()

    def connect(self):
        self.clients = [self.server.connect(self.protocol) for _ in DATABASES]
        self.ids = [client.call("CLIENT", "ID") for client in self.clients]
        for client, database in zip(self.clients, DATABASES):
            client.call("SELECT", database)
        self.observer = self.server.connect()
        self.blocked = set()

    def disconnect(self):
        for client in self.clients:
            client.close()
        wait_for_info(self.observer, "connected_clients", 1)
        self.observer.close()

    def ask(self, connection, *words):
        """A RESP2 reply, or Error, from outside the comparison but in a connection's database."""
        return self.observer.pipeline([("SELECT", DATABASES[connection]), words])[1]

    def run(self, connection, words, may_wait):
        """The frames that a command earns, or None if it now waits."""
        client = self.clients[connection]
        client.send_raw(encode(*words) + encode("PING", MARK))
        while may_wait and client.is_silent(0.001):
            if self.ids[connection] in blocked_ids(self.observer):
                self.blocked.add(connection)
                return None
        return self._read_to_mark(client)

    def collect(self, listeners):
        """The frames for connections that have stopped waiting, and for those of `listeners`."""
        still_blocked = blocked_ids(self.observer) if self.blocked else []
        frames = {}
        for connection in sorted(self.blocked | listeners):
            if self.ids[connection] not in still_blocked:
                if connection not in self.blocked:
                    self.clients[connection].send("PING", MARK)
                self.blocked.discard(connection)
                frames[connection] = self._read_to_mark(self.clients[connection])
        return frames

    @staticmethod
    def _read_to_mark(client):
        frames = []
        while (frame := client.read()) not in MARK_REPLIES:
            frames.append(frame)
        return frames
