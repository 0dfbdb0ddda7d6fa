"""Shards and their etcd, taken through faults under a workload, and then judged.

The seed fixes the faults and the clients' choices, though not how they interleave. The folder keeps
the nodes' logs, `faults.log` and, if there are anomalies, `history.log`.
"""
import collections
import contextlib
import datetime
import random
import time
import traceback

from faults.catalogue import FAULTS
from faults.checker import Anomaly, Outcome
from faults.machine import Machine
from faults.network import Network
from faults.routing import LeaderRouter
from faults.tried_shard import TriedShard
from faults.workload import Workload
from support.etcd import Etcd
from support.server import SANITIZER_REPORT

LOG_LINES = {"copies": "bytes from the leader", "copies to empty nodes": "needs a copy",
             "cuts": "Dropping the last", "terms": "This node leads"}


class Trial(contextlib.ExitStack):
    """A subclass adds `shards`, and has `_begin`, which returns a Workload, and `_exercise`."""

    def __init__(self, folder, library, seed, program=None):
        super().__init__()
        self.folder, self.seed, self.rng = folder, seed, random.Random(seed)
        self.counts, self.fault_counts = collections.Counter(), collections.Counter()
        self.anomalies, self.shards, self.nodes = [], [], []
        self._library, self._program = library, program
        self.network = self.enter_context(Network())
        self.etcd = self.enter_context(Etcd(folder / "etcd", "--unsafe-no-fsync"))
        etcd_port = self.network.expose(self.etcd, self.etcd.members[0].port)
        self.etcd_url = f"http://127.0.0.1:{etcd_port}"

    @property
    def addresses(self):
        return {node.name: node.address for node in self.nodes}

    def run(self, faults, **options):
        """Returns the anomalies."""
        self.etcd.start()
        for shard in self.shards:
            shard.start()
        self._events_at_start = self._count_events()
        with self._begin() as self.workload:
            try:
                self._exercise(faults, **options)
                self.anomalies += self.workload.audit()
            except AssertionError:
                self.anomalies.append(Anomaly("did not come back", traceback.format_exc()))
        self._conclude()
        if not self.anomalies:
            for shard in self.shards:
                shard.close()  # each node must stop cleanly, which is when leaks are reported
        return self.anomalies

    def make_node(self, *flags):
        number = len(self.nodes) + 1
        source_address = f"127.0.1.{number}"
        node = Machine(self.folder / f"node-{number}", *flags, library=self._library,
                       source_address=source_address)
        node.announced = f"127.0.0.1:{self.network.expose(node, node.port)}"
        node.arguments += ["--announce", node.announced]
        node.program[-1] = self._program or node.program[-1]
        self.network.add_caller(node, source_address)
        self.callback(self._discard, node)
        self.nodes.append(node)
        return node

    def report(self):
        by_kind = collections.defaultdict(list)
        for each in self.anomalies:
            by_kind[each.kind].append(each.detail)
        return "\n".join([f"seed {self.seed!r}, logs in {self.folder}"] + [
            f"{kind} ({len(details)}):\n  " + "\n  ".join(details[:3])
            for kind, details in by_kind.items()])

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

    def _count_events(self):
        logs = "".join(node.log for node in self.nodes)
        return collections.Counter(
            {name: logs.count(line) for name, line in LOG_LINES.items()},
            rebuilds=sum(sum(shard.rebuilds.values()) for shard in self.shards))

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


class ShardTrial(Trial):
    """One shard, and faults from the catalogue."""

    def __init__(self, *arguments, program=None, **shape):
        super().__init__(*arguments, program)
        self.shard = TriedShard(self, "main", **shape)
        self.shards.append(self.shard)
        self._is_settled = False

    def _begin(self):
        return Workload(self.seed, lambda rng: LeaderRouter(list(self.addresses.values()), rng),
                        self.addresses)

    def _exercise(self, names, overlap=0.0):
        """Inflicts those faults in order; `overlap` is the chance that one meets the one before,
        or the recovery from it."""
        self._settle()
        for faults in self._plan(names, overlap):
            self._inflict(faults)
            if self.rng.random() >= overlap:
                self._settle()
        self._settle()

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

    def _inflict(self, faults):
        if any(map(self.shard.would_lose_data, faults)):
            self._settle()  # from any earlier loss
        self._is_settled = False
        with contextlib.ExitStack() as stack:
            for fault in faults:
                self.shard.survey()
                leader = self.shard.last_leader
                self._note(f"{fault.name} begins, and {leader.name} leads")
                stack.enter_context(fault.enter(self.shard, leader))
                self.fault_counts[fault.name] += 1
                if fault.deposes:
                    self.shard.await_successor(leader, self.workload)
                time.sleep(self.rng.uniform(0.1, 2 / len(faults)))
        self._note("faults end")
        self.shard.assert_running()

    def _settle(self):
        if not self._is_settled:
            self.anomalies += self.shard.compare_replicas(self.workload)
            self._is_settled = True
            self._note("settled")
