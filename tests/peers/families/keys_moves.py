"""Renaming, copying, moving and finding keys of every type."""
from support.resp import NULL

NEEDS = ["lists", "streams", "strings", "hashes", "sets", "zsets"]
PATTERNS = ["*", "**", "", "list:*", "*:[ab]", "s*", "?", "[^ls]*", "shared", "*\r\n*"]
TYPES = ["list", "STRING", "stream", "hash", "set", "zset", "none", "junk"]


def database(session):
    return session.pick(0, 0, 0, 1, 1, 1, 16, -1, 2**31)


def rename(session):
    session.run(session.pick("RENAME", "RENAMENX"), session.key(), session.key())


def copy(session):
    session.run("COPY", session.key(), session.key(), *session.options(
        session.maybe("REPLACE"), session.maybe("DB", database(session))))


def move(session):
    session.run("MOVE", session.key(), database(session))


def swap(session):
    session.run("SWAPDB", database(session), database(session))


def count(session):
    session.run(*session.pick(
        ["DBSIZE"], [session.pick("TOUCH", "TOUCH", "UNLINK"), *session.some(session.key)],
        ["OBJECT", session.pick("FREQ", "REFCOUNT", "JUNK"), session.key()]))


def find(session):
    session.run("KEYS", session.pick(*PATTERNS))


def scan(session):
    """One call with this count covers everything, so the cursors agree."""
    session.run("SCAN", session.pick(0, 0, 0, "00", "x", 2**64), *session.options(
        ["COUNT", session.pick(10_000, 10_000, 10_000, 0, "x")],
        session.maybe("MATCH", session.pick(*PATTERNS)),
        session.maybe("TYPE", session.pick(*TYPES)),
        session.maybe("NOVALUES", probability=0.05)), garble=False)


def draw(session):
    [name] = session.run("RANDOMKEY", compare=False)
    if name in (None, NULL):
        assert session.ask("DBSIZE") == 0
    elif isinstance(name, bytes):  # a subscriber is refused
        assert session.ask("EXISTS", name) == 1


STEPS = {rename: 6, copy: 10, move: 4, swap: 1, count: 2, find: 2, scan: 2, draw: 1}


def normalise(words, frames):
    if words[0] == b"KEYS" and isinstance(frames[-1], list):
        return [*frames[:-1], sorted(frames[-1])]
    if words[0] == b"SCAN" and isinstance(frames[-1], list):
        cursor, names = frames[-1]
        return [*frames[:-1], [cursor, sorted(names)]]
    return frames
