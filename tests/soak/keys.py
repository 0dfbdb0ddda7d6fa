"""Keys with ever new names, transactions and scripts."""
import itertools

from soak.site import run
from support.resp import NULL_ARRAY

MAKERS = (("SET", "x" * 300), ("RPUSH", *range(50)), ("HSET", *range(300)), ("SADD", *range(200)),
          ("ZADD", *range(300)), ("XADD", "*", "a", "b"), ("PFADD", *range(20)))


def expire(site, chance):
    """Each key's expiry is announced once."""
    client, listener = site.leader.connect(), site.leader.connect()
    client.call("SELECT", 1)
    listener.call("SUBSCRIBE", "__keyevent@1__:expired")
    for number in itertools.count():
        names = set()
        for command, *arguments in MAKERS:
            name = f"{command}:{number}".encode()
            run(client, (command, "new", *arguments), ("COPY", "new", name), ("UNLINK", "new"),
                ("PEXPIRE", name, chance.randrange(20, 100)))
            names.add(name)
        while names:
            names.remove(listener.read()[-1])
        assert client.call("DBSIZE") == 0
        yield


def transact(site, chance):
    """A counter shows that each transaction and script ran once, and no aborted one did."""
    client, total = site.leader.connect(), 0
    client.call("SET", "total", total)
    for number in itertools.count():
        key = f"scratch:{number}"
        with site.visit(chance) as visit:
            loser = visit.redis()
            run(loser, ("WATCH", "total", key), ("MULTI",), ("INCR", "total"))
            replies = run(client, ("WATCH", key), ("MULTI",), ("INCR", "total"), ("LPUSH", key, 1),
                          ("WEIR.LEASE", key, 60_000), ("EXEC",))[-1]
            assert replies[0] == (total := total + 1)
            assert client.call("WEIR.ACK", key, replies[2][0]) == 1
            assert loser.call("EXEC") is NULL_ARRAY
        for index in range(8):
            script = (f"redis.call('SET', KEYS[2], cjson.encode({{{number}, {index}}}), 'PX', 50) "
                      "return redis.call('INCR', KEYS[1])")
            assert client.call("EVAL", script, 2, "total", key) == (total := total + 1)
        client.error("EVAL", f"return redis.call('LPOP', KEYS[1]) + {number}", 1, "total")
        client.error("EVAL", f"not Lua {number}", 0)
        yield
