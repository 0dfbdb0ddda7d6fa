"""HyperLogLogs, down to their stored bytes."""
from support.resp import Error

KEYS = ["sketch:a", "sketch:b", "sketch:c", "sketch:d"]
DUMPS = {"string": lambda key: ["GET", key]}
SETTINGS = {"hll-sparse-max-bytes": 1500}


def key(session):
    return session.key(KEYS)


def element(session):
    return session.pick(session.value(), session.rng.randbytes(session.rng.randrange(20)))


def add(session):
    def all_or_nothing(words, frames):
        """Redis keeps what it added before it met the damage, so it is only asked to look."""
        is_corrupt = frames == [Error("INVALIDOBJ Corrupted HLL object detected")]
        return [b"PFCOUNT", words[1], words[1]] if is_corrupt else words

    count = session.pick(0, 1, 1, 1, 3, 3, 20, 400)
    session.run("PFADD", key(session), *(element(session) for _ in range(count)),
                for_redis=all_or_nothing)


def count(session):
    def without_caching(words, _):
        """Given one key, Redis would write the count into the value."""
        return words + words[1:] if len(words) == 2 and session.ask("EXISTS", words[1]) else words

    session.run("PFCOUNT", *session.some(lambda: key(session), session.pick(1, 3)),
                for_redis=without_caching)


def merge(session):
    session.run("PFMERGE", *session.some(lambda: key(session)))


def inspect(session):
    session.run(session.pick("GET", "GET", "DEL"), key(session))


def spoil(session):
    command, *rest = session.pick(["APPEND", session.pick("x", b"\x80", b"\0")],
                                  ["SETRANGE", session.pick(0, 4, 6), session.pick(b"\0", b"\2")])
    session.run(command, key(session), *rest, garble=False)


STEPS = {add: 10, count: 6, merge: 1, inspect: 4, spoil: 0.2}
