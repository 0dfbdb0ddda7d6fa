"""Every kind of work at once, with clients that come and go. Fails unless resources stay flat.

The work comes in waves, and readings are taken in the lull after each, where they are steady
enough to show a small leak. WEIR_BINARY picks the server.
"""
import argparse
import contextlib
import random
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from soak import channels, keys, operators, queues, readings, streams, visitors
from soak.site import Site

WAVE_SECONDS, LULL_SECONDS, FEWEST_WAVES = 8, 2, 8
# Each is a generator that does one round of work and checks it. With it, the pause between rounds.
ACTIVITIES = {
    channels.fan_out: 0.2, channels.stall: 3,
    queues.pop: 0.2, queues.lease: 0.2, queues.delay: 0.1, queues.spill: 0.5,
    streams.retry: 0.1, streams.consume: 0.3, streams.follow: 0.3, streams.replay: 0.5,
    keys.expire: 0.1, keys.transact: 0.1,
    operators.change_users: 0.3, operators.watch: 1, operators.maintain: 4,
    visitors.come_and_go: 0.03,
}


class Activity:
    def __init__(self, function, pause_seconds, site, seed):
        self.name = f"{function.__module__.removeprefix('soak.')}.{function.__name__}"
        self.steps = function(site, random.Random(f"{seed} {self.name}"))
        self.pause_seconds = pause_seconds
        self.rounds = 0

    def work(self, until):
        while time.monotonic() < until:
            next(self.steps)
            self.rounds += 1
            time.sleep(max(0, min(self.pause_seconds, until - time.monotonic())))


def soak(site, activities, minutes):
    """Returns whether use stayed flat."""
    charts = [readings.Chart(server) for server in site.servers]
    began, waves = time.monotonic(), 0
    with ThreadPoolExecutor(len(activities)) as pool:
        while waves < FEWEST_WAVES or time.monotonic() < began + minutes * 60:
            until = time.monotonic() + WAVE_SECONDS
            for wave in [pool.submit(each.work, until) for each in activities]:
                wave.result()
            time.sleep(LULL_SECONDS)
            waves += 1
            for chart in charts:
                print(f"{time.monotonic() - began:5.0f} s {chart.read()}", flush=True)
    seconds = time.monotonic() - began
    cpu_seconds = time.process_time() + sum(each.cpu_seconds() for each in site.servers)
    connections = sum(int(each.client.info()["total_connections_received"]) for each in charts)
    print("\nRounds:", ", ".join(f"{each.name} {each.rounds}" for each in activities))
    print(f"{connections} connections in {seconds:.0f} s, on {cpu_seconds / seconds:.2f} cores")
    return all([chart.judge() for chart in charts])


def main():
    parser = argparse.ArgumentParser("soak", description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=30)
    parser.add_argument("--follower", action="store_true", help="attach one, with clients too")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--only", default="", help="run the activities whose names hold this")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="weir-soak-"))
    print(f"Seed {options.seed}. A failure leaves the servers' files in {folder}", flush=True)
    with contextlib.ExitStack() as stack:
        site = Site(folder, options.follower, stack)
        activities = [Activity(*each, site, options.seed) for each in ACTIVITIES.items()]
        chosen = [each for each in activities if options.only in each.name]
        if not chosen:
            parser.error("the activities are " + ", ".join(each.name for each in activities))
        is_flat = soak(site, chosen, options.minutes)
    if not is_flat:
        raise SystemExit("Use is not flat.")
    shutil.rmtree(folder)


main()
