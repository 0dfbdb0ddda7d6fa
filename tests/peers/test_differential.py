"""Random commands get the same replies, to the wire type, from weir and from Redis 8.8.

WEIR_SEED picks another run, and WEIR_STEPS a longer one. To cover more commands, add a module to
families/: see session.py.
"""
import os

import pytest

from peers.session import FAMILIES, Session
from support.server import ROOT

REDIS = ROOT / ".peers/redis/bin/redis-server"
STEPS = int(os.environ.get("WEIR_STEPS", 6000))
RESTARTS = 4
MIXES = {name: [name, "keys"] for name in FAMILIES if name != "keys"} | {"all": list(FAMILIES)}


@pytest.fixture
def redis(new_server):
    assert REDIS.exists(), f"{REDIS} is missing: `make test-peers` installs it"
    server = new_server()
    server.program = [REDIS]
    server.arguments = ["--bind", "127.0.0.1", "--port", server.port, "--save", ""]
    with server.start().connect() as client:
        assert client.info()["redis_version"].startswith("8.8.")
    return server


@pytest.mark.timeout(60 + STEPS // 20)
@pytest.mark.parametrize("mix", MIXES)
def test_replies_match_redis(start_server, redis, mix, protocol, rng):
    weir = start_server("--appendfsync", "no")
    session = Session(weir, redis, protocol, rng, MIXES[mix])
    for _ in range(RESTARTS):
        for _ in range(STEPS // RESTARTS):
            session.step()
        session.compare_stored_data()
        session.restart(rng.choice([weir.restart, weir.crash_and_restart]))
        session.compare_stored_data()
