"""The server's CPU time for one Celery task, from sending it to having its result.

Both servers sync every write. Each round has a fresh one on one core, and Celery on another.
"""
import argparse
import contextlib
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from clients.frameworks import celery_app  # noqa: E402
from support.server import Server  # noqa: E402

PAYLOAD = "x" * 100
WARM_UP_TASKS = 100
STALL_SECONDS = 60
FLAGS = {
    "weir": ["--http-port", "0"],
    "Redis": ["--save", "", "--auto-aof-rewrite-percentage", "0"],
}


@contextlib.contextmanager
def pinned_server(options, name):
    with tempfile.TemporaryDirectory(dir=options.dir) as scratch:
        server = Server(Path(scratch).resolve() / name)
        server.program = ["taskset", "-c", options.cores[0], getattr(options, name.lower())]
        server.arguments = ["--bind", "127.0.0.1", "--port", server.port, "--dir", server.folder,
                            "--appendonly", "yes", "--appendfsync", "always", *FLAGS[name]]
        server.start()
        try:
            yield server
        finally:
            server.kill()


@contextlib.contextmanager
def worker(options, url):
    process = subprocess.Popen(
        [sys.executable, "-m", "celery", "--app", "clients.frameworks.celery_worker", "--quiet",
         "worker", "--concurrency", str(options.concurrency), "--without-mingle"],
        cwd=TESTS, env={**os.environ, "WEIR_URL": url, "C_FORCE_ROOT": "1"})
    try:
        yield
    finally:
        process.terminate()
        process.wait(STALL_SECONDS)


def run_tasks(add, count, window):
    for first in range(0, count, window):
        labels = [str(number) for number in range(first, min(first + window, count))]
        for label, result in [(label, add.delay(label, PAYLOAD)) for label in labels]:
            answer = result.get(STALL_SECONDS)
            assert answer == label + PAYLOAD, f"task {label} gave {answer!r}"


def measure(options, name):
    """Returns microseconds of CPU for a task, and tasks a second."""
    with pinned_server(options, name) as server:
        url = f"redis://127.0.0.1:{server.port}"
        with worker(options, url), celery_app.create(url) as app:
            run_tasks(app.tasks["add"], WARM_UP_TASKS, options.window)
            before_ns, began = server.cpu_ns(), time.monotonic()
            run_tasks(app.tasks["add"], options.tasks, options.window)
            figures = ((server.cpu_ns() - before_ns) / 1000 / options.tasks,
                       options.tasks / (time.monotonic() - began))
            gc.collect()  # a result unsubscribes when it is collected, and needs the server
        with server.connect() as client:
            assert client.call("EXISTS", "celery", "unacked") == 0, "tasks are left over"
    return figures


def report(label, name, cpu_us, per_second):
    print(f"{label:9}{name:6}{cpu_us:7.1f} us of CPU per task{per_second:8.0f} tasks/s", flush=True)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("takes a whole number above 0")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in ("--weir", "build/weir"), ("--redis", ".peers/redis/bin/redis-server"):
        parser.add_argument(flag, type=os.path.abspath, default=default)
    parser.add_argument("--dir", default="build", help="not /tmp, where a sync may cost nothing")
    parser.add_argument("--tasks", type=positive, default=2000)
    parser.add_argument("--window", type=positive, default=50, help="tasks sent before waiting")
    parser.add_argument("--concurrency", type=positive, default=4, help="worker processes")
    parser.add_argument("--rounds", type=positive, default=5)
    options = parser.parse_args()
    options.cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, options.cores[-1:])

    results = {name: [] for name in FLAGS}
    for number in range(1, options.rounds + 1):
        for name in sorted(results, reverse=number % 2):
            results[name].append(measure(options, name))
            report(f"round {number}", name, *results[name][-1])
    print()
    medians = {name: [statistics.median(each) for each in zip(*rounds)]
               for name, rounds in results.items()}
    for name, figures in medians.items():
        report("median", name, *figures)
    print(f"Redis's CPU per task divided by weir's: {medians['Redis'][0] / medians['weir'][0]:.2f}")


if __name__ == "__main__":
    main()
