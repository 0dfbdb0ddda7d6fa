"""Waiting for something that another process does."""
import time

from support.resp import TIMEOUT_SECONDS


def wait_until(condition, what, seconds=TIMEOUT_SECONDS):
    """Returns the first true result of `condition()`; fails naming `what` if there is none."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.005)
    return result
