"""Connections that are spread over several gateway threads."""
import re
from pathlib import Path

from support.tls import Identity, client_context
from support.websocket import WebSocket, event, http_request, read_head

THREADS = 3


def bytes_written_by_gateway_threads(server):
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return [int(re.search(r"wchar: (\d+)", (task / "io").read_text())[1])
            for task in tasks if (task / "comm").read_text() == "weir-gateway\n"]


def test_subscribers_on_every_thread_see_one_order_and_a_farewell(start_gateway):
    server = start_gateway("--io-threads", THREADS)
    browsers = [WebSocket(server) for _ in range(2 * THREADS)]
    publishers = [WebSocket(server) for _ in range(THREADS)]
    for browser in browsers:
        browser.call("sub", channel="news")
    for number in range(300):
        publishers[number % THREADS].call("pub", channel="news", data=str(number))
    server.stop()
    for browser in browsers:
        assert [browser.read() for _ in range(300)] == [event("news", str(n)) for n in range(300)]
        assert browser.read().code == 1001


def test_threads_share_the_work_the_certificate_and_tls_sessions(start_server, tmp_path):
    server = start_server(*Identity(tmp_path).flags("http-tls"), "--io-threads", THREADS, http=True)
    renewed = Identity(tmp_path)
    server.hang_up("Reloaded http-tls-cert-file")
    context, session = client_context(renewed), None
    for _ in range(2 * THREADS):
        wire = server.connect(address=("127.0.0.1", server.http_port))
        wire.socket = context.wrap_socket(wire.socket, server_hostname="localhost", session=session)
        wire.send_raw(http_request("/metrics"))
        assert read_head(wire).startswith("HTTP/1.1 200 ")
        assert wire.socket.session_reused == (session is not None)
        session = wire.socket.session
    for _ in range(THREADS):
        WebSocket(server).call("ping")
    written = bytes_written_by_gateway_threads(server)
    assert len(written) == THREADS and min(written) > 1000
