"""Running weir's tools, and looking at what they work on."""
import subprocess

from support.resp import fields
from support.server import SANITIZER_REPORT, WEIR

SPILLING = ("--backlog-memory", "64kb")


def weir(*arguments, status=0):
    """Runs a tool, expects that exit status, and returns all that it printed."""
    result = subprocess.run([str(word) for word in (WEIR, *arguments)], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, timeout=50)
    assert not SANITIZER_REPORT.search(result.stdout), result.stdout
    assert result.returncode == status, result.stdout
    return result.stdout


def flip_bit(path, offset, bit=0):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def describe_group(client, key, group):
    name = group["name"]
    pending = client.call("XPENDING", key, name, "-", "+", 1 << 20)
    consumers = [fields(each)["name"] for each in client.call("XINFO", "CONSUMERS", key, name)]
    return group, consumers, [(id, owner, count) for id, owner, _, count in pending]


def describe_value(client, key):
    kind = client.call("TYPE", key)
    if kind == "stream":
        groups = [fields(group) for group in client.call("XINFO", "GROUPS", key)]
        return (client.call("XRANGE", key, "-", "+"),
                fields(client.call("XINFO", "STREAM", key))["last-generated-id"],
                [describe_group(client, key, group) for group in groups])
    return {
        "string": lambda: client.call("GET", key),
        "list": lambda: client.call("LRANGE", key, 0, -1),
        "set": lambda: sorted(client.call("SMEMBERS", key)),
        "hash": lambda: sorted(fields(client.call("HGETALL", key)).items()),
        "zset": lambda: client.call("ZRANGE", key, 0, -1, "WITHSCORES"),
    }[kind]()


def everything(server):
    """Each key's value and deadline, by database and name."""
    client = server.connect()
    found = {}
    for database in range(16):
        client.call("SELECT", database)
        for key in client.call("KEYS", "*"):
            found[database, key] = describe_value(client, key), client.call("PEXPIRETIME", key)
    return found
