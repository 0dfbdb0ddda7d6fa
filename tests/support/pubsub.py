"""Subscribers, and the pub/sub links between nodes."""
from support.wait import wait_until


def counter(node, name, password=None):
    with node.connect() as client:
        if password:
            client.call("AUTH", password)
        return int(client.info("replication")[f"pubsub_{name}"])


def wait_linked(nodes, count, password=None):
    wait_until(lambda: all(counter(node, "peers_linked", password) == count for node in nodes),
               f"each node has {count} pub/sub links")


def subscriber(node, *words):
    client = node.connect()
    client.call(*words)
    return client


def payloads(client, count):
    return [client.read()[-1] for _ in range(count)]
