"""A node or an etcd that has forgotten what it knew, and a disk that cannot remember more."""
import contextlib
import shutil

import pytest

from support.resp import Error
from support.wait import wait_until


@pytest.fixture
def tried_shard(new_trial):
    trial = new_trial()
    trial.etcd.start()
    trial.shard.start()
    return trial.shard


def ask_leader(nodes, *words):
    def answer():
        with contextlib.suppress(ConnectionError), nodes.connect() as client:
            replies = client.pipeline([words])
            return not isinstance(replies[0], Error) and replies

    return wait_until(answer, f"a leader answers {words}")[0]


def wait_for_trouble(nodes, node, text):
    def has_trouble():
        info = nodes.info(node)
        assert info.get("role") != "master"
        return text in info.get("trouble", "")

    wait_until(has_trouble, f"{node.folder.name} says '{text}'")


def test_a_member_whose_folder_has_gone_back_does_not_lead(shard, etcd, tmp_path):
    nodes = shard(2)
    stale, whole = nodes.followers()[0], nodes.leader()
    ask_leader(nodes, "SET", "key", "old")
    with stale.paused():
        shutil.copytree(stale.dir, tmp_path / "snapshot")
    ask_leader(nodes, "SET", "key", "acknowledged")
    whole.kill()
    stale.kill()
    shutil.rmtree(stale.dir)
    shutil.move(tmp_path / "snapshot", stale.dir)

    wait_for_trouble(nodes, stale.start(), "it has restarted")
    whole.start()
    assert nodes.wait_in_sync(2) is whole
    assert ask_leader(nodes, "GET", "key") == b"acknowledged"


@pytest.mark.long
def test_a_stale_member_cannot_outrun_the_others_on_a_restored_etcd(shard, etcd, tmp_path):
    nodes = shard(3)
    member, stale = etcd.members[0], nodes.followers()[0]
    etcd.stop()
    shutil.copytree(member.dir, tmp_path / "backup")
    stale.kill()
    etcd.start()
    nodes.wait_in_sync(2)
    ask_leader(nodes, "SET", "key", "acknowledged")
    etcd.stop()
    others = [node for node in nodes.nodes if node is not stale]
    for node in others:
        node.kill()
    shutil.rmtree(member.dir)
    shutil.move(tmp_path / "backup", member.dir)
    etcd.start()

    wait_for_trouble(nodes, stale.start(), "it has restarted")
    wait_for_trouble(nodes, stale.restart(), "it has restarted")
    others[0].start()
    wait_for_trouble(nodes, stale, "etcd has gone back")


def test_a_founder_that_loses_power_before_its_first_sync_leads_again(new_trial):
    trial = new_trial(node_count=1, min_in_sync=1)
    [founder] = trial.nodes
    founder.start().hang_disk(True)
    trial.etcd.start()
    wait_until(lambda: "This node leads" in founder.stdout, "it has founded the shard")
    founder.kill()
    written = (founder.dir / "node").read_bytes()
    founder.lose_unsynced()
    (founder.dir / "node").write_bytes(written)
    founder.start()
    assert ask_leader(trial.shard, "SET", "key", 1) == "OK"


@pytest.mark.long
def test_a_leader_whose_disk_hangs_as_the_set_changes_gives_up_the_lead(tried_shard):
    old, (restarted, _) = tried_shard.leader(), tried_shard.followers()
    ask_leader(tried_shard, "SET", "key", "kept")
    old.hang_disk(True)
    restarted.crash_and_restart()
    wait_until(lambda: tried_shard.info(old).get("role") == "slave", "it has stepped down")
    assert ask_leader(tried_shard, "GETSET", "key", "new") == b"kept"
