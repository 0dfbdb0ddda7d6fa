"""Waiting for something that another process does."""
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from support.resp import TIMEOUT_SECONDS


def wait_until(condition, what, seconds=TIMEOUT_SECONDS):
    """Returns the first true result of `condition()`; fails naming `what` if there is none."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.005)
    return result


@contextlib.contextmanager
def meanwhile(step, more):
    """Calls `step(done)` again and again on a thread, and yields `done`, the list that it adds to.
    That grows by over `more` items both before the body and after it."""
    done, stop = [], Event()

    def repeat():
        while not stop.is_set():
            step(done)

    def wait_for_more():
        count = len(done) + more
        wait_until(lambda: len(done) > count or running.done(), "the work goes on")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(repeat)
        try:
            wait_for_more()
            yield done
            wait_for_more()
        finally:
            stop.set()
        running.result()


def wait_for_info(client, name, value):
    wait_until(lambda: client.info()[name] == str(value), f"INFO says {name}:{value}")


def blocked_ids(client):
    return [int(row["id"]) for row in client.clients() if "b" in row["flags"]]


def block(server, *words, protocol=2):
    """A new client, returned once it is waiting in that command."""
    waiter = server.connect(protocol)
    identity = waiter.call("CLIENT", "ID")
    waiter.send(*words)
    with server.connect() as observer:
        wait_until(lambda: identity in blocked_ids(observer), f"{words} blocks")
    return waiter
