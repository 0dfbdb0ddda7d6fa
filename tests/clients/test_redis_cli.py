"""redis-cli, or the one that REDIS_CLI names."""
import os
import subprocess

import pytest

from support.resp import TIMEOUT_SECONDS, encode
from support.wait import wait_for_info


class Cli:
    def __init__(self, server, protocol):
        self.command = [os.environ.get("REDIS_CLI", "redis-cli"), "-p", str(server.port),
                        f"-{protocol}"]
        self.processes = []

    def run(self, line, input=b""):
        """Returns the words that it prints."""
        return subprocess.run(self.command + line.split(), input=input, stdout=subprocess.PIPE,
                              check=True, timeout=TIMEOUT_SECONDS).stdout.decode().split()

    def start(self, line):
        """Returns its output, to read while it runs."""
        self.processes.append(subprocess.Popen(
            self.command + line.split(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            text=True))
        return self.processes[-1].stdout


@pytest.fixture
def cli(server, protocol):
    cli = Cli(server, protocol)
    yield cli
    for process in cli.processes:
        process.kill()
        process.communicate()


def lines(output, count):
    return [output.readline().strip() for _ in range(count)]


def test_publish_and_subscribe(cli):
    by_name, by_pattern = cli.start("SUBSCRIBE news"), cli.start("PSUBSCRIBE n*")
    assert lines(by_name, 3) == ["subscribe", "news", "1"]
    assert lines(by_pattern, 3) == ["psubscribe", "n*", "1"]
    assert cli.run("PUBLISH news hello") == ["2"]
    assert lines(by_name, 3) == ["message", "news", "hello"]
    assert lines(by_pattern, 4) == ["pmessage", "n*", "news", "hello"]


def test_queue(cli, client):
    worker = cli.start("-r 2 BRPOP jobs 0")
    wait_for_info(client, "blocked_clients", 1)
    assert cli.run("LPUSH jobs first second") == ["2"]
    assert worker.read().split() == ["jobs", "first", "jobs", "second"]


def test_consumer_group(cli, client):
    assert cli.run("XGROUP CREATE orders billing $ MKSTREAM") == ["OK"]
    worker = cli.start("XREADGROUP GROUP billing ann BLOCK 0 STREAMS orders >")
    wait_for_info(client, "blocked_clients", 1)
    [entry_id] = cli.run("XADD orders * item tea")
    assert worker.read().split() == ["orders", entry_id, "item", "tea"]
    assert cli.run("XPENDING orders billing") == ["1", entry_id, entry_id, "ann", "1"]
    assert cli.run(f"XACK orders billing {entry_id}") == ["1"]
    assert cli.run("XPENDING orders billing") == ["0"]


def test_mass_insertion(cli):
    output = cli.run("--pipe", input=encode("LPUSH", "jobs", "job") * 100_000)
    assert output[-4:] == ["errors:", "0,", "replies:", "100000"]
    assert cli.run("LLEN jobs") == ["100000"]


def test_commands_from_standard_input(cli):
    assert cli.run("", input=b'RPUSH jobs "a b" c\nLLEN jobs\nLPOP jobs\n') == ["2", "2", "a", "b"]
