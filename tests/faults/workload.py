"""Producers, consumers and readers, each on a thread, that note what they were told."""
import collections
import contextlib
import itertools
import random
import threading
import time
import traceback

from faults.checker import Anomaly, Operation, Outcome, check_ledger, check_queue, check_tasks
from faults.routing import Unsent
from support.resp import NULL_ARRAY, Client, Error, fields
from support.wait import wait_until

REFUSALS = ("READONLY", "NOREPLICAS", "MASTERDOWN")
PACE_SECONDS, RETRY_MS, HOUR_MS = 0.06, 300, 3_600_000
LIST, STREAM, QUEUE = "ledger:list", "ledger:stream", "queue"
LEASED, GROUPED = "{leased}", "{grouped}"
# A task is noted as done in the step that acknowledges it, so a lost reply leaves no doubt.
FINISH = "if redis.call(%s, ARGV[1]) == 1 then redis.call('rpush', KEYS[2], ARGV[2]) end"


def adding(key, value):
    return ("XADD", key, "*", "v", value) if key in (STREAM, GROUPED) else ("RPUSH", key, value)


def values_of(reply):
    """Of a range of a list or a stream."""
    return [(each if isinstance(each, bytes) else each[1][1]).decode() for each in reply]


def churning(rng):
    """A key and a command. Between them they leave state of every kind, for replicas to compare."""
    number, noise = rng.randrange(20), rng.randbytes(rng.choice([8, 200, 40_000]))
    name, kind, *rest = rng.choice([
        ("SET", "string", noise), ("SET", "string", number, "PX", rng.choice([50, HOUR_MS])),
        ("APPEND", "string", "+"), ("DEL", "string"), ("INCRBYFLOAT", "counter", 0.1),
        ("HSET", "hash", number, noise[:200]), ("HDEL", "hash", number), ("PEXPIRE", "hash", 200),
        ("SADD", "set", number, noise[:8]), ("SPOP", "set"), ("PFADD", "sketch", noise[:8]),
        ("ZINCRBY", "zset", rng.random(), number), ("ZPOPMIN", "zset"),
        ("RPUSH", "list", noise, noise), ("LPOP", "list"), ("LTRIM", "list", -30, -1),
        ("WEIR.LEASE", "list", rng.choice([100, 20_000])),
        ("XADD", "stream", "MAXLEN", 30, "*", "v", noise),
        ("WEIR.DELAY", "list", rng.choice([100, HOUR_MS])),
    ])
    key = f"{kind}:{rng.randrange(3)}"
    if name == "WEIR.DELAY":
        return key, (name, "IN", *rest, "ID", number, "RPUSH", key, number)
    return key, (name, key, *rest)


class Actor:
    def __init__(self, workload, name):
        self.workload = workload
        self.name = name
        self.rng = random.Random(f"{workload.seed} {name}")
        self.router = workload.new_router(self.rng)
        self._numbers = itertools.count()

    def call(self, key, commands):
        """An outcome and a reply for each command."""
        results = []
        try:
            for reply in self.router.send(key, commands):
                results.append((self.workload.judge(reply), reply))
        except Unsent:
            return [(Outcome.REFUSED, None)] * len(commands)
        except OSError:
            pass
        return results + [(Outcome.UNKNOWN, None)] * (len(commands) - len(results))

    def ask(self, key, *words):
        """The reply, or None if there is none to use."""
        [(outcome, reply)] = self.call(key, [words])
        return reply if outcome is Outcome.DONE and reply is not NULL_ARRAY else None

    def insist(self, key, *words):
        """For a command that can be repeated."""
        def attempt():
            [(outcome, reply)] = self.call(key, [words])
            return outcome is Outcome.DONE and [reply]
        return wait_until(attempt, f"{words} is answered")[0]

    def produce(self, key):
        values = [f"{self.name}-{next(self._numbers)}" for _ in range(self.rng.choice([1, 1, 3]))]
        commands = [adding(key, value) for value in values]
        if key in (LEASED, GROUPED) and self.rng.random() < 0.3:
            commands = [("WEIR.DELAY", "IN", self.rng.randrange(1000), *each) for each in commands]
        began = time.monotonic()
        results = self.call(key, commands)
        ended = time.monotonic()
        self.workload.history += [Operation(self.name, "add", key, value, began, ended, outcome)
                                  for value, (outcome, _) in zip(values, results)]
        if results[0][0] is Outcome.DONE:
            self.workload.last_written[key] = began

    def pop(self):
        began = time.monotonic()
        [(outcome, reply)] = self.call(QUEUE, [("BRPOP", QUEUE, 0.5)])
        job = reply[1].decode() if isinstance(reply, list) else None
        self.workload.history.append(
            Operation(self.name, "take", QUEUE, job, began, time.monotonic(), outcome))

    def finish(self, key, acknowledgement, tasks):
        """Abandons some, which have to come back by a timer."""
        commands = [("EVAL", FINISH % acknowledgement, 2, key, f"{key}:done", id, task)
                    for id, task in tasks if self.rng.random() < 0.9]
        if commands:
            self.call(key, commands)

    def work_on_leases(self):
        results = self.call(LEASED, [("WEIR.LEASE", LEASED, RETRY_MS)] * 4)
        self.finish(LEASED, "'weir.ack', KEYS[1]",
                    [reply for _, reply in results if isinstance(reply, list)])

    def work_in_group(self):
        reply = self.ask(GROUPED, "XREADGROUP", "GROUP", "g", self.name, "COUNT", 20, "BLOCK", 500,
                         "STREAMS", GROUPED, ">")
        if reply:
            self.finish(GROUPED, "'xack', KEYS[1], 'g'",
                        [(id, task) for id, [_, task] in reply[0][1]])

    def churn(self):
        key, words = churning(self.rng)
        self.ask(key, *words)

    def read(self, address):
        """Asks one node over one connection, and goes on asking while no reply comes. Like a
        Sentinel client, it takes a node that has said that it leads at its word from then on."""
        asked, from_leader = collections.deque(), False
        with contextlib.suppress(OSError), Client(address) as client:
            while len(asked) < 500 and self.workload.is_producing and self.rng.random() > 0.005:
                key = self.rng.choice([LIST, STREAM])
                asked += [(None, None), (key, time.monotonic())]
                client.send("ROLE")
                client.send(*(("LRANGE", key, -1, -1) if key == LIST
                              else ("XREVRANGE", key, "+", "-", "COUNT", 1)))
                while asked and not client.is_silent(PACE_SECONDS / 2):
                    reply, (key, began) = client.read(), asked.popleft()
                    if self.workload.judge(reply) is not Outcome.DONE:
                        continue
                    if key:
                        self.workload.history.append(Operation(
                            self.name, "read", key, (values_of(reply) or [None])[0], began,
                            time.monotonic(), from_leader=from_leader))
                    else:
                        from_leader |= reply[0] == b"master"
                time.sleep(PACE_SECONDS)


class Workload(contextlib.AbstractContextManager):
    """`new_router(rng)` makes what routing.py describes. `addresses`, by name, are all read."""

    def __init__(self, seed, new_router, addresses):
        self.seed = seed
        self.new_router = new_router
        self.history = []
        self.last_written = collections.defaultdict(float)
        self.anomalies = []
        self.is_producing = self._is_working = True
        self._producers, self._workers = [], []
        self._auditor = Actor(self, "auditor")
        self._auditor.insist(GROUPED, "EVAL", "redis.pcall('xgroup', 'create', KEYS[1], 'g', 0, "
                             "'mkstream')", 1, GROUPED)
        self._auditor.insist(GROUPED, "WEIR.POLICY", GROUPED, "g", "TIMEOUT", RETRY_MS,
                             "BACKOFF", 10, 50)
        producing = [(Actor.produce, key)
                     for key in (LIST, LIST, STREAM, STREAM, QUEUE, LEASED, GROUPED)]
        for number, step in enumerate([*producing, (Actor.pop,), (Actor.pop,), (Actor.churn,)]):
            self._hire(self._producers, f"client{number}", *step)
        for name, address in addresses.items():
            self._hire(self._producers, f"reader of {name}", Actor.read, address)
        self._hire(self._workers, "lessee", Actor.work_on_leases)
        self._hire(self._workers, "consumer", Actor.work_in_group)

    def __exit__(self, *_):
        self.is_producing = self._is_working = False
        for thread in self._producers + self._workers:
            thread.join()
        self._auditor.router.close()

    def judge(self, reply):
        if not isinstance(reply, Error):
            return Outcome.DONE
        if reply.text.startswith(REFUSALS):
            return Outcome.REFUSED
        self.anomalies.append(Anomaly("unexpected error", reply.text))
        return Outcome.UNKNOWN

    def wait_for_writes(self, seconds):
        """Until each ledger has acknowledged a write that began from now on."""
        now = time.monotonic()
        wait_until(lambda: min(self.last_written[LIST], self.last_written[STREAM]) > now,
                   "writes are acknowledged", seconds)

    def audit(self):
        """Stops producing, lets the workers finish, and returns what the checker objects to."""
        self.is_producing = False
        for thread in self._producers:
            thread.join()
        wait_until(self._is_drained, "every task is done", 60)
        by_key = collections.defaultdict(list)
        for each in self.history:
            by_key[each.key].append(each)
        return [*check_ledger(by_key[LIST], self._values(LIST)),
                *check_ledger(by_key[STREAM], self._values(STREAM)),
                *check_queue(by_key[QUEUE], self._values(QUEUE)),
                *check_tasks(by_key[LEASED], self._values(f"{LEASED}:done")),
                *check_tasks(by_key[GROUPED], self._values(f"{GROUPED}:done"))]

    def _values(self, key):
        return values_of(self._auditor.insist(
            key, *(("XRANGE", key, "-", "+") if key == STREAM else ("LRANGE", key, 0, -1))))

    def _is_drained(self):
        insist = self._auditor.insist
        if insist(LEASED, "WEIR.DELAYED", LEASED) or insist(GROUPED, "WEIR.DELAYED", GROUPED):
            return False
        group = fields(insist(GROUPED, "XINFO", "GROUPS", GROUPED)[0])
        return group["pending"] == group["lag"] == 0 and not insist(
            LEASED, "EVAL", "return redis.call('llen', KEYS[1]) + "
            "#redis.call('weir.leases', KEYS[1])", 1, LEASED)

    def _hire(self, crew, name, step, *arguments):
        def run():
            actor = Actor(self, name)
            try:
                while self.is_producing if crew is self._producers else self._is_working:
                    step(actor, *arguments)
                    time.sleep(actor.rng.uniform(0, 2 * PACE_SECONDS))
            except Exception:
                self.anomalies.append(Anomaly("client failed", traceback.format_exc()))
            actor.router.close()

        crew.append(threading.Thread(target=run, daemon=True))
        crew[-1].start()
