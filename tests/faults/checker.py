"""Judges what clients saw against what the data holds in the end. It knows nothing of nodes' roles
or of faults, and every value that is written is unique.

    a ledger    is only appended to, and a read shows its last value
    a queue     gives each job to at most one caller
    a task list is worked through with retries, so each task is done just once
"""
import bisect
import collections
import enum
import itertools
from dataclasses import dataclass


class Outcome(enum.Enum):
    DONE = "done"
    REFUSED = "refused"
    UNKNOWN = "unknown"  # no reply came: it may take effect at any later time, or never


@dataclass(frozen=True)
class Operation:
    """`action` is "add", "read" or "take". `value` is None for a read or a take that got nothing.

    One client's operations that began together were sent in the order of the history.
    """
    client: str
    action: str
    key: str
    value: str
    began: float
    ended: float
    outcome: Outcome = Outcome.DONE
    from_leader: bool = False


@dataclass(frozen=True)
class Anomaly:
    kind: str
    detail: str


def select(history, action, outcome=Outcome.DONE):
    return [each for each in history if each.action == action and each.outcome is outcome]


def check_origins(history, values):
    """Each of `values` was added, by a write that was not refused, and is there only once."""
    writes = {each.value: each for each in history if each.action == "add"}
    for value, count in collections.Counter(values).items():
        if value not in writes:
            yield Anomaly("made up", value)
        elif writes[value].outcome is Outcome.REFUSED:
            yield Anomaly("refused but applied", str(writes[value]))
        elif count > 1:
            yield Anomaly("applied twice", str(writes[value]))


def missing(history, values):
    present = set(values)
    return [each for each in select(history, "add") if each.value not in present]


class Horizon:
    """The furthest place in a ledger that anyone had been told of, by a given time."""

    def __init__(self, operations, places):
        known = sorted((each for each in operations if each.value in places),
                       key=lambda each: each.ended)
        self._times = [each.ended for each in known]
        self._furthest = list(itertools.accumulate((places[each.value] for each in known), max))

    def before(self, time):
        count = bisect.bisect_left(self._times, time)
        return self._furthest[count - 1] if count else -1


def check_ledger(history, final):
    yield from check_origins(history, final)
    yield from (Anomaly("lost write", str(each)) for each in missing(history, final))
    places = {value: place for place, value in enumerate(final)}
    adds, reads = select(history, "add"), select(history, "read")
    horizon = Horizon(adds + reads, places)
    latest = {}
    for add in (each for each in adds if each.value in places):
        if places[add.value] < max(horizon.before(add.began), latest.get(add.client, -1)):
            yield Anomaly("out of order", str(add))
        latest[add.client] = places[add.value]
    for read in reads:
        if read.value is not None and read.value not in places:
            yield Anomaly("shown but lost", str(read))
        elif read.from_leader and places.get(read.value, -1) < horizon.before(read.began):
            yield Anomaly("stale read", f"{read}, after {final[horizon.before(read.began)]}")


def check_queue(history, final):
    takes = collections.defaultdict(list)
    for take in select(history, "take"):
        if take.value is not None:
            takes[take.value].append(take)
    yield from (Anomaly("handed out twice", str(each)) for each in takes.values() if len(each) > 1)
    yield from (Anomaly("taken but still queued", str(takes[job])) for job in final if job in takes)
    yield from check_origins(history, final + sorted(takes.keys() - set(final)))
    # A take that had no reply accounts for one job.
    gone = missing(history, [*final, *takes])
    unanswered = len(select(history, "take", Outcome.UNKNOWN))
    if len(gone) > unanswered:
        yield Anomaly("lost write", f"{len(gone)} jobs are gone, with {unanswered} takes "
                                    f"unanswered: {[each.value for each in gone[:20]]}")


def check_tasks(history, done):
    yield from check_origins(history, done)
    yield from (Anomaly("lost write", str(each)) for each in missing(history, done))


def check_replicas(snapshots):
    """By node, a dict of everything that it holds at one log position."""
    (first, expected), *others = snapshots.items()
    for node, found in others:
        for key in sorted(expected.keys() | found.keys()):
            if expected.get(key) != found.get(key):
                yield Anomaly("diverged", f"{key}: {first} and {node} have "
                                          f"{difference(expected.get(key), found.get(key))}")


def difference(one, other):
    """The first parts in which two unequal values differ."""
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        for pair in zip(one, other):
            if pair[0] != pair[1]:
                return difference(*pair)
        return f"{len(one)} and {len(other)} items"
    return f"{one!r:.300} and {other!r:.300}"
