"""Hashes."""
from peers.unordered import in_order, scan_words, scanned, shape

KEYS = ["hash:a", "hash:b", "hash:c"]
DUMPS = {"hash": lambda key: ["HGETALL", key]}
SMALL = b"hash:small"  # stays packed in Redis, so its order counts
NUMBERS = [0, 1, -1, 7, 2**63 - 1, -2**63, 2**62]
FRACTIONS = ["0.1", "-1.5", "1e3", "1e4932", "-1e4932", "inf", "0x10", ".5", "5.", "1e-20", "1 "]


def key(session):
    return session.key(KEYS)


def field(session):
    return session.value() if session.chance(0.8) else f"f{session.rng.randrange(900)}"


def value(session):
    return session.pick(session.value(), session.pick(*NUMBERS), session.pick(*FRACTIONS))


def put(session):
    if session.chance(0.03):
        pairs = session.some(lambda: [f"f{session.rng.randrange(900)}", value(session)], 1500)
    else:
        pairs = session.some(lambda: [field(session), value(session)])
    session.run(session.pick("HSET", "HMSET"), key(session), *sum(pairs, []))


def edit(session):
    command, argument = session.pick(["HSETNX", value(session)],
                                     ["HINCRBY", session.pick(*NUMBERS)],
                                     ["HINCRBYFLOAT", session.pick(*NUMBERS, *FRACTIONS)])
    session.run(command, key(session), field(session), argument)


def remove(session):
    session.run("HDEL", key(session), *session.some(lambda: field(session), session.pick(2, 30)))


def read(session):
    command, *rest = session.pick(
        [session.pick("HGET", "HSTRLEN", "HEXISTS"), field(session)],
        ["HMGET", *session.some(lambda: field(session))],
        [session.pick("HLEN", "HKEYS", "HVALS", "HGETALL")],
        ["HSCAN", *scan_words(session, session.maybe("NOVALUES"))],
        ["HRANDFIELD", *session.maybe(session.pick(0, 1, 3, 100, 5000, -1, -40),
                                      *session.maybe("WITHVALUES"), probability=0.8)])
    session.run(command, key(session), *rest)


def keep_order(session):
    name = session.pick(*"abcdef321", "")
    command, *rest = session.pick(["HSET", name, "v" * session.pick(0, 1, 64)], ["HDEL", name])
    session.run(command, SMALL, *rest, garble=False)
    command, *rest = session.pick(["HGETALL"], ["HKEYS"], ["HVALS"], ["HSCAN", 7, "COUNT", 1],
                                  ["HRANDFIELD", 20, "WITHVALUES"])
    session.run(command, SMALL, *rest, garble=False)


def normalise(words, frames):
    if words[1:2] == [SMALL]:
        return frames
    match words[0]:
        case b"HKEYS" | b"HVALS":
            return [in_order(frame) for frame in frames]
        case b"HGETALL":
            return [in_order(frame, 2) for frame in frames]
        case b"HSCAN":
            width = 1 if b"NOVALUES" in map(bytes.upper, words[3:]) else 2
            return [scanned(words, frame, width) for frame in frames]
        case b"HRANDFIELD":
            return shape(frames)
    return frames


STEPS = {put: 8, edit: 8, remove: 7, read: 12, keep_order: 2}
