"""A Celery application that keeps its queues in database 0 and its results in database 1."""
import time
from urllib.parse import urlsplit

from celery import Celery

from clients.frameworks import jobs


def create(url):
    """`url` may be several sentinel:// URLs, with semicolons between them."""
    broker, backend = (";".join(f"{each}/{db}" for each in url.split(";")) for db in (0, 1))
    app = Celery(broker=broker, backend=backend, set_as_current=False)
    if url.startswith("sentinel:"):
        password = urlsplit(url.split(";")[0]).password
        asking = {"password": password, "socket_timeout": 1, "retry": None}
        options = {"master_name": "main", "sentinel_kwargs": asking}
        app.conf.broker_transport_options = app.conf.result_backend_transport_options = options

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
