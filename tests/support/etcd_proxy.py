"""A way to etcd on which requests and replies can be lost."""
import contextlib
import socket
import socketserver
import threading


class LossyProxy(socketserver.ThreadingTCPServer):
    """Passes every request to etcd, but leaves those that hold one of `unanswered` in silence.

    One that holds the mark `withholds` goes to `withheld` instead.
    """
    daemon_threads = True

    def __init__(self, etcd):
        super().__init__(("127.0.0.1", 0), None)
        self.target = ("127.0.0.1", etcd.members[0].port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.unanswered = ()
        self.withholds = None
        self.withheld = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        last_request = b""

        def pass_replies():
            with contextlib.suppress(OSError):
                while reply := upstream.recv(65536):
                    if not any(mark in last_request for mark in self.unanswered):
                        client.sendall(reply)

        with contextlib.suppress(OSError), socket.create_connection(self.target) as upstream:
            threading.Thread(target=pass_replies, daemon=True).start()
            while last_request := client.recv(65536):
                if self.withholds and self.withholds in last_request:
                    self.withheld.append(last_request)
                else:
                    upstream.sendall(last_request)
            upstream.shutdown(socket.SHUT_RDWR)
