"""Random commands get the same replies, to the wire type, from weir and from Redis 8.8.

WEIR_SEED picks another run, and WEIR_STEPS a longer one. To cover more commands, add a module to
families/: see session.py.
"""
import os

import pytest

from peers.session import FAMILIES, Session
from peers.wrappers import NotifiedSession, TransactionSession, WatchedSession
from support.server import CHURNING, ROOT

REDIS = ROOT / ".peers/redis/bin/redis-server"
STEPS = int(os.environ.get("WEIR_STEPS", 6000))
RESTARTS = 4
MIXES = {name: [name, "keys", *getattr(family, "NEEDS", [])]
         for name, family in FAMILIES.items() if name != "keys"} | {"all": list(FAMILIES)}
WRAPPERS = {"notifications": NotifiedSession, "watch": WatchedSession, "multi": TransactionSession}


@pytest.fixture
def redis(new_server):
    assert REDIS.exists(), f"{REDIS} is missing: `make test-peers` installs it"
    server = new_server()
    server.program = [REDIS]
    server.arguments = ["--bind", "127.0.0.1", "--port", server.port, "--save", ""]
    with server.start().connect() as client:
        assert client.info()["redis_version"].startswith("8.8.")
    return server


def drive(session):
    weir = session.weir.server
    for _ in range(RESTARTS):
        for _ in range(STEPS // RESTARTS):
            session.step()
        session.compare_stored_data()
        session.restart(session.pick(weir.restart, weir.crash_and_restart))
        session.compare_stored_data()


@pytest.mark.timeout(60 + STEPS // 20)
@pytest.mark.parametrize("mix", MIXES)
def test_replies_match_redis(start_server, redis, mix, protocol, rng):
    drive(Session(start_server("--appendfsync", "no"), redis, protocol, rng, MIXES[mix]))


@pytest.mark.timeout(60 + STEPS // 20)
def test_replies_match_redis_amid_spills_and_checkpoints(start_server, redis, protocol, rng):
    weir = start_server("--appendfsync", "no", *CHURNING)
    drive(Session(weir, redis, protocol, rng, MIXES["all"]))
    assert (weir.dir / "checkpoint").exists()


@pytest.mark.timeout(60 + STEPS // 20)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_every_command_matches_redis_under(start_server, redis, wrapper, protocol, rng):
    families = [name for name in FAMILIES if name != "pubsub"]
    drive(WRAPPERS[wrapper](start_server("--appendfsync", "no"), redis, protocol, rng, families))
