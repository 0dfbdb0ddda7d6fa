"""The releases of Redis and Valkey whose files weir is tested with."""
from support.server import ROOT

PEERS = {
    "redis-6.2": ROOT / ".peers/redis-6/bin/redis-server",
    # Debian's server is this program, which redis-tools has, under another name.
    "redis-7.0": "/usr/bin/redis-check-rdb",
    "redis-8.8": ROOT / ".peers/redis/bin/redis-server",
    "valkey-9.1": ROOT / ".peers/valkey/bin/valkey-server",
}


def as_peer(server, name, *flags):
    """Makes a Server, not yet started, run that release."""
    server.dir.mkdir()
    server.program = [server.folder / "redis-server"]
    server.program[0].symlink_to(PEERS[name])
    assert server.program[0].exists(), f"{name} is missing: `make deps-peers` installs it"
    server.arguments = ["--bind", "127.0.0.1", "--port", server.port, "--dir", server.dir,
                        "--save", "", "--list-compress-depth", 1, *flags]
    return server
