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

REFUSALS = ("READONLY", "NOREPLICAS", "MASTERDOWN", "MOVED", "CLUSTERDOWN", "TRYAGAIN")
PACE_SECONDS, RETRY_MS, HOUR_MS = 0.06, 300, 3_600_000
LIST, STREAM, QUEUE = "ledger:list", "ledger:stream", "queue"
LEASED, GROUPED = "leased", "grouped"
# A task is noted as done in the step that acknowledges it, so a lost reply leaves no doubt.
FINISH = "if redis.call(%s, ARGV[1]) == 1 then redis.call('rpush', KEYS[2], ARGV[2]) end"


def key_of(kind, tag):
    return f"{kind}{{{tag}}}"


def adding(kind, key, value):
    return ("XADD", key, "*", "v", value) if kind in (STREAM, GROUPED) else ("RPUSH", key, value)


def values_of(reply):
    """Of a range of a list or a stream."""
    return [(each if isinstance(each, bytes) else each[1][1]).decode() for each in reply]


def churning(rng, tag):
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
    key = key_of(f"{kind}:{rng.randrange(3)}", tag)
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

    def choose_key(self, kind):
        return key_of(kind, self.workload.choose_tag(self.rng))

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

    def produce(self, kind):
        key = self.choose_key(kind)
        values = [f"{self.name}-{next(self._numbers)}" for _ in range(self.rng.choice([1, 1, 3]))]
        commands = [adding(kind, key, value) for value in values]
        if kind in (LEASED, GROUPED) and self.rng.random() < 0.3:
            commands = [("WEIR.DELAY", "IN", self.rng.randrange(1000), *each) for each in commands]
        began = time.monotonic()
        results = self.call(key, commands)
        ended = time.monotonic()
        self.workload.history += [Operation(self.name, "add", key, value, began, ended, outcome)
                                  for value, (outcome, _) in zip(values, results)]
        if results[0][0] is Outcome.DONE:
            self.workload.last_written[kind] = began

    def pop(self):
        key, began = self.choose_key(QUEUE), time.monotonic()
        [(outcome, reply)] = self.call(key, [("BRPOP", key, 0.5)])
        job = reply[1].decode() if isinstance(reply, list) else None
        self.workload.history.append(
            Operation(self.name, "take", key, job, began, time.monotonic(), outcome))

    def finish(self, key, acknowledgement, tasks):
        """Abandons some, which have to come back by a timer."""
        commands = [("EVAL", FINISH % acknowledgement, 2, key, f"{key}:done", id, task)
                    for id, task in tasks if self.rng.random() < 0.9]
        if commands:
            self.call(key, commands)

    def work_on_leases(self):
        key = self.choose_key(LEASED)
        results = self.call(key, [("WEIR.LEASE", key, RETRY_MS)] * 4)
        self.finish(key, "'weir.ack', KEYS[1]",
                    [reply for _, reply in results if isinstance(reply, list)])

    def work_in_group(self):
        key = self.choose_key(GROUPED)
        reply = self.ask(key, "XREADGROUP", "GROUP", "g", self.name, "COUNT", 20,
                         "BLOCK", 500 // len(self.workload.tags), "STREAMS", key, ">")
        if reply:
            self.finish(key, "'xack', KEYS[1], 'g'", [(id, task) for id, [_, task] in reply[0][1]])

    def churn(self):
        key, words = churning(self.rng, self.workload.choose_tag(self.rng))
        self.ask(key, *words)

    def read(self, address):
        """Asks one node over one connection, and goes on asking while no reply comes, or it is sent
        elsewhere. Like a Sentinel client, it takes a node that has said that it leads at its word
        from then on."""
        asked, from_leader, seen = collections.deque(), False, set()
        with contextlib.suppress(OSError), Client(address) as client:
            client.pipeline([("READONLY",)])  # which only a cluster needs
            while len(asked) < 500 and self.workload.is_producing and self.rng.random() > 0.005:
                kind = self.rng.choice([LIST, STREAM])
                key = self.choose_key(kind)
                asked += [(None, None), (key, time.monotonic())]
                client.send("ROLE")
                client.send(*(("LRANGE", key, -1, -1) if kind == LIST
                              else ("XREVRANGE", key, "+", "-", "COUNT", 1)))
                while asked and not client.is_silent(PACE_SECONDS / 2):
                    reply, (key, began) = client.read(), asked.popleft()
                    if self.workload.judge(reply) is not Outcome.DONE:
                        self.workload.redirected_reads += reply.text.startswith("MOVED")
                    elif key:
                        self._note_read(key, reply, began, from_leader, seen)
                    else:
                        from_leader |= reply[0] == b"master"
                time.sleep(PACE_SECONDS)

    def _note_read(self, key, reply, began, from_leader, seen):
        read = Operation(self.name, "read", key, (values_of(reply) or [None])[0], began,
                         time.monotonic(), from_leader=from_leader)
        self.workload.history.append(read)
        if reply:
            seen.add(key)
        elif key in seen:  # not even a follower may show this
            self.workload.anomalies.append(Anomaly("shown as empty", str(read)))


class Workload(contextlib.AbstractContextManager):
    """`new_router(rng)` makes what routing.py describes. `addresses`, by name, are all read.

    Each of the hash `tags` has a key of every kind. Most of the load goes to `busy_tags`.
    """

    def __init__(self, seed, new_router, addresses, tags=("only",)):
        self.seed = seed
        self.tags = self.busy_tags = tags
        self.redirected_reads = 0
        self.new_router = new_router
        self.history = []
        self.last_written = collections.defaultdict(float)
        self.anomalies = []
        self.is_producing = self._is_working = True
        self._producers, self._workers = [], []
        self._auditor = Actor(self, "auditor")
        for key in (key_of(GROUPED, tag) for tag in tags):
            self._auditor.insist(key, "EVAL", "redis.pcall('xgroup', 'create', KEYS[1], 'g', 0, "
                                 "'mkstream')", 1, key)
            self._auditor.insist(key, "WEIR.POLICY", key, "g", "TIMEOUT", RETRY_MS,
                                 "BACKOFF", 10, 50)
        producing = [(Actor.produce, kind)
                     for kind in (LIST, LIST, STREAM, STREAM, QUEUE, LEASED, GROUPED)]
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

    def choose_tag(self, rng):
        return rng.choice(rng.random() < 0.8 and self.busy_tags or self.tags)

    def judge(self, reply):
        if not isinstance(reply, Error):
            return Outcome.DONE
        if reply.text.startswith(REFUSALS):
            return Outcome.REFUSED
        self.anomalies.append(Anomaly("unexpected error", reply.text))
        return Outcome.UNKNOWN

    def wait_for_writes(self, seconds):
        """Until each kind of ledger has acknowledged a write that began from now on."""
        now = time.monotonic()
        wait_until(lambda: min(self.last_written[LIST], self.last_written[STREAM]) > now,
                   "writes are acknowledged", seconds)

    def audit(self):
        """Stops producing, lets the workers finish, and returns what the checker objects to."""
        self.is_producing = False
        for thread in self._producers:
            thread.join()
        wait_until(self._is_all_drained, "every task is done", 60)
        by_key = collections.defaultdict(list)
        for each in self.history:
            by_key[each.key].append(each)
        checks = [(LIST, check_ledger, ""), (STREAM, check_ledger, ""), (QUEUE, check_queue, ""),
                  (LEASED, check_tasks, ":done"), (GROUPED, check_tasks, ":done")]
        return [anomaly for tag in self.tags for kind, check, suffix in checks
                for anomaly in check(by_key[key_of(kind, tag)],
                                     self._values(key_of(kind, tag) + suffix))]

    def _values(self, key):
        words = ("XRANGE", key, "-", "+") if key.startswith(STREAM) else ("LRANGE", key, 0, -1)
        return values_of(self._auditor.insist(key, *words))

    def _is_all_drained(self):
        time.sleep(0.05)
        self.busy_tags = [tag for tag in self.tags
                          if not self._is_drained(key_of(LEASED, tag), key_of(GROUPED, tag))]
        return not self.busy_tags

    def _is_drained(self, leased, grouped):
        insist = self._auditor.insist
        if insist(leased, "WEIR.DELAYED", leased) or insist(grouped, "WEIR.DELAYED", grouped):
            return False
        group = fields(insist(grouped, "XINFO", "GROUPS", grouped)[0])
        return group["pending"] == group["lag"] == 0 and not insist(
            leased, "EVAL", "return redis.call('llen', KEYS[1]) + "
            "#redis.call('weir.leases', KEYS[1])", 1, leased)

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
