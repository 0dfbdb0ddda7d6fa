"""Client libraries survive the notice of a gap, and can count what they missed."""
import os
import subprocess

import pytest
import redis

from clients.test_redis_py import PROTOCOLS
from support.resp import TIMEOUT_SECONDS
from support.wait import wait_until

MISSED = "__weir__:missed"
COUNT, PAYLOAD = 2000, "x" * 10_000
KINDS = [("subscribe", "PUBLISH"), ("psubscribe", "PUBLISH"), ("ssubscribe", "SPUBLISH")]


@pytest.fixture
def server(start_server):
    return start_server("--client-output-buffer-limit", "pubsub", "1mb", 0, 0)


@pytest.mark.parametrize("options", PROTOCOLS, ids=str)
@pytest.mark.parametrize("subscribe, publish", KINDS)
def test_redis_py(server, client, options, subscribe, publish):
    with redis.Redis(*server.address, decode_responses=True, **options).pubsub() as subscriber:
        subscriber.execute_command("WEIR.SLOW", "DROP")
        assert subscriber.parse_response() == "OK"
        if not hasattr(subscriber, subscribe):
            pytest.skip("this redis-py has no shard channels")
        getattr(subscriber, subscribe)("news")
        assert subscriber.get_message(timeout=TIMEOUT_SECONDS)["type"] == subscribe
        client.pipeline([(publish, "news", PAYLOAD)] * COUNT)
        arrived = missed = 0
        while arrived + missed < COUNT:
            message = subscriber.get_message(timeout=TIMEOUT_SECONDS)
            if message["channel"] == MISSED:
                missed += int(message["data"])
            else:
                assert message["data"] == PAYLOAD
                arrived += 1
        assert arrived + missed == COUNT and missed > 0


def test_ioredis_and_node_redis(node_tests):
    node_tests("slow_subscriber.test.js")


@pytest.mark.parametrize("subscribe, publish", KINDS)
def test_redis_cli(server, client, protocol, subscribe, publish):
    command = [os.environ.get("REDIS_CLI", "redis-cli"), "-p", str(server.port), f"-{protocol}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cli:
        try:
            print(f"WEIR.SLOW DROP\n{subscribe} news", file=cli.stdin, flush=True)
            wait_until(lambda: any("P" in each["flags"] for each in client.clients()), "it is in")
            client.pipeline([(publish, "news", PAYLOAD)] * COUNT)
            arrived = missed = 0
            while arrived + missed < COUNT:
                line = next(cli.stdout).strip()
                arrived += line == PAYLOAD
                missed += int(next(cli.stdout)) if line == MISSED else 0
            assert arrived + missed == COUNT and missed > 0
        finally:
            cli.kill()
