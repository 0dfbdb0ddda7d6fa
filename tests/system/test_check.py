"""weir check, and its --repair."""
import os
import re

import pytest

from support.resp import fields
from support.tools import SPILLING, contents, everything, flip_bit, weir

COUNT = 2000


def damage_text(path, text):
    flip_bit(path, path.read_bytes().index(text))


@pytest.fixture
def filled(start_server, rng):
    """A running server with a list and a stream in a segment, dead blocks there, and a checkpoint.
    The values cannot be compressed, so a test can find them in the files."""
    server = start_server(*SPILLING)
    client = server.connect()
    server.jobs = [b"job-%05d" % number + rng.randbytes(100) for number in range(COUNT)]
    server.events = [b"event-%05d" % number + rng.randbytes(200) for number in range(COUNT)]
    client.call("RPUSH", "gone", *(b"gone-%05d" % i + rng.randbytes(100) for i in range(500)))
    client.call("RPUSH", "jobs", *server.jobs)
    client.pipeline([("XADD", "events", f"{10 * (number + 1)}-0", "n", event)
                     for number, event in enumerate(server.events)])
    client.call("XGROUP", "CREATE", "events", "workers", 0)
    for commands in [], [("DEL", "gone"), ("SET", "before", "early-value")]:
        client.pipeline(commands)
        for log in server.dir.glob("log-*"):
            (server.folder / log.name).unlink(missing_ok=True)
            os.link(log, server.folder / log.name)
        client.call("SAVE")
    return server


def stop_with_whole_log(server):
    """Puts back the log files that its checkpoints may have removed."""
    server.stop()
    for log in server.folder.glob("log-*"):
        if not (server.dir / log.name).exists():
            log.rename(server.dir / log.name)


def file_with(server, pattern, text):
    [path] = [path for path in server.dir.glob(pattern) if text in path.read_bytes()]
    return path


def repair(server):
    """Returns the report, having seen that a check alone says the same and changes nothing."""
    before = contents(server.dir)
    report = weir("check", server.dir, status=1)
    assert contents(server.dir) == before
    findings = report[:report.rindex(str(server.dir) + " is damaged, and unchanged")]
    assert weir("check", "--repair", server.dir).startswith(findings)
    kept = contents(server.dir / "repair-1")
    assert kept.pop("report.txt").decode() == findings
    assert all(before[name] == data for name, data in kept.items())
    assert "is sound" in weir("check", server.dir)
    return findings, kept


def test_a_flipped_bit_in_any_file_is_reported(filled, rng):
    filled.connect().call("RPUSH", "jobs", "late")
    stop_with_whole_log(filled)
    assert "is sound, and holds 3 keys" in weir("check", filled.dir)
    paths = sorted(path for path in filled.dir.iterdir() if path.name != "reserve")  # no data
    assert {path.name[:3] for path in paths} == {"che", "log", "seg"}
    for path in paths:
        size = path.stat().st_size
        for offset in [rng.randrange(24), size - 1] + [rng.randrange(size) for _ in range(10)]:
            bit = rng.randrange(8)
            flip_bit(path, offset, bit)
            report = weir("check", filled.dir, status=1)
            found = re.search(rf"damage: {path} is damaged at offset (\d+)", report)
            assert int(found[1]) <= offset
            flip_bit(path, offset, bit)


def test_a_crash_is_not_damage_and_a_running_server_can_be_checked(filled):
    assert "is sound" in weir("check", filled.dir)
    assert "in use" in weir("check", "--repair", filled.dir, status=2)
    filled.kill()
    before = contents(filled.dir)
    assert "is sound" in weir("check", "--repair", filled.dir)
    assert contents(filled.dir) == before


def test_what_is_not_a_data_folder_cannot_be_checked(tmp_path):
    assert "holds none of weir's files" in weir("check", tmp_path, status=2)
    assert "No such file" in weir("check", tmp_path / "absent", status=2)
    assert not (tmp_path / "absent").exists()
    assert "Usage" in weir("check", status=2)


@pytest.mark.parametrize("pattern, text", [("segment-*", b"gone-00200"), ("segment-*", b"weir-seg"),
                                           ("log-*", b"early-value")])
def test_damage_to_what_nothing_needs_costs_nothing(filled, pattern, text):
    expected = everything(filled)
    stop_with_whole_log(filled)
    damage_text(file_with(filled, pattern, text), text)
    assert "lost" not in repair(filled)[0]
    assert everything(filled.start()) == expected


def test_a_damaged_block_costs_only_its_elements_and_later_changes_still_fit(filled):
    client = filled.connect()
    client.call("LPOP", "jobs", 300)
    client.call("LSET", "jobs", 1200, "replaced")
    client.call("LINSERT", "jobs", "BEFORE", filled.jobs[1000], "inserted")
    client.call("RENAME", "jobs", "re\nnamed")
    expected = client.call("LRANGE", "re\nnamed", 0, -1)
    filled.stop()
    segment = file_with(filled, "segment-*", b"job-01000")
    damage_text(segment, b"job-01000")

    report, kept = repair(filled)
    gaps = re.findall(r'lost: db 0 list "re\\x0anamed": (\d+) elements, from index (\d+)', report)
    for count, index in reversed(gaps):
        del expected[int(index):int(index) + int(count)]
    assert segment.name in kept and report.count("lost") == len(gaps)
    assert filled.jobs[1000] not in expected and b"inserted" in expected
    assert len(expected) > COUNT - 300 - 256
    assert filled.start().connect().call("LRANGE", "re\nnamed", 0, -1) == expected


@pytest.mark.parametrize("read_before_checkpoint", [0, 1000])
def test_groups_lose_no_job_that_lies_beside_a_damaged_block(filled, read_before_checkpoint):
    client = filled.connect()

    def read(count):
        reply = client.call("XREADGROUP", "GROUP", "workers", "w", "COUNT", count, "STREAMS",
                            "events", ">")
        return [id for id, _ in reply[0][1]]

    unfinished = set()
    if read_before_checkpoint:
        unfinished.update(read(read_before_checkpoint))
        client.call("SAVE")
    client.call("XDEL", "events", "10020-0")
    for _ in range((1500 - read_before_checkpoint) // 10):
        ids = read(10)
        client.call("XACK", "events", "workers", *ids[:7])
        unfinished.update(ids[7:])
    entries = client.call("XRANGE", "events", "-", "+")
    last_id = fields(client.call("XINFO", "GROUPS", "events")[0])["last-delivered-id"]
    filled.stop()
    damage_text(file_with(filled, "segment-*", b"event-01000"), b"event-01000")

    count, index, after, before = re.search(
        r'lost: db 0 stream "events": (\d+) entries, from index (\d+), after (\S+), before (\S+)',
        repair(filled)[0]).groups()
    del entries[int(index):int(index) + int(count)]
    assert [id.decode() for id, _ in entries[int(index) - 1:int(index) + 1]] == [after, before]
    client = filled.start().connect()
    assert client.call("XRANGE", "events", "-", "+") == entries
    assert fields(client.call("XINFO", "GROUPS", "events")[0])["last-delivered-id"] == last_id
    pending = {each[0] for each in client.call("XPENDING", "events", "workers", "-", "+", COUNT)}
    left = {id for id, _ in entries}
    assert unfinished & left <= pending <= left
    assert len(pending - unfinished) < 100


def test_a_missing_segment_costs_only_its_blocks(filled):
    filled.connect().pipeline([("XTRIM", "events", "MAXLEN", 1500), ("RPUSH", "jobs", "late")])
    filled.stop()
    for path in filled.dir.glob("segment-*"):
        path.unlink()
    assert f"Run `weir check {filled.dir}`" in filled.start_fails()
    report = repair(filled)[0]
    client = filled.start().connect()
    lost = {key: sum(map(int, re.findall(rf'"{key}": (\d+)', report)))
            for key in ("jobs", "events")}
    assert client.call("LLEN", "jobs") == COUNT + 1 - lost["jobs"]
    assert client.call("XLEN", "events") == 1500 - lost["events"]
    assert client.pipeline([("GET", "before"), ("RPOP", "jobs")]) == [b"early-value", b"late"]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_damaged_log_is_cut_at_the_damage(filled, ending):
    client = filled.connect()
    client.call("SET", "kept", 1)
    expected = everything(filled)
    for key in "damaged-key", "later", "last":
        client.call("SET", key, 1)
    getattr(filled, ending)()
    log = file_with(filled, "log-*", b"damaged-key")
    damage_text(log, b"damaged-key")
    assert f"Run `weir check {filled.dir}`" in filled.start_fails()

    report, kept = repair(filled)
    assert re.findall(r'lost: changes to db 0 "(\w+)"', report) == ["later", "last"]
    assert log.name in kept
    assert everything(filled.start()) == expected


def test_a_damaged_checkpoint_is_rebuilt_while_the_whole_log_is_there(filled):
    expected = everything(filled)
    stop_with_whole_log(filled)
    flip_bit(filled.dir / "checkpoint", 100)
    assert "lost" not in repair(filled)[0]
    assert everything(filled.start()) == expected


def test_a_folder_that_nothing_can_be_saved_from_is_left_alone(filled):
    filled.restart().connect().call("SAVE")
    filled.stop()
    flip_bit(filled.dir / "checkpoint", 100)
    before = contents(filled.dir)
    assert "nothing in it can be saved" in weir("check", "--repair", filled.dir, status=1)
    assert contents(filled.dir) == before and not (filled.dir / "repair-1").exists()
