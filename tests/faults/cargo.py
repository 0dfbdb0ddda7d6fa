"""Data that is written once, and must be the same wherever it has been moved."""
from faults.checker import Anomaly, difference
from faults.replicas import snapshot
from faults.workload import HOUR_MS
from support.dataset import FAR_MS

SMALL_KEYS = 1500


def load_cargo(client, tags, rng):
    """Enough for a backlog on disk, and for a giver to need receipts before it can end a copy."""
    commands = [("SET", f"cargo:{number}", number) for number in range(SMALL_KEYS)]
    for tag in tags:
        stream, jobs = f"cargo:stream{{{tag}}}", f"cargo:jobs{{{tag}}}"
        commands += [("XADD", stream, "*", "v", rng.randbytes(16_000)) for _ in range(24)]
        commands += [
            ("XGROUP", "CREATE", stream, "g", 0), ("PEXPIREAT", stream, FAR_MS),
            ("XREADGROUP", "GROUP", "g", "c", "COUNT", 2, "STREAMS", stream, ">"),
            ("RPUSH", jobs, *(rng.randbytes(2000) for _ in range(20))),
            ("WEIR.LEASE", jobs, HOUR_MS), ("WEIR.DELAY", "IN", HOUR_MS, "RPUSH", jobs, "late")]
    return client.pipeline(commands)


def read_cargo(client):
    return snapshot(client, "cargo:*")


def check_cargo(expected, found):
    for key in sorted(expected.keys() | found.keys()):
        if key not in found:
            yield Anomaly("lost in a move", str(key))
        elif expected.get(key) != found[key]:
            yield Anomaly("changed in a move",
                          f"{key}: {difference(expected.get(key), found[key])}")
