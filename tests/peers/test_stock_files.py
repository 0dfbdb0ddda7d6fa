"""The configuration files that come with Redis start weir."""
import re

import pytest

from support.server import ROOT

STOCK_FILES = {
    "debian": ROOT / ".peers/redis-debian/etc/redis/redis.conf",
    "redis-6.2": ROOT / ".peers/redis-6/etc/redis.conf",
    "redis-8.8": ROOT / ".peers/redis/etc/redis.conf",
}


def as_saved_on_windows(text):
    text = re.sub(r"^([a-z-]+) ", lambda name: f"\t{name[1].upper()}\t", text, flags=re.M)
    return "\ufeff" + text.replace("\n", "\r\n")


def line_of(text, line):
    return text.splitlines().index(line) + 1


@pytest.mark.parametrize("save", [str, as_saved_on_windows])
@pytest.mark.parametrize("name", STOCK_FILES)
def test_a_stock_file_starts_weir(new_server, tmp_path, name, save):
    text = STOCK_FILES[name].read_text()
    path, logfile = tmp_path / "redis.conf", tmp_path / "log"
    path.write_bytes(save(text).encode())
    server = new_server("--daemonize", "no", "--pidfile", tmp_path / "pid", "--logfile", logfile,
                        config=path)
    assert server.start().connect().call("LPUSH", "jobs", "a") == 1
    for line in ("appendonly no", "appendfsync everysec"):
        assert f"line {line_of(text, line)}: `{line}` turns durability down" in logfile.read_text()
    server.stop()

    path.write_bytes(save(text.replace("\ndatabases 16", "\ndatabases many")).encode())
    assert f"{path}, line {line_of(text, 'databases 16')}: 'databases'" in server.start_fails()
