"""A folder of each released format opens whole, and a newer format is refused."""
import shutil

import pytest

from fixtures import format_1
from support.server import ROOT
from support.tools import contents, everything, weir


def crc32c(data):
    value = 0xFFFFFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value ^ 0xFFFFFFFF


@pytest.fixture
def old(new_server):
    server = new_server()
    shutil.copytree(ROOT / "tests/fixtures/format-1", server.dir)
    return server


def test_format_1_opens_whole(old, server, client):
    assert "is sound, and holds 25 keys" in weir("check", old.dir)
    for command in format_1.BEFORE_CHECKPOINT + [("SELECT", 0)] + format_1.AFTER_CHECKPOINT:
        client.call(*command)
    assert everything(old.start()) == everything(server)


@pytest.mark.parametrize("pattern, header_bytes",
                         [("checkpoint", 20), ("segment-*", 20), ("log-*", 36)])
def test_a_newer_version_is_refused_and_not_taken_for_damage(old, pattern, header_bytes):
    path = min(old.dir.glob(pattern))
    data = bytearray(path.read_bytes())
    data[8] = 2
    data[header_bytes:header_bytes + 4] = crc32c(data[:header_bytes]).to_bytes(4, "little")
    path.write_bytes(data)
    before = contents(old.dir)
    for message in old.start_fails(), weir("check", "--repair", old.dir, status=2):
        assert f"{path} has format version 2" in message and "run a newer weir" in message
        assert "damage" not in message and "weir check" not in message
    assert contents(old.dir) == before
