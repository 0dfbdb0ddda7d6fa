"""Nothing that a shard promises is broken by any fault, and the trial would notice if it were."""
import pytest

from faults.catalogue import FAULTS
from faults.weakening import build_weakened

SHARDS = {
    "three-a": {}, "three-b": {}, "three-c": {},
    "three-everysec": {"appendfsync": "everysec"},
    "five": {"node_count": 5},
    "five-of-which-three": {"node_count": 5, "min_in_sync": 3},
}
FAULTS_PER_SHARD = 40

# What is replaced in quorum.c and by what, the fault that exposes it, and what the checker says.
WEAKENINGS = {
    "commit-rule": ("MIN_OF(commit, log_committed(log))", "log_committed(log)",
                    "isolate_leader", "lost write"),
    "read-lease": (".fresh_until_us = fresh_until_us(quorum, now_us)",
                   ".fresh_until_us = fresh_until_us(quorum, now_us) ?: "
                   "quorum->handover.phase ? 0 : now_us + READ_LEASE_US",
                   "isolate_idle_leader", "stale read"),
}


def assert_survives(trial, names, **options):
    if trial.run(names, **options):
        pytest.fail(trial.report(), pytrace=False)


def test_a_few_faults(new_trial):
    trial = new_trial()
    names = ["isolate_leader", "cut_power_of_most", "wipe_disks", "swap_unheard", "outrun_follower"]
    assert_survives(trial, names + [trial.rng.choice(sorted(FAULTS))])
    assert trial.counts["copies"] and trial.counts["terms"] and trial.counts["takes done"]


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", SHARDS)
def test_many_faults(new_trial, shape):
    trial = new_trial(**SHARDS[shape])
    names = sorted(FAULTS) + trial.rng.sample(sorted(FAULTS), FAULTS_PER_SHARD - len(FAULTS))
    assert_survives(trial, trial.rng.sample(names, len(names)), overlap=0.4)
    for event in ("copies", "cuts", "rebuilds", "unsynced changes dropped", "takes done",
                  "reads from followers"):
        assert trial.counts[event], f"the trial saw no {event}"


@pytest.mark.weakened
@pytest.mark.parametrize("weakening", WEAKENINGS)
def test_the_checker_objects_to_a_weakened(new_trial, tmp_path, weakening):
    old, new, fault, objection = WEAKENINGS[weakening]
    trial = new_trial(program=build_weakened(tmp_path, "broker/replication/quorum.c", old, new))
    anomalies = trial.run([fault] * 2)
    print(trial.report())
    assert objection in {each.kind for each in anomalies}
