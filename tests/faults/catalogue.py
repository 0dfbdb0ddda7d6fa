"""The faults. Each is given a TriedShard and the node that last led, and lasts while entered."""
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


def restart(shard, nodes):
    """Either at once, or when the fault ends."""
    is_instant = shard.rng.random() < 0.5
    if not is_instant:
        yield
    for node in nodes:
        node.start()
    if is_instant:
        yield


def cut_power(shard, nodes):
    for node in nodes:
        node.hang_disk(True)
    time.sleep(shard.rng.uniform(0.05, 0.3))
    kill(nodes)
    for node in nodes:
        kept_share = shard.rng.choice([0, shard.rng.random()])
        shard.counts["unsynced changes dropped"] += node.lose_unsynced(
            lambda count: int(count * kept_share))
    yield from restart(shard, nodes)


def partition(shard, senders, receivers, is_mutual=False):
    """When it ends, what was held either arrives late or is lost."""
    with (shard.network.split if is_mutual else shard.network.slowed)(senders, receivers):
        yield
        if shard.rng.random() < 0.5:
            shard.network.reset(senders, receivers)


@fault(stops_nodes=True)
def kill_leader(shard, leader):
    kill([leader])
    yield from restart(shard, [leader])


@fault(stops_nodes=True)
def kill_follower(shard, leader):
    nodes = shard.pick(1, shard.others(leader))
    kill(nodes)
    yield from restart(shard, nodes)


@fault(stops_nodes=True)
def kill_two(shard, leader):
    nodes = shard.pick(2)
    kill(nodes)
    yield from restart(shard, nodes)


@fault(stops_nodes=True)
def kill_all(shard, leader):
    kill(shard.nodes)
    yield from restart(shard, shard.pick(len(shard.nodes)))


@fault(stops_nodes=True)
def outrun_follower(shard, leader):
    """While it is down, the leader drops the log that it would need. A checkpoint does that when
    the node is idle."""
    [node] = shard.pick(1, shard.others(leader))
    kill([node])
    time.sleep(0.3)
    tell(leader, "SET", "ballast", shard.rng.randbytes(MIB))
    tell(leader, "CLIENT", "PAUSE", 1000, "WRITE")
    time.sleep(0.3)
    tell(leader, "SAVE")
    yield
    node.start()


@fault(stops_nodes=True)
def terminate(shard, leader):
    [node] = shard.pick(1, [leader, *shard.nodes])
    node.stop()
    yield from restart(shard, [node])


@fault(stops_nodes=True, deposes=True)
def pause_leader(shard, leader):
    with leader.paused():
        yield


@fault(stops_nodes=True)
def pause_follower(shard, leader):
    with shard.pick(1, shard.others(leader))[0].paused():
        yield


@fault(stops_nodes=True)
def hang_disk(shard, leader):
    [node] = shard.pick(1)
    node.hang_disk(True)
    yield
    node.hang_disk(False)


@fault(stops_nodes=True)
def cut_power_of_some(shard, leader):
    yield from cut_power(shard, shard.pick(min(2, shard.bearable_power_cuts), [leader] + shard.pick(
        1, shard.others(leader))))


@fault(stops_nodes=True)
def cut_power_of_most(shard, leader):
    """Of all, if they sync before they acknowledge."""
    yield from cut_power(shard, shard.pick(shard.bearable_power_cuts))


@fault(stops_nodes=True)
def wipe_disks(shard, leader):
    nodes = shard.pick(shard.bearable_wipes, [leader] + shard.pick(shard.bearable_wipes,
                                                                   shard.others(leader)))
    kill(nodes)
    for node in nodes:
        node.wipe()
    yield from restart(shard, nodes)


@fault()
def hand_over(shard, leader):
    tell(leader, "FAILOVER")
    yield


@fault(deposes=True)
def isolate_leader(shard, leader):
    yield from partition(shard, [leader], [shard.etcd, *shard.others(leader)], is_mutual=True)


@fault(deposes=True)
def isolate_idle_leader(shard, leader):
    """With no write awaiting a commit, only the read lease holds its reads back."""
    tell(leader, "CLIENT", "PAUSE", 10_000, "WRITE")
    time.sleep(0.3)
    yield from partition(shard, [leader], [shard.etcd, *shard.others(leader)], is_mutual=True)
    tell(leader, "CLIENT", "UNPAUSE")


@fault(deposes=True)
def split_leader_from_followers(shard, leader):
    yield from partition(shard, [leader], shard.others(leader), is_mutual=True)


@fault()
def split_nodes(shard, leader):
    some = shard.pick(shard.rng.randint(1, len(shard.nodes) // 2), shard.others(leader))
    yield from partition(shard, some, shard.others(*some), is_mutual=True)


@fault()
def one_way_from_leader(shard, leader):
    yield from partition(shard, [leader], shard.pick(shard.rng.randint(1, 2), shard.others(leader)))


@fault()
def one_way_to_leader(shard, leader):
    yield from partition(shard, shard.pick(shard.rng.randint(1, 2), shard.others(leader)), [leader])


@fault()
def delay_acknowledgements(shard, leader):
    with shard.network.slowed(shard.pick(shard.rng.randint(1, 2), shard.others(leader)), [leader],
                              shard.rng.uniform(0.1, 1.2)):
        yield


@fault(deposes=True)
def split_leader_from_etcd(shard, leader):
    yield from partition(shard, [leader], [shard.etcd], is_mutual=True)


@fault()
def one_way_with_etcd(shard, leader):
    yield from partition(shard, *shard.pick(2, [shard.pick(1), [shard.etcd]]))


@fault()
def delay_etcd_answers(shard, leader):
    with shard.network.slowed([shard.etcd], shard.pick(shard.rng.randint(1, 3)),
                              shard.rng.uniform(0.1, 1)):
        yield


@fault()
def swap_unheard(shard, leader):
    """The leader changes the shard's state in etcd, and is not told that it did."""
    with shard.network.slowed([shard.etcd], [leader]):
        before = shard.etcd_entry("state")
        if shard.rng.random() < 0.5:
            tell(leader, "FAILOVER")
        else:
            shard.network.reset([leader], shard.pick(1, shard.others(leader)))
        time.sleep(0.3)
        shard.counts["swaps that went unheard"] += before != shard.etcd_entry("state")
        yield
        shard.network.reset([shard.etcd], [leader])


@fault()
def revoke_lease(shard, leader):
    if entry := shard.etcd_entry("leader"):
        with contextlib.suppress(OSError):  # it has just ended by itself
            shard.etcd.call("lease/revoke", ID=entry["lease"])
    yield


@fault()
def kill_etcd(shard, leader):
    shard.etcd.stop()
    yield
    shard.etcd.start()
