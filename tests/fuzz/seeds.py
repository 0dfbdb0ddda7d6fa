"""Writes first inputs for the fuzz targets, from what real servers store: seeds.py FOLDER."""
import contextlib
import hashlib
import struct
import sys
import tempfile
from pathlib import Path

from fixtures.format_1_delivery import LEASE_AND_EXTEND as EXTEND
from peers.releases import PEERS, as_peer
from support.dataset import run_all
from support.server import Server

LONG = "x" * 70
# For each key: what builds it, and what then changes it.
STORIES = [
    (["SET k 12345", "PEXPIREAT k 4102444800000"], ["SETRANGE k 3 abc", "RENAME k j", "MOVE j 1"]),
    ([f"SET k {LONG}"], ["APPEND k y", "SWAPDB 0 1", "FLUSHALL"]),
    (["RPUSH k a 1 -300 70000 5000000000 a", f"LPUSH k {LONG}"],
     ["LINSERT k BEFORE 1 b", "LSET k 2 c", "LREM k 0 a", "RPOP k", "LPUSH k d"]),
    (["SADD k 1 2 70000"], ["SREM k 1", "SADD k z"]),
    (["SADD k a b"], ["DEL k"]),
    ([f"SADD k a {LONG}"], ["SREM k a"]),
    (["HSET k a 1 b x"], ["HDEL k a", "HSET k b y"]),
    ([f"HSET k a {LONG} b 2"], ["HDEL k a"]),
    (["ZADD k 1 a 2.5 b inf c"], ["ZREM k a", "ZADD k 0 c"]),
    ([f"ZADD k 1 {LONG} 2 b"], ["ZPOPMIN k"]),
    ([*(f"XADD k {ms}-1 a {ms}" for ms in range(1, 6)), "XADD k 300-0 b x c y", "XDEL k 2-1",
      "XGROUP CREATE k g 0", "XREADGROUP GROUP g ann COUNT 2 STREAMS k >",
      "XREADGROUP GROUP g bob COUNT 1 STREAMS k >"],
     ["XREADGROUP GROUP g ann STREAMS k >", "XREADGROUP GROUP g ann STREAMS k 0", "XACK k g 1-1",
      "XCLAIM k g cat 0 3-1", "XDEL k 4-1", "XTRIM k MAXLEN 2", "XADD k 301-0 a b",
      "XGROUP DELCONSUMER k g bob", "XSETID k 400-0", "XGROUP SETID k g 0", "XGROUP DESTROY k g"]),
]
# These are for weir alone.
DELIVERY_STORIES = [
    ([*(f"XADD k {ms}-1 a {ms}" for ms in range(1, 7)), "XGROUP CREATE k g 0",
      "WEIR.POLICY k g TIMEOUT 99000 BACKOFF 9000 99000 MAXDELIVER 3 DEADLETTER d",
      "XREADGROUP GROUP g ann COUNT 5 STREAMS k >", "XNACK k g FAIL IDS 1 2-1", "XTRIM k MAXLEN 4",
      "WEIR.RETAIN k MAXBYTES 9000"],
     ["XNACK k g FATAL IDS 1 1-1", "XDEL k 4-1", "XACKDEL k g ACKED IDS 1 5-1",
      "XTRIM k MAXLEN 0 ACKED", "WEIR.REDRIVE d", "COPY k j", "WEIR.POLICY k g OFF",
      "WEIR.RETAIN k OFF"]),
    (["XADD k IDMP p 1 * a 1", "XCFGSET k IDMP-MAXSIZE 2", "XADD k IDMP p 1 * a 1",
      "XADD k IDMPAUTO q * a 2"],
     ["XADD k IDMP p 1 * a 1", "XADD k IDMP p 2 * a 3", "XADD k IDMP p 3 * a 4", "COPY k j"]),
    (["WEIR.DELAY IN 99000 ID a RPUSH k 1 2", "WEIR.DELAY IN 99000 PUBLISH k x", "SET j 1"],
     ["WEIR.DELAY IN 0 XADD j * a 1", "WEIR.DELAY IN 0 ID a LPUSH k 3",
      "WEIR.DELAY IN 99000 ID b LPUSH k 4", "WEIR.CANCEL k b", "SWAPDB 0 1", "FLUSHALL"]),
    (["RPUSH k a b c", "WEIR.LEASE k 99000 MAXDELIVER 2 DEADLETTER d", ("EVAL", EXTEND, 1, "k", 0)],
     [("EVAL", EXTEND, 1, "k", 99000), ("EVAL", EXTEND, 1, "k", 0), "DEL k"]),
]


def rdb_seeds(server):
    client = server.connect()
    for database, (building, _) in enumerate(STORIES):
        run_all(client, [f"SELECT {database}", *building])
        yield client.call("DUMP", "k")[:-8]
    client.call("SAVE")
    yield (server.dir / "dump.rdb").read_bytes()[:-8] + bytes(8)


def log_effects(folder):
    """docs/storage.md has the formats."""
    data, at, effects = min(folder.glob("log-*.wal")).read_bytes(), 40, b""
    while size := int.from_bytes(data[at + 8:at + 16], "little"):
        effects += data[at + 44:at + 44 + size]
        at += 44 + size
    return effects


def storage_seeds(folder, building, changing):
    with contextlib.closing(Server(folder)) as server:
        client = server.start().connect()
        run_all(client, building)
        built = log_effects(server.dir)
        run_all(client, changing)
        changed = log_effects(server.dir)
        run_all(client, ["FLUSHALL", *building, "SAVE"])
    checkpoint = (server.dir / "checkpoint").read_bytes()
    frame = checkpoint[44:44 + int.from_bytes(checkpoint[24:32], "little")]
    yield struct.pack("<IH", 0, 0) + changed
    yield struct.pack("<IH", 0, len(frame)) + frame + changed[len(built):]


def save(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def main(corpus, scratch):
    for name in PEERS:
        with contextlib.closing(Server(scratch / name)) as server:
            save(corpus / "rdb", rdb_seeds(as_peer(server, name).start()))
    for number, story in enumerate(STORIES + DELIVERY_STORIES):
        save(corpus / "storage", storage_seeds(scratch / str(number), *story))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
