"""Backups, exports, checkpoints and expiry, while a move of every slot stands still in a phase."""
import contextlib
import subprocess

import pytest

from faults.cargo import check_cargo, load_cargo, read_cargo
from faults.move_trial import FLAGS
from faults.trial import Trial
from faults.tried_shard import TriedShard
from faults.wiretap import PHASES, Wiretap
from support.resp import Error, ErrorReply
from support.server import WEIR
from support.shard import CLUSTER_NAME
from support.tools import weir
from support.wait import wait_until


class Drain(Trial):
    """The shard `a` has all slots and the cargo, and `b` has none."""

    def __init__(self, *arguments, node_count):
        super().__init__(*arguments)
        self.network.wiretap = self._wiretap = Wiretap(self.etcd, lambda move: None)
        self.shards += [TriedShard(self, name, *FLAGS, "--notify-keyspace-events", "Ex",
                                   node_count=node_count, min_in_sync=1) for name in "ab"]

    def start(self):
        self.etcd.start()
        for shard in self.shards:
            shard.start()
            wait_until(lambda: shard.connect().call("CLUSTER", "SLOTS"), "there is a map")
        with self.shards[0].connect() as client:
            assert not [each for each in load_cargo(client, "xy", self.rng)
                        if isinstance(each, Error)]
            self.cargo = read_cargo(client)
        return self

    @contextlib.contextmanager
    def stalled(self, phase):
        with self._wiretap.lay(phase, 0) as ambush:
            command = subprocess.Popen([WEIR, "cluster", "drain", "a", "--etcd", self.etcd.url,
                                        "--cluster-name", CLUSTER_NAME])
            self.callback(command.wait)
            self.callback(command.kill)
            wait_until(ambush.sprung.is_set, f"the move is {phase}")
            yield ambush.move
        assert command.wait(50) == 0


def wait_for_cargo(nodes, expected):
    """Until those nodes hold it between them, and none of it twice."""
    def has_it():
        with contextlib.suppress(ConnectionError, ErrorReply):
            parts = [read_cargo(node.connect()) for node in nodes]
            return sum(map(len, parts)) == len(expected) and not any(
                check_cargo(expected, {key: part[key] for part in parts for key in part}))

    wait_until(has_it, "the cargo is whole")


def exported_keys(folder, new_server):
    output = weir("export", folder, folder.with_suffix(".rdb"))
    server = new_server()
    weir("import", folder.with_suffix(".rdb"), "--dir", server.dir)
    return set(server.start().connect().call("KEYS", "*")), output


@pytest.mark.parametrize("phase", [
    pytest.param(each, marks=() if each == "proposing" else pytest.mark.long)
    for each in PHASES])
def test_backups_of_both_sides_restore_the_cluster(new_trial, new_server, tmp_path, phase):
    needs_followers = phase in ("adopting", "purging")
    drain = new_trial(Drain, node_count=1 + needs_followers).start()
    with drain.stalled(phase) as move:
        for name, node in (("a", move.giver), ("b", move.taker)):
            node.connect().call("BGSAVE" if needs_followers else "SAVE")
            weir("backup", "--port", node.port, "--to", tmp_path / name)
    wait_for_cargo([shard.leader() for shard in drain.shards], drain.cargo)

    keys = {key for kind, key in drain.cargo if kind == "value"}
    (given, _), (taken, output) = (exported_keys(tmp_path / name, new_server) for name in "ab")
    if PHASES.index(phase) < PHASES.index("proposing"):
        assert (given, taken) == (keys, set())
    assert given in (keys, set()) and taken in (keys, set())
    assert given or taken or "are left out" in output

    flags = ("--etcd", drain.etcd.url, "--cluster-name", "restored")
    restored = [new_server(*flags, *FLAGS, "--shard", name, "--min-insync", 1,
                           "--dir", tmp_path / name).start() for name in "ab"]
    for node in restored:
        wait_until(lambda: node.connect().call("ROLE")[0] == b"master", "it leads")
    weir("cluster", "settle", *flags)
    wait_for_cargo(restored, drain.cargo)


def test_a_key_that_expires_during_a_switch_is_announced_once(new_trial):
    drain = new_trial(Drain, node_count=1).start()
    listeners = [node.connect() for node in drain.nodes]
    for listener in listeners:
        listener.call("SUBSCRIBE", "__keyevent@0__:expired")
    # Whenever the switch comes, some of these run out during it.
    names = [b"brief:%d" % number for number in range(60)]
    drain.shards[0].connect().pipeline(
        ("SET", name, 1, "PX", 1 + 40 * number) for number, name in enumerate(names))
    with drain.stalled("proposing") as move:
        move.giver.connect().pipeline([("RANDOMKEY",), ("WAIT", 1, 300)])

    heard = []

    def has_heard_all():
        for listener in listeners:
            while not listener.is_silent():
                heard.append(listener.read()[2])
        return set(heard) == set(names)

    wait_until(has_heard_all, "each has been announced")
    assert sorted(heard) == sorted(names)
