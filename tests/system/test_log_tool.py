"""weir log."""
import pytest

from support.tools import flip_bit, weir


def lines(output):
    return [line.split(" ", 1)[1] for line in output.splitlines()]


def test_the_log_of_a_running_server_is_printed_with_users_bytes_escaped(server, client):
    client.call("RPUSH", b'a "key"\n\x1b\xff', "x" * 1000)
    client.call("SELECT", 3)
    client.call("ZADD", "scores", 1.5, "one")
    client.call("RENAME", "scores", "ranks")
    client.call("XADD", "events", "5-1", "name", "value")
    client.call("FLUSHDB")
    output = weir("log", server.dir)
    key = r'"a \"key\"\x0a\x1b\xff"'
    assert [line for line in lines(output) if "incarnate" not in line] == [
        f'0 {key} create list',
        f'0 {key} list-push 1 "{"x" * 64}"...(1000 bytes)',
        '3 "scores" create zset',
        '3 "scores" zset-put 1.5 "one"',
        '3 "scores" move 3 "ranks"',
        '3 "events" create stream',
        '3 "events" stream-append 5-1 "name" "value"',
        '3 - flush']
    positions = [int(line.split()[0]) for line in output.splitlines()]
    assert positions[:2] == [0, 0] and positions == sorted(positions) and len(set(positions)) == 5


def test_a_damaged_log_is_printed_up_to_the_damage(server, client):
    for key in "first", "second", "third":
        client.call("SET", key, 1)
    server.stop()
    log = min(server.dir.glob("log-*"))
    flip_bit(log, log.read_bytes().index(b"second"))
    output = weir("log", server.dir, status=1)
    assert '"first" string-set "1"' in output and "third" not in output
    assert f"{log} is damaged at offset" in output.splitlines()[-1]


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_missing_file_is_damage_only_after_the_checkpoint(server, is_saved):
    def write_a_file(key):
        server.connect().call("SET", key, 1)
        server.stop()
        server.start()

    for key in "first", "second", "third":
        write_a_file(key)
    logs = {path: path.read_bytes() for path in server.dir.glob("log-*")}
    if is_saved:
        server.connect().call("SAVE")
    write_a_file("fourth")
    server.stop()
    for path, content in logs.items():
        if b"second" in content:
            path.unlink(missing_ok=True)
        elif not path.exists():
            path.write_bytes(content)
    output = weir("log", server.dir, status=0 if is_saved else 1)
    assert "first" in output and "second" not in output
    assert ('"fourth"' in output, "passing over positions" in output) == (is_saved, is_saved)
