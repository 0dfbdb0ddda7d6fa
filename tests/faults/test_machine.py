"""The simulated power cut loses what was not synced, and nothing else."""
import contextlib

from faults.machine import Machine
from support.wait import wait_until


def test_a_power_cut_loses_what_a_kill_keeps(tmp_path, machine_library):
    with contextlib.closing(Machine(tmp_path / "node", library=machine_library,
                                    source_address="127.0.1.1")) as node:
        client = node.start().connect()
        client.call("SET", "key", "synced")
        node.hang_disk(True)
        client.send("SET", "key", "only written")

        def is_in_the_log():
            return any(b"only written" in path.read_bytes() for path in node.dir.glob("*.wal"))

        wait_until(is_in_the_log, "it is written")
        node.kill()
        assert is_in_the_log()
        assert node.lose_unsynced() > 0
        assert node.start().connect().call("GET", "key") == b"synced"
