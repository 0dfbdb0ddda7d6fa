"""Nodes that replicate each other, with etcd deciding who leads."""
import time

from support.resp import Client
from support.wait import wait_until

CLUSTER_NAME = "test"


class Shard:
    """`make_node(*flags)` returns a Server that is not yet started, as `new_server` does.

    `nodes` holds stopped ones too. With `certificates`, nodes speak TLS to each other, and keep
    their plain ports for the test. A `--requirepass` among the flags is used by `connect`.
    """

    def __init__(self, etcd, make_node, *flags, name="main", certificates=None, etcd_url=None):
        self.etcd = etcd
        self.name = name
        self.certificates = certificates
        self.cluster_flags = ("--etcd", etcd_url or etcd.url, "--cluster-name", CLUSTER_NAME)
        self.flags = (*self.cluster_flags, "--shard", name, *flags)
        self.password = dict(zip(flags, flags[1:])).get("--requirepass")
        self.nodes = []
        self._make_node = make_node

    @property
    def sentinels(self):
        return [node.address for node in self.nodes]

    def new_node(self, *flags):
        """One more node, not yet started."""
        node = self._make_node(*self.flags, *flags)
        if self.certificates:
            node.arguments += [*self.certificates.flags, "--tls-replication", "yes",
                               "--announce", f"localhost:{node.tls_port}"]
        self.nodes.append(node)
        return node

    def form(self, count):
        """Starts that many new nodes, and returns once all are in sync."""
        for _ in range(count):
            self.new_node().start()
        self.wait_in_sync(count)
        return self

    def connect(self, node=None):
        """A Client, logged in, of that node or else of the leader."""
        return self._log_in((node or self.leader()).connect())

    def info(self, node):
        """INFO replication and persistence; empty if the node is stopped, paused or silent."""
        if not node.process or node.is_paused():
            return {}
        time.sleep(0.01)  # it is polled, and nodes have deadlines to meet on the same cores
        try:
            with Client(node.address) as client:
                client.socket.settimeout(2)
                return self._log_in(client).info("replication", "persistence")
        except OSError:
            return {}

    def leader(self, other_than=None):
        """Waits until a node says that it leads, in the highest epoch that any knows."""
        return wait_until(lambda: self._find_leader(other_than), f"{self.name} has a leader")

    def followers(self):
        """The running nodes other than the leader."""
        leader = self.leader()
        return [node for node in self.nodes if node.process and node is not leader]

    def wait_in_sync(self, count=None):
        """Until the set has just that many members, by default all running nodes, and those that
        follow have their links up. Returns the leader."""
        count = count or sum(node.process is not None for node in self.nodes)

        def find_settled_leader():
            leader = self._find_leader()
            if not leader or self.info(leader).get("in_sync_nodes") != str(count):
                return None
            links = sum(self.info(node).get("master_link_status") == "up" for node in self.nodes)
            return leader if links >= count - 1 else None

        return wait_until(find_settled_leader, f"{count} nodes of {self.name} are in sync")

    def wait_applied(self, *followers):
        """Until those followers, or all, show everything that the leader has written by now."""
        position = int(self.info(self.leader())["log_position"])
        for node in followers or self.followers():
            wait_until(lambda: int(self.info(node).get("log_position", -1)) >= position,
                       f"{node.folder.name} has reached position {position}")

    def close(self):
        """The leader stops last, so that it has nobody to hand over to."""
        for node in sorted(self.nodes, key=lambda node: self.info(node).get("role") == "master"):
            node.close()

    def _log_in(self, client):
        if self.password:
            client.call("AUTH", self.password)
        return client

    def _find_leader(self, other_than=None):
        infos = {node: info for node in self.nodes if (info := self.info(node))}
        epoch = max((int(info.get("epoch", 0)) for info in infos.values()), default=0)
        return next((node for node, info in infos.items() if node is not other_than
                     and info["role"] == "master" and int(info.get("epoch", 0)) == epoch), None)
