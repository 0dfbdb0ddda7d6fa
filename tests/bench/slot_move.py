"""How long writes stop when their slots move to another shard, and how the leaders bear it."""
import argparse
import contextlib
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.cluster import Cluster, key_slot  # noqa: E402
from support.etcd import Etcd  # noqa: E402
from support.resp import Client, Error, encode  # noqa: E402
from support.server import MIB, WEIR, Server  # noqa: E402
from support.shard import Shard  # noqa: E402
from support.wait import wait_until  # noqa: E402

GAP_GOAL_MS = 100
PATIENCE_SECONDS = 600


@contextlib.contextmanager
def running_cluster(options):
    """Two shards of two nodes, with half of the slots each."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(
            tempfile.TemporaryDirectory(dir=options.dir, prefix="weir-bench.")))
        folders = (scratch / f"node-{number}" for number in itertools.count(1))
        etcd = stack.enter_context(Etcd(scratch / "etcd", default_timing=True)).start()

        def make_shard(*flags, name):
            shard = Shard(etcd, lambda *each: Server(next(folders), *each), *flags, name=name)
            return stack.enter_context(contextlib.closing(shard))

        cluster = Cluster(make_shard, 2)
        cluster.add_shard()
        cluster.add_shard()
        cluster.rebalance()
        yield cluster


def send_batch(client, frames):
    client.send_raw(b"".join(frames))
    replies = [client.read() for _ in frames]
    assert not any(isinstance(reply, Error) for reply in replies), replies


def fill_stream(cluster, options):
    """Returns what it holds, and the key that is written during the move."""
    giver = cluster.shards[0]
    key, client = cluster.key_in(giver, "stream"), giver.connect()
    frames = [encode("XADD", key, "*", "data", os.urandom(1024)) for _ in range(1024)]
    for _ in range(int(options.stream_gib * 1024)):
        send_batch(client, frames)
    return f"A stream of {options.stream_gib:g} GiB", key


def set_all(client, names, count):
    names = itertools.islice(names, count)
    while frames := [encode("SET", name, "x" * 32) for name in itertools.islice(names, 5000)]:
        send_batch(client, frames)


def fill_keys(cluster, options):
    giver = cluster.shards[0]
    slots = {slot for span, owner in cluster.ranges() if owner is giver for slot in span}
    names = (name for number in itertools.count() if key_slot(name := f"key:{number}") in slots)
    set_all(giver.connect(), names, options.keys)
    return f"{options.keys:,} keys in {len(slots):,} slots", cluster.key_in(giver, "stream")


def fill_tag(cluster, options):
    giver = cluster.shards[0]
    key = cluster.key_in(giver, "stream")
    set_all(giver.connect(), (f"{{{key}}}:{number}" for number in itertools.count()), options.keys)
    return f"{options.keys:,} keys in one slot", key


FILLS = {"stream": fill_stream, "keys": fill_keys, "tag": fill_tag}


def time_writes(cluster, key, stop, results):
    """Adds one entry after another, following MOVED at once."""
    clients = {node.port: Client(node.address) for node in cluster.nodes}
    client, count, worst = clients[cluster.shards[0].leader().port], 0, 0
    client.call("PING")
    last = time.perf_counter()
    while not stop.is_set():
        client.send("XADD", key, "*", "n", count)
        if isinstance(reply := client.read(), Error):
            assert reply.text.startswith("MOVED "), reply
            client = clients[int(reply.text.rpartition(":")[2])]
            continue
        worst, last = max(worst, time.perf_counter() - last), time.perf_counter()
        count += 1
    results.send((1000 * worst, count))


def time_pings(node, stop, results):
    worst = 0
    with Client(node.address) as client:
        while not stop.is_set():
            began = time.perf_counter()
            client.call("PING")
            worst = max(worst, time.perf_counter() - began)
            time.sleep(0.001)
    results.send(1000 * worst)


@contextlib.contextmanager
def probing(function, *arguments):
    """In a process of its own, so that it never waits for the interpreter. Yields a list that is
    given its result at the end."""
    stop, found = multiprocessing.Event(), []
    receiving, sending = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=function, args=[*arguments, stop, sending])
    process.start()
    sending.close()
    try:
        yield found
        stop.set()
        found.append(receiving.recv())
    finally:
        process.kill()
        process.join()


def wait_slowly(condition, what):
    wait_until(lambda: condition() or time.sleep(0.02), what, PATIENCE_SECONDS)


def measure(options, fill):
    with running_cluster(options) as cluster:
        work, key = fill(cluster, options)
        leaders = [shard.leader() for shard in cluster.shards]
        giver, taker = (leader.connect() for leader in leaders)
        giver.call("SAVE")
        length, key_count = giver.call("XLEN", key), giver.call("DBSIZE")
        with (probing(time_writes, cluster, key) as writes,
              probing(time_pings, leaders[0]) as giver_ping,
              probing(time_pings, leaders[1]) as taker_ping):
            time.sleep(0.5)
            sent_bytes = int(giver.info("cluster")["slot_moved_bytes"])
            began = time.monotonic()
            subprocess.run([WEIR, "cluster", "drain", "a", *cluster.cluster_flags], check=True,
                           stdout=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)
            seconds = time.monotonic() - began
            wait_slowly(lambda: giver.info("keyspace") == {}, "the giver's copies are gone")
            time.sleep(0.5)
        gap_ms, count = writes[0]
        assert taker.call("XLEN", key) == length + count, "a write was lost or repeated"
        assert taker.call("DBSIZE") == key_count + (length == 0)
        moved_mib = (int(giver.info("cluster")["slot_moved_bytes"]) - sent_bytes) / MIB
    met = "yes" if gap_ms <= GAP_GOAL_MS else "**no**"
    print(f"| {work} | {seconds:.1f} | {moved_mib / seconds:,.0f} | {giver_ping[0]:.1f} "
          f"| {taker_ping[0]:.1f} | {gap_ms:.1f} | {met} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1, help="of each row")
    parser.add_argument("--stream-gib", type=float, default=1, help="needs 8 times that on disk")
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--dir", default="/var/tmp", help="for scratch data, on a real disk")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(FILLS))
    options = parser.parse_args()
    if unknown := set(options.rows) - set(FILLS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(FILLS)}")

    print("Slots move between two shards of two nodes, while one client writes to them without "
          "pause\nand follows MOVED. PINGs and gaps are the worst, in ms, until the giver has "
          "deleted its copies.\n\n"
          f"| Moved | Seconds | MiB/s | Giver's PING | Taker's PING | Gap in writes "
          f"| Within {GAP_GOAL_MS} |\n| --- | ---: | ---: | ---: | ---: | ---: | --- |", flush=True)
    for name in options.rows or FILLS:
        for _ in range(options.trials):
            measure(options, FILLS[name])


if __name__ == "__main__":
    main()
