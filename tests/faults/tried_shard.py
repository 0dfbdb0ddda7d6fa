"""A shard as the faults and a trial see it."""
import contextlib
import time

from faults import replicas
from support.shard import CLUSTER_NAME, Shard
from support.wait import wait_until

SMALL = ("--backlog-memory", "256kb", "--auto-aof-rewrite-min-size", "256kb",
         "--auto-aof-rewrite-percentage", 10, "--repl-backlog-size", "256kb")
RECOVERY_SECONDS = 40


class TriedShard(Shard):
    """Its nodes are not yet started."""

    def __init__(self, trial, name, *flags, node_count=3, min_in_sync=2, appendfsync="always"):
        super().__init__(trial.etcd, trial.make_node, *SMALL, "--min-insync", min_in_sync,
                         "--appendfsync", appendfsync, *flags, name=name, etcd_url=trial.etcd_url)
        self.rng, self.network, self.counts = trial.rng, trial.network, trial.counts
        self.bearable_wipes = min_in_sync - 1
        self.bearable_power_cuts = node_count if appendfsync == "always" else self.bearable_wipes
        self.last_leader = None
        self.rebuilds = {}
        for _ in range(node_count):
            self.new_node()

    def start(self):
        for node in self.nodes:
            node.start()
        self.last_leader = self.wait_in_sync()
        self.survey()

    def others(self, *nodes):
        return [node for node in self.nodes if node not in nodes]

    def pick(self, count, among=None):
        return self.rng.sample(among or self.nodes, count)

    def etcd_entry(self, name):
        """None if it is missing, or etcd is."""
        if self.etcd.members[0].process:
            return self.etcd.entries().get(f"/weir/{CLUSTER_NAME}/shards/{self.name}/{name}")

    def survey(self):
        """Notes who leads, and each process's count of rebuilds."""
        infos = {node: info for node in self.nodes if (info := self.info(node))}
        for node, info in infos.items():
            self.rebuilds[node, node.starts] = int(info["rebuilds"])
        leaders = [node for node in infos if infos[node]["role"] == "master"]
        self.last_leader = max(leaders, key=lambda node: int(infos[node]["epoch"]),
                               default=self.last_leader)
        return infos

    def would_lose_data(self, fault):
        return fault.name == "wipe_disks" or (fault.name.startswith("cut_power")
                                              and self.bearable_power_cuts < len(self.nodes))

    def await_successor(self, leader, workload):
        """Another fault may leave no room for one."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: time.sleep(0.1) or self.survey() and self.last_leader is not leader,
                       "another node leads", 6)
            workload.wait_for_writes(4)

    def assert_running(self):
        for node in self.nodes:
            assert node.process.poll() is None, f"{node.name} has exited"

    def wait_whole(self):
        def is_whole():
            infos, state = self.survey(), self.etcd_entry("state")
            self.assert_running()
            return (len(infos) == len(self.nodes)
                    and infos[self.last_leader].get("in_sync_nodes") == str(len(self.nodes))
                    and all(info["node_id"].encode() in state["value"] for info in infos.values())
                    or time.sleep(0.1))

        wait_until(is_whole, f"every node of {self.name} is in sync", RECOVERY_SECONDS)

    def compare_replicas(self, workload):
        """Once every node is in sync and writes succeed. Returns the anomalies."""
        def compare():
            self.wait_whole()
            workload.wait_for_writes(RECOVERY_SECONDS)
            anomalies = replicas.compare(self, self.last_leader)
            return anomalies is not None and [anomalies]

        [anomalies] = wait_until(compare, "the replicas can be compared", RECOVERY_SECONDS)
        self.counts["comparisons of replicas"] += 1
        return anomalies
