"""RQ with a real worker, in whichever version the Python that runs this has."""
from datetime import timedelta

import pytest
from rq import Retry, Worker
from rq.command import send_stop_job_command
from rq.results import Result

from clients.frameworks import jobs
from clients.frameworks.queues import RQ
from support.wait import wait_until


@pytest.fixture
def rq(open_queue):
    return open_queue(RQ)


def result_of(job):
    return wait_until(job.latest_result, f"{job.description} has a result")


def test_results_dependencies_and_retries(rq):
    first = rq.queue.enqueue(jobs.record, "first")
    second = rq.queue.enqueue(jobs.record, "second", depends_on=first, at_front=True)
    rq.start_worker()
    assert result_of(second).return_value == "second"

    flaky = rq.queue.enqueue(jobs.fail_until, "flaky", 3, retry=Retry(max=2))
    wait_until(lambda: flaky.is_finished, "the last attempt has worked")
    assert flaky.return_value() == 3
    hopeless = rq.queue.enqueue(jobs.fail_until, "hopeless", 2)
    assert "ValueError: hopeless failed" in result_of(hopeless).exc_string
    assert rq.queue.failed_job_registry.get_job_ids() == [hopeless.id]

    rq.queue.failed_job_registry.requeue(hopeless)
    wait_until(lambda: hopeless.is_finished, "the requeued job has worked")
    assert [each.type for each in hopeless.results()] == [Result.Type.SUCCESSFUL,
                                                          Result.Type.FAILED]
    assert rq.journal() == ["first", "second"] + ["flaky"] * 3 + ["hopeless"] * 2


def test_scheduled_jobs(rq):
    never = rq.queue.enqueue_in(timedelta(hours=1), jobs.record, "never")
    rq.queue.enqueue_in(timedelta(seconds=1), jobs.record, "soon")
    rq.start_worker("--with-scheduler")
    assert rq.wait_for("soon") == ["soon"]
    assert rq.queue.scheduled_job_registry.get_job_ids() == [never.id]


def test_workers_are_listed_and_take_commands(rq):
    held = rq.queue.enqueue(jobs.record, jobs.HOLD)
    rq.start_worker("--name", "ann")
    wait_until(lambda: held.is_started, "the job has started")
    [worker] = Worker.all(rq.connection)
    assert worker.name == "ann"
    assert worker.ip_address.startswith("127.0.0.1:")  # from CLIENT LIST

    send_stop_job_command(rq.connection, held.id)
    wait_until(lambda: held.is_stopped, "the job is stopped")
    rq.stop_workers()
    assert Worker.all(rq.connection) == []
    assert rq.journal() == []
