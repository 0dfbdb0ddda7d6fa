"""weir backup, and the BACKUP command behind it."""
import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

from support.tools import SPILLING, everything, flip_bit, weir
from support.wait import wait_for_info, wait_until


def back_up(server, destination, *flags, status=0):
    return weir("backup", "--host", "127.0.0.1", "--port", server.port, "--to", destination, *flags,
                status=status)


def item(number):
    return b"%08d" % number + (number * 0x9E3779B97F4A7C15).to_bytes(16, "big") * 60


def test_backups_under_load_hold_all_that_was_acknowledged(start_server, new_server):
    server = start_server(*SPILLING, "--appendfsync", "everysec")
    done = threading.Event()
    acknowledged = [0]

    def push_and_pop(client):
        for first in itertools.takewhile(lambda _: not done.is_set(), itertools.count(0, 50)):
            client.pipeline([
                ("MULTI",), ("RPUSH", "jobs", *map(item, range(first, first + 50))),
                ("LTRIM", "jobs", -3000, -1), ("SET", "count", first + 50), ("EXEC",)])
            acknowledged[0] = first + 50

    def save(client):
        while not done.is_set():
            client.call("SAVE")

    copies = []
    with ThreadPoolExecutor() as pool:
        tasks = [pool.submit(task, server.connect()) for task in (push_and_pop, save)]
        try:
            for goal in range(4000, 24000, 4000):
                wait_until(lambda: acknowledged[0] >= goal, "more has been pushed")
                copies.append((new_server(), acknowledged[0]))
                back_up(server, copies[-1][0].dir)
        finally:
            done.set()
        for task in tasks:
            task.result()

    assert any(list(copy.dir.glob("segment-*")) for copy, _ in copies)
    for copy, at_least in copies:
        assert "is sound" in weir("check", copy.dir)
        client = copy.start().connect()
        count = int(client.call("GET", "count"))
        assert count >= at_least
        assert client.call("LRANGE", "jobs", 0, -1) == list(map(item, range(count - 3000, count)))


def test_files_stay_until_the_connection_ends_whatever_checkpoints_follow(start_server):
    server = start_server(*SPILLING)
    client, copier = server.connect(), server.connect()
    client.pipeline([("RPUSH", "jobs", *map(item, range(2000))), ("SAVE",), ("SET", "key", 1)])
    _, *listing = copier.call("BACKUP", "START")
    expected = b"".join((server.dir / name.decode()).read_bytes()[:size]
                        for name, size in zip(listing[::2], listing[1::2]))
    client.pipeline([("FLUSHALL",), ("SAVE",), ("SAVE",)])
    chunks = iter(lambda: copier.call("BACKUP", "READ"), client.call("GET", "absent"))
    assert b"".join(chunks) == expected
    assert list(server.dir.glob("segment-*"))
    copier.send("BACKUP", "START")
    copier.close()
    wait_for_info(client, "backups_in_progress", 0)
    wait_until(lambda: not list(server.dir.glob("segment-*")), "the segments are removed")
    assert "no backup" in client.error("BACKUP", "READ")


def test_each_restore_gives_streams_a_new_incarnation_once(server, client, new_server):
    client.call("XADD", "events", "*", "name", "value")
    copies = [new_server(), new_server()]
    back_up(server, copies[0].dir)
    shutil.copytree(copies[0].dir, copies[1].dir)
    seen = []
    for copy in copies:
        assert everything(copy.start()) == everything(server)
        wait_until(lambda: not (copy.dir / "backup.complete").exists(), "the copy is adopted")
        copy.restart()
        seen.append([line.split()[-1] for line in weir("log", copy.dir).splitlines()
                     if "stream-incarnate" in line])
    (original, first), (same, second) = seen
    assert original == same and len({original, first, second}) == 3


def test_a_half_made_copy_is_refused(start_server, new_server):
    server, copy = start_server(*SPILLING), new_server()
    server.connect().pipeline([("RPUSH", "jobs", *map(item, range(2000))), ("SAVE",)])
    max(server.dir.glob("segment-*")).write_bytes(b"")
    assert "ends too soon" in back_up(server, copy.dir, status=1)
    assert (copy.dir / "checkpoint").exists()
    assert "never finished" in copy.start_fails()
    assert "never finished" in weir("check", "--repair", copy.dir, status=1)


def test_damage_on_the_server_is_noticed(server, client, tmp_path):
    client.pipeline([("SET", "key", 1), ("SAVE",)])
    flip_bit(server.dir / "checkpoint", 50)
    assert "complete but damaged" in back_up(server, tmp_path / "copy", status=1)


def test_a_refused_backup_writes_nothing(start_server, new_server, tmp_path):
    server, copy = start_server("--requirepass", "se cret"), new_server()
    assert "NOAUTH" in back_up(server, copy.dir, status=1)
    assert "WRONGPASS" in back_up(server, copy.dir, "--password", "guess", status=1)
    assert "cannot connect" in back_up(copy, copy.dir, status=1)
    assert not copy.dir.exists()
    assert "is not empty" in back_up(server, tmp_path, "--password", "se cret", status=1)
    back_up(server, copy.dir, "--password", "se cret")
    assert copy.start().connect().call("DBSIZE") == 0


def test_a_user_needs_only_the_backup_command(start_server, tmp_path):
    server = start_server("--user", "default", "off", "--user", "copier", "on", ">a", "+backup")
    assert "WRONGPASS" in back_up(server, tmp_path / "copy", "--password", "a", status=1)
    back_up(server, tmp_path / "copy", "--user", "copier", "--password", "a")
