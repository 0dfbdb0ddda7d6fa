"""Runs the console against a shard, two nodes without etcd, and a cluster."""
import json
import os
import subprocess
from pathlib import Path

from support.server import WEIR


def describe(node):
    return {"port": node.port, "url": f"http://127.0.0.1:{node.http_port}", "pid": node.process.pid}


def run(name, **nodes):
    subprocess.run(["node", Path(__file__).with_name(name)], check=True, timeout=170,
                   env={**os.environ, "WEIR_NODES": json.dumps(nodes)})


def test_console_cluster(shard, start_server):
    trio = shard(3, http=True)
    run("console_cluster.js", shard=[describe(node) for node in (trio.leader(), *trio.followers())],
        plain=[describe(start_server(http=True)) for _ in range(2)])


def test_console_slots(cluster):
    two = cluster(2, http=True, balanced=False)
    run("console_slots.js", nodes=[describe(node) for node in two.nodes],
        rebalance=[str(WEIR), "cluster", "rebalance", *two.cluster_flags])
