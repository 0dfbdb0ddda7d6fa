"""Sidekiq with a real worker."""
import json

import pytest

from clients.frameworks.queues import Sidekiq
from support.wait import wait_until


@pytest.fixture
def sidekiq(open_queue):
    return open_queue(Sidekiq)


def ruby(sidekiq, expression):
    """Its value, through JSON."""
    return json.loads(sidekiq.run("ruby", "-r", sidekiq.APP, "-r", "sidekiq/api", "-e",
                                  f"puts JSON.generate(begin {expression} end)"))


def test_queue_order_and_scheduled_jobs(sidekiq):
    ruby(sidekiq, """
        Record.perform_in(3600, "never")
        Record.perform_in(0.5, "soon")
        Record.perform_async("ordinary")
        Record.set(queue: "urgent").perform_async("urgent")""")
    sidekiq.start_worker("--queue", "urgent", "--queue", "default")
    assert sidekiq.wait_for("soon") == ["urgent", "ordinary", "soon"]
    assert ruby(sidekiq, "Sidekiq::ScheduledSet.new.map(&:args)") == [["never"]]


def test_retries_statistics_and_shutdown(sidekiq, client):
    sidekiq.start_worker("--tag", "ann")
    ruby(sidekiq, 'Fail.perform_async("hopeless")')
    wait_until(lambda: client.call("ZCARD", "retry") == 1, "the job awaits its retry")
    # What the dashboard's button does. Left alone, the retry takes 15 seconds or more.
    ruby(sidekiq, "Sidekiq::RetrySet.new.each(&:add_to_queue).to_s")
    wait_until(lambda: client.call("ZCARD", "dead") == 1, "the job is given up")
    assert sidekiq.journal() == ["hopeless"] * 2
    assert ruby(sidekiq, 'Sidekiq::DeadSet.new.map { _1["error_message"] }') == ["hopeless failed"]
    assert ruby(sidekiq, "Sidekiq::ProcessSet.new.map(&:tag)") == ["ann"]

    sidekiq.stop_workers()
    assert ruby(sidekiq, """
        stats = Sidekiq::Stats.new
        [stats.processed, stats.failed, stats.enqueued, stats.processes_size]""") == [2, 2, 0, 0]
