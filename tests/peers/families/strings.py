"""Strings and counters."""

KEYS = ["string:a", "string:b", "string:c", "string:d"]
DUMPS = {"string": lambda key: ["GET", key]}

INTEGERS = [0, 1, -1, 7, 100, -12345, 2**31, 2**63 - 1, 2**63 - 2, -2**63, -2**63 + 1]
FLOATS = ["0.1", "-0.1", "1.5", "-0.0", "1e17", "1e-18", "-1e-18", "5.0e3", "0x10", ".5", "3.",
          "1e4932", "1e5000", "1e-5000", "inf", "-inf", " 1", "1 ", "123456789.123456789"]
FAR_SECONDS = 4_000_000_000


def key(session):
    return session.key(KEYS)


def value(session):
    return session.pick(session.value(), session.value(), session.pick(*INTEGERS),
                        session.pick(*FLOATS), "".join(session.rng.choices("abc", k=70)))


def index(session):
    reach = session.pick(2, 5, 100)
    return session.rng.randint(-reach, reach)


def deadline(session):
    """Long past or far off, so that nothing expires while the test runs."""
    return session.pick(["EX", 9000], ["PX", 9_000_000], ["EXAT", FAR_SECONDS], ["EXAT", 1],
                        ["PXAT", FAR_SECONDS * 1000 + 1], ["PXAT", 1], ["EX", 0], ["PX", -5])


def run_with_deadline(session, command, name, *rest):
    session.run(command, name, *rest)
    when = session.ask("PEXPIRETIME", name)
    if when < 0 or FAR_SECONDS * 1000 <= when:
        session.run("PEXPIRETIME", name, garble=False)


def store(session):
    run_with_deadline(session, "SET", key(session), value(session), *session.options(
        *(session.maybe(*words, probability=0.2) for words in
          (["NX"], ["XX"], ["GET"], ["KEEPTTL"], deadline(session), deadline(session)))))


def store_simply(session):
    command, *rest = session.pick(["SETNX"], ["GETSET"], ["SETEX", session.pick(9000, 0, -1)],
                                  ["PSETEX", session.pick(9_000_000, 0)])
    session.run(command, key(session), *rest, value(session), garble=not rest)


def store_many(session):
    pairs = session.some(lambda: [key(session), value(session)])
    session.run(session.pick("MSET", "MSETNX"), *sum(pairs, []))


def read(session):
    command, *rest = session.pick(
        ["GET"], ["STRLEN"], ["GETDEL"], ["MGET", *session.some(lambda: key(session))],
        [session.pick("GETRANGE", "SUBSTR"), index(session), index(session)])
    session.run(command, key(session), *rest)


def read_and_renew(session):
    run_with_deadline(session, "GETEX", key(session), *session.options(
        session.maybe("PERSIST", probability=0.3), session.maybe(*deadline(session)),
        session.maybe(*deadline(session), probability=0.1)))


def edit(session):
    command, *rest = session.pick(["APPEND"], ["SETRANGE", index(session)], ["SETRANGE", 2**29])
    session.run(command, key(session), *rest, value(session), garble=not rest or rest[0] < 0)


def count(session):
    command, *rest = session.pick(["INCR"], ["DECR"], ["INCRBY", session.pick(*INTEGERS)],
                                  ["DECRBY", session.pick(*INTEGERS)],
                                  ["INCRBYFLOAT", session.pick(*FLOATS, *INTEGERS)])
    session.run(command, key(session), *rest)


def compare(session):
    names = [key(session), key(session)]
    sizes = [session.ask("STRLEN", name) for name in names]
    if any(isinstance(size, int) and size > 3000 for size in sizes):
        return  # Redis is slow at these
    session.run("LCS", *names, *session.options(
        session.maybe("LEN", probability=0.2), session.maybe("IDX"), session.maybe("WITHMATCHLEN"),
        session.maybe("MINMATCHLEN", session.pick(-1, 0, 2, 4))))


STEPS = {
    store: 10, store_simply: 3, store_many: 2, read: 8, read_and_renew: 3, edit: 4, count: 8,
    compare: 4,
}
