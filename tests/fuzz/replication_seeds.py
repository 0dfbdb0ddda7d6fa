"""Writes first inputs for replication_fuzz, from a real leader: replication_seeds.py FOLDER."""
import contextlib
import struct
import sys
import tempfile
from pathlib import Path

from fuzz.seeds import DELIVERY_STORIES, STORIES, save
from support.dataset import run_all
from support.server import Server

HELLO, REFUSAL, WELCOME, ASK_LOG, ASK_COPY, FILES, CHUNK, RECORD, COMMIT, ACK = range(1, 11)
WRITES, SECOND, IS_HASTY, NAMES_END = 0x10, 0x20, 0x40, 0x80
FOLLOWS, LEADS = b"\0", b"\1"


def numbers(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def hello(node_id, shard_id, epoch):
    return numbers(1, node_id, shard_id, epoch, 16, 6379) + b"localhost"


def crc32c(data):
    value = 0xFFFFFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value ^ 0xFFFFFFFF


def frame(kind, body=b""):
    head = struct.pack("<BQ", kind, len(body))
    return head + struct.pack("<I", crc32c(head + body)) + body


def step(kind, body=b""):
    return struct.pack("<BH", kind, len(body)) + body


def receive(link):
    kind, size, _ = struct.unpack("<BQI", link.read_raw(13))
    return kind, link.read_raw(size)


def record_session(server, building, changing):
    """The welcome, the frames of a copy, and each record that follows with its position."""
    client, link = server.connect(), server.connect()
    run_all(client, building)
    link.call("WEIR.PEER", "log")
    link.send_raw(frame(HELLO, hello(1, 0, 0)))
    _, welcome = receive(link)
    client.call("SET", "between", 1)
    link.send_raw(frame(ASK_COPY))
    copy = [receive(link)]
    assert copy[0][0] == FILES
    run_all(client, [*changing, "SET last 1"])
    records = []
    while not records or b"last" not in records[-1][1]:
        kind, body = receive(link)
        if kind == RECORD:
            records.append((body[:8], body[8:]))
        elif kind == CHUNK:
            copy.append((kind, body))
    return welcome, copy, records


def follower_seeds(folder, building, changing):
    with contextlib.closing(Server(folder)) as server:
        welcome, copy, records = record_session(server.start(), building, changing)
    start = FOLLOWS + step(WELCOME, welcome) + b"".join(step(*each) for each in copy)
    tail = b"".join(step(RECORD | NAMES_END, body) for _, body in records)
    yield start + tail + step(COMMIT | NAMES_END)
    # The next leader lacks the tail: first what was only received, then some of the copy too.
    for cut in records[0][0], welcome[:8]:
        end = int.from_bytes(cut, "little") + 1
        successor = numbers(end, 0) + welcome[16:] + numbers(2, 2) + cut
        yield start + tail + step(REFUSAL, b"no") + step(WELCOME, successor) + tail


def leader_seeds():
    for request in step(ASK_COPY), step(ASK_LOG, numbers(0)), step(ASK_LOG | NAMES_END):
        for identity in (2, 7, 1), (2, 0, 0):
            greeting = LEADS + step(HELLO, hello(*identity)) + request
            yield greeting + step(ACK | WRITES, numbers(0, 0)) * 4 + step(
                ACK | NAMES_END | IS_HASTY, numbers(0)) + step(HELLO | SECOND, hello(*identity))
    yield LEADS + step(0, frame(HELLO, hello(2, 7, 1)) + frame(ASK_COPY))


def main(corpus, scratch):
    save(corpus, leader_seeds())
    for number, (building, changing) in enumerate(STORIES + DELIVERY_STORIES):
        saving = ["SAVE"] if number % 2 else []
        save(corpus, follower_seeds(scratch / str(number), [*building, *saving], changing))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]) / "replication", Path(temporary))
