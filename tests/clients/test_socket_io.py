"""Runs socket_io.test.js against a server."""
import pytest


@pytest.mark.parametrize("adapter", ["redis", "sharded", "streams"])
def test_socket_io(node_tests, adapter):
    node_tests("socket_io.test.js", ADAPTER=adapter)
