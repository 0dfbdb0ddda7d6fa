"""A Celery application that keeps its queues in database 0 and its results in database 1."""
import time

from celery import Celery

from clients.frameworks import jobs


def create(url):
    app = Celery(broker=f"{url}/0", backend=f"{url}/1", set_as_current=False)

    def task(function, **options):
        app.task(function, name=function.__name__, shared=False, lazy=False, **options)

    for function in jobs.record, add, total, now:
        task(function)
    task(jobs.fail_until, autoretry_for=[ValueError], max_retries=2, default_retry_delay=0.05)
    return app


def add(left, right):
    return left + right


def total(numbers):
    return sum(numbers)


def now():
    return time.time()
