"""Frameworks on a disk that has no byte free."""
import os
import subprocess

import pytest

from clients.frameworks.errors import assert_no_errors
from clients.frameworks.queues import FRAMEWORKS
from support.resp import Error
from support.wait import wait_until


@pytest.fixture
def url(cramped_server):
    return f"redis://127.0.0.1:{cramped_server.port}"


def use_up_the_slack(client):
    """With another queue's backlog."""
    while not isinstance(client.pipeline([("RPUSH", "other", os.urandom(4000))])[0], Error):
        pass


@pytest.mark.parametrize("framework", ["celery", "bullmq5", "bullmq6"])
def test_a_queue_drains_without_losing_a_job(small_disk, cramped_server, open_queue, framework):
    queue = open_queue(FRAMEWORKS[framework])
    queued = [f"job-{number}-{'x' * 500}" for number in range(300)]
    queue.add(queued)
    client = cramped_server.connect()
    small_disk.fill()
    use_up_the_slack(client)
    small_disk.fill()
    assert client.info()["disk_state"] == "low"

    client.call("CONFIG", "RESETSTAT")
    queue.start_worker()
    assert queue.wait_for(queued[-1]) == queued
    if framework == "celery":
        # Stopped just as a task ends, its pool waits 30 s for the parent to read the result.
        wait_until(lambda: client.call("HLEN", "unacked") == 0, "every task is acknowledged")
    else:
        queue.stop_workers()
    assert_no_errors(cramped_server)


def test_bullmq_drains_after_its_own_producer_has_been_refused(small_disk, cramped_server,
                                                               open_queue):
    queue = open_queue(FRAMEWORKS["bullmq6"])
    small_disk.fill()
    labels = [f"job-{number}-{'x' * 4000}" for number in range(400)]
    with pytest.raises(subprocess.CalledProcessError):
        for _ in range(10):
            queue.add(labels)
    client = cramped_server.connect()
    accepted = client.call("LLEN", "bull:jobs:wait")
    assert accepted > 50
    queue.start_worker()
    wait_until(lambda: client.call("ZCARD", "bull:jobs:completed") == accepted, "all have run")
    assert queue.journal() == (labels * 10)[:accepted]
