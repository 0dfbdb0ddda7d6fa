"""What Celery's and RQ's workers run, in the folder that they were started in."""
from pathlib import Path

from support.wait import wait_until

JOURNAL, RELEASE, HOLD = "journal", "release", "hold"


def record(label):
    if label == HOLD:
        wait_until(Path(RELEASE).exists, "the job is released")
    with open(JOURNAL, "a") as journal:
        journal.write(label + "\n")
    return label


def fail_until(label, attempts):
    """Records each attempt, and succeeds on the one with that number."""
    record(label)
    if Path(JOURNAL).read_text().split().count(label) < attempts:
        raise ValueError(f"{label} failed")
    return attempts
