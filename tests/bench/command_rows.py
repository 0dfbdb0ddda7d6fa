"""What commands.py measures: for each family, the keys it needs and the commands it sends.

A row is a name and one or more commands, parted by `;`, that leave the keys about as they were.
These words in a command are filled in anew each time it is sent:

    {n}      the size of the keys
    {at}     a number below that, the same in all the commands of the row
    {ats:x}  twenty such numbers, each after the prefix x
    {many:x} the same, but 400 of them
    {new}    a number that no command has used
    {turn}   0, 1, 2, 0, ...: the source, so that no STORE gives what its destination holds
"""

SIZES = (50, 5_000, 50_000)
BITMAP_BYTES_PER_SIZE = 26  # 1.3 KB, 130 KB and 1.3 MB
SOURCES = 3


def in_chunks(head, items):
    for start in range(0, len(items), 1000):
        yield [*head, *(word for item in items[start:start + 1000] for word in item)]


def overlapping(size):
    """Each source's numbers. It shares most of them with the others, and with `base`."""
    for source, name in enumerate([*range(SOURCES), "base"]):
        yield name, range(source * size // 10, source * size // 10 + size)


def strings(size, rng):
    yield from in_chunks(["MSET"], [(f"k{i}", f"{i:0100}") for i in range(size * 4)])
    yield ["SET", "long", "x" * size]


def bitmaps(size, rng):
    length = size * BITMAP_BYTES_PER_SIZE
    for name in [*range(SOURCES), "base"]:
        yield ["SET", f"b{name}", rng.randbytes(length)]
    for source in range(SOURCES):
        yield ["SETBIT", f"sparse{source}", length * 8 - 1, 1]
        bits = [("SET", "u1", rng.randrange(length * 8), 1) for _ in range(size // 50)]
        yield from in_chunks(["BITFIELD", f"sparse{source}"], bits)
    yield ["SETBIT", "late", length * 8 - 1, 1]


def sketches(size, rng):
    for name, numbers in overlapping(size):
        yield from in_chunks(["PFADD", f"p{name}"], [(i,) for i in numbers])


def hashes(size, rng):
    yield from in_chunks(["HSET", "h"], [(f"m{i}", i) for i in range(size)])


def sets(size, rng):
    for name, numbers in overlapping(size):
        yield from in_chunks(["SADD", f"s{name}"], [(f"m{i}",) for i in numbers])
        yield from in_chunks(["SADD", f"i{name}"], [(i,) for i in numbers])


def sorted_sets(size, rng):
    for name, numbers in overlapping(size):
        scored = [(rng.randrange(size), f"m{i}") for i in numbers]
        yield from in_chunks(["ZADD", f"z{name}"], scored)
    yield from in_chunks(["ZADD", "lex"], [(0, f"m{i}") for i in range(size)])


def lists(size, rng):
    for name, numbers in overlapping(size):
        yield from in_chunks(["RPUSH", f"l{name}"], [(i,) for i in rng.sample(numbers, size)])
    yield from in_chunks(["MSET"], [(f"w{i}", rng.randrange(size)) for i in range(size)])


def one_of_each(size, rng):
    for fill in (hashes, sets, sorted_sets, lists):
        yield from fill(size, rng)


# Each family: what fills its keys, the light rows, and the heavy ones, sent fewer at a time.
FAMILIES = {
    "string": (strings, {
        "get": "GET k{at}", "set": "SET k{at} {new}", "set-ex": "SET k{at} {new} EX 1000",
        "incr": "INCR n{at}", "mget": "MGET {ats:k}", "mset": "MSET {ats:k} {ats:k}",
        "getrange": "GETRANGE long {at} {at}", "setrange": "SETRANGE long {at} {new}",
        "append": "APPEND log {new}",
    }, {
        "get-long": "GET long", "mget-many": "MGET {many:k}", "mset-many": "MSET {many:k}",
    }),
    "key": (strings, {
        "exists": "EXISTS {ats:k}", "del": "MSET {ats:d} {ats:d}; DEL {ats:d}",
        "expire": "EXPIRE k{at} 1000; TTL k{at}; PERSIST k{at}", "type": "TYPE k{at}",
        "rename": "RENAME k{at} other; RENAME other k{at}", "random": "RANDOMKEY",
        "scan": "SCAN {at} COUNT 20", "scan-match": "SCAN {at} COUNT 20 MATCH k1*",
    }, {"keys": "KEYS k1*", "exists-many": "EXISTS {many:k}"}),
    "bitmap": (bitmaps, {
        "setbit": "SETBIT b0 {at} 1; SETBIT b0 {at} 0", "getbit": "GETBIT b0 {at}",
        "bitfield": "BITFIELD b0 INCRBY u13 {at} 1 GET i32 {at}",
    }, {
        "count": "BITCOUNT b{turn}", "pos": "BITPOS late 1",
        "and": "BITOP AND out bbase b{turn}", "not": "BITOP NOT out b{turn}",
        "and-sparse": "DEL out; BITOP AND out bbase sparse{turn}",
        "refresh": "BITFIELD b0 INCRBY u8 #{at} 1; BITOP XOR out b0 b1",
    }),
    "hyperloglog": (sketches, {
        "add": "PFADD added {new}", "count": "PFADD added {new}; PFCOUNT added",
        "count-union": "PFCOUNT p0 p1 p2", "merge": "DEL out; PFMERGE out pbase p{turn}",
    }, {}),
    "hash": (hashes, {
        "get": "HGET h m{at}", "mget": "HMGET h {ats:m}", "set": "HSET h m{at} {new}",
        "incrby": "HINCRBY h m{at} 1", "del": "HSET h x{at} 1; HDEL h x{at}",
        "random": "HRANDFIELD h 10", "scan": "HSCAN h {at} COUNT 20",
    }, {"getall": "HGETALL h"}),
    "set": (sets, {
        "add": "SADD s0 x{at}; SREM s0 x{at}", "add-many": "SADD s0 {ats:x}; SREM s0 {ats:x}",
        "ismember": "SISMEMBER s0 m{at}", "mismember": "SMISMEMBER s0 {ats:m}",
        "mismember-integers": "SMISMEMBER i0 {ats:}", "random": "SRANDMEMBER s0 10",
        "move": "SMOVE s0 other m{at}; SMOVE other s0 m{at}", "scan": "SSCAN s0 {at} COUNT 20",
    }, {
        "members": "SMEMBERS s0", "intercard": "SINTERCARD 2 sbase s{turn}",
        **{name: f"S{name} sbase s{{turn}}" for name in ("inter", "union", "diff")},
        **{f"{name}store{suffix}": f"S{name}STORE out {key}base {key}{{turn}}"
           for name in ("inter", "union", "diff")
           for key, suffix in (("s", ""), ("i", "-integers"))},
    }),
    "zset": (sorted_sets, {
        "add": "ZADD z0 {at} x{at}; ZREM z0 x{at}", "incrby": "ZINCRBY z0 3 m{at}",
        "score": "ZSCORE z0 m{at}", "mscore": "ZMSCORE z0 {ats:m}", "rank": "ZRANK z0 m{at}",
        "count": "ZCOUNT z0 {at} {n}", "by-score": "ZRANGE z0 {at} {n} BYSCORE LIMIT 0 10",
        "by-lex": "ZRANGE lex [m{at} + BYLEX LIMIT 0 10", "pop": "ZADD z0 -1 x{at}; ZPOPMIN z0",
        "random": "ZRANDMEMBER z0 10", "scan": "ZSCAN z0 {at} COUNT 20",
    }, {
        "range": "ZRANGE z0 0 -1 WITHSCORES", "rangestore": "ZRANGESTORE out z{turn} 0 -1",
        "union": "ZUNION 2 zbase z{turn}",
        **{f"{name}store": f"Z{name}STORE out 2 zbase z{{turn}}"
           for name in ("inter", "union", "diff")},
    }),
    "list": (lists, {
        "push": "LPUSH l0 {at}; RPOP l0", "move": "LMOVE l0 l0 LEFT RIGHT",
        "index": "LINDEX l0 {at}", "set": "LSET l0 {at} {at}",
        "trim": "LPUSH capped {at}; LTRIM capped 0 {n}",
    }, {
        "range": "LRANGE l1 0 -1", "pos": "LPOS l1 absent",
        "insert": "LINSERT l1 BEFORE {n} x; LREM l1 1 x",
    }),
    "sort": (lists, {}, {
        "numbers": "SORT l0", "alpha": "SORT l0 ALPHA", "limit": "SORT l0 LIMIT 0 10",
        "by": "SORT l0 BY w* GET w*", "store": "SORT l{turn} STORE out",
    }),
    # {dump:key} is what DUMP gives for that key, on the server that is measured.
    "dump": (one_of_each, {}, {
        f"{action}-{kind}": command.replace("KEY", key)
        for kind, key in dict(hash="h", set="s0", integers="i0", zset="z0", list="l0").items()
        for action, command in dict(dump="DUMP KEY", restore="RESTORE out 0 {dump:KEY} REPLACE",
                                    copy="COPY KEY out REPLACE").items()
    }),
}
