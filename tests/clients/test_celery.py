"""Celery with a real worker, in whichever version the Python that runs this has."""
import time

import pytest
from celery import chord

from clients.frameworks.queues import Celery
from support.resp import TIMEOUT_SECONDS
from support.wait import wait_until


@pytest.fixture
def celery(open_queue):
    return open_queue(Celery)


def test_results_chains_and_chords(celery):
    celery.start_worker()
    add, total = celery.task("add"), celery.task("total")
    assert add.delay(2, 3).get(TIMEOUT_SECONDS) == 5
    assert (add.s(1, 2) | add.s(3) | add.s(4)).delay().get(TIMEOUT_SECONDS) == 10
    doubles = chord([add.s(number, number) for number in range(20)], total.s(), app=celery.app)
    assert doubles.delay().get(TIMEOUT_SECONDS) == 380


def test_eta_and_retries(celery):
    celery.start_worker()
    fail_until = celery.task("fail_until")
    assert fail_until.delay("flaky", 3).get(TIMEOUT_SECONDS) == 3
    with pytest.raises(ValueError, match="hopeless failed"):
        fail_until.delay("hopeless", 4).get(TIMEOUT_SECONDS)
    assert celery.journal() == ["flaky"] * 3 + ["hopeless"] * 3

    due = time.time() + 0.5
    assert celery.task("now").apply_async(countdown=0.5).get(TIMEOUT_SECONDS) >= due


def test_priorities_remote_control_and_shutdown(celery, client):
    for priority in 6, 9, 0, 3:
        celery.task("record").apply_async([f"p{priority}"], priority=priority, ignore_result=True)
    celery.start_worker("--hostname", "ann@test")
    assert celery.wait_for("p9") == ["p0", "p3", "p6", "p9"]

    replies = celery.app.control.ping(["ann@test"], timeout=TIMEOUT_SECONDS)
    assert replies == [{"ann@test": {"ok": "pong"}}]
    wait_until(lambda: client.call("HLEN", "unacked") == 0, "every task is acknowledged")
    celery.stop_workers()
