"""Server CPU for each command of every family, on weir, Redis and Valkey, all with fsync always.

The servers take turns at each pipeline, so that a busy moment costs them all alike. Rows that cost
over 10% more than on the best peer are marked, and an error reply ends the run.
"""
import argparse
import collections
import contextlib
import fnmatch
import itertools
import os
import random
import socket
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from command_rows import FAMILIES, SIZES, SOURCES  # noqa: E402
from support.resp import encode  # noqa: E402
from support.server import Server  # noqa: E402

NAMES = ("weir", "Redis", "Valkey")
PIPELINES, DEPTH = 12, 200
ELEMENTS_PER_PIPELINE = 20_000  # for the heavy rows
FEW, MANY = 20, 400  # numbers for {ats} and {many}
MARGIN = 1.1
LAST = b"the-end-of-the-pipeline"


class Subject:
    """A server under measurement. Replies are not parsed: the server counts its own errors."""

    def __init__(self, name, folder, options):
        self.name = name
        pinned = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
        durable = ("--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")
        self.server = Server(folder / name, *durable, wrapper=pinned)
        if name != "weir":
            self.server.program = [*pinned, getattr(options, name.lower())]
            self.server.arguments = ["--bind", "127.0.0.1", "--port", self.server.port,
                                     "--save", "", "--appendonly", "yes", *durable]

    def __enter__(self):
        self.client = self.server.start().connect()
        self.socket = socket.create_connection(self.server.address, timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self

    def __exit__(self, *error):
        self.server.kill()

    def run(self, pipeline):
        self.socket.sendall(pipeline + encode("ECHO", LAST))
        tail = b""
        while not tail.endswith(LAST + b"\r\n"):
            received = self.socket.recv(1 << 20)
            if not received:
                sys.exit(f"{self.name} closed the connection")
            tail = (tail + received[-64:])[-64:]

    def expect_no_errors(self, row):
        if int(self.client.info("stats")["total_error_replies"]):
            sys.exit(f"{row}: {self.name} gave errors: {self.client.info('errorstats')}")

    def encode(self, commands):
        dumps = {word: self.client.call("DUMP", word[len("dump:"):])
                 for word in commands[0] if word.startswith("dump:")}
        return b"".join(encode(*map(dumps.get, each, each)) for each in commands)


class Each(list):
    def __format__(self, prefix):
        return " ".join(f"{prefix}{number}" for number in self)


class Dump:
    def __format__(self, key):
        return f"dump:{key}"


def commands_of(template, size, count, rng, serials):
    commands = []
    for serial in itertools.islice(serials, count):
        ats = Each(rng.choices(range(size), k=FEW if "{ats" in template else 1))
        many = Each(rng.choices(range(size), k=MANY if "{many" in template else 0))
        text = template.format(n=size, at=ats[0], ats=ats, many=many, new=serial,
                               turn=serial % SOURCES, dump=Dump())
        commands += [command.split() for command in text.split(";")]
    return commands


def measure(subjects, row, pipelines):
    """Nanoseconds for each command. The first pipeline warms up."""
    encoded = {}
    for subject in subjects:
        shares = encoded and "dump:" not in " ".join(pipelines[0][0])
        encoded[subject] = encoded[subjects[0]] if shares else list(map(subject.encode, pipelines))
        subject.run(encoded[subject][0])
    before = [subject.server.cpu_ns() for subject in subjects]
    for number in range(1, len(pipelines)):
        for subject in subjects:
            subject.run(encoded[subject][number])
    after = [subject.server.cpu_ns() for subject in subjects]
    for subject in subjects:
        subject.expect_no_errors(row)
    count = sum(map(len, pipelines[1:]))
    return {subject.name: (end - start) / count
            for subject, start, end in zip(subjects, before, after)}


def run_family(subjects, family, size, patterns, rng, serials):
    fill, light, heavy = FAMILIES[family]
    rows = {name: template for name, template in (light | heavy).items()
            if any(fnmatch.fnmatch(f"{family}.{name}", pattern) for pattern in patterns)}
    if not rows:
        return
    filling = b"".join(itertools.starmap(encode, [["FLUSHALL", "SYNC"], *fill(size, rng)]))
    for subject in subjects:
        subject.run(filling)
    for name, template in rows.items():
        elements = 1 if name in light else MANY if "{many" in template else size
        depth = max(1, min(DEPTH, ELEMENTS_PER_PIPELINE // elements))
        count = PIPELINES if depth > 1 else PIPELINES // 2
        pipelines = [commands_of(template, size, depth, rng, serials) for _ in range(1 + count)]
        yield f"{family}.{name}", measure(subjects, f"{family}.{name}", pipelines)


def report(costs):
    print("| Row | Size | weir, ns | Redis, ns | Valkey, ns | Best peer / weir | |\n"
          "| --- | ---: | ---: | ---: | ---: | ---: | --- |")
    behind = []
    for (row, size), rounds in sorted(costs.items()):
        medians = [statistics.median(each[name] for each in rounds) for name in NAMES]
        weir, *peers = medians
        is_behind = weir > MARGIN * min(peers)
        if is_behind:
            behind.append(f"- {row}, {size:,}: {min(peers) / weir:.2f}x")
        print(f"| {row} | {size:,} | {' | '.join(f'{ns:,.0f}' for ns in medians)} "
              f"| {min(peers) / weir:.2f}x | {'behind' if is_behind else ''} |")
    print(f"\n{len(behind)} of {len(costs)} rows cost over {MARGIN - 1:.0%} more than on the best "
          "peer.", *behind, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in ("--redis", "--valkey"):
        parser.add_argument(peer, type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--rounds", type=int, default=3, help="each row is their median")
    parser.add_argument("--size", type=int, action="append", help=f"by default each of {SIZES}")
    parser.add_argument("rows", nargs="*", default=["*"], help="patterns, such as 'set.*store'")
    options = parser.parse_args()

    costs = collections.defaultdict(list)
    for number in range(options.rounds):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            subjects = [stack.enter_context(Subject(name, folder, options))
                        for name in NAMES[number % 3:] + NAMES[:number % 3]]
            rng, serials = random.Random(number), itertools.count()
            for family, size in itertools.product(FAMILIES, options.size or SIZES):
                for row, cost in run_family(subjects, family, size, options.rows, rng, serials):
                    costs[row, size].append(cost)
    if not costs:
        parser.error("no row matches")
    report(costs)


if __name__ == "__main__":
    main()
