"""Each framework's real worker and producer behind one interface.

Every framework has the same job. It takes a label and adds it as a line to a journal file, so a
test sees what ran without asking the broker. The job labelled HOLD first waits for release().
"""
import contextlib
import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import celery
import redis
import rq

from clients.frameworks import celery_app, jobs
from support.resp import TIMEOUT_SECONDS
from support.wait import wait_until

HERE = Path(__file__).parent


class JobQueue(contextlib.AbstractContextManager):
    """Subclasses give `worker_command` and add(labels), which raises if a job is not accepted.

    Workers write to the test's own output. Those still running at the end are killed.
    """

    # For a worker that has to outlive its connection.
    reconnect_flags = []

    def __init__(self, url, folder):
        folder.mkdir()
        self.url = url
        self.folder = folder
        self.environment = {**os.environ, "WEIR_URL": url, "PYTHONPATH": str(HERE.parents[1])}
        self._workers = []
        (folder / jobs.JOURNAL).touch()

    def __exit__(self, *_):
        for worker in self._workers:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()

    def start_worker(self, *flags):
        """It runs one job at a time."""
        self._workers.append(subprocess.Popen(
            [*self.worker_command, *flags], cwd=self.folder, env=self.environment,
            stdin=subprocess.DEVNULL, start_new_session=True))

    def stop_workers(self):
        """SIGTERM, which must end in exit status 0."""
        for worker in self._workers:
            worker.terminate()
        assert all(worker.wait(TIMEOUT_SECONDS) == 0 for worker in self._workers)
        self._workers = []

    def release(self):
        (self.folder / jobs.RELEASE).touch()

    def journal(self):
        """The labels of the jobs that have run, in order."""
        return (self.folder / jobs.JOURNAL).read_text().split("\n")[:-1]

    def wait_for(self, *labels):
        """Returns the journal once it has all of these."""
        wait_until(lambda: set(labels) <= set(self.journal()), f"{labels} have run")
        return self.journal()

    def run(self, *command):
        """Runs a program in the workers' environment, and returns its output."""
        return subprocess.run(command, cwd=self.folder, env=self.environment, check=True, text=True,
                              stdout=subprocess.PIPE, timeout=2 * TIMEOUT_SECONDS).stdout


class App(JobQueue):
    """A process that adds jobs as well as working on them, and notes each that was acknowledged."""

    def __init__(self, url, folder, *command):
        super().__init__(url, folder)
        self.worker_command = command
        (folder / "acknowledged").touch()
        self.start_worker()

    def acknowledged(self):
        return (self.folder / "acknowledged").read_text().split("\n")[:-1]

    def assert_goes_on(self):
        count = len(self.acknowledged()) + 10
        wait_until(lambda: len(self.acknowledged()) > count, f"{self.folder.name} adds jobs")
        self.wait_for(str(count))


class Celery(JobQueue):
    worker_command = [sys.executable, "-m", "celery", "--app", "clients.frameworks.celery_worker",
                      "worker", "--concurrency", "1", "--prefetch-multiplier", "1"]
    if celery.VERSION < (5, 6):
        # Otherwise it now and then reconnects but takes no more tasks, on Redis too.
        reconnect_flags = ["--without-mingle", "--without-gossip", "--without-heartbeat"]

    def __init__(self, url, folder):
        super().__init__(url, folder)
        self.app = celery_app.create(url)

    def __exit__(self, *_):
        super().__exit__()
        # A result unsubscribes when it is collected, and needs the server for that.
        gc.collect()
        self.app.close()

    def task(self, name):
        return self.app.tasks[name]

    def add(self, labels):
        for label in labels:
            self.task("record").apply_async([label], ignore_result=True)


class RQ(JobQueue):
    def __init__(self, url, folder):
        super().__init__(url, folder)
        self.worker_command = [sys.executable, "-m", "rq.cli", "worker", "--url", url]
        self.connection = redis.Redis.from_url(url)
        self.queue = rq.Queue(connection=self.connection)

    def __exit__(self, *_):
        super().__exit__()
        self.connection.connection_pool.disconnect()

    def add(self, labels):
        for label in labels:
            self.queue.enqueue(jobs.record, label)


class Sidekiq(JobQueue):
    APP = HERE / "sidekiq_app.rb"
    worker_command = ["sidekiq", "--require", APP, "--concurrency", "1"]

    def add(self, labels):
        self.run("ruby", "-r", self.APP, "-e", "ARGV.each { Record.perform_async(_1) }", *labels)


class BullMQ(JobQueue):
    APP = HERE / "bullmq_app.js"
    PACKAGE = "bullmq"
    worker_command = ["node", APP, "work"]

    def __init__(self, url, folder):
        super().__init__(url, folder)
        self.environment["BULLMQ_PACKAGE"] = self.PACKAGE

    def add(self, labels):
        self.run("node", self.APP, "add", *labels)


class BullMQ5(BullMQ):
    PACKAGE = "bullmq5"


FRAMEWORKS = {"celery": Celery, "rq": RQ, "sidekiq": Sidekiq, "bullmq5": BullMQ5, "bullmq6": BullMQ}
