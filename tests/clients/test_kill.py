"""Frameworks across a kill -9 of the server."""
import pytest

from clients.frameworks.errors import assert_no_errors
from clients.frameworks.jobs import HOLD
from clients.frameworks.queues import FRAMEWORKS
from support.wait import wait_until


def labels(prefix, count):
    return [f"{prefix}-{number}" for number in range(count)]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_queued_jobs_each_run_once_and_in_order(server, open_queue, framework):
    queue = open_queue(FRAMEWORKS[framework])
    queued = labels("job", 20)
    queue.add(queued)
    assert_no_errors(server)
    server.crash_and_restart()
    queue.start_worker()
    assert queue.wait_for(queued[-1]) == queued


# Celery takes a job with a plain BRPOP, and only then notes that it has it. BullMQ does both in one
# script. Either may run a job again if its acknowledgement was cut off.
@pytest.mark.parametrize("framework, pops_in_flight",
                         [("celery", 1), ("bullmq5", 0), ("bullmq6", 0)])
def test_a_busy_worker_carries_on(server, open_queue, framework, pops_in_flight):
    queue = open_queue(FRAMEWORKS[framework])
    # The held job makes sure that some are still queued, however late the kill comes.
    queued = [*labels("early", 100), HOLD, *labels("late", 20)]
    queue.add(queued)
    queue.start_worker(*queue.reconnect_flags)
    queue.wait_for("early-10")
    assert_no_errors(server)
    server.crash_and_restart()
    queue.release()

    queue.add(["new"])
    queue.wait_for("new")
    wait_until(lambda: len(set(queued) - set(queue.journal())) <= pops_in_flight,
               "the jobs from before the kill have run")
    journal = queue.journal()
    assert len(journal) - len(set(journal)) <= 2, "finished jobs came back"
