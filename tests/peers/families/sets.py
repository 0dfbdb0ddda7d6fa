"""Sets."""
from peers.unordered import in_order, scan_words, scanned, shape

KEYS = ["set:a", "set:b", "set:c", "set:d", "set:e"]
DUMPS = {"set": lambda key: ["SMEMBERS", key]}
SMALL = b"set:small"  # stays packed in Redis, so its order counts
INTEGERS = [0, 1, 2, 9, 10, 100, -1, -9, -10, 2**63 - 1, -2**63]
OPERATIONS = ["SINTER", "SUNION", "SDIFF"]


def key(session):
    return session.key(KEYS)


def keys(session):
    return session.some(lambda: key(session), session.pick(2, 6))


def member(session):
    return session.pick(session.value(), session.pick(*INTEGERS), session.rng.randrange(900))


def members(session):
    return session.some(lambda: member(session), session.pick(*[2] * 12, 30, 30, 4000))


def change(session):
    session.run(session.pick("SADD", "SADD", "SREM"), key(session), *members(session))


def move(session):
    session.run("SMOVE", key(session), key(session), member(session))


def pop(session):
    """The sides pop different members, so afterwards all are put back."""
    name = key(session)
    before = session.ask("SMEMBERS", name)
    count = session.pick([], [], [0], [1], [3], [100], [5000], [-1], ["junk"], [1, 1])
    session.run("SPOP", name, *count, garble=False)
    if before and isinstance(before, list):
        session.run("SADD", name, *sorted(before), garble=False)


def read(session):
    command, *rest = session.pick(
        ["SISMEMBER", member(session)], ["SMISMEMBER", *members(session)],
        [session.pick("SCARD", "SMEMBERS")],
        ["SSCAN", *scan_words(session, session.maybe("NOVALUES", probability=0.05))],
        ["SRANDMEMBER", *session.maybe(session.pick(0, 1, 3, 100, 5000, -1, -40))])
    session.run(command, key(session), *rest)


def combine(session):
    names = keys(session)
    limit = session.maybe("LIMIT", session.pick(0, 1, 2, 50))
    session.run(*session.pick([session.pick(*OPERATIONS), *names],
                              ["SINTERCARD", len(names), *names, *limit]))


def store(session):
    session.run(session.pick(*OPERATIONS) + "STORE", key(session), *keys(session))


def keep_order(session):
    session.run("DEL", SMALL, garble=False)
    choices = INTEGERS + session.maybe("a", "", "01", "-0", 2**63)
    for command in ("SADD", "SREM", "SADD"):
        session.run(command, SMALL, *session.some(lambda: session.pick(*choices), 8), garble=False)
    command, *rest = session.pick(["SMEMBERS"], ["SSCAN", 7, "COUNT", 1], ["SRANDMEMBER", 20])
    session.run(command, SMALL, *rest, garble=False)


def normalise(words, frames):
    if words[1:2] == [SMALL]:
        return frames
    match words[0]:
        case b"SMEMBERS" | b"SINTER" | b"SUNION" | b"SDIFF":
            return [in_order(frame) for frame in frames]
        case b"SSCAN":
            return [scanned(words, frame, 1) for frame in frames]
        case b"SRANDMEMBER" | b"SPOP":
            return shape(frames)
    return frames


STEPS = {change: 12, move: 3, pop: 3, read: 8, combine: 7, store: 3, keep_order: 1}
