"""Runs bullmq.test.js against a server."""
import pytest


@pytest.mark.parametrize("package", ["bullmq5", "bullmq"], ids=["5", "6"])
def test_bullmq(node_tests, package):
    node_tests("bullmq.test.js", BULLMQ_PACKAGE=package)
