"""The faults. Each is given the trial and the node that last led, and lasts while it is entered."""
import contextlib
import time
from dataclasses import dataclass

from support.resp import Client
from support.server import MIB

FAULTS = {}


@dataclass(frozen=True)
class Fault:
    name: str
    enter: object
    stops_nodes: bool  # two of these never overlap
    deposes: bool  # it lasts until another node leads, if one can


def fault(stops_nodes=False, deposes=False):
    def register(function):
        FAULTS[function.__name__] = Fault(function.__name__, contextlib.contextmanager(function),
                                          stops_nodes, deposes)
    return register


def tell(node, *words):
    """The node may be in no state to obey."""
    with contextlib.suppress(OSError), Client(node.address) as client:
        client.socket.settimeout(0.5)
        client.send(*words)
        client.read()


def kill(nodes):
    for node in nodes:
        node.process.kill()
    for node in nodes:
        node.kill()


def restart(trial, nodes):
    """Either at once, or when the fault ends."""
    is_instant = trial.rng.random() < 0.5
    if not is_instant:
        yield
    for node in nodes:
        node.start()
    if is_instant:
        yield


def cut_power(trial, nodes):
    for node in nodes:
        node.hang_disk(True)
    time.sleep(trial.rng.uniform(0.05, 0.3))
    kill(nodes)
    for node in nodes:
        kept_share = trial.rng.choice([0, trial.rng.random()])
        trial.counts["unsynced changes dropped"] += node.lose_unsynced(
            lambda count: int(count * kept_share))
    yield from restart(trial, nodes)


def partition(trial, senders, receivers, is_mutual=False):
    """When it ends, what was held either arrives late or is lost."""
    with (trial.network.split if is_mutual else trial.network.slowed)(senders, receivers):
        yield
        if trial.rng.random() < 0.5:
            trial.network.reset(senders, receivers)


@fault(stops_nodes=True)
def kill_leader(trial, leader):
    kill([leader])
    yield from restart(trial, [leader])


@fault(stops_nodes=True)
def kill_follower(trial, leader):
    nodes = trial.pick(1, trial.others(leader))
    kill(nodes)
    yield from restart(trial, nodes)


@fault(stops_nodes=True)
def kill_two(trial, leader):
    nodes = trial.pick(2)
    kill(nodes)
    yield from restart(trial, nodes)


@fault(stops_nodes=True)
def kill_all(trial, leader):
    kill(trial.nodes)
    yield from restart(trial, trial.pick(len(trial.nodes)))


@fault(stops_nodes=True)
def outrun_follower(trial, leader):
    """While it is down, the leader drops the log that it would need. A checkpoint does that when
    the node is idle."""
    [node] = trial.pick(1, trial.others(leader))
    kill([node])
    time.sleep(0.3)
    tell(leader, "SET", "ballast", trial.rng.randbytes(MIB))
    tell(leader, "CLIENT", "PAUSE", 1000, "WRITE")
    time.sleep(0.3)
    tell(leader, "SAVE")
    yield
    node.start()


@fault(stops_nodes=True)
def terminate(trial, leader):
    [node] = trial.pick(1, [leader, *trial.nodes])
    node.stop()
    yield from restart(trial, [node])


@fault(stops_nodes=True, deposes=True)
def pause_leader(trial, leader):
    with leader.paused():
        yield


@fault(stops_nodes=True)
def pause_follower(trial, leader):
    with trial.pick(1, trial.others(leader))[0].paused():
        yield


@fault(stops_nodes=True)
def hang_disk(trial, leader):
    [node] = trial.pick(1)
    node.hang_disk(True)
    yield
    node.hang_disk(False)


@fault(stops_nodes=True)
def cut_power_of_some(trial, leader):
    yield from cut_power(trial, trial.pick(min(2, trial.bearable_power_cuts), [leader] + trial.pick(
        1, trial.others(leader))))


@fault(stops_nodes=True)
def cut_power_of_most(trial, leader):
    """Of all, if they sync before they acknowledge."""
    yield from cut_power(trial, trial.pick(trial.bearable_power_cuts))


@fault(stops_nodes=True)
def wipe_disks(trial, leader):
    nodes = trial.pick(trial.bearable_wipes, [leader] + trial.pick(trial.bearable_wipes,
                                                                   trial.others(leader)))
    kill(nodes)
    for node in nodes:
        node.wipe()
    yield from restart(trial, nodes)


@fault()
def hand_over(trial, leader):
    tell(leader, "FAILOVER")
    yield


@fault(deposes=True)
def isolate_leader(trial, leader):
    yield from partition(trial, [leader], [trial.etcd, *trial.others(leader)], is_mutual=True)


@fault(deposes=True)
def isolate_idle_leader(trial, leader):
    """With no write awaiting a commit, only the read lease holds its reads back."""
    tell(leader, "CLIENT", "PAUSE", 10_000, "WRITE")
    time.sleep(0.3)
    yield from partition(trial, [leader], [trial.etcd, *trial.others(leader)], is_mutual=True)
    tell(leader, "CLIENT", "UNPAUSE")


@fault(deposes=True)
def split_leader_from_followers(trial, leader):
    yield from partition(trial, [leader], trial.others(leader), is_mutual=True)


@fault()
def split_nodes(trial, leader):
    some = trial.pick(trial.rng.randint(1, len(trial.nodes) // 2), trial.others(leader))
    yield from partition(trial, some, trial.others(*some), is_mutual=True)


@fault()
def one_way_from_leader(trial, leader):
    yield from partition(trial, [leader], trial.pick(trial.rng.randint(1, 2), trial.others(leader)))


@fault()
def one_way_to_leader(trial, leader):
    yield from partition(trial, trial.pick(trial.rng.randint(1, 2), trial.others(leader)), [leader])


@fault()
def delay_acknowledgements(trial, leader):
    with trial.network.slowed(trial.pick(trial.rng.randint(1, 2), trial.others(leader)), [leader],
                              trial.rng.uniform(0.1, 1.2)):
        yield


@fault(deposes=True)
def split_leader_from_etcd(trial, leader):
    yield from partition(trial, [leader], [trial.etcd], is_mutual=True)


@fault()
def one_way_with_etcd(trial, leader):
    yield from partition(trial, *trial.pick(2, [trial.pick(1), [trial.etcd]]))


@fault()
def delay_etcd_answers(trial, leader):
    with trial.network.slowed([trial.etcd], trial.pick(trial.rng.randint(1, 3)),
                              trial.rng.uniform(0.1, 1)):
        yield


@fault()
def swap_unheard(trial, leader):
    """The leader changes the shard's state in etcd, and is not told that it did."""
    with trial.network.slowed([trial.etcd], [leader]):
        before = trial.etcd_entry("state")
        if trial.rng.random() < 0.5:
            tell(leader, "FAILOVER")
        else:
            trial.network.reset([leader], trial.pick(1, trial.others(leader)))
        time.sleep(0.3)
        trial.counts["swaps that went unheard"] += before != trial.etcd_entry("state")
        yield
        trial.network.reset([trial.etcd], [leader])


@fault()
def revoke_lease(trial, leader):
    if entry := trial.etcd_entry("leader"):
        with contextlib.suppress(OSError):  # it has just ended by itself
            trial.etcd.call("lease/revoke", ID=entry["lease"])
    yield


@fault()
def kill_etcd(trial, leader):
    trial.etcd.stop()
    yield
    trial.etcd.start()
