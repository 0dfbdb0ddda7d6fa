"""Forms a shard for failover.js, which kills its leader."""
import json
import os
import subprocess
from pathlib import Path


def test_pages_carry_on_when_the_leader_is_killed(shard):
    nodes = shard(3, http=True)
    leader = nodes.leader()
    place = {"leaderPid": leader.process.pid,
             "httpPorts": [node.http_port for node in (leader, *nodes.followers())]}
    subprocess.run(["node", Path(__file__).with_name("failover.js")], check=True, timeout=170,
                   env={**os.environ, "WEIR_PLACE": json.dumps(place)})
    leader.kill()
