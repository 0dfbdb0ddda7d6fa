"""Server CPU for each of redis-benchmark's tests, on weir and on Redis, both with fsync always."""
import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.server import Server  # noqa: E402

# Each test, the share of --requests that it gets, and the test that fills its key first.
TESTS = [
    ("ping_inline", 1, None), ("ping_mbulk", 1, None), ("set", 1, None), ("get", 1, "set"),
    ("incr", 1, None), ("lpush", 1, None), ("rpush", 1, None), ("lpop", 1, "lpush"),
    ("rpop", 1, "lpush"), ("sadd", 1, None), ("hset", 1, None), ("spop", 1, "sadd"),
    ("zadd", 1, None), ("zpopmin", 1, "zadd"), ("lrange_100", 0.1, None),
    ("lrange_300", 0.04, None), ("lrange_500", 0.02, None), ("lrange_600", 0.02, None),
    ("mset", 0.25, None), ("xadd", 1, None),
]


def drive(options, server, test, requests):
    keys = ["-r", str(options.keys)] if options.keys else []
    subprocess.run(
        ["taskset", "-c", str(options.cores[-1]), options.redis.with_name("redis-benchmark"),
         "-p", str(server.port), "-t", test, "-n", str(requests), "-P", "16", "-q", *keys],
        check=True, stdout=subprocess.DEVNULL, timeout=300)


def measure(options, name, test, share, filler):
    requests = int(options.requests * share)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        pinned = ("taskset", "-c", str(options.cores[0]))
        server = Server(Path(scratch) / name, wrapper=pinned)
        if name == "Redis":
            server.program = [*pinned, options.redis]
            server.arguments = ["--bind", "127.0.0.1", "--port", server.port, "--save", "",
                                "--appendonly", "yes", "--appendfsync", "always",
                                "--auto-aof-rewrite-percentage", "0"]
        server.start()
        try:
            if filler:
                drive(options, server, filler, requests)
            before = server.cpu_ns()
            drive(options, server, test, requests)
            return (server.cpu_ns() - before) / requests
        finally:
            server.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redis", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=200_000)
    parser.add_argument("--keys", type=int, default=0, help="spread over this many random keys")
    parser.add_argument("tests", nargs="*")
    options = parser.parse_args()
    options.cores = sorted(os.sched_getaffinity(0))

    print("| Test | weir, ns | Redis, ns | Ratio |\n| --- | ---: | ---: | ---: |")
    for test in TESTS:
        if options.tests and test[0] not in options.tests:
            continue
        costs = {"weir": [], "Redis": []}
        for number in range(options.rounds):
            for name in sorted(costs, reverse=number % 2):
                costs[name].append(measure(options, name, *test))
        weir, redis = (statistics.median(costs[name]) for name in ("weir", "Redis"))
        print(f"| {test[0]} | {weir:,.0f} | {redis:,.0f} | {redis / weir:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
