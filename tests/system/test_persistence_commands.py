"""SAVE, BGSAVE, BGREWRITEAOF, LASTSAVE, WAIT and WAITAOF."""
import time

import pytest

from support.resp import Error
from support.wait import block, wait_for_info, wait_until


def test_save_returns_once_a_checkpoint_holds_what_came_before(server, client):
    started = int(time.time())
    client.call("RPUSH", "jobs", "a")
    assert client.pipeline([("SAVE",), ("LLEN", "jobs")]) == ["OK", 1]
    info = client.info("persistence")
    assert int(info["checkpoint_bytes"]) == (server.dir / "checkpoint").stat().st_size
    assert (info["log_bytes_since_checkpoint"], info["rdb_saves"]) == ("0", "1")
    assert (info["rdb_bgsave_in_progress"], info["rdb_last_bgsave_status"]) == ("0", "ok")
    saved = client.call("LASTSAVE")
    assert started <= saved == int(info["rdb_last_save_time"]) <= time.time()
    assert server.crash_and_restart().connect().call("LASTSAVE") == saved


def test_a_failed_save_is_an_error_and_shows_until_one_succeeds(server, client):
    (server.dir / "checkpoint.tmp").mkdir()
    assert "checkpoint.tmp: Is a directory" in client.error("SAVE")
    info = client.info("persistence")
    assert info["rdb_last_bgsave_status"] == info["aof_last_bgrewrite_status"] == "err"
    (server.dir / "checkpoint.tmp").rmdir()
    assert client.call("SAVE") == "OK"
    assert client.info("persistence")["rdb_last_bgsave_status"] == "ok"


@pytest.mark.parametrize("command, doing, field", [
    ("BGSAVE", "Background saving", "rdb_bgsave_in_progress"),
    ("BGREWRITEAOF", "Background append only file rewriting", "aof_rewrite_in_progress")])
def test_a_background_save_shows_as_in_progress_until_it_is_done(server, command, doing, field):
    client = server.connect()
    first, second, info = client.pipeline([(command,), (command,), ("INFO", "persistence")])
    assert first == f"{doing} started"
    assert isinstance(second, Error) and "already in progress" in str(second)
    assert f"{field}:1".encode() in info
    wait_for_info(client, field, 0)
    assert (server.dir / "checkpoint").exists()
    assert client.pipeline([("MULTI",), (command,), ("EXEC",)])[2] == [f"{doing} scheduled"]
    wait_for_info(client, "rdb_saves", 2)


def test_saving_is_refused_where_redis_refuses_it(client):
    assert client.error("BGSAVE", "now") == "ERR syntax error"
    assert "not allowed from script" in client.error("EVAL", "return redis.call('bgsave')", 0)
    client.call("MULTI")
    assert client.error("SAVE") == "ERR Command not allowed inside a transaction"


def test_a_memory_only_server_says_that_it_cannot_save(start_server):
    client = start_server("--appendonly", "no", "--save", "").connect()
    for command in ["SAVE"], ["BGSAVE"], ["BGREWRITEAOF"], ["BACKUP", "START"]:
        assert "memory-only" in client.error(*command)
    assert "appendonly is disabled" in client.error("WAITAOF", 1, 0, 0)
    assert client.call("WAITAOF", 0, 0, 0) == [0, 0]


def test_waitaof_syncs_even_when_nothing_else_would(start_server):
    client = start_server("--appendfsync", "no").connect()
    client.call("SET", "key", 1)
    assert client.call("WAITAOF", 0, 0, 0) == [0, 0]
    assert client.call("WAITAOF", 1, 0, 0) == [1, 0]
    info = client.info("persistence")
    assert info["log_durable_position"] == info["log_position"]


def test_waiting_for_a_replica_lasts_until_the_timeout(server, client):
    client.call("SET", "key", 1)
    assert client.pipeline([("WAIT", 0, 0), ("WAIT", 1, 10), ("WAITAOF", 1, 1, 10)]) == [
        0, 0, [1, 0]]
    block(server, "WAIT", 1, 0).close()
    wait_until(lambda: client.info("clients")["blocked_clients"] == "0", "the waiter is gone")


def test_transactions_and_scripts_do_not_wait(client):
    replies = client.pipeline(
        [("MULTI",), ("SET", "key", 1), ("WAIT", 1, 0), ("WAITAOF", 1, 0, 0), ("EXEC",)])
    assert replies[-1] == ["OK", 0, [0, 0]]
    assert client.call("EVAL", "return redis.call('waitaof', 1, 1, 0)", 0) == [1, 0]
