"""A server process on free loopback ports, in a folder of its own."""
import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from support.resp import TIMEOUT_SECONDS, Client
from support.wait import wait_until

ROOT = Path(__file__).resolve().parents[2]
WEIR = Path(os.environ.get("WEIR_BINARY", ROOT / "build/weir")).resolve()
# Where the default would use threads, their number is fixed, for tests that count resources.
IO_THREADS = os.environ.get("WEIR_TEST_IO_THREADS", 4 if len(os.sched_getaffinity(0)) >= 4 else "")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
MIB = 1 << 20
# Flags that keep backlogs on disk, and take one checkpoint after another.
CHURNING = ("--backlog-memory", "64kb",
            "--auto-aof-rewrite-min-size", "1", "--auto-aof-rewrite-percentage", "1")


def reserve_port():
    """A bound socket that never listens. A server can bind its port; nothing else is given it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Server:
    """Runs `weir [config] --port P --http-port H --dir D [flags]` in `folder`.

    `http` turns the gateway on. `port`, `http_port` and `dir` are there before the start, and stay
    the same over restarts; so does `tls_port`, which `tls` turns on.
    Change `arguments` to start with another command line. `wrapper` is a
    command that execs the server, such as prlimit. WEIR_TEST_IO_THREADS in the environment gives
    every server that `io-threads`.
    """

    def __init__(self, folder, *flags, config=None, http=False, tls=False, wrapper=()):
        folder.mkdir()
        self.folder = folder
        self.dir = folder / "data"
        self._holders = [reserve_port() for _ in range(3)]
        self.port, self.http_port, self.tls_port = (each.getsockname()[1] for each in self._holders)
        self.address = ("127.0.0.1", self.port)
        self.tls_address = ("127.0.0.1", self.tls_port)
        self.program = [*wrapper, WEIR]
        self.arguments = [config] if config else []
        self.arguments += ["--port", self.port, "--http-port", self.http_port if http else 0]
        self.arguments += ["--tls-port", self.tls_port] if tls else []
        self.arguments += ["--io-threads", IO_THREADS] if IO_THREADS else []
        self.arguments += ["--dir", self.dir, *flags]
        self.process = None
        self._clients = []

    @property
    def stdout(self):
        """Of the latest start."""
        return (self.folder / "stdout").read_text(errors="replace")

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def launch(self):
        """Starts the process without waiting for it."""
        assert self.process is None, "the server is already running"
        with open(self.folder / "stdout", "w") as out, open(self.folder / "stderr", "w") as err:
            self.process = subprocess.Popen(
                [str(word) for word in self.program + self.arguments],
                cwd=self.folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err)

    def start(self, address=None):
        """Returns once the server answers at `address`, by default its IPv4 one."""
        self.launch()
        wait_until(lambda: self._answers(address or self.address), "the server answers")
        return self

    def start_fails(self):
        """Expects start-up to be refused, and returns what was written to stderr."""
        self.launch()
        status = self.wait()
        assert status > 0, f"expected a refusal, got exit status {status}\n{self.stderr}"
        return self.stderr

    def wait(self):
        """Returns the exit status of a process that is ending. A sanitizer report fails."""
        process, self.process = self.process, None
        try:
            status = process.wait(TIMEOUT_SECONDS)
        finally:
            process.kill()
            process.wait()
        assert not SANITIZER_REPORT.search(self.stderr), self.stderr
        return status

    def stop(self):
        """SIGTERM, which must end in exit status 0."""
        self.process.terminate()
        status = self.wait()
        assert status == 0, f"exit status {status}\n{self.stdout[-2000:]}{self.stderr}"

    def kill(self):
        """kill -9."""
        self.process.kill()
        status = self.wait()
        assert status == -signal.SIGKILL, f"it had already ended with {status}\n{self.stderr}"

    def hang_up(self, expected):
        """SIGHUP. Returns once the log has said `expected` once more."""
        count = self.stdout.count(expected)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.stdout.count(expected) > count, f"the log says {expected}")

    def restart(self):
        self.stop()
        return self.start()

    def crash_and_restart(self):
        self.kill()
        return self.start()

    @contextlib.contextmanager
    def paused(self):
        """Freezes the process, so that it meets everything sent meanwhile in one loop turn."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def connect(self, protocol=2, address=None, **options):
        """A Client that is closed when the test ends."""
        client = Client(address or self.address, protocol, **options)
        self._clients.append(client)
        return client

    def is_paused(self):
        return self._proc("stat").rpartition(")")[2].split()[0] == "T"

    def is_sanitized(self):
        return re.search(r"lib[at]san", self._proc("maps")) is not None

    def memory_bytes(self, field="VmRSS"):
        """A line of /proc/PID/status: VmRSS is resident now, VmHWM was at the peak."""
        return int(re.search(rf"{field}:\s+(\d+) kB", self._proc("status"))[1]) * 1024

    def assert_memory_below(self, limit_bytes, field="VmHWM"):
        """Not checked under the sanitizers, whose own memory would be what is measured."""
        if not self.is_sanitized():
            used_bytes = self.memory_bytes(field)
            assert used_bytes < limit_bytes, f"{field} is {used_bytes / MIB:.1f} MiB"

    def descriptor_count(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def cpu_ns(self):
        """By the process's CPU clock, which counts all its threads."""
        return time.clock_gettime_ns((~self.process.pid << 3) | 2)

    def cpu_seconds(self):
        return self.cpu_ns() / 1e9

    def close(self):
        for each in self._clients + self._holders:
            each.close()
        if self.process:
            self.stop()

    def _proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}").read_text()

    def _answers(self, address):
        if self.process.poll() is not None:
            raise AssertionError(f"exit status {self.wait()} at start-up\n{self.stderr}")
        try:
            with Client(address) as client:
                client.send("PING")
                reply = client.read()
                # Tests count connections, so this one must be gone before they begin.
                with contextlib.suppress(OSError):
                    client.socket.shutdown(socket.SHUT_WR)
                    client.read_until_closed()
                return reply
        except (ConnectionRefusedError, FileNotFoundError):
            return False
