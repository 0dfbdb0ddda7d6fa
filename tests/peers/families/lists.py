"""Lists, with their blocking pops."""

KEYS = ["list:a", "list:b", "list:c", "list:d"]
DUMPS = {"list": lambda key: ["LRANGE", key, 0, -1]}


def key(session):
    return session.key(KEYS)


def keys(session):
    return session.some(lambda: key(session))


def end(session):
    return session.pick("LEFT", "RIGHT")


def index(session):
    reach = session.pick(2, 2, 10, 700)
    return session.rng.randint(-reach, reach)


def count(session):
    return session.pick(0, 1, 2, 3, 10, 300, 5000)


def push(session):
    command = session.pick("LPUSH", "RPUSH", "LPUSH", "RPUSH", "LPUSHX", "RPUSHX")
    session.run(command, key(session), *session.some(session.value, session.pick(1, 1, 4, 4, 900)))


def pop(session):
    session.run(session.pick("LPOP", "RPOP"), key(session), *session.maybe(count(session)))


def read(session):
    command, *rest = session.pick(["LLEN"], ["LINDEX", index(session)],
                                  ["LRANGE", index(session), index(session)])
    session.run(command, key(session), *rest)


def find(session):
    session.run("LPOS", key(session), session.value(), *session.options(
        session.maybe("RANK", index(session)), session.maybe("COUNT", count(session)),
        session.maybe("MAXLEN", count(session))))


def overwrite(session):
    def with_modest_index(words, _):
        """Redis takes an LSET index past 32 bits for one in range; weir refuses it."""
        if len(words) == 4 and words[2] in (b"%d" % (2**63 - 1), b"%d" % -2**63):
            return [*words[:2], 10**9, words[3]]
        return words

    session.run("LSET", key(session), index(session), session.value(), for_redis=with_modest_index)


def edit(session):
    command, *rest = session.pick(
        ["LINSERT", session.pick("BEFORE", "AFTER"), session.value(), session.value()],
        ["LREM", index(session), session.value()],
        ["LTRIM", index(session), index(session)])
    session.run(command, key(session), *rest)


def move_words(session):
    return session.pick(["LMOVE", key(session), key(session), end(session), end(session)],
                        ["RPOPLPUSH", key(session), key(session)])


def multiple_pop_words(session):
    names = keys(session)
    return [len(names), *names, end(session), *session.maybe("COUNT", count(session))]


def move(session):
    session.run(*move_words(session))


def multiple_pop(session):
    session.run("LMPOP", *multiple_pop_words(session))


def wait(session):
    brief = session.chance(0.05)
    timeout = session.pick("0.002", "1e-3", ".0001") if brief else session.pick(0, "0.0", "9e3")
    move_command, *move_rest = move_words(session)
    words = session.pick([session.pick("BLPOP", "BRPOP"), *keys(session), timeout],
                         ["B" + move_command, *move_rest, timeout],
                         ["BLMPOP", timeout, *multiple_pop_words(session)])
    session.run(*words, may_wait=not brief, garble=not brief)


STEPS = {
    push: 12, pop: 8, read: 6, find: 4, overwrite: 3, edit: 7, move: 4, multiple_pop: 3, wait: 10,
}
