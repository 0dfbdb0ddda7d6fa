"""Fixtures for trials, and the totals of all that ran."""
import collections
import contextlib
import os

import pytest

from faults.machine import build_library
from faults.trial import ShardTrial


@pytest.fixture(scope="session")
def machine_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("machine"))


@pytest.fixture
def new_trial(request, tmp_path, machine_library, record_property):
    """Makes a Trial whose seed depends only on the test's name and on WEIR_SEED."""
    seed = f"{os.environ.get('WEIR_SEED', '1')} {request.node.name}"
    with contextlib.ExitStack() as stack:
        def make(kind=ShardTrial, **options):
            trial = stack.enter_context(kind(tmp_path, machine_library, seed, **options))
            stack.callback(lambda: record_property("Faults", dict(trial.fault_counts)))
            stack.callback(lambda: record_property("Seen under faults", dict(trial.counts)))
            return trial
        yield make


def pytest_terminal_summary(terminalreporter):
    totals = collections.defaultdict(collections.Counter)
    for report in terminalreporter.stats.get("", []):
        for title, counts in report.user_properties:
            totals[title].update(counts)
    for title, counts in sorted(totals.items()):
        terminalreporter.section(f"{title}: {counts.total()}" if title == "Faults" else title)
        terminalreporter.line(", ".join(f"{name} {counts[name]}" for name in sorted(counts)))
