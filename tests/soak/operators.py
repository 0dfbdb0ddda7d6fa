"""What administrators and their tools do meanwhile."""
import itertools

from soak.site import bearer, run
from support.http import Http
from support.metrics import scrape
from support.websocket import WebSocket

CONSOLE_COMMANDS = (
    "INFO everything", "CLIENT LIST", "WEIR.ATTENTION", "WEIR.CHANNELS", "WEIR.HISTORY",
    "WEIR.NODES", "WEIR.QUEUES", "WEIR.SCHEDULES 0", "SLOWLOG GET", "LATENCY LATEST", "ACL LOG",
    "MEMORY STATS", "SCAN 0")


def change_users(site, chance):
    admin = site.leader.connect()
    for number in itertools.count():
        user, own = f"user-{number}", f"own:{number}"
        admin.call("ACL", "SETUSER", user, "on", ">secret", f"~{own}*", f"&{own}*", "+@all",
                   f"(+get ~shared:{number})")
        with site.visit(chance) as visit:
            worker, subscriber, browser = visit.redis(), visit.redis(), WebSocket(visit)
            run(subscriber, ("AUTH", user, "secret"), ("SUBSCRIBE", own))
            browser.call("auth", user=user, password="secret")
            browser.call("sub", channel=own)
            assert worker.error("AUTH", user, "guess").startswith("WRONGPASS")
            worker.call("AUTH", user, "secret")
            assert worker.error("GET", f"other:{number}").startswith("NOPERM")
            worker.send("BRPOP", own, 0)
            admin.call("ACL", "SETUSER", user, "resetkeys", "resetchannels")
            assert worker.read().text.startswith("NOPERM")
            assert browser.read()["error"]["code"] == "NOPERM"
            assert subscriber.read_until_closed() == b""
            assert admin.call("ACL", "DELUSER", user) == 1
            assert worker.read_until_closed() == b""
        yield


def watch(site, chance):
    while True:
        with site.visit_any(chance) as visit:
            assert scrape(visit, bearer())["connections"] > 0
            for path in ("/", "/console/main.js", "/weir.js", "/healthz"):
                assert Http(visit).call("GET", path).status == 200
            visit.redis().call("MONITOR")
            console = WebSocket(visit)
            console.call("auth", user="console", password="secret")
            for command in CONSOLE_COMMANDS:
                console.call("command", args=command.split())
        yield


def maintain(site, chance):
    """Checkpoints on request, besides the automatic ones, and certificates read again."""
    while True:
        with site.visit_any(chance) as visit:
            admin = visit.redis()
            admin.call("CONFIG", "SET", "tls-cert-file", site.certificates.server.cert_file)
            if not chance.randrange(4):
                admin.call("BGSAVE", "SCHEDULE")
            assert admin.info()["rdb_last_bgsave_status"] == "ok"
        yield
