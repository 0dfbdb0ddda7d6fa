"""Runs ioredis.test.js against a server."""
import os
import subprocess
from pathlib import Path


def test_ioredis(server):
    script = Path(__file__).with_name("ioredis.test.js")
    subprocess.run(["node", script], env={**os.environ, "WEIR_PORT": str(server.port)},
                   check=True, timeout=60)
