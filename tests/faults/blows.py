"""What is done to a move once it is stalled. Each is given the trial and the move, and lasts while
it is entered. Any fault of the catalogue can be aimed at either side: "kill_leader of giver"."""
import contextlib
import functools

from faults.catalogue import FAULTS, kill, partition, restart, tell

BLOWS = {}
SIDES = ("giver", "taker")


def blow(function):
    BLOWS[function.__name__] = contextlib.contextmanager(function)


@contextlib.contextmanager
def aim(fault, side, trial, move):
    leader = getattr(move, side)
    shard = trial.shard_of(leader)
    with fault.enter(shard, leader):
        if fault.deposes:
            shard.await_successor(leader, trial.workload)
        yield


BLOWS.update({f"{name} of {side}": functools.partial(aim, fault, side)
              for name, fault in FAULTS.items() for side in SIDES})


@blow
def delay(trial, move):
    """Only the stall itself."""
    yield


@blow
def cut_link(trial, move):
    trial.network.reset([move.giver], [move.taker])
    yield


@blow
def split_leaders(trial, move):
    yield from partition(trial, [move.giver], [move.taker], is_mutual=True)


@blow
def kill_both_leaders(trial, move):
    kill([move.giver, move.taker])
    yield from restart(trial, [move.giver, move.taker])


@blow
def kill_command(trial, move):
    trial.plan.kill_command()
    yield


@blow
def restart_follower_of_taker(trial, move):
    """It finds the staged keys in its log, or in a checkpoint."""
    shard = trial.shard_of(move.taker)
    [node] = shard.pick(1, shard.others(move.taker))
    if trial.rng.random() < 0.5:
        tell(node, "SAVE")
    kill([node])
    node.start()
    if move.phase == "copying":  # a later stall may hold back the log that it needs
        shard.wait_whole()
        trial.counts["restarts with staged keys"] += trial.arriving_slots(node) > 0
    yield
