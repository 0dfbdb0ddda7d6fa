"""Runs console_cluster.js against a shard, and against two nodes without etcd."""
import json
import os
import subprocess
from pathlib import Path


def describe(node):
    return {"port": node.port, "url": f"http://127.0.0.1:{node.http_port}", "pid": node.process.pid}


def test_console_cluster(shard, start_server):
    trio = shard(3, http=True)
    nodes = {"shard": [describe(node) for node in (trio.leader(), *trio.followers())],
             "plain": [describe(start_server(http=True)) for _ in range(2)]}
    subprocess.run(["node", Path(__file__).with_name("console_cluster.js")], check=True,
                   timeout=170, env={**os.environ, "WEIR_NODES": json.dumps(nodes)})
