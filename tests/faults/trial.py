"""One shard and its etcd, taken through faults under a workload, and then judged.

The seed fixes the faults and the clients' choices, though not how they interleave. The folder keeps
the nodes' logs, `faults.log` and, if there are anomalies, `history.log`.
"""
import collections
import contextlib
import datetime
import functools
import random
import time
import traceback

from faults import replicas
from faults.catalogue import FAULTS
from faults.checker import Anomaly, Outcome
from faults.machine import Machine
from faults.network import Network
from faults.routing import LeaderRouter
from faults.workload import Workload
from support.etcd import Etcd
from support.server import SANITIZER_REPORT
from support.shard import CLUSTER_NAME, Shard
from support.wait import wait_until

SMALL = ("--backlog-memory", "256kb", "--auto-aof-rewrite-min-size", "256kb",
         "--auto-aof-rewrite-percentage", 10, "--repl-backlog-size", "256kb")
RECOVERY_SECONDS = 40
LOG_LINES = {"copies": "bytes from the leader", "copies to empty nodes": "needs a copy",
             "cuts": "Dropping the last", "terms": "This node leads"}


class Trial(contextlib.ExitStack):
    def __init__(self, folder, library, seed, node_count=3, min_in_sync=2, appendfsync="always",
                 program=None):
        super().__init__()
        self.folder, self.seed, self.rng = folder, seed, random.Random(seed)
        self.counts, self.fault_counts = collections.Counter(), collections.Counter()
        self.anomalies = []
        self.bearable_wipes = min_in_sync - 1
        self.bearable_power_cuts = node_count if appendfsync == "always" else self.bearable_wipes
        self._library, self._program = library, program
        self._rebuilds = {}
        self._is_settled = False
        self.network = self.enter_context(Network())
        self.etcd = self.enter_context(Etcd(folder / "etcd", "--unsafe-no-fsync"))
        etcd_port = self.network.expose(self.etcd, self.etcd.members[0].port)
        self.shard = Shard(self.etcd, self._make_node, *SMALL, "--min-insync", min_in_sync,
                           "--appendfsync", appendfsync, etcd_url=f"http://127.0.0.1:{etcd_port}")
        self.nodes = self.shard.nodes
        for _ in range(node_count):
            self.shard.new_node()

    def others(self, *nodes):
        return [node for node in self.nodes if node not in nodes]

    def pick(self, count, among=None):
        return self.rng.sample(among or self.nodes, count)

    def etcd_entry(self, name):
        """None if it is missing, or etcd is."""
        if self.etcd.members[0].process:
            return self.etcd.entries().get(f"/weir/{CLUSTER_NAME}/shards/main/{name}")

    def run(self, names, overlap=0.0):
        """Inflicts those faults in order; `overlap` is the chance that one meets the one before,
        or the recovery from it. Returns the anomalies."""
        self.etcd.start()
        for node in self.nodes:
            node.start()
        self._leader = self.shard.wait_in_sync()
        self._survey()
        self._events_at_start = self._count_events()
        addresses = {node.name: node.address for node in self.nodes}
        new_router = functools.partial(LeaderRouter, list(addresses.values()))
        with Workload(self.seed, new_router, addresses) as self.workload:
            try:
                self._settle()
                for faults in self._plan(names, overlap):
                    self._inflict(faults)
                    if self.rng.random() >= overlap:
                        self._settle()
                self._settle()
                self.anomalies += self.workload.audit()
            except AssertionError:
                self.anomalies.append(Anomaly("did not come back", traceback.format_exc()))
        self._conclude()
        if not self.anomalies:
            self.shard.close()  # each must stop cleanly, which is when leaks are reported
        return self.anomalies

    def _make_node(self, *flags):
        number = len(self.nodes) + 1
        source_address = f"127.0.1.{number}"
        node = Machine(self.folder / f"node-{number}", *flags, library=self._library,
                       source_address=source_address)
        node.arguments += ["--announce", f"127.0.0.1:{self.network.expose(node, node.port)}"]
        node.program[-1] = self._program or node.program[-1]
        self.network.add_caller(node, source_address)
        self.callback(self._discard, node)
        return node

    @staticmethod
    def _discard(node):
        if node.process:
            node.process.kill()
            node.process.wait()
            node.process = None
        node.close()

    def _note(self, text):
        now = datetime.datetime.now(datetime.timezone.utc)
        with open(self.folder / "faults.log", "a") as log:
            print(f"{now:%H:%M:%S.%f} {time.monotonic():.3f} {text}", file=log)

    def _plan(self, names, overlap):
        rounds = []
        for fault in map(FAULTS.get, names):
            if rounds and self.rng.random() < overlap and not any(
                    each is fault or (each.stops_nodes and fault.stops_nodes)
                    for each in rounds[-1]):
                rounds[-1].append(fault)
            else:
                rounds.append([fault])
        return rounds

    def _survey(self):
        """Notes who leads, and each process's count of rebuilds."""
        infos = {node: info for node in self.nodes if (info := self.shard.info(node))}
        for node, info in infos.items():
            self._rebuilds[node, node.starts] = int(info["rebuilds"])
        leaders = [node for node in infos if infos[node]["role"] == "master"]
        self._leader = max(leaders, key=lambda node: int(infos[node]["epoch"]),
                           default=self._leader)
        return infos

    def _loses_data(self, fault):
        return fault.name == "wipe_disks" or (fault.name.startswith("cut_power")
                                              and self.bearable_power_cuts < len(self.nodes))

    def _inflict(self, faults):
        if any(map(self._loses_data, faults)):
            self._settle()  # from any earlier loss
        self._is_settled = False
        with contextlib.ExitStack() as stack:
            for fault in faults:
                self._survey()
                leader = self._leader
                self._note(f"{fault.name} begins, and {leader.name} leads")
                stack.enter_context(fault.enter(self, leader))
                self.fault_counts[fault.name] += 1
                if fault.deposes:
                    self._await_successor(leader)
                time.sleep(self.rng.uniform(0.1, 2 / len(faults)))
        self._note("faults end")
        for node in self.nodes:
            assert node.process.poll() is None, f"{node.name} has exited"

    def _await_successor(self, leader):
        """Another fault may leave no room for one."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: time.sleep(0.1) or self._survey() and self._leader is not leader,
                       "another node leads", 6)
            self.workload.wait_for_writes(4)

    def _is_whole(self):
        time.sleep(0.1)
        infos, state = self._survey(), self.etcd_entry("state")
        for node in self.nodes:
            assert node.process.poll() is None, f"{node.name} has exited"
        return (len(infos) == len(self.nodes)
                and infos[self._leader].get("in_sync_nodes") == str(len(self.nodes))
                and all(info["node_id"].encode() in state["value"] for info in infos.values()))

    def _settle(self):
        """Until every node is in sync and writes succeed. Then compares the replicas."""
        def compare():
            wait_until(self._is_whole, "every node is in sync", RECOVERY_SECONDS)
            self.workload.wait_for_writes(RECOVERY_SECONDS)
            anomalies = replicas.compare(self.shard, self._leader)
            self.anomalies += anomalies or []
            return anomalies is not None

        if not self._is_settled:
            wait_until(compare, "the replicas can be compared", RECOVERY_SECONDS)
            self._is_settled = True
            self.counts["comparisons of replicas"] += 1
            self._note("settled")

    def _count_events(self):
        logs = "".join(node.log for node in self.nodes)
        return collections.Counter({name: logs.count(line) for name, line in LOG_LINES.items()},
                                   rebuilds=sum(self._rebuilds.values()))

    def _conclude(self):
        self.anomalies += self.workload.anomalies
        for node in self.nodes:
            if node.process and node.process.poll() is not None:
                self.anomalies.append(Anomaly("exited", f"{node.name}: {node.stderr[-3000:]}"))
            elif SANITIZER_REPORT.search(node.stderr):
                self.anomalies.append(Anomaly("sanitizer", f"{node.name}: {node.stderr[:3000]}"))
            if "The leader lacks data" in node.log:
                self.anomalies.append(Anomaly("set data aside", node.name))
        self.counts.update(self._count_events() - self._events_at_start)
        self.counts["reads from followers"] = sum(
            each.action == "read" and not each.from_leader for each in self.workload.history)
        self.counts.update(f"{each.action}s {each.outcome.value}" for each in self.workload.history
                           if each.outcome is not Outcome.REFUSED)
        if self.anomalies:
            (self.folder / "history.log").write_text(
                "".join(f"{each}\n" for each in self.workload.history))

    def report(self):
        by_kind = collections.defaultdict(list)
        for each in self.anomalies:
            by_kind[each.kind].append(each.detail)
        return "\n".join([f"seed {self.seed!r}, logs in {self.folder}"] + [
            f"{kind} ({len(details)}):\n  " + "\n  ".join(details[:3])
            for kind, details in by_kind.items()])
