"""Shards that share the hash slots."""
import binascii
import itertools
import string
import time

from support.resp import Client, Error, to_bytes
from support.tools import weir
from support.wait import wait_until

SLOT_COUNT = 16384


def key_slot(key):
    key = to_bytes(key)
    tag, closed, _ = key.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if tag and closed else key, 0) % SLOT_COUNT


class Cluster:
    """`make_shard(*flags, name=)` returns a Shard without nodes. Each gets `size` of them."""

    def __init__(self, make_shard, size, *flags):
        self.shards = []
        self._make_shard = make_shard
        self._size = size
        self._flags = ("--cluster-enabled", "yes",
                       *(("--min-insync", 1) if size == 1 else ()), *flags)

    @property
    def etcd(self):
        return self.shards[0].etcd

    @property
    def cluster_flags(self):
        """What `weir cluster` needs to find this cluster."""
        return self.shards[0].cluster_flags

    @property
    def nodes(self):
        return [node for shard in self.shards for node in shard.nodes]

    def add_shard(self, *flags):
        """One more, in sync. The first owns every slot, and the others none."""
        name = string.ascii_lowercase[len(self.shards)]
        shard = self._make_shard(*self._flags, *flags, name=name)
        self.shards.append(shard)
        shard.form(self._size)
        self.wait_settled()
        return shard

    def rebalance(self):
        """Returns what the command printed, once every node knows the result."""
        return self._move("rebalance")

    def drain(self, name):
        return self._move("drain", name)

    def wait_settled(self):
        """Until all running nodes give the same owners, for every slot. Returns `ranges`."""
        def find_agreed_ranges():
            first, *others = (self.ranges(node) for node in self._running())
            covered = sum(len(slots) for slots, _ in first) == SLOT_COUNT
            return covered and all(other == first for other in others) and first

        return wait_until(find_agreed_ranges, "all nodes agree on the owner of every slot")

    def ranges(self, node=None):
        """CLUSTER SLOTS of that node, or of any, as (range of slots, Shard) in order."""
        node = node or self._running()[0]
        time.sleep(0.005)  # it is polled
        with self.connect(node) as client:
            rows = client.call("CLUSTER", "SLOTS")
        return [(range(first, last + 1), self.shard_of(self.node_at(leader[1])))
                for first, last, leader, *_ in sorted(rows, key=lambda row: row[0])]

    def owner(self, key):
        slot = key_slot(key)
        return wait_until(lambda: next((shard for slots, shard in self.ranges() if slot in slots),
                                       None), f"slot {slot} has an owner")

    def key_in(self, shard, prefix="key"):
        """The first of prefix0, prefix1 and so on that the shard owns."""
        owned = [slots for slots, owner in self.wait_settled() if owner is shard]
        assert owned, f"shard {shard.name} owns no slot"
        return next(key for key in (f"{prefix}{number}" for number in itertools.count())
                    if any(key_slot(key) in slots for slots in owned))

    def node_at(self, port):
        return next(node for node in self.nodes if port in (node.port, node.tls_port))

    def shard_of(self, node):
        return next(shard for shard in self.shards if node in shard.nodes)

    def connect(self, node):
        """A Client of that node, logged in."""
        return self.shard_of(node).connect(node)

    def client(self):
        return RedirectedClient(self)

    def _running(self):
        return [node for node in self.nodes if node.process and not node.is_paused()]

    def _move(self, *words):
        printed = weir("cluster", *words, *self.cluster_flags)
        self.wait_settled()
        return printed


class RedirectedClient:
    """Sends each command where the last one went, and follows MOVED from there."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._clients = {}
        self._node = cluster.shards[0].leader()

    call = Client.call
    error = Client.error

    def send(self, *words):
        self._words = words
        if self._node not in self._clients:
            self._clients[self._node] = self._cluster.connect(self._node)
        self._clients[self._node].send(*words)

    def read(self):
        def read_or_follow():
            reply = self._clients[self._node].read()
            if not (isinstance(reply, Error) and reply.text.startswith("MOVED ")):
                return [reply]
            self._node = self._cluster.node_at(int(reply.text.rpartition(":")[2]))
            self.send(*self._words)
            return None

        return wait_until(read_or_follow, f"a node serves {self._words[:2]}")[0]

    def pipeline(self, commands):
        """A reply for each command, errors included. They run one by one."""
        return [self.send(*words) or self.read() for words in commands]
