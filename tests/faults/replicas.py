"""Comparing all that a shard's nodes hold, at one position of the log."""
import time

from faults.checker import check_replicas
from support.dataset import read_key
from support.resp import Client, ErrorReply, fields
from support.wait import wait_until


def snapshot(client):
    found = {}
    for key in client.call("KEYS", "*"):
        if client.call("EXISTS", key):
            found["value", key] = read_key(client, key)
            found["expiry", key] = client.call("PEXPIRETIME", key)
        if client.call("TYPE", key) == "stream":
            found["groups", key] = client.call("XINFO", "GROUPS", key)
    cursor, schedules = client.call("WEIR.SCHEDULES", 0, "COUNT", 10_000)
    assert cursor == b"0"
    for key in (fields(each)["name"] for each in schedules):
        found["delays", key] = client.call("WEIR.DELAYED", key)
        found["leases", key] = {lease["id"]: {**lease, "due": None}  # by each node's clock
                                for lease in map(fields, client.call("WEIR.LEASES", key))}
    return found


def compare(shard, leader):
    """Returns the anomalies, or None if the log would not stand still."""
    def common_position():
        positions = {shard.info(node).get("log_position") for node in shard.nodes}
        return positions.pop() if len(positions) == 1 else None

    def snapshots():
        for node in shard.nodes:
            with Client(node.address) as client:
                yield node.name, snapshot(client)

    try:
        with Client(leader.address) as client:
            client.call("CLIENT", "PAUSE", 60_000, "WRITE")
        position = wait_until(common_position, "all nodes are at one log position")
        anomalies = list(check_replicas(dict(snapshots())))
        if anomalies:  # a key's time may have run out between two nodes' snapshots
            time.sleep(0.5)
            anomalies = list(check_replicas(dict(snapshots())))
        return anomalies if common_position() == position else None
    except (OSError, ErrorReply):
        return None
    finally:
        with Client(leader.address) as client:
            client.call("CLIENT", "UNPAUSE")
