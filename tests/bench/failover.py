"""How long writes stop when a shard loses a node, and how a leader bears a follower's copy."""
import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.etcd import Etcd  # noqa: E402
from support.resp import Client, ErrorReply, encode  # noqa: E402
from support.server import Server  # noqa: E402
from support.shard import Shard  # noqa: E402
from support.wait import wait_until  # noqa: E402

RETRY_SECONDS = 0.01
LEASE_SECONDS = 2
PING_GOAL_MS = 10


def kill_leader(shard):
    shard.leader().kill()


def hand_over(shard):
    leader = shard.leader()
    leader.connect().call("FAILOVER")
    shard.leader(other_than=leader)


def stop_leader(shard):
    shard.leader().stop()


def kill_follower(shard):
    random.choice(shard.followers()).kill()


# By name: what it shows, what is done, whether etcd has its default timing, and the goal in ms.
FAULTS = {
    "kill": ("kill -9 on the leader, etcd's defaults", kill_leader, True, 3000),
    "kill-quick": ("kill -9 on the leader, a lease of 1 s", kill_leader, False, 2000),
    "failover": ("FAILOVER", hand_over, True, 200),
    "sigterm": ("SIGTERM on the leader", stop_leader, True, 200),
    "follower": ("kill -9 on a follower", kill_follower, True, None),
}


@contextlib.contextmanager
def running_shard(options, count, default_timing=True):
    with tempfile.TemporaryDirectory(dir=options.dir, prefix="weir-bench.") as scratch:
        folders = (Path(scratch) / f"node-{number}" for number in itertools.count(1))
        with Etcd(Path(scratch) / "etcd", default_timing=default_timing) as etcd:
            shard = Shard(etcd.start(), lambda *flags: Server(next(folders), *flags))
            with contextlib.closing(shard):
                yield shard.form(count)


def ask_for_leader(sentinels):
    """As Sentinel clients do, it believes the first that answers."""
    for address in sentinels:
        with contextlib.suppress(OSError, ErrorReply), Client(address) as sentinel:
            answer = sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
            if isinstance(answer, list):
                return answer[0].decode(), int(answer[1])
    raise ConnectionError("no node knows of a leader")


def write(sentinels, key, acknowledged, stop):
    """Pushes one number after another, and notes when each was acknowledged."""
    numbers = itertools.count()
    while not stop.is_set():
        try:
            with Client(ask_for_leader(sentinels)) as client:
                while not stop.is_set():
                    client.call("RPUSH", key, number := next(numbers))
                    acknowledged.append((number, time.monotonic()))
        except (OSError, ErrorReply):
            time.sleep(RETRY_SECONDS)


def longest_gap_ms(shard, fault, key):
    acknowledged, stop = [], Event()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write, shard.sentinels, key, acknowledged, stop)
        try:
            # How much of the lease is left decides the gap, so the fault comes at any time.
            time.sleep(0.3 + random.uniform(0, LEASE_SECONDS / 2))
            assert acknowledged, "no write was acknowledged before the fault"
            fault(shard)
            before = len(acknowledged)
            wait_until(lambda: len(acknowledged) > before + 500, "writes go on")
        finally:
            stop.set()
        writing.result()
    numbers, times = zip(*acknowledged)
    lost = set(numbers) - set(map(int, shard.connect().call("LRANGE", key, 0, -1)))
    assert not lost, f"{len(lost)} acknowledged writes are lost"
    return 1000 * max(later - earlier for earlier, later in zip(times, times[1:]))


def print_row(work, figures_ms, goal_ms):
    worst = max(figures_ms)
    goal = f"{goal_ms:,} | {'yes' if worst <= goal_ms else '**no**'}" if goal_ms else "- | -"
    print(f"| {work} | {min(figures_ms):,.1f} | {statistics.median(figures_ms):,.1f} "
          f"| {worst:,.1f} | {goal} |", flush=True)


def measure_fault(options, work, fault, default_timing, goal_ms):
    gaps_ms = []
    with running_shard(options, 3, default_timing) as shard:
        for trial in range(options.trials):
            for node in shard.nodes:
                if not node.process:
                    node.start()
            shard.wait_in_sync(3)
            gaps_ms.append(longest_gap_ms(shard, fault, f"trial-{trial}"))
    print_row(f"Gap in writes: {work}", gaps_ms, goal_ms)


def push_batches(address, size, pause_seconds):
    """Adds `size` incompressible KiB to a stream and to a list, again and again."""
    values = [os.urandom(1024) for _ in range(size)]
    batch = b"".join(encode("XADD", "stream", "*", "data", value) for value in values)
    batch += encode("RPUSH", "list", *values)
    with Client(address) as client:
        while True:
            client.send_raw(batch)
            replies = [client.read() for _ in range(size + 1)]
            assert all(isinstance(reply, (bytes, int)) for reply in replies), replies
            yield
            time.sleep(pause_seconds)


def write_steadily(address):
    for _ in push_batches(address, 10, 0.002):
        pass


def ping_ms(client, is_done):
    """The time of each PING until `is_done()`, which is asked ten times a second."""
    times_ms = []
    while not is_done():
        for _ in range(100):
            began = time.perf_counter()
            client.call("PING")
            times_ms.append(1000 * (time.perf_counter() - began))
            time.sleep(0.001)
    return times_ms


def measure_copy(options):
    with running_shard(options, 2) as shard:
        leader = shard.leader()
        for _ in itertools.islice(push_batches(leader.address, 512, 0),
                                  int(options.backlog_gib * 1024)):
            pass
        client = leader.connect()
        client.call("SAVE")
        # In a process of its own, so that a PING never waits for the interpreter.
        writer = multiprocessing.Process(target=write_steadily, args=[leader.address])
        writer.start()
        try:
            began = time.monotonic()
            before_ms = ping_ms(client, lambda: time.monotonic() > began + 5)
            shard.new_node().launch()
            began = time.monotonic()

            def has_joined():
                assert time.monotonic() < began + 300 * max(options.backlog_gib, 1), "no progress"
                return client.info("replication")["in_sync_nodes"] == "3"

            during_ms = ping_ms(client, has_joined)
            seconds = time.monotonic() - began
            assert writer.is_alive(), "a write failed"
        finally:
            writer.kill()
            writer.join()
    print_row("PING on the leader, for 5 s under writes", before_ms, None)
    print_row(f"The same while a new node copies {options.backlog_gib:g} GiB, "
              f"for {seconds:.1f} s", during_ms, PING_GOAL_MS)


def main():
    rows = [*FAULTS, "copy"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5, help="of each fault")
    parser.add_argument("--backlog-gib", type=float, default=2,
                        help="for `copy`, which needs five times that on disk")
    parser.add_argument("--dir", default="/var/tmp", help="for scratch data, on a real disk")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    options = parser.parse_args()
    if unknown := set(options.rows) - set(rows):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(rows)}")
    if options.trials < 1:
        parser.error("--trials must be at least 1")

    print(f"Times in ms, with {options.trials} trials of each fault. One client pushes without "
          "pause,\nand after an error waits 10 ms and asks SENTINEL for the leader.\n\n"
          "| Measure | Least | Median | Worst | Goal | Met |\n"
          "| --- | ---: | ---: | ---: | ---: | --- |", flush=True)
    for name in options.rows or rows:
        if name in FAULTS:
            measure_fault(options, *FAULTS[name])
        else:
            measure_copy(options)


if __name__ == "__main__":
    main()
