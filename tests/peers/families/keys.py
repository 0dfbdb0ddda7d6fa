"""Commands that work on a key of any type. Part of every mix."""

KEYS = ["shared", b"\0\r\n\xff", ""]


def delete(session):
    session.run("DEL", *session.some(session.key, 2))


def inspect(session):
    session.run(*session.pick(["TYPE", session.key()], ["EXISTS", *session.some(session.key)]))


def flush(session):
    mode = session.maybe(session.pick("SYNC", "ASYNC"))
    session.run(session.pick("FLUSHDB", "FLUSHALL"), *mode)


STEPS = {delete: 1, inspect: 1, flush: 0.05}
