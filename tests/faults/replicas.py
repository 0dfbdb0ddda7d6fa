"""Comparing all that a shard's nodes hold, at one position of the log."""
import time

from faults.checker import check_replicas
from support.dataset import read_key
from support.resp import Client, Error, ErrorReply, fields
from support.wait import wait_until


def scheduled_names(client, pattern="*"):
    cursor, schedules = client.call("WEIR.SCHEDULES", 0, "MATCH", pattern, "COUNT", 10_000)
    assert cursor == b"0"
    return [fields(each)["name"] for each in schedules]


def snapshot(client, pattern="*"):
    found = {}
    keys = client.call("KEYS", pattern)
    replies = client.pipeline((name, key) for key in keys for name in ("PEXPIRETIME", "GET"))
    for key, expiry, string in zip(keys, replies[::2], replies[1::2]):
        if isinstance(expiry, Error):
            raise ErrorReply(expiry.text)
        if string is None:  # its time has run out
            continue
        found["expiry", key] = expiry
        is_plain = isinstance(string, bytes) and not string.startswith(b"HYLL")
        found["value", key] = string if is_plain else read_key(client, key)
        if not is_plain and found["value", key][0] == "stream":
            found["groups", key] = client.call("XINFO", "GROUPS", key)
    for key in scheduled_names(client, pattern):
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
                client.pipeline([("READONLY",)])  # which only a cluster needs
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
