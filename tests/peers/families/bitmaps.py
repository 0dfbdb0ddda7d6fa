"""Bitmaps and bit fields."""
import re

KEYS = ["bits:a", "bits:b", "bits:c", "bits:d"]
DUMPS = {"string": lambda key: ["GET", key]}


def key(session):
    return session.key(KEYS)


def offset(session):
    return session.rng.randrange(session.pick(8, 40, 200, 3000))


def index(session):
    reach = session.pick(2, 10, 100, 2000)
    return session.rng.randint(-reach, reach)


def bounds(session):
    return [index(session), index(session), session.pick("BYTE", "BIT")][:session.rng.randint(0, 3)]


def fill(session):
    """Long runs of one bit, which a search has to cross."""
    filler = session.pick(b"\0", b"\xff")
    parts = session.some(lambda: session.pick(filler * session.rng.randrange(200),
                                              session.rng.randbytes(session.pick(1, 2, 90))))
    session.run("SET", key(session), b"".join(parts))


def one_bit(session):
    at = session.pick(offset(session), offset(session), offset(session), 2**32)
    command, *rest = session.pick(["GETBIT"], ["SETBIT", session.pick(0, 1, 1, 2)])
    session.run(command, key(session), at, *rest)


def search(session):
    command, *rest = session.pick(["BITCOUNT"], ["BITPOS", 0], ["BITPOS", 1])
    session.run(command, key(session), *rest, *bounds(session))


def combine(session):
    session.run("BITOP", session.pick("AND", "OR", "XOR", "NOT"), key(session),
                *session.some(lambda: key(session), session.pick(1, 4)))


def field_step(session):
    width = session.pick(1, 2, 7, 8, 9, 32, 63, 64, session.rng.randint(0, 65))
    field = [session.pick("i", "u") + str(width),
             session.pick(offset(session), offset(session), f"#{session.rng.randrange(5)}")]
    edge = 2 ** session.pick(width, max(width - 1, 0), 3, 63)
    number = session.pick(edge, -edge) + session.pick(-1, 0, 1)
    return session.pick(["GET", *field], ["SET", *field, number], ["INCRBY", *field, number],
                        ["OVERFLOW", session.pick("WRAP", "SAT", "FAIL")])


def with_modest_values(words, _):
    """Redis saturates upwards when a signed SET is given a value near -2**63."""
    words, saturates = list(words), False
    for at, word in enumerate(words):
        if word.upper() in (b"WRAP", b"SAT", b"FAIL"):
            saturates = word.upper() == b"SAT"
        step = re.fullmatch(rb"(?i:set) i(\d\d?) \S+ (-[1-9]\d*)", b" ".join(words[at:at + 4]))
        if saturates and step and 0 < int(step[1]) < 64 and int(step[2]) >= -2**63:
            words[at + 3] = b"%d" % max(int(step[2]), -2 ** (int(step[1]) - 1))
    return words


def fields(session):
    steps = session.some(lambda: field_step(session), 5)
    session.run(session.pick("BITFIELD", "BITFIELD", "BITFIELD", "BITFIELD_RO"), key(session),
                *sum(steps, []), for_redis=with_modest_values)


STEPS = {fill: 3, one_bit: 6, search: 10, combine: 3, fields: 10}
