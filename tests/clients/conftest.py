"""Fixtures for the tests of frameworks and examples."""
import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from clients.frameworks.errors import assert_no_errors


@pytest.fixture
def url(server):
    """Of a server that must get through the test without sending an error."""
    yield f"redis://127.0.0.1:{server.port}"
    assert_no_errors(server)


@pytest.fixture
def open_queue(url, tmp_path):
    """Makes a JobQueue of the given class on that server."""
    with contextlib.ExitStack() as stack:
        yield lambda kind: stack.enter_context(kind(url, tmp_path / kind.__name__))


@pytest.fixture
def node_tests(url):
    """Runs a file of node:test tests from this folder, with more environment variables."""
    def run(name, **variables):
        subprocess.run(["node", Path(__file__).with_name(name)], check=True, timeout=120,
                       env={**os.environ, "WEIR_URL": url, **variables})
    return run
