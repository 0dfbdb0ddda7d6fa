"""Lists: each job goes to one worker, and comes again only if its lease ended."""
import collections
import itertools
import random
import time

from soak.site import bearer, run
from support.http import Http
from support.resp import fields
from support.wait import wait_until
from support.websocket import request


def payload(number):
    """4 KiB that do not compress."""
    return random.Random(number).randbytes(4096)


def pop(site, chance):
    producer, resident = site.leader.connect(), site.leader.connect()
    for number in itertools.count():
        queue, working = f"jobs:{number}", f"working:{number}"
        with site.visit(chance) as visit:
            deserter = visit.redis()
            identity = deserter.call("CLIENT", "ID")
            deserter.send("BRPOP", queue, 0)
        wait_until(lambda: not producer.call("CLIENT", "LIST", "ID", identity), "a worker is gone")
        with site.visit(chance) as visit, site.visit_any(chance) as elsewhere:
            mover, browser, http = visit.redis(), elsewhere.browser(), Http(elsewhere)
            for batch in range(5):
                jobs = [f"{number}:{batch}:{index}".encode() for index in range(3)]
                resident.send("BRPOP", f"never:{number}:{batch}", queue, 0)
                mover.send("BLMOVE", queue, working, "RIGHT", "LEFT", 0)
                browser.send_raw(request("pop", queue=queue, timeout=60_000))
                producer.call("LPUSH", queue, *jobs[1:])
                assert http.post(f"/queues/{queue}", jobs[0], bearer()).status == 200
                taken = [mover.read(), resident.read()[1], browser.read()["ok"].encode()]
                assert sorted(taken) == jobs, taken
                assert mover.call("LREM", working, 1, taken[0]) == 1
        assert producer.call("EXISTS", queue, working) == 0
        yield


def lease(site, chance):
    """A job's name says how often its worker dies. The second time makes it a dead letter."""
    producer = site.leader.connect()
    for number in itertools.count():
        queue = chance.choice(("leased", f"leased:{number}"))
        deaths = {f"{number}:{index}".encode(): index % 3 for index in range(6)}
        producer.call("LPUSH", queue, *deaths)
        expected = collections.Counter({job: min(count + 1, 2) for job, count in deaths.items()})
        delivered = collections.Counter()
        while delivered != expected:
            with site.visit(chance) as visit:
                worker = visit.redis()
                while delivered != expected:
                    identity, job = worker.call("WEIR.LEASE", queue, 60_000, "BLOCK", 0,
                                                "MAXDELIVER", 2, "DEADLETTER", "leased:dead")
                    delivered[job] += 1
                    assert delivered <= expected, job
                    if delivered[job] <= deaths[job]:
                        assert worker.call("WEIR.EXTEND", queue, identity, 20) == 1
                        break
                    assert worker.call("WEIR.ACK", queue, identity) == 1
        dead = sorted(job for job, count in deaths.items() if count == 2)
        assert sorted(producer.call("BRPOP", "leased:dead", 0)[1] for _ in dead) == dead
        assert run(producer, ("EXISTS", queue, "leased:dead"), ("WEIR.LEASES", queue)) == [0, []]
        yield


def delay(site, chance):
    client = site.leader.connect()
    for number in itertools.count():
        queue, wrong = chance.choice(("later", f"later:{number}")), f"not-a-list:{number}"
        now_ms = int(time.time() * 1000)
        due = {f"{number}:{index}".encode(): now_ms + chance.randrange(200) for index in range(10)}
        run(client, ("SET", wrong, 1), ("WEIR.DELAY", "IN", 0, "ID", "x", "LPUSH", wrong, 1),
            ("WEIR.DELAY", "IN", 50, "PUBLISH", f"later.{number}", "news"),
            *(("WEIR.DELAY", "IN", 600_000, "ID", job, "LPUSH", queue, "replaced or cancelled")
              for job in (*due, number)),
            *(("WEIR.DELAY", "AT", at_ms, "ID", job, "LPUSH", queue, job)
              for job, at_ms in due.items()))
        while due:
            job = client.call("BRPOP", queue, 0)[1]
            assert due.pop(job) <= time.time() * 1000, "it came early"
        wait_until(lambda: fields(client.call("WEIR.DELAYED", wrong)[0])["error"], "one fails")
        assert run(client, ("WEIR.CANCEL", queue, number), ("WEIR.CANCEL", wrong, "x"),
                   ("DEL", wrong, queue), ("WEIR.DELAYED", queue)) == [1, 1, 1, []]
        yield


def spill(site, chance):
    """A backlog grows to three times `backlog-memory`, and drains to a last batch."""
    client, batch, batches = site.leader.connect(), 128, 12
    pushed, popped = itertools.count(), itertools.count()

    def push():
        client.call("LPUSH", "backlog", *(payload(next(pushed)) for _ in range(batch)))

    push()
    while True:
        for _ in range(batches):
            yield push()
        for _ in range(batches):
            jobs = client.call("RPOP", "backlog", batch)
            assert jobs == [payload(next(popped)) for _ in range(batch)]
            yield
        assert client.call("LLEN", "backlog") == batch
