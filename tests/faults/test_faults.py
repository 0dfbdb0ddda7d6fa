"""Nothing that a shard promises is broken by any fault, and the trial would notice if it were."""
import subprocess

import pytest

from faults.catalogue import FAULTS
from support.server import ROOT, WEIR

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
    assert_survives(trial, names + trial.pick(1, sorted(FAULTS)))
    assert trial.counts["copies"] and trial.counts["terms"] and trial.counts["takes done"]


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", SHARDS)
def test_many_faults(new_trial, shape):
    trial = new_trial(**SHARDS[shape])
    names = sorted(FAULTS) + trial.pick(FAULTS_PER_SHARD - len(FAULTS), sorted(FAULTS))
    assert_survives(trial, trial.pick(len(names), names), overlap=0.4)
    for event in ("copies", "cuts", "rebuilds", "unsynced changes dropped", "takes done",
                  "reads from followers"):
        assert trial.counts[event], f"the trial saw no {event}"


def build_weakened(folder, old, new):
    """Links weir as its build does, but with a changed copy of quorum.c ahead of the real one."""
    source = ROOT / "broker/replication/quorum.c"
    assert source.read_text().count(old) == 1, f"quorum.c no longer has {old}"
    (folder / "quorum.c").write_text(source.read_text().replace(old, new))
    commands = subprocess.check_output(["ninja", "-t", "commands", "weir"], cwd=WEIR.parent,
                                       text=True).splitlines()
    [compiler] = [each.partition(" -MD ")[0] for each in commands if each.endswith("/quorum.c")]
    for command in (f"{compiler} -w -c {folder}/quorum.c -o {folder}/quorum.o",
                    commands[-1].replace(" -o weir ", f" -o {folder}/weir {folder}/quorum.o ")):
        subprocess.run(command, shell=True, cwd=WEIR.parent, check=True)
    return folder / "weir"


@pytest.mark.weakened
@pytest.mark.parametrize("weakening", WEAKENINGS)
def test_the_checker_objects_to_a_weakened(new_trial, tmp_path, weakening):
    old, new, fault, objection = WEAKENINGS[weakening]
    trial = new_trial(program=build_weakened(tmp_path, old, new))
    anomalies = trial.run([fault] * 2)
    print(trial.report())
    assert objection in {each.kind for each in anomalies}
