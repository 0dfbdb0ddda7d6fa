"""/healthz and /readyz."""
import contextlib
import ctypes
import os
import time
from pathlib import Path

from support.http import Http, post
from support.metrics import scrape
from support.server import MIB
from support.tls import tls_flags
from support.wait import wait_until
from support.websocket import HANDSHAKE, http_request

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000


@contextlib.contextmanager
def frozen(server, name):
    """Stops one of the server's threads, as a system call that never returns would."""
    def ptrace(request):
        assert ctypes.CDLL(None).ptrace(request, thread, None, None) == 0

    thread = min(int(task.name) for task in Path(f"/proc/{server.process.pid}/task").iterdir()
                 if (task / "comm").read_text() == name + "\n")
    ptrace(PTRACE_SEIZE)
    ptrace(PTRACE_INTERRUPT)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH)


def probe(server, path="/readyz", headers=None):
    http = Http(server)
    with http.wire:
        response = http.call("GET", path, headers)
        assert http.wire.read_until_closed() == b""
    return response.status, response.body.decode()


def test_probes_need_no_password_and_take_any_address_as_host(start_gateway):
    server = start_gateway("--requirepass", "sesame")
    for host in ("10.1.2.3:8379", "10.1.2.3", "[fd00::7]:8379"):
        for path in ("/healthz", "/readyz?verbose"):
            assert probe(server, path, {"Host": host}) == (200, "ok\n")
        assert probe(server, "/weir.js", {"Host": host})[0] == 403
    assert probe(server, "/readyz", {"Host": "10.1.2.3.example"})[0] == 403
    client = server.connect()
    client.call("AUTH", "sesame")
    wait_until(lambda: len(client.clients()) == 1, "the probes' connections are gone")


def test_a_probe_keeps_its_place_among_responses(start_gateway):
    http = Http(start_gateway())
    http.wire.send_raw(post("/queues/jobs", b"x") + http_request("/readyz", method="HEAD"))
    assert http.read().json == {"ok": 1}
    rest = http.wire.read_until_closed()
    assert rest.startswith(b"HTTP/1.1 200 ") and rest.endswith(b"\r\n\r\n")


def test_readiness_fails_while_commits_or_the_keyspace_thread_are_stuck(start_server, tmp_path):
    """All at once, so that the five seconds pass only once."""
    uncommitted, *silent = (start_server(*flags, http=True)
                            for flags in ((), (), tls_flags(tmp_path)))
    writer = uncommitted.connect()
    with contextlib.ExitStack() as stack:
        stack.enter_context(frozen(uncommitted, "weir-log-write"))
        for server in silent:
            stack.enter_context(frozen(server, "weir"))
        began = time.monotonic()
        writer.send("LPUSH", "jobs", "x")
        wait_until(lambda: time.sleep(0.1) or probe(uncommitted)[0] == 503, "it is not ready")
        assert time.monotonic() - began >= 5
        assert "commits have been stuck" in probe(uncommitted)[1]
        assert probe(uncommitted, "/healthz") == (200, "ok\n")
        values = scrape(uncommitted)
        assert values["ready"] == 0 and values["uncommitted_bytes"] > 0
        assert writer.is_silent()

        for server in silent:
            for path, headers in [("/readyz", {}), ("/metrics", {}), ("/ws", HANDSHAKE)] * 7:
                status, reason = probe(server, path, headers)
                assert status == 503 and "keyspace thread" in reason
    assert writer.read() == 1
    for server in (uncommitted, *silent):
        wait_until(lambda: probe(server) == (200, "ok\n"), "it is ready again")


def test_readiness_fails_while_stopping(start_server):
    server = start_server(http=True)
    owed = server.connect(receive_buffer=4096)
    owed.call("SUBSCRIBE", "news")
    server.connect().call("PUBLISH", "news", bytes(7 * MIB))
    server.process.terminate()
    wait_until(lambda: "Asked to stop" in server.stdout, "it is stopping")
    assert probe(server) == (503, "the server is shutting down\n")
    owed.close()
    assert server.wait() == 0
