"""Idempotent XADD."""
import pytest

from support.dataset import run_all
from support.resp import fields
from support.wait import wait_until


def message(number, producer="p", key="s"):
    return "XADD", key, "IDMP", producer, number, "*", "n", number


def tracked(client, key="s"):
    info = fields(client.call("XINFO", "STREAM", key))
    return info["pids-tracked"], info["iids-tracked"]


@pytest.mark.parametrize("saves", [False, True], ids=["log", "checkpoint"])
def test_a_retry_after_a_crash_adds_nothing(server, client, saves):
    messages = [message(number, producer) for number in range(100) for producer in range(50)]
    ids = client.pipeline(messages)
    if saves:
        client.call("SAVE")
    server.crash_and_restart()
    client = server.connect()
    assert client.pipeline(messages) == ids
    info = fields(client.call("XINFO", "STREAM", "s"))
    assert [info["length"], info["iids-added"], info["iids-duplicates"]] == [5000] * 3

    client.call(*message(100, 0))
    assert client.call(*message(1, 0)) == ids[50]
    assert client.call(*message(0, 0)) not in ids


@pytest.mark.parametrize("change", [
    [], ["RENAME s t", "RENAME t s"], ["COPY s t", "RENAME t s"], ["XCFGSET s IDMP-MAXSIZE 7"]])
def test_a_checkpoint_taken_amid_changes_is_right(server, client, change):
    client.pipeline(message(number, producer) for number in range(100) for producer in range(400))
    later = [message(number, producer) for number in range(100, 130) for producer in range(400)]
    run_all(client, ["BGSAVE", *later[:300], *change, *later[300:]])
    wait_until(lambda: client.info()["rdb_bgsave_in_progress"] == "0", "it is saved")
    kept = [message(number, producer) for producer in range(0, 400, 7)
            for number in range(123 if "XCFGSET s IDMP-MAXSIZE 7" in change else 30, 130)]
    ids, info = client.pipeline(kept), client.call("XINFO", "STREAM", "s")
    server.crash_and_restart()
    client = server.connect()
    assert client.call("XINFO", "STREAM", "s") == info
    assert client.pipeline(kept) == ids


def test_ids_expire_by_themselves_and_stay_expired(start_server):
    server = start_server("--stream-idmp-duration", "1")
    client = server.connect()
    run_all(client, ["XADD long 1 a b", "XCFGSET long IDMP-DURATION 900", message(1, key="long")])
    first = client.pipeline(message(1, producer) for producer in range(2000))[0]
    client.call("COPY", "s", "copy")
    server.crash_and_restart()
    client = server.connect()
    wait_until(lambda: tracked(client) == tracked(client, "copy") == (0, 0), "they have expired")
    again = client.call(*message(1, 0))
    assert int(again.split(b"-")[0]) - int(first.split(b"-")[0]) >= 1000
    server.crash_and_restart()
    client = server.connect()
    assert [client.call("XLEN", "s"), tracked(client, "long")] == [2001, (1, 1)]


def test_an_id_outlasts_its_entry_but_not_its_stream(client):
    first = client.call(*message(1))
    client.call("XTRIM", "s", "MAXLEN", 0)
    assert [client.call(*message(1)), client.call("XLEN", "s")] == [first, 0]
    run_all(client, ["DEL s", message(1)])
    assert client.call("XLEN", "s") == 1


def test_ids_count_as_memory(client):
    client.pipeline(("XADD", "s", "MAXLEN", 0, "IDMP", "p", f"{number:01000}", "*", "a", "b")
                    for number in range(150))
    assert 100_000 < client.call("MEMORY", "USAGE", "s") < 150_000
