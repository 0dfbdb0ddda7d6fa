"""A real etcd on free loopback ports."""
import base64
import contextlib
import json
import os
import subprocess
import urllib.request
from pathlib import Path

from support.server import ROOT, reserve_port
from support.wait import wait_until

ETCD = Path(os.environ.get("ETCD", ROOT / ".peers/etcd/usr/bin/etcd")).resolve()
# These allow a lease of one second. With etcd's defaults the shortest is two.
QUICK_TIMING = ("--election-timeout", 500, "--heartbeat-interval", 50)


class Member:
    """One etcd process. Its ports and data stay the same over restarts."""

    def __init__(self, folder, scheme):
        folder.mkdir(parents=True)
        self.folder = folder
        self._holders = [reserve_port() for _ in range(2)]
        self.port, peer_port = (each.getsockname()[1] for each in self._holders)
        self.url = f"{scheme}://{'localhost' if scheme == 'https' else '127.0.0.1'}:{self.port}"
        self.peer_url = f"http://127.0.0.1:{peer_port}"
        self.dir = folder / "data"
        self.arguments = [
            "--name", folder.name, "--data-dir", self.dir, "--logger", "zap",
            "--listen-client-urls", f"{scheme}://127.0.0.1:{self.port}",
            "--advertise-client-urls", self.url,
            "--listen-peer-urls", self.peer_url, "--initial-advertise-peer-urls", self.peer_url]
        self.process = None

    def launch(self):
        assert self.process is None, "etcd is already running"
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen([str(word) for word in (ETCD, *self.arguments)],
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def stop(self):
        """kill -9, if it runs."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def close(self):
        self.stop()
        for holder in self._holders:
            holder.close()


class Etcd(contextlib.AbstractContextManager):
    """`count` members, not yet started, that all get `flags`.

    With `tls`, an ssl.SSLContext for the test's own calls, the URLs are https; the flags then name
    the certificates.
    """

    def __init__(self, folder, *flags, count=1, default_timing=False, tls=None):
        self.members = [Member(folder / f"member-{number}", "https" if tls else "http")
                        for number in range(1, count + 1)]
        self.url = ",".join(member.url for member in self.members)
        peers = ",".join(f"{member.folder.name}={member.peer_url}" for member in self.members)
        for member in self.members:
            member.arguments += ["--initial-cluster", peers,
                                 *(() if default_timing else QUICK_TIMING), *flags]
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                                   urllib.request.HTTPSHandler(context=tls))

    def __exit__(self, *_):
        for member in self.members:
            member.close()

    def start(self):
        """Starts each member that is not running, and returns once all serve."""
        for member in self.members:
            if not member.process:
                member.launch()
        wait_until(lambda: all(map(self._is_healthy, self.members)), "etcd serves")
        return self

    def stop(self):
        for member in self.members:
            member.stop()

    def call(self, path, **request):
        """One call of the JSON API: call("lease/revoke", ID=7)."""
        member = next(member for member in self.members if member.process)
        with self._opener.open(f"{member.url}/v3/{path}", json.dumps(request).encode(),
                               10) as response:
            return json.load(response)

    def entries(self, prefix="/weir/"):
        """By key, what etcd says of each one under `prefix`, with `value` as bytes."""
        start, end = (base64.b64encode(key).decode()
                      for key in (prefix.encode(), prefix.encode() + b"\xff"))
        return {base64.b64decode(entry["key"]).decode():
                {**entry, "value": base64.b64decode(entry.get("value", ""))}
                for entry in self.call("kv/range", key=start, range_end=end).get("kvs", [])}

    def _is_healthy(self, member):
        assert member.process.poll() is None, (member.folder / "log").read_text()[-2000:]
        try:
            with self._opener.open(f"{member.url}/health", timeout=5) as response:
                return json.load(response)["health"] == "true"
        except OSError:
            return False
