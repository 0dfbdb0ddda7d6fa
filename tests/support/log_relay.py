"""A way from a follower to its leader, on which the log alone can be held up."""
import contextlib
import re
import socket
import socketserver
import threading
import time

ASKS_FOR_LOG = re.compile(rb"WEIR.PEER\r\n\$3\r\nlog\r\n")


class LogRelay(socketserver.ThreadingTCPServer):
    """While `holds()` is true, passes on no log and no copy. Heartbeats and calls still pass."""
    daemon_threads = True

    def __init__(self, leader):
        super().__init__(("127.0.0.1", 0), None)
        self.target = leader.address
        self.holds = lambda: False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.release()
        self.shutdown()
        self.server_close()

    def release(self):
        self.holds = lambda: False

    def finish_request(self, follower, _):
        carries_log = False

        def pass_replies():
            with contextlib.suppress(OSError):
                while reply := leader.recv(65536):
                    while carries_log and self.holds():
                        time.sleep(0.01)
                    follower.sendall(reply)
                follower.shutdown(socket.SHUT_RDWR)

        with contextlib.suppress(OSError), socket.create_connection(self.target) as leader:
            threading.Thread(target=pass_replies, daemon=True).start()
            while request := follower.recv(65536):
                carries_log = carries_log or bool(ASKS_FOR_LOG.search(request))
                leader.sendall(request)
            leader.shutdown(socket.SHUT_RDWR)
