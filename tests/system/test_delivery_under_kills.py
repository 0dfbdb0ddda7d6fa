"""Every job has exactly one ending, however workers and weir are killed.

A worker acknowledges a job and notes it as done in one script, so a reply that is lost leaves no
doubt. In the same way, each batch of jobs is stored together with the count of those stored.
"""
import collections
import contextlib
import multiprocessing
import os
import signal
import time

import pytest

from support.resp import NULL_ARRAY, Client, Error, encode, fields
from support.wait import wait_until

JOBS, BATCH, WINDOW = 100_000, 1000, 4000
SERVER_KILLS, WORKERS, HANDFUL = 5, 4, 50
TIMEOUT_MS, MAX_DELIVERIES = 400, 3


def is_poison(number):
    return number % 997 == 0


def job(number):
    return b"%d " % number + b"." * (number * 37 % 100)


def number_of(body):
    number = int(body.split()[0])
    assert body == job(number)
    return number


def finish(client, acknowledgement, jobs):
    script = (f"for i = 1, #ARGV, 2 do if redis.call({acknowledgement}, ARGV[i]) == 1 then "
              "redis.call('rpush', KEYS[2], ARGV[i + 1]) end end")
    client.call("EVAL", script, 2, "jobs", "done", *(word for each in jobs for word in each))


def check_endings(count, done, dead):
    endings = collections.Counter(done + dead)
    lost = [number for number in range(count) if number not in endings]
    assert not lost, f"{len(lost)} jobs were lost"
    repeated = [number for number, times in endings.items() if times > 1]
    assert not repeated, f"{len(repeated)} jobs ended more than once"
    assert len(endings) == count, "a job was made up"


class Group:
    def prepare(self, client):
        client.call("XGROUP", "CREATE", "jobs", "g", 0, "MKSTREAM")
        client.call("WEIR.POLICY", "jobs", "g", "TIMEOUT", TIMEOUT_MS, "BACKOFF", 5, 20,
                    "MAXDELIVER", MAX_DELIVERIES, "DEADLETTER", "dead")

    def add(self, number):
        return [("XADD", "jobs", f"{number}-1", "job", job(number))]

    def take(self, client):
        reply = client.call("XREADGROUP", "GROUP", "g", os.getpid(), "COUNT", HANDFUL, "BLOCK", 0,
                            "STREAMS", "jobs", ">")
        taken = [(id, number_of(body)) for id, [_, body] in reply[0][1]]
        assert all(id == b"%d-1" % number for id, number in taken)
        return taken

    def finish(self, client, jobs):
        finish(client, "'xack', KEYS[1], 'g'", jobs)

    def fail(self, client, id, number):
        if number % 2:
            client.call("XNACK", "jobs", "g", "FAIL", "IDS", 1, id)

    def meddle(self, client):
        pass

    def group(self, client):
        return fields(client.call("XINFO", "GROUPS", "jobs")[0])

    def is_drained(self, client):
        group = self.group(client)
        return group["pending"] == 0 and group["last-delivered-id"] == b"%d-1" % (JOBS - 1)

    def dead(self, client):
        letters = [letter for _, letter in client.call("XRANGE", "dead", "-", "+")]
        numbers = [number_of(letter[1]) for letter in letters]
        assert letters == [[b"job", job(number), b"weir-stream", b"jobs", b"weir-group", b"g",
                            b"weir-id", b"%d-1" % number,
                            b"weir-deliveries", b"%d" % MAX_DELIVERIES] for number in numbers]
        return numbers


class TrimmedGroup(Group):
    """All that the group has read leaves the stream, acknowledged or not."""

    def meddle(self, client):
        last = self.group(client)["last-delivered-id"].split(b"-")[0]
        client.call("XTRIM", "jobs", "MINID", last)


class RetainedGroup(Group):
    def prepare(self, client):
        super().prepare(client)
        client.call("WEIR.RETAIN", "jobs", "MAXAGE", 1)

    def is_drained(self, client):
        return super().is_drained(client) and client.call("XLEN", "jobs") == 0


class Leases:
    def prepare(self, client):
        pass

    def add(self, number):
        return [("LPUSH", "jobs", job(number))]

    def take(self, client):
        lease = ("WEIR.LEASE", "jobs", TIMEOUT_MS, "MAXDELIVER", MAX_DELIVERIES,
                 "DEADLETTER", "dead")
        replies = client.pipeline([(*lease, "BLOCK", 0)] + [lease] * (HANDFUL - 1))
        return [(reply[0], number_of(reply[1])) for reply in replies if reply is not NULL_ARRAY]

    def finish(self, client, jobs):
        finish(client, "'weir.ack', KEYS[1]", jobs)

    def fail(self, client, id, number):
        if number % 2:
            client.call("WEIR.EXTEND", "jobs", id, 1)

    def meddle(self, client):
        pass

    def is_drained(self, client):
        replies = client.pipeline([("MULTI",), ("LLEN", "jobs"), ("WEIR.LEASES", "jobs"),
                                   ("EXEC",)])
        return replies[-1] == [0, []]

    def dead(self, client):
        return [number_of(body) for body in client.call("LRANGE", "dead", 0, -1)]


class PlainPops(Leases):
    """Promises nothing."""

    def take(self, client):
        _, bodies = client.call("BLMPOP", 0, 1, "jobs", "RIGHT", "COUNT", HANDFUL)
        return [(None, number_of(body)) for body in bodies]

    def finish(self, client, jobs):
        client.call("RPUSH", "done", *(number for _, number in jobs))

    def fail(self, client, id, number):
        pass

    def is_drained(self, client):
        return client.call("LLEN", "jobs") == 0


def work(address, queue, receipts):
    while True:
        with contextlib.suppress(ConnectionError), Client(address) as client:
            while True:
                jobs = queue.take(client)
                os.write(receipts, b"".join(b"%d " % number for _, number in jobs) + b"\n")
                for id, number in jobs:
                    if is_poison(number):
                        queue.fail(client, id, number)
                if healthy := [each for each in jobs if not is_poison(each[1])]:
                    queue.finish(client, healthy)
        time.sleep(0.01)


class Crew:
    """Worker processes. Each notes what it receives in a file of its own."""

    def __init__(self, server, queue):
        self.server, self.queue, self.files = server, queue, []
        self.workers = [self.hire() for _ in range(WORKERS)]

    def hire(self):
        self.files.append(self.server.folder / f"receipts-{len(self.files)}")
        with open(self.files[-1], "wb") as file:
            worker = multiprocessing.get_context("fork").Process(
                target=work, args=(self.server.address, self.queue, file.fileno()), daemon=True)
            worker.start()
        return worker

    def replace(self, index):
        self.kill([self.workers[index]])
        self.workers[index] = self.hire()

    def kill(self, workers):
        for worker in workers:
            worker.kill()
            worker.join()
        assert all(worker.exitcode == -signal.SIGKILL for worker in workers), "a worker failed"

    def close(self):
        self.kill(self.workers)

    def receipts(self):
        whole_lines = (path.read_bytes().rpartition(b"\n")[0] for path in self.files)
        return collections.Counter(map(int, b" ".join(whole_lines).split()))


def produce(server, rng, add, count=JOBS):
    """Stores each job once, and kills weir now and then. Yields a client after each batch."""
    kills = set(rng.sample(range(BATCH, count, BATCH), SERVER_KILLS))
    client, stored = server.connect(), 0
    while stored < count:
        commands = [("MULTI",), *(words for number in range(stored, stored + BATCH)
                                  for words in add(number)),
                    ("SET", "stored", stored + BATCH), ("EXEC",)]
        if stored in kills:
            kills.remove(stored)
            client.send_raw(b"".join(encode(*words) for words in commands))
            time.sleep(rng.uniform(0, 0.01))
            client = server.crash_and_restart().connect()
            before, stored = stored, int(client.call("GET", "stored"))
            assert stored in (before, before + BATCH)
        else:
            replies = client.pipeline(commands)[-1]
            assert not any(isinstance(reply, Error) for reply in replies), replies
            stored += BATCH
        yield client, stored


def run(server, queue, rng, count=JOBS):
    """Returns the jobs that are done, those that are dead, and how often each was received."""
    queue.prepare(server.connect())
    with contextlib.closing(Crew(server, queue)) as crew:
        for client, stored in produce(server, rng, queue.add, count):
            wait_until(lambda: client.call("LLEN", "done") >= stored * 0.98 - WINDOW,
                       "the workers keep up")
            queue.meddle(client)
            if rng.random() < 0.5:
                crew.replace(rng.randrange(WORKERS))
        wait_until(lambda: queue.meddle(client) or queue.is_drained(client), "no job is left")
    done = [int(number) for number in client.call("LRANGE", "done", 0, -1)]
    return done, queue.dead(client), crew.receipts()


@pytest.fixture
def server(start_server):
    """One that is often taking a checkpoint, and has some of its backlog on disk."""
    return start_server("--backlog-memory", "256kb", "--auto-aof-rewrite-min-size", "1mb")


@pytest.mark.parametrize("queue", [Group, TrimmedGroup, RetainedGroup, Leases])
def test_every_job_is_acknowledged_or_dead_lettered_once(server, rng, queue):
    done, dead, receipts = run(server, queue(), rng)
    check_endings(JOBS, done, dead)
    assert max(receipts.values()) == MAX_DELIVERIES
    assert any(receipts[number] > 1 for number in done), "no kill met a job"


def test_the_same_trial_finds_that_plain_pops_lose_jobs(server, rng):
    done, dead, _ = run(server, PlainPops(), rng, 10 * BATCH)
    with pytest.raises(AssertionError, match="jobs were lost"):
        check_endings(10 * BATCH, done, dead)


@pytest.mark.parametrize("done, dead", [([0], [1, 1]), ([0, 1], [1]), ([0, 0], [1])])
def test_the_check_finds_a_job_that_ends_twice(done, dead):
    with pytest.raises(AssertionError, match="1 jobs ended more than once"):
        check_endings(2, done, dead)


def test_every_delayed_message_runs_once_and_not_early(server, rng):
    due_ms = {}

    def add(number):
        """Some replace an earlier message, or follow one that is cancelled."""
        due_ms[number] = time.time_ns() // 1_000_000 + rng.randrange(1500)
        at = ("WEIR.DELAY", "AT", due_ms[number])
        key, words = ("list", ("RPUSH", "list")) if number % 2 else (
            "stream", ("XADD", "stream", "*", "job"))
        if number % 5:
            return [(*at, *words, job(number))]
        named = (*at, "ID", f"job-{number}", *words)
        cancel = [("WEIR.CANCEL", key, f"job-{number}")] if number % 3 == 0 else []
        return [(*named, "withdrawn"), *cancel, (*named, job(number))]

    *_, (client, _) = produce(server, rng, add)
    time.sleep(max(0, max(due_ms.values()) / 1000 - time.time()))
    wait_until(lambda: not any(client.call("WEIR.DELAYED", key) for key in ("list", "stream")),
               "no message is left")
    client = server.crash_and_restart().connect()
    pushed = [number_of(body) for body in client.call("LRANGE", "list", 0, -1)]
    added = [(int(id.split(b"-")[0]), number_of(body))
             for id, [_, body] in client.call("XRANGE", "stream", "-", "+")]
    check_endings(JOBS, pushed, [number for _, number in added])
    assert not [number for ran_ms, number in added if ran_ms < due_ms[number]]
