"""Fixtures for every test that drives weir from outside."""
import contextlib
import functools
import itertools
import os
import random
import shutil

import pytest

pytest.register_assert_rewrite("support", "peers")

from support.cluster import Cluster  # noqa: E402 (after the line above, or asserts show no values)
from support.etcd import Etcd  # noqa: E402
from support.server import Server  # noqa: E402
from support.shard import Shard  # noqa: E402
from support.small_disk import SmallDisk  # noqa: E402
from support.websocket import WebSocket  # noqa: E402


@pytest.fixture
def tmp_path(tmp_path, request):
    """Kept only after a failure: each server reserves disk, which adds up to gigabytes a run."""
    failures = request.session.testsfailed
    yield tmp_path
    if request.session.testsfailed == failures:
        shutil.rmtree(tmp_path)


@pytest.fixture
def new_server(tmp_path):
    """Makes a Server, not yet started. At the end, each that runs must stop cleanly on SIGTERM."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:
        def make(*flags, **options):
            server = Server(tmp_path / f"server-{next(numbers)}", *flags, **options)
            stack.callback(server.close)
            return server
        yield make


@pytest.fixture
def start_server(new_server):
    """Makes a Server and starts it: start_server("--appendfsync", "no", http=True)."""
    return lambda *flags, **options: new_server(*flags, **options).start()


@pytest.fixture(params=["plain", "tls"])
def start_gateway(request, start_server, tmp_path):
    """Starts a Server with its gateway on. The test runs once without TLS and once with it."""
    from support.tls import tls_flags  # here, as the peers' Python has no `cryptography`
    tls = tls_flags(tmp_path) if request.param == "tls" else ()
    return lambda *flags: start_server(*tls, *flags, http=True)


@pytest.fixture
def server(start_server, request):
    """Its gateway is on for tests that are marked `gateway`."""
    return start_server(http=request.node.get_closest_marker("gateway") is not None)


@pytest.fixture
def client(server):
    return server.connect()


@pytest.fixture
def browser(server):
    return WebSocket(server)


@pytest.fixture
def pki(tmp_path):
    from support.tls import Certificates
    return Certificates(tmp_path)


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def protocol(request):
    return request.param


@pytest.fixture
def rng(request):
    """Random numbers that depend only on the test's name and on WEIR_SEED."""
    seed = os.environ.get("WEIR_SEED", "1")
    print(f"WEIR_SEED={seed}")
    return random.Random(f"{seed} {request.node.name}")


@pytest.fixture
def small_disk(tmp_path):
    with SmallDisk(tmp_path / "disk") as disk:
        yield disk


@pytest.fixture
def cramped_server(small_disk, new_server):
    """A running server on `small_disk`."""
    return small_disk.new_server(new_server).start()


@pytest.fixture
def new_etcd(tmp_path):
    """Makes an Etcd, not yet started: new_etcd(*flags, count=3, default_timing=True)."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            Etcd(tmp_path / f"etcd-{next(numbers)}", *flags, **options))


@pytest.fixture
def etcd(new_etcd):
    return new_etcd().start()


@pytest.fixture
def shard(request, new_etcd, new_server, tmp_path):
    """Makes a Shard whose nodes are all in sync: shard(3, "--appendfsync", "no", http=True).

    With a count of 0 it has no nodes yet. It uses the fixture `etcd` unless given another.
    """
    with contextlib.ExitStack() as stack:
        def make(count=3, *flags, http=False, tls=False, name="main", etcd=None):
            certificates = None
            if tls:
                from support.tls import Certificates
                (tmp_path / f"tls-{name}").mkdir()
                certificates = Certificates(tmp_path / f"tls-{name}")
            made = Shard(etcd or request.getfixturevalue("etcd"),
                         functools.partial(new_server, http=http, tls=tls), *flags,
                         name=name, certificates=certificates)
            stack.callback(made.close)
            return made.form(count) if count else made
        yield make


@pytest.fixture
def cluster(shard):
    """Makes a Cluster of shards a, b, c...: cluster(3, 1, "--appendfsync", "no", http=True).

    Unless `balanced`, the first shard keeps every slot.
    """
    def make(shards=3, nodes=1, *flags, balanced=True, **options):
        made = Cluster(functools.partial(shard, 0, **options), nodes, *flags)
        for _ in range(shards):
            made.add_shard()
        if balanced and shards > 1:
            made.rebalance()
        return made
    return make
