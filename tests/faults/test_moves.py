"""Slots move without loss or repetition whatever fails, and the trial would notice otherwise."""
import itertools

import pytest

from faults.blows import BLOWS, SIDES
from faults.move_trial import MoveTrial
from faults.weakening import build_weakened
from faults.wiretap import PHASES

PAIRS = {"node_count": 2, "min_in_sync": 1}
CLUSTERS = {"three-a": {}, "three-b": {}, "three-c": {}, "pairs-a": PAIRS, "pairs-b": PAIRS,
            "three-everysec": {"appendfsync": "everysec"}}
IN_EVERY_PHASE = [
    *(f"{name} of {side}" for name in ("kill_leader", "pause_leader", "hand_over")
      for side in SIDES),
    "cut_link", "split_leaders", "kill_both_leaders", "restart_follower_of_taker"]
# A blow may meet the recovery from the one before, so none may cost a node its data.
BY_CHANCE = [name for name in sorted(BLOWS) if name.split()[0] in (
    "delay", "kill_all", "kill_follower", "kill_two", "terminate", "hang_disk", "isolate_leader",
    "split_leader_from_followers", "split_leader_from_etcd", "revoke_lease", "swap_unheard")]

# What is replaced in cluster.c and by what, the blow that exposes it, and what the checker says.
WEAKENINGS = {
    "giver-that-does-not-hold": ("giver_holds_slots(&cluster->giver) && slot_set_has(",
                                 "false && slot_set_has(", "delay", "lost write"),
    "taker-that-discards-unfenced": ("if (shard->revision != taker->promised_revision)",
                                     "if (true)", "cut_link", "lost in a move"),
}


def assert_survives(trial, faults):
    if trial.run(faults):
        pytest.fail(trial.report(), pytrace=False)
    assert trial.counts["takes done"]


def test_a_few_blows(new_trial):
    trial = new_trial(MoveTrial, **PAIRS)
    assert_survives(trial, [
        ("copying", "kill_leader of giver"), ("proposing", "cut_link"),
        ("decided", "kill_leader of taker"),
        (trial.rng.choice(PHASES), trial.rng.choice(IN_EVERY_PHASE))])


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", CLUSTERS)
def test_many_blows(new_trial, shape):
    """Between them, the clusters get each of IN_EVERY_PHASE in each phase."""
    trial = new_trial(MoveTrial, **CLUSTERS[shape])
    pairs = list(itertools.product(PHASES, IN_EVERY_PHASE))
    faults = pairs[list(CLUSTERS).index(shape)::len(CLUSTERS)]
    faults += [(phase, trial.rng.choice(BY_CHANCE)) for phase in trial.rng.sample(PHASES, 3)]
    faults += [("copying", "kill_command"), ("copying", "restart_follower_of_taker")]
    assert_survives(trial, trial.rng.sample(faults, len(faults)))
    for event in ("reads from followers", "reads sent elsewhere", "restarts with staged keys"):
        assert trial.counts[event], f"the trial saw no {event}"


@pytest.mark.weakened
@pytest.mark.parametrize("weakening", WEAKENINGS)
def test_the_checker_objects_to_a(new_trial, tmp_path, weakening):
    old, new, blow, objection = WEAKENINGS[weakening]
    program = build_weakened(tmp_path, "broker/cluster/cluster.c", old, new)
    trial = new_trial(MoveTrial, program=program, **PAIRS)
    anomalies = trial.run([("proposing", blow)] * 3)
    print(trial.report())
    assert objection in {each.kind for each in anomalies}
