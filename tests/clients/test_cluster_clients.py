"""Real clients of Redis Cluster work on three shards, and through moves of their slots."""
import concurrent.futures
import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from redis.cluster import RedisCluster

from clients.frameworks.queues import HERE, App
from support.cluster import key_slot
from support.resp import TIMEOUT_SECONDS
from support.server import WEIR
from support.wait import wait_until


@pytest.fixture
def three(cluster):
    return cluster(3)


def url_of(cluster):
    return f"redis://127.0.0.1:{cluster.nodes[0].port}"


def key_count(shard):
    return shard.connect().call("DBSIZE")


@pytest.mark.parametrize("names", [["redis_py"], ["ioredis", "bullmq5", "bullmq"]],
                         ids=["redis_py", "node"])
def test_every_job_runs_once_through_a_drain_and_a_rebalance(three, tmp_path, names):
    def command(name):
        return ((sys.executable, "-m", "clients.frameworks.cluster_app") if name == "redis_py"
                else ("node", HERE / "cluster_app.js", name))

    with contextlib.ExitStack() as stack:
        apps = [stack.enter_context(App(url_of(three), tmp_path / name, *command(name)))
                for name in names]
        wait_until(lambda: all(map(key_count, three.shards)), "each shard has some of the queues")
        for move in lambda: three.drain("a"), three.rebalance:
            for app in apps:
                app.assert_goes_on()
            move()
        for app in apps:
            app.assert_goes_on()
            app.release()
        for app in apps:
            wait_until((app.folder / "finished").exists, f"{app.folder.name} has added its last")
            assert sorted(app.wait_for(*app.acknowledged())) == sorted(app.acknowledged())


def test_redis_py_finds_keys_and_nodes(three):
    with RedisCluster.from_url(url_of(three), decode_responses=True) as client:
        keys = [three.key_in(shard) for shard in three.shards]
        pipeline = client.pipeline()
        for key in keys:
            pipeline.rpush(key, "job")
        assert pipeline.execute() == [1, 1, 1]
        for key in keys:
            lease, job, *_ = client.execute_command("WEIR.LEASE", key, 60000, "MAXDELIVER", 2,
                                                    "DEADLETTER", f"{{{key}}}:dead")
            assert (job, client.execute_command("WEIR.ACK", key, lease)) == ("job", 1)
            client.execute_command("WEIR.DELAY", "IN", 60000, "LPUSH", key, "later")
            assert client.eval("return redis.call('INCR', KEYS[1])", 1, f"{{{key}}}:n") == 1
            assert client.cluster_countkeysinslot(key_slot(key)) == 1
        assert sorted(client.scan_iter()) == sorted(f"{{{key}}}:n" for key in keys)
        assert len(client.cluster_nodes()) == 3
    assert not any("errorstat_MOVED" in shard.connect().info() for shard in three.shards)


def test_redis_cli_follows_moves_and_finds_the_cluster_whole(three):
    def cli(*words, input=None):
        return subprocess.run([os.environ.get("REDIS_CLI", "redis-cli"), *map(str, words)],
                              input=input, text=True, stdout=subprocess.PIPE, check=True,
                              timeout=TIMEOUT_SECONDS).stdout

    port = three.nodes[0].port
    keys = [three.key_in(shard) for shard in three.shards]
    rounds = 0
    with concurrent.futures.ThreadPoolExecutor() as pool:
        drain = pool.submit(three.drain, "a")
        while rounds < 2 or not drain.done():
            rounds += 1
            lines = cli("-c", "-p", port, input="".join(f"INCR {key}\n" for key in keys))
            assert [line for line in lines.split("\n") if line.isdigit()] == [str(rounds)] * 3
        drain.result()
    assert cli("-c", "-p", port, "GET", keys[0]) == f"{rounds}\n"
    report = cli("--cluster", "check", f"127.0.0.1:{port}")
    assert "All nodes agree" in report and "All 16384 slots covered" in report


def test_socket_io_with_the_sharded_adapter(three):
    moves = [[str(WEIR), "cluster", *words, *three.cluster_flags]
             for words in (["drain", "a"], ["rebalance"])]
    subprocess.run(["node", Path(__file__).with_name("socket_io_cluster.test.js")], check=True,
                   timeout=120, env={**os.environ, "WEIR_URL": url_of(three), "ADAPTER": "cluster",
                                     "WEIR_MOVES": json.dumps(moves)})
