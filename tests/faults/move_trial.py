"""Three shards. The third is filled and drained again and again, with blows in mid-move."""
import contextlib
import itertools
import math
import signal
import subprocess
import time

from faults.blows import BLOWS
from faults.cargo import check_cargo, load_cargo, read_cargo
from faults.checker import Anomaly
from faults.replicas import scheduled_names
from faults.routing import SlotRouter
from faults.trial import Trial
from faults.tried_shard import RECOVERY_SECONDS, TriedShard
from faults.wiretap import Wiretap
from faults.workload import Workload
from support.cluster import SLOT_COUNT, key_slot
from support.resp import Client, Error, ErrorReply
from support.server import WEIR
from support.shard import CLUSTER_NAME
from support.wait import wait_until

TAG_COUNT = 12
TAGS = [next(tag for tag in map(str, itertools.count())
             if key_slot(tag) // 64 == (2 * number + 1) * SLOT_COUNT // (2 * TAG_COUNT) // 64)
        for number in range(TAG_COUNT)]  # evenly spread, so that each move has two
# So many nodes on a busy machine would miss the renewals of a shorter lease.
FLAGS = ("--cluster-enabled", "yes", "--etcd-lease", 3)
AIMING_SECONDS = 120
PLANS_PER_COMPARISON = 5


class Plan:
    """What `weir cluster` is asked for, after which the `filled` shards have equal shares."""

    def __init__(self, trial, filled, *words):
        self.filled = filled
        self._trial, self._words = trial, words
        self._run_command()
        trial.callback(self.kill_command)

    def kill_command(self):
        self._process.kill()
        self._process.wait()

    def has_command_ended(self):
        """It gives up after several failures in a row, and is then run again."""
        status = self._process.poll()
        assert status in (None, 0, 1, -signal.SIGKILL), f"`weir cluster` ended with {status}"
        if status == 1:
            self._trial.counts["commands that gave up"] += 1
            self._run_command()
        return status in (0, -signal.SIGKILL)

    def _run_command(self):
        with open(self._trial.folder / "command.log", "a") as output:
            self._process = subprocess.Popen(
                [WEIR, "cluster", *self._words, "--etcd", self._trial.etcd.url, "--cluster-name",
                 CLUSTER_NAME], stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def is_met_by(self, owners):
        return all(abs(owners.count(shard) - SLOT_COUNT / len(self.filled)) < 1
                   for shard in self.filled) and set(owners) == set(self.filled)


class MoveTrial(Trial):
    """Its faults are pairs of a phase (wiretap.py) and a blow (blows.py)."""

    def __init__(self, *arguments, program=None, **shape):
        super().__init__(*arguments, program)
        self.shards += [TriedShard(self, name, *FLAGS, **shape) for name in "abc"]
        self.workload = self.plan = None
        self._by_announced = {node.announced: node for node in self.nodes}
        self.network.wiretap = self._wiretap = Wiretap(self.etcd, self._focus_on)

    def shard_of(self, node):
        return next(shard for shard in self.shards if node in shard.nodes)

    @staticmethod
    def arriving_slots(node):
        with Client(node.address) as client:
            return int(client.info("cluster")["slots_arriving"])

    def _begin(self):
        wait_until(lambda: set(self._owners(self.nodes[0])) == {self.shards[0]},
                   "the first shard owns every slot")
        with Client(self.shards[0].leader().address) as client:
            replies = load_cargo(client, TAGS, self.rng)
            assert not [each for each in replies if isinstance(each, Error)]
            self._cargo = read_cargo(client)
        addresses = {node.announced: node.address for node in self.nodes}
        return Workload(self.seed, lambda rng: SlotRouter(addresses, rng), self.addresses, TAGS)

    def _focus_on(self, move):
        self.counts["moves begun"] += 1
        self.workload.busy_tags = [tag for tag in TAGS if move.has(key_slot(tag))]

    def _exercise(self, faults):
        for phase, blow in faults:
            wait_until(lambda: self._strike(phase, blow), f"a move is {phase}", AIMING_SECONDS)
        wait_until(self._is_plan_done, "the plan is carried out", AIMING_SECONDS)
        self._inspect(compares=False)
        self._begin_plan()  # so that even the shortest trial goes there and back
        wait_until(self._is_plan_done, "the last plan is carried out", AIMING_SECONDS)
        self._inspect(compares=True)
        self.counts["reads sent elsewhere"] = self.workload.redirected_reads

    def _strike(self, phase, blow):
        """Returns False, without a blow, if the move got away."""
        for shard in self.shards:
            shard.assert_running()
        with self._wiretap.lay(phase, self.rng.randrange(3)) as ambush:
            self._keep_moving_until(ambush)
            move = ambush.move
            self._note(f"{blow} while {phase}, from {move.giver.name} to {move.taker.name}")
            if not ambush.is_on_target:
                self._note("the move got away")
                self.counts["moves that got away"] += 1
                return False
            with BLOWS[blow](self, move):
                seconds = self.rng.uniform(0.2, 1.5)
                ambush.release_in(self.rng.choice([self.rng.uniform(0, seconds), math.inf]))
                time.sleep(seconds)
        self._note("the blow ends")
        self.fault_counts[blow] += 1
        self.counts[f"hits while {phase}"] += 1
        return True

    def _keep_moving_until(self, ambush):
        deadline = time.monotonic() + AIMING_SECONDS
        while not ambush.sprung.wait(0.1):
            assert time.monotonic() < deadline, f"no move was {ambush.phase}"
            if not self.plan:
                self._begin_plan()
            elif self._is_plan_done() and not ambush.sprung.wait(0.1):
                self._wiretap.forget_moves()
                self._inspect(compares=(self.counts["plans"] + 1) % PLANS_PER_COMPARISON == 0)
                self._begin_plan()

    def _begin_plan(self):
        if self.plan and len(self.plan.filled) == 3:
            self.plan = Plan(self, self.shards[:2], "drain", "c")
        else:
            self.plan = Plan(self, self.shards, "rebalance")
        self._note(f"the plan is for {len(self.plan.filled)} shards")

    def _is_plan_done(self):
        return self.plan.has_command_ended() and self.plan.is_met_by(
            self._owners(self.rng.choice(self.nodes)))

    def _owners(self, node):
        """By slot, the shard that this node names. Empty if it does not answer."""
        owners = []
        time.sleep(0.01)
        with contextlib.suppress(OSError, ErrorReply), Client(node.address) as client:
            for first, last, (host, port, *_), *_ in sorted(client.call("CLUSTER", "SLOTS")):
                assert first >= len(owners), f"{node.name} names two owners of slot {first}"
                shard = self.shard_of(self._by_announced[f"{host.decode()}:{port}"])
                owners += [None] * (first - len(owners)) + [shard] * (last + 1 - first)
        return owners

    def _inspect(self, compares):
        """After a plan."""
        for shard in self.shards:
            shard.wait_whole()
        self.anomalies += self._insist(self._find_disorder)
        self.anomalies += self._insist(self._find_damage)
        assert not self.anomalies, "the cluster is in no state to go on"
        for shard in self.shards if compares else ():
            self.anomalies += shard.compare_replicas(self.workload)
        self.counts["plans"] += 1
        self._note("inspected")

    @staticmethod
    def _insist(find):
        """What `find` still objects to when the nodes have had their time."""
        deadline = time.monotonic() + RECOVERY_SECONDS / 2
        while True:
            try:
                anomalies = list(find())
            except (OSError, ErrorReply) as error:
                anomalies = [Anomaly("cannot be inspected", repr(error))]
            if not anomalies or time.monotonic() > deadline:
                return anomalies
            time.sleep(0.1)

    def _find_disorder(self):
        owners = self._owners(self.nodes[0])
        if not self.plan.is_met_by(owners):
            yield Anomaly("not as planned", self.nodes[0].name)
            return
        for node in self.nodes:
            if self._owners(node) != owners:
                yield Anomaly("other owners", node.name)
            if self.arriving_slots(node):
                yield Anomaly("still staged", node.name)
            shard = self.shard_of(node)
            with Client(node.address) as client:
                yield from (Anomaly("stray key", f"{node.name} has {key}")
                            for key in client.call("KEYS", "*") + scheduled_names(client)
                            if owners[key_slot(key)] is not shard)

    def _find_damage(self):
        found = {}
        for shard in self.shards:
            with Client(shard.leader().address) as client:
                found.update(read_cargo(client))
        return check_cargo(self._cargo, found)
