"""redis-py, ioredis and redis-cli, over TLS with client certificates."""
import os
import subprocess
from pathlib import Path

import pytest
import redis


@pytest.fixture
def server(start_server, pki):
    return start_server(*pki.flags, tls=True)


def test_redis_py(server, pki):
    with redis.Redis("localhost", server.tls_port, ssl=True, ssl_ca_certs=pki.authority.cert_file,
                     ssl_certfile=pki.ann.cert_file, ssl_keyfile=pki.ann.key_file) as client:
        with client.pubsub() as subscriber:
            subscriber.subscribe("news")
            assert subscriber.get_message(timeout=5)["type"] == "subscribe"
            assert client.publish("news", b"x" * 100_000) == 1
            assert subscriber.get_message(timeout=5)["data"] == b"x" * 100_000
        client.lpush("jobs", "a")
        assert client.brpop("jobs") == (b"jobs", b"a")


def test_redis_cli(server, pki):
    command = ["redis-cli", "-p", str(server.tls_port), "--tls", "--cert", pki.ann.cert_file,
               "--key", pki.ann.key_file, "--cacert", pki.authority.cert_file, "ECHO", "hello"]
    assert subprocess.check_output(command, timeout=30) == b"hello\n"


def test_ioredis(server, pki):
    subprocess.run(["node", Path(__file__).with_name("tls.test.js")], check=True, timeout=60, env={
        **os.environ, "WEIR_PORT": str(server.tls_port), "CA_FILE": pki.authority.cert_file,
        "CERT_FILE": pki.ann.cert_file, "KEY_FILE": pki.ann.key_file})
