"""Queues and consumer groups over WebSocket: no job is lost, and none is stranded."""
import pytest

from support.resp import fields
from support.server import MIB
from support.tokens import code
from support.wait import block, wait_for_info, wait_until
from support.websocket import WebSocket, request

JOBS = {"stream": "s", "group": "g"}

pytestmark = pytest.mark.gateway


def add(client, *numbers):
    client.pipeline([["XADD", "s", f"{number}-0", "n", number] for number in numbers])


def job(number):
    return {"ev": "job", **JOBS, "sid": f"{number}-0", "fields": ["n", str(number)]}


def expect_jobs(browser, *numbers):
    assert [browser.read() for _ in numbers] == [job(number) for number in numbers]
    assert browser.wire.is_silent(0.05)


def worker(server, **options):
    browser = WebSocket(server)
    browser.call("consume", **JOBS, **options)
    return browser


def wait_to_pop(browser, timeout=60_000):
    browser.send_raw(request("pop", id="pop", queue="q", timeout=timeout))
    assert browser.call("ping") == "PONG"


def consumers(client, stream="s"):
    return [fields(each)["name"] for each in client.call("XINFO", "CONSUMERS", stream, "g")]


def test_a_queue_is_first_in_first_out_and_a_plain_pop_answers_in_order(browser):
    assert [browser.call("push", queue="q", data=data) for data in "ab"] == [1, 2]
    browser.send_raw(request("pop", queue="q") * 3 + request("ping"))
    assert [browser.read()["ok"] for _ in range(4)] == ["a", "b", None, "PONG"]


def test_a_waiting_pop_takes_its_turn_among_redis_workers(server, browser, client):
    first = block(server, "BRPOP", "q", 0)
    wait_to_pop(browser)
    assert [each["cmd"] for each in client.clients()].count("brpop") == 1
    last = block(server, "BRPOP", "q", 0)
    client.call("LPUSH", "q", "a", "b", "c")
    assert (first.read()[1], browser.read(), last.read()[1]) == (
        b"a", {"id": "pop", "ok": "b"}, b"c")


def test_a_waiting_pop_times_out_or_fails(browser, client):
    wait_to_pop(browser, timeout=200)
    assert browser.read() == {"id": "pop", "ok": None}
    client.call("SET", "q", "text")
    assert browser.reply("pop", queue="q", timeout=1)["error"]["code"] == "WRONGTYPE"


def test_a_wait_ends_with_its_connection(browser, client):
    wait_to_pop(browser)
    browser.wire.close()
    wait_for_info(client, "blocked_clients", "0")
    client.call("LPUSH", "q", "a")
    assert client.call("LLEN", "q") == 1


@pytest.mark.parametrize("timeout", [0, 60_000])
def test_jobs_that_never_reached_the_socket_go_back_in_order(server, client, timeout):
    browser = WebSocket(server, receive_buffer=4096)
    client.call("XADD", "s", "*", "k", "x" * 16 * MIB)
    client.call("LPUSH", "q", "a", "b", "c")
    browser.send_raw(request("history", stream="s")
                     + request("pop", queue="q", timeout=timeout) * 2)
    wait_until(lambda: client.call("LLEN", "q") == 1, "two are popped")
    client.call("SET", "committed", "too")
    browser.wire.close()
    wait_until(lambda: client.call("LRANGE", "q", 0, -1) == [b"c", b"b", b"a"], "they are back")


def output_is_stalled(client):
    def most_unsent():
        return max(int(row["omem"]) for row in client.clients())

    before = most_unsent()
    return client.is_silent(0.3) and most_unsent() == before


@pytest.mark.parametrize("timeout", [0, 60_000])
def test_each_job_of_a_stalled_browser_either_arrives_or_goes_back(server, client, timeout):
    browser = WebSocket(server, receive_buffer=65536)
    client.call("LPUSH", "q", *(f"{number:020000}" for number in range(900)))
    browser.send_raw(request("pop", queue="q", timeout=timeout) * 900)
    wait_until(lambda: client.call("LLEN", "q") == 0, "all are popped")
    # A job that is being written at the kill would come twice.
    wait_until(lambda: output_is_stalled(client), "the socket is full")
    client.call("CLIENT", "KILL", "TYPE", "normal")
    # So would one written before the gateway thread learns of the kill, which is after the refund.
    wait_until(lambda: client.call("LLEN", "q") > 0, "the jobs are back")
    assert WebSocket(server).call("ping") == "PONG" and client.is_silent(0.3)
    arrived = [reply["ok"] for reply in browser.read_until_close()[0]]
    returned = client.call("RPOP", "q", 900)
    assert arrived and [int(data[-3:]) for data in arrived + returned] == list(range(900))


@pytest.mark.parametrize("timeout", [0, 60_000])
def test_a_job_that_arrived_does_not_go_back(server, client, timeout):
    for number in range(30):
        browser = WebSocket(server)
        client.call("LPUSH", "q", number)
        assert browser.call("pop", queue="q", timeout=timeout) == str(number)
        browser.wire.close()
    wait_for_info(client, "connected_clients", "1")
    assert server.restart().connect().call("LLEN", "q") == 0


def test_credit_bounds_the_jobs_and_nacked_ones_come_first(server, client):
    add(client, 1, 2, 3, 4, 5)
    browser = worker(server, credit=2)
    expect_jobs(browser, 1, 2)
    assert browser.call("ack", **JOBS, sids=["1-0", "9-0"]) == 1
    expect_jobs(browser, 3)
    assert browser.call("nack", **JOBS, sids=["2-0"]) == 1
    expect_jobs(browser, 2)
    assert client.call("XPENDING", "s", "g", "2", "2", 1)[0][3] == 2
    client.call("XACK", "s", "g", "2-0")
    expect_jobs(browser, 4)
    browser.call("consume", **JOBS, credit=3)
    expect_jobs(browser, 5)


def test_a_nack_reaches_a_consumer_that_waits_behind_a_redis_reader(server, client):
    add(client, 1, 2)
    client.call("XGROUP", "CREATE", "s", "g", 0)
    client.call("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">")
    block(server, "XREADGROUP", "GROUP", "g", "bob", "BLOCK", 0, "STREAMS", "s", ">")
    browser = worker(server)
    wait_for_info(client, "blocked_clients", "2")
    client.call("XDEL", "s", "1-0")
    assert client.call("XNACK", "s", "g", "FAIL", "IDS", 2, "1-0", "2-0") == 2
    expect_jobs(browser, 2)
    assert client.call("XPENDING", "s", "g")[0] == 1


@pytest.mark.parametrize("leave", [lambda browser: browser.wire.close(),
                                   lambda browser: browser.call("unsub", **JOBS)])
def test_what_a_departing_consumer_holds_goes_to_another(server, client, leave):
    first = worker(server, credit=5, consumer="ann")
    add(client, 1, 2)
    expect_jobs(first, 1, 2)
    second = worker(server, credit=5, consumer="bob")
    leave(first)
    expect_jobs(second, 1, 2)
    assert consumers(client) == [b"bob"]


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize("end", ["restart", "crash_and_restart"])
def test_a_restart_strands_no_job(server, client, end, checkpoint):
    add(client, 1, 2, 3, 4)
    expect_jobs(worker(server, credit=2, consumer="ann"), 1, 2)
    client.call("XREADGROUP", "GROUP", "g", "backend", "STREAMS", "s", ">")
    client.call("XNACK", "s", "g", "FAIL", "IDS", 1, "4-0")
    if checkpoint:
        client.call("SAVE")
    getattr(server, end)()
    expect_jobs(worker(server, credit=9, consumer="bob"), 1, 2, 4)
    assert consumers(server.connect()) == [b"backend", b"bob"]


@pytest.mark.parametrize("command", ["RENAME", "COPY"])
def test_jobs_are_not_stranded_under_another_name(server, client, command):
    add(client, 1, 2)
    first = worker(server, credit=5)
    expect_jobs(first, 1, 2)
    client.call(command, "s", "t")
    client.call("DEL", "s")
    ended = first.read()
    assert ended.pop("error")["code"] == "NOGROUP" and ended == {"ev": "unsub", **JOBS}
    client.call("RENAME", "t", "s")
    expect_jobs(worker(server, credit=5), 1, 2)


@pytest.mark.parametrize("loss", ["WEIR.CONSUME s g ann", "XGROUP DELCONSUMER s g ann"])
def test_an_idle_worker_is_told_that_it_has_lost_its_consumer(server, client, loss):
    workers = []
    for name in "bob", "ann":
        workers.append(worker(server, consumer=name))
        wait_for_info(client, "blocked_clients", str(len(workers)))
    client.call(*loss.split())
    assert workers[1].read()["error"]["code"] == "NOCONSUMER"
    add(client, 1)
    expect_jobs(workers[0], 1)


def test_a_consumer_that_reconnects_by_name_takes_over(server, client):
    add(client, 1)
    old = worker(server, credit=2, consumer="ann")
    expect_jobs(old, 1)
    new = worker(server, consumer="ann")
    expect_jobs(new, 1)
    assert old.read()["error"]["code"] == "NOCONSUMER"
    old.wire.close()
    wait_for_info(client, "connected_clients", "2")
    assert client.call("XPENDING", "s", "g")[3] == [[b"ann", b"1"]]


def test_a_backlog_on_disk_is_consumed_whole_by_workers_that_come_and_go(start_server, rng):
    server = start_server("--backlog-memory", "64kb", http=True)
    client = server.connect()
    client.pipeline([["XADD", "s", n, "n", rng.randbytes(300).hex()] for n in range(1, 2001)])
    done = set()
    while len(done) < 2000:
        browser = worker(server, credit=rng.choice([1, 7, 300]))
        for _ in range(rng.randint(1, 300)):
            message = browser.read()
            if message.get("ev") == "job":
                op = "ack" if rng.random() < 0.9 else "nack"
                browser.send_raw(request(op, id=message["sid"] if op == "ack" else None, **JOBS,
                                         sids=[message["sid"]]))
                done |= {message["sid"]} if op == "ack" else set()
            if len(done) == 2000:
                break
        browser.send_raw(request("ping", id="last"))
        while browser.read().get("id") != "last":
            pass
        browser.wire.close()
    assert client.call("XPENDING", "s", "g")[0] == 0


def test_jobs_need_authentication(start_server):
    browser = WebSocket(start_server("--requirepass", "sesame", http=True))
    assert browser.reply("pop", queue="q", timeout=1)["error"]["code"] == "NOAUTH"
    assert browser.reply("consume", **JOBS)["error"]["code"] == "NOAUTH"
    browser.call("auth", password="sesame")
    assert browser.call("pop", queue="q", timeout=1) is None


def test_a_job_too_large_to_send_ends_the_consumer_and_is_kept(server, client):
    add(client, 1)
    client.call("XADD", "s", 2, "n", "\1" * 11 * MIB)
    browser = worker(server, credit=2)
    assert browser.read() == job(1) and code(browser.read()) == "LIMIT"
    assert client.call("XPENDING", "s", "g")[0] == 2


def test_the_size_of_a_request_is_a_setting(start_server):
    browser = WebSocket(start_server("--http-max-request-size", "2mb", http=True))
    assert browser.call("push", queue="q", data="x" * (2 * MIB - 100)) == 1
    browser.send_raw(request("push", queue="q", data="x" * 2 * MIB))
    assert browser.read().code == 1009


def test_everything_that_waits_counts_as_a_subscription(browser, client):
    client.call("CONFIG", "SET", "http-max-subscriptions", 4)
    browser.call("sub", channel="c")
    browser.call("sub", stream="t")
    assert browser.read()["ev"] == "live"
    browser.call("consume", **JOBS)
    wait_to_pop(browser)
    for op, subject in [("sub", {"pattern": "p"}), ("sub", {"stream": "u"}),
                        ("consume", {"stream": "u", "group": "g"}),
                        ("pop", {"queue": "q", "timeout": 1})]:
        assert browser.reply(op, **subject)["error"]["code"] == "LIMIT"
    assert browser.call("unsub", **JOBS) == 1
    assert browser.call("sub", pattern="p") == 2


def test_requests_past_the_rate_are_refused_until_time_has_passed(browser, client):
    client.call("CONFIG", "SET", "http-request-rate", 10)
    browser.send_raw(request("push", queue="q", data="a") * 1000)
    refusals = [reply["error"] for reply in (browser.read() for _ in range(1000))
                if "error" in reply]
    assert {error["code"] for error in refusals} == {"LIMIT"}
    assert 50 <= client.call("LLEN", "q") == 1000 - len(refusals)
    wait_until(lambda: "ok" in browser.reply("ping"), "a request is taken again")
