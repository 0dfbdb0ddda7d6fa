"""`weir import`, `weir export`, and starting on Redis's files. tests/peers has real ones."""
import os
import subprocess

import pytest

from support.dataset import (assert_same, contents, fill, read_all, run_weir, weir_refuses,
                             weir_succeeds)
from support.resp import encode, fields
from support.server import MIB, WEIR
from support.wait import wait_until

# One key, without a checksum.
SNAPSHOT = b"REDIS0009\xfe\x00\x00\x04from\x08snapshot\xff" + bytes(8)


def commands(*lines):
    return b"".join(encode(*line.split()) for line in lines)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def strings(server):
    client = server.start().connect()
    found = {key.decode(): client.call("GET", key).decode() for key in client.call("KEYS", "*")}
    server.stop()
    return found


def test_an_export_loses_no_delivery_state(server, new_server, tmp_path):
    client = server.connect()
    client.call("SELECT", 3)
    client.call("LPUSH", "jobs", "first", "second", "third")
    client.call("WEIR.LEASE", "jobs", 3_600_000, "MAXDELIVER", 1, "DEADLETTER", "dead")
    client.call("WEIR.LEASE", "jobs", 1_800_000)
    client.call("WEIR.DELAY", "IN", 3_600_000, "ID", "later", "LPUSH", "jobs", b"a\r\n\xff")
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    client.call("WEIR.POLICY", "s", "g", "TIMEOUT", 3_600_000, "MAXDELIVER", 5, "DEADLETTER", "d")
    client.call("WEIR.RETAIN", "s", "MAXBYTES", "1mb")
    client.call("XADD", "s", 1, "f", "v")
    read = ("XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">")
    held = client.call(*read)
    client.call("XTRIM", "s", "MAXLEN", 0)
    assert "would lose them" in client.error("DUMP", "s")
    delayed = client.call("WEIR.DELAYED", "jobs")
    server.stop()

    assert "out.rdb.weir" in weir_succeeds("export", server.dir, tmp_path / "out.rdb")
    copy = new_server()
    weir_succeeds("import", tmp_path / "out.rdb", "--dir", copy.dir)
    client = copy.start().connect()
    with open(tmp_path / "out.rdb.weir") as extras:
        subprocess.run(["redis-cli", "-p", str(copy.port), "--pipe"], stdin=extras, check=True)
    client.call("SELECT", 3)
    assert client.call("LRANGE", "jobs", 0, -1) == [b"third", b"second", b"first"]
    assert client.call("WEIR.DELAYED", "jobs") == delayed
    assert client.call(*read) == held
    assert fields(client.call("WEIR.POLICY", "s", "g"))["deadletter"] == b"d"
    assert fields(client.call("WEIR.RETAIN", "s"))["maxbytes"] == MIB


def test_an_export_imports_equal(server, new_server, rng, tmp_path):
    fill(server.connect(), rng)
    expected = read_all(server.connect())
    assert "in use" in weir_refuses("export", server.dir, tmp_path / "out.rdb")
    server.stop()
    before = contents(server.dir)
    assert f"Exported {len(expected)} keys" in weir_succeeds(
        "export", server.dir, tmp_path / "out.rdb")
    assert contents(server.dir) == before
    assert "already exists" in weir_refuses("export", server.dir, tmp_path / "out.rdb")
    assert "already holds" in weir_refuses("import", tmp_path / "out.rdb", "--dir", server.dir)
    assert contents(server.dir) == before

    copy = new_server()
    data = (tmp_path / "out.rdb").read_bytes()
    for damaged in data[:-1], data[:len(data) // 2], data.replace(b"away", b"awry"):
        assert "damaged" in weir_refuses(
            "import", write(tmp_path / "bad.rdb", damaged), "--dir", copy.dir)
        assert not contents(copy.dir)
    assert "`databases` is only 4" in weir_refuses(
        "import", tmp_path / "out.rdb", "--dir", copy.dir, "--databases", 4)
    weir_succeeds("import", tmp_path / "out.rdb", "--dir", copy.dir)
    assert_same(read_all(copy.start().connect()), expected)


def test_a_failed_export_leaves_no_file(server, tmp_path):
    server.connect().call("SET", "k", "v" * 5000)
    server.stop()
    (tmp_path / "out").mkdir()
    result = run_weir("export", server.dir, tmp_path / "out/x", wrapper=["prlimit", "--fsize=1000"])
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert "cannot open" in weir_refuses("export", tmp_path / "out/typo", tmp_path / "out/x")
    assert "no weir data" in weir_refuses("export", tmp_path / "out", tmp_path / "out/x")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("tail", [b"*", b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n3\r", b"#TS:1",
                                  commands("MULTI", "SET a 3")])
def test_an_unfinished_end_is_left_out(new_server, tmp_path, tail):
    data = SNAPSHOT + b"#TS:1\r\n" + commands("SET a 1", "MULTI", "INCR a", "EXEC") + tail
    source, server = write(tmp_path / "appendonly.aof", data), new_server()
    assert "cut short" in weir_refuses(
        "import", source, "--dir", server.dir, "--aof-load-truncated", "no")
    assert f"last {len(tail)} bytes" in weir_succeeds("import", source, "--dir", server.dir)
    assert strings(server) == {"from": "snapshot", "a": "2"}


@pytest.mark.parametrize("data, cause", [
    (commands("SET a 1", "LPUSH a x"), 'at byte 27: key "a" in database 0: LPUSH: WRONGTYPE'),
    (commands("MULTI", "SET a x", "INCR a", "EXEC"), "INCR: ERR value is not an integer"),
    (commands("CONFIG SET maxmemory 1"), "CONFIG: weir does not support"),
    (commands("SET a 1") + bytes(9) + commands("SET a 2"), "expected a command"),
    (b"*1\r\n$x\r\n", "malformed"),
    (b"*1\r\n$536870913\r\n", "past proto-max-bulk-len"),
    (b"port 6379\n", "not a file of Redis's"),
    (b"REDIS0099\xff", "RDB version 99"),
])
def test_any_error_stops_the_import(tmp_path, data, cause):
    assert cause in weir_refuses("import", write(tmp_path / "in", data), "--dir", tmp_path / "out")
    assert not contents(tmp_path / "out")


def test_a_manifest_gives_the_files_and_their_order(new_server):
    server = new_server("--appenddirname", "parts", "--appendfilename", "q")
    parts = server.dir / "parts"
    write(parts / "q.manifest", b'# note\r\nfile "q 2.base.rdb" seq 2 type b\r\n\r\n'
          b"file old seq 1 type h\nfile z seq 2 type i\nfile a seq 3 type i startoffset 0\n")
    write(parts / "q 2.base.rdb", SNAPSHOT)
    write(parts / "z", commands("SET k 1", "SELECT 1")[:-1])
    assert "parts/a" in server.start_fails()
    write(parts / "a", commands("APPEND k 2"))
    assert "parts/z is cut short" in server.start_fails()
    assert "only a part" in weir_refuses("import", parts / "q 2.base.rdb", "--dir", server.dir)
    write(parts / "z", commands("SET k 1", "SELECT 1"))
    assert strings(server) == {"from": "snapshot", "k": "12"}


def test_a_start_imports_once_and_leaves_the_file_alone(new_server):
    server = new_server("--dbfilename", "queue.rdb")
    source = write(server.dir / "queue.rdb", SNAPSHOT)
    assert server.start().connect().call("SET", "from", "weir", "GET") == b"snapshot"
    server.kill()
    assert strings(server) == {"from": "weir"}
    assert source.read_bytes() == SNAPSHOT


def test_a_start_prefers_the_append_only_file_as_redis_does(new_server):
    server = new_server()
    write(server.dir / "appendonly.aof", commands("SET from commands"))
    write(server.dir / "dump.rdb", SNAPSHOT)
    assert strings(server) == {"from": "commands"}


def test_a_start_refuses_an_append_only_file_much_older_than_the_snapshot(new_server):
    server = new_server()
    write(server.dir / "dump.rdb", SNAPSHOT)
    source = write(server.dir / "appendonly.aof", commands("SET from commands"))
    os.utime(source, (0, source.stat().st_mtime - 3600))
    before = contents(server.dir)
    assert f"weir import {source} --dir {server.dir}" in server.start_fails()
    assert contents(server.dir) == before
    weir_succeeds("import", source, "--dir", server.dir)
    assert strings(server) == {"from": "commands"}


def peak_memory_bytes(*arguments):
    result = run_weir(*arguments, wrapper=[
        "/usr/bin/python3", "-c", "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"])
    assert result.returncode == 0, result.stderr
    return int(result.stdout.split()[-1]) * 1024


def test_a_backlog_larger_than_memory_survives_a_killed_import(new_server, rng, tmp_path):
    count, job, small = 40000, rng.randbytes(2048), ("--backlog-memory", "4mb")
    source = write(tmp_path / "big.aof",
                   (encode("RPUSH", "list", job) + encode("XADD", "stream", "*", "j", job)) * count)
    first, second = new_server(), new_server()
    with subprocess.Popen([WEIR, "import", source, "--dir", first.dir, *small],
                          stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: list(first.dir.glob("*seg*")), "a segment is written")
        process.kill()
    assert "interrupted" in first.start_fails()
    checked = run_weir("check", first.dir)
    assert checked.returncode == 2 and "interrupted" in checked.stderr

    peaks = [peak_memory_bytes("import", source, "--dir", first.dir, *small),
             peak_memory_bytes("export", first.dir, tmp_path / "big.rdb", *small),
             peak_memory_bytes("import", tmp_path / "big.rdb", "--dir", second.dir, *small)]
    client = second.start().connect()
    assert client.call("LLEN", "list") == client.call("XLEN", "stream") == count
    assert client.call("LINDEX", "list", count // 2) == job
    assert second.is_sanitized() or max(peaks) < 70 * MIB, peaks
