"""A really small file system, which needs no root: a tmpfs in a mount namespace of its own."""
import contextlib
import errno
import subprocess
import sys
import threading
from pathlib import Path

from support.server import MIB


class SmallDisk(contextlib.AbstractContextManager):
    """Mounted at `mount_point` for servers that use it; the test itself reaches it at `path`."""

    def __init__(self, mount_point, size_bytes=32 * MIB):
        mount_point.mkdir()
        self.mount_point = mount_point
        script = 'mount -t tmpfs -o size="$1" tmpfs "$2" && echo mounted && read _'
        self._holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", str(size_bytes),
             mount_point], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=sys.stderr)
        assert self._holder.stdout.readline() == b"mounted\n", "cannot mount a tmpfs"
        self.path = Path(f"/proc/{self._holder.pid}/root{mount_point}")

    def __exit__(self, *_):
        self._holder.communicate()

    def new_server(self, new_server, *flags):
        """Given the fixture of that name, makes a server whose data is here."""
        wrapper = ["nsenter", "--target", self._holder.pid, "--user", "--mount",
                   "--preserve-credentials"]
        server = new_server(*flags, wrapper=wrapper)
        server.arguments[server.arguments.index(server.dir)] = self.mount_point / "data"
        server.dir = self.path / "data"
        return server

    def fill(self):
        """Takes every byte that is free, as another program would."""
        with open(self.path / "filler", "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(64 * 1024))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def unfill(self):
        (self.path / "filler").unlink()

    @contextlib.contextmanager
    def kept_full(self, interval_seconds=0.05):
        """Goes on taking whatever comes free."""
        done = threading.Event()

        def keep_filling():
            while not done.wait(interval_seconds):
                self.fill()

        self.fill()
        thread = threading.Thread(target=keep_filling)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
