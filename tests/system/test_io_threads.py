"""What hand-offs between threads could break. `make test-io-threads` runs all tests with them."""
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import encode
from support.server import MIB
from support.wait import block, wait_for_info, wait_until


@pytest.fixture
def server(start_server):
    return start_server("--io-threads", 3)


def thread_count(server):
    return int(server.start().connect().call("CONFIG", "GET", "io-threads")[1])


def test_auto_uses_no_threads_on_one_core(new_server):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    assert thread_count(new_server("--io-threads", "auto", wrapper=one_core)) == 1


def test_the_default_is_auto(new_server):
    server = new_server()
    server.arguments = ["--port", server.port, "--http-port", 0, "--dir", server.dir]
    assert thread_count(server) == thread_count(new_server("--io-threads", "auto"))


@pytest.mark.parametrize("count, cause", [("0", "between 1 and 128"), ("many", "'auto' or")])
def test_a_bad_count_is_refused(new_server, count, cause):
    assert cause in new_server("--io-threads", count).start_fails()


def test_requests_cut_anywhere_run_once_and_in_order(server, client, rng):
    # A read may begin inside a value that looks like requests.
    decoy = encode("SET", "decoy", 1)
    values = [b"%d" % number + decoy * rng.choice([0, 0, 0, 3, 400]) for number in range(400)]
    stream = b"".join(b"ECHO %s\r\n" % value if value.isdigit() and rng.random() < 0.2
                      else encode("ECHO", value) for value in values)
    other = server.connect()
    with ThreadPoolExecutor(1) as thread:
        replies = thread.submit(lambda: [client.read() for _ in values])
        while stream:
            size = rng.choice([1, 7, 60, 5000])
            size = stream.find(decoy, size) if rng.random() < 0.3 else size
            size = size if size > 0 else len(stream)
            client.send_raw(stream[:size])
            stream = stream[size:]
            other.call("PING")
        assert replies.result() == values
    assert client.call("EXISTS", "decoy") == 0


def test_size_limits_end_at_auth_within_a_pipeline(start_server):
    server = start_server("--io-threads", 3, "--requirepass", "secret")
    value = b"x" * 20_000
    assert server.connect().pipeline([("AUTH", "secret"), ("ECHO", value)]) == ["OK", value]
    assert "unauthenticated bulk length" in server.connect().error("ECHO", value)


def test_a_burst_that_the_socket_can_take_is_no_backlog(server, client):
    client.call("CONFIG", "SET", "client-output-buffer-limit", "pubsub 16kb 0 0")
    subscriber = server.connect(receive_buffer=MIB)
    subscriber.call("SUBSCRIBE", "news")
    messages = [b"%100d" % number for number in range(300)]
    assert client.pipeline(("PUBLISH", "news", each) for each in messages) == [1] * 300
    assert [subscriber.read()[2] for _ in messages] == messages


def test_jobs_stay_when_their_waiters_hang_up_as_they_are_pushed(server, client):
    waiters = [server.connect() for _ in range(40)]
    for waiter in waiters:
        waiter.send("BRPOP", "jobs", 0)
    wait_for_info(client, "blocked_clients", 40)
    with server.paused():
        for waiter in waiters:
            waiter.close()
        client.send("LPUSH", "jobs", *range(40))
    assert client.read() == 40
    wait_until(lambda: client.call("LLEN", "jobs") == 40, "every job is in the list")


@pytest.mark.parametrize("behind", [b"", encode("PING")], ids=["alone", "in-a-pipeline"])
def test_group_readers_that_have_hung_up_are_given_nothing(server, client, behind):
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    read = ("XREADGROUP", "GROUP", "g", "gone", "BLOCK", 0, "COUNT", 1, "STREAMS", "s", ">")
    for _ in range(30):
        reader = block(server, *read)
        with server.paused():
            reader.send_raw(behind)
            reader.close()
            client.send("XADD", "s", "*", "n", 1)
        assert client.call("XDEL", "s", client.read()) == 1
        assert client.call("XPENDING", "s", "g")[0] == 0


def test_what_a_worker_sends_between_its_job_and_its_hang_up_runs(server, client):
    for number in range(50):
        worker = block(server, "BLPOP", "jobs", 0)
        client.send("RPUSH", "jobs", number)
        worker.send("RPUSH", "done", worker.read()[1])
        worker.close()
        assert client.read() == 1
    wait_until(lambda: client.call("LLEN", "done") == 50, "every job is done")
    assert client.call("LLEN", "jobs") == 0


def test_a_killed_worker_has_each_job_or_returns_it(server, client):
    jobs = [b"%20000d" % number for number in range(600)]
    client.call("RPUSH", "jobs", *jobs)
    worker = server.connect(receive_buffer=64 * 1024)
    worker_id = worker.call("CLIENT", "ID")
    worker.send_raw(encode("BLPOP", "jobs", 0) * len(jobs))
    wait_until(lambda: client.call("LLEN", "jobs") < 550, "the worker's socket is filling")
    client.call("CLIENT", "KILL", "ID", worker_id)
    received = b"".join(iter(lambda: worker.socket.recv(MIB), b""))
    whole = len(received) // len(encode("jobs", jobs[0]))
    assert whole < len(jobs)
    assert client.call("LRANGE", "jobs", 0, -1) == jobs[whole:]
