"""Sorted sets, packed and large, with their blocking pops."""
from support.resp import Double, Error, Push

SCORED = ["zset:a", "zset:b", "zset:c", "zset:d"]
# Ranges of names are defined only where all scores are equal, so these keys are kept that way.
LEVEL = ["zset:level-a", "zset:level-b"]
KEYS = SCORED + LEVEL
DUMPS = {"zset": lambda key: ["ZRANGE", key, 0, -1, "WITHSCORES"]}


def key(session):
    return session.key(KEYS)


def keys(session):
    return session.some(lambda: key(session), 4)


def member(session):
    if session.chance(0.003):
        return "long" * session.pick(16, 17, 500)
    if session.chance(0.3):
        return session.pick("a", "b", "A", "", "0", "01", "-1", b"\0\xff\r\n")
    return f"m{session.rng.randrange(session.pick(5, 600))}"


def score(session):
    if session.chance(0.1):
        return session.pick("inf", "-inf", "+inf", "-0", "0.1", "1e-7", "1e21", "0x10", "1e999",
                            "8589934592000001", "1712345678.1234567")
    return session.pick(session.rng.randint(-3, 3), session.rng.randint(-200, 200) / 4)


def count(session):
    return session.pick(0, 1, 1, 2, 3, 10, 150)


def rank(session):
    reach = session.pick(2, 10, 400)
    return session.rng.randint(-reach, reach)


def ranks(session):
    return [rank(session), rank(session)]


def scores(session):
    return [session.pick("", "(") + str(session.pick(score(session), score(session), end))
            for end in session.rng.sample(["-inf", "+inf"], 2)]


def names(session):
    def bound():
        if session.chance(0.03):
            return session.pick("", "a", "+a", "--")
        name = member(session)
        name = name.encode() if isinstance(name, str) else name
        return session.pick("-", "+", b"[" + name, b"[" + name, b"(" + name, b"(" + name)

    return [bound(), bound()]


def level_key(session):
    """A key that is not a sorted set of mixed scores. Garbling might replace it with one."""
    session.run_alone()
    name = key(session) if session.chance(0.1) else session.pick(*LEVEL)
    entries = session.ask("ZRANGE", name, 0, -1, "WITHSCORES")
    if not isinstance(entries, Error) and len(set(entries[1::2])) > 1:
        session.run("ZUNIONSTORE", name, 1, name, "WEIGHTS", 0, garble=False)
    return name


def limit(session):
    return session.maybe("LIMIT", session.pick(0, 0, -1, count(session)),
                         session.pick(-1, -2, count(session), count(session)))


def add(session):
    name = key(session)
    flags = [flag for flag in ("NX", "XX", "GT", "LT", "CH", "INCR") if session.chance(0.12)]
    pairs = session.some(lambda: [0 if name in LEVEL else score(session), member(session)],
                         session.pick(1, 1, 4, 4, 40, 700))
    session.run("ZADD", name, *flags, *sum(pairs, []))


def edit(session):
    session.run(*session.pick(
        ["ZINCRBY", key(session), score(session), member(session)],
        ["ZREM", key(session), *session.some(lambda: member(session), session.pick(2, 60))]))


def look_up(session):
    command, *rest = session.pick(
        ["ZCARD"], ["ZSCORE", member(session)], ["ZMSCORE", *session.some(lambda: member(session))],
        [session.pick("ZRANK", "ZREVRANK"), member(session), *session.maybe("WITHSCORE")])
    session.run(command, key(session), *rest)


def query(session):
    kind, ends = session.pick(("", ranks), ("BYSCORE", scores), ("BYLEX", names))
    name = level_key(session) if kind == "BYLEX" else key(session)
    window = limit(session) if kind or session.chance(0.1) else []
    with_scores = session.maybe("WITHSCORES", probability=0.05 if kind == "BYLEX" else 0.5)
    modern = [[kind] if kind else [], session.maybe("REV"), window]
    session.run(*session.pick(
        ["ZRANGE", name, *ends(session), *session.options(*modern, with_scores)],
        ["ZRANGESTORE", key(session), name, *ends(session), *session.options(*modern)],
        [session.pick("ZRANGE", "ZREVRANGE") + kind, name, *ends(session),
         *session.options(window, with_scores)]), garble=kind != "BYLEX")


def count_range(session):
    if session.chance(0.5):
        session.run("ZCOUNT", key(session), *scores(session))
    else:
        session.run("ZLEXCOUNT", level_key(session), *names(session), garble=False)


def remove_range(session):
    kind, ends = session.pick(("RANK", ranks), ("SCORE", scores), ("LEX", names))
    name = level_key(session) if kind == "LEX" else key(session)
    session.run("ZREMRANGEBY" + kind, name, *ends(session), garble=kind != "LEX")


def multiple_pop_words(session):
    sources = keys(session)
    return [len(sources), *sources, session.pick("MIN", "MAX"),
            *session.maybe("COUNT", count(session))]


def pop(session):
    session.run(*session.pick(
        [session.pick("ZPOPMIN", "ZPOPMAX"), key(session), *session.maybe(count(session))],
        ["ZMPOP", *multiple_pop_words(session)]))


def wait(session):
    brief = session.chance(0.05)
    timeout = "0.002" if brief else session.pick(0, "9e3")
    if session.chance(0.2):
        session.run("DEL", key(session), garble=False)
    words = session.pick([session.pick("BZPOPMIN", "BZPOPMAX"), *keys(session), timeout],
                         ["BZMPOP", timeout, *multiple_pop_words(session)])
    session.run(*words, may_wait=not brief, garble=not brief)


def combine(session):
    sources = keys(session)
    if session.chance(0.3):
        sources[session.rng.randrange(len(sources))] = "zset:plain"
        session.run("SADD", "zset:plain",
                    *session.some(lambda: member(session), session.pick(3, 300)), garble=False)
    command = session.pick("ZUNION", "ZINTER", "ZDIFF")
    often = 0.03 if command == "ZDIFF" else 0.5
    weights = [session.pick(0, 1, 2, -1, 0.5, "inf") for _ in sources]
    scoring = [session.maybe("WEIGHTS", *weights, probability=often),
               session.maybe("AGGREGATE", session.pick("SUM", "MIN", "MAX"), probability=often)]
    inputs = [len(sources), *sources]
    session.run(*session.pick(
        [command, *inputs, *session.options(*scoring, session.maybe("WITHSCORES"))],
        [command + "STORE", key(session), *inputs, *session.options(*scoring)],
        ["ZINTERCARD", *inputs, *session.maybe("LIMIT", count(session))]))
    if session.chance(0.2):
        session.run("DEL", "zset:plain", garble=False)


def sample(session):
    how_many = session.pick(0, 1, 3, 50, 5000, -1, -7)
    session.run("ZRANDMEMBER", key(session),
                *session.maybe(how_many, *session.maybe("WITHSCORES"), probability=0.9),
                garble=False)


def scan(session):
    session.run("ZSCAN", key(session), 0, "COUNT", 100_000,
                *session.maybe("MATCH", session.pick("*", "m1*", "?")), garble=False)


def same_number(item):
    """Hides the sign of a zero, and the choice of digits in a long score."""
    if isinstance(item, Double):
        return Double(same_number(item.text.encode()).decode())
    if isinstance(item, list):
        return [same_number(part) for part in item]
    if isinstance(item, bytes) and (item == b"-0" or len(item) > 15 or b"e+" in item):
        try:
            return b"%.17g" % (float(item) + 0)
        except ValueError:
            pass
    return item


def without_chance(command, reply):
    if isinstance(reply, (Error, Push)):
        return reply
    if command == b"ZRANDMEMBER":
        return len(reply) if isinstance(reply, list) else type(reply)
    if command == b"ZSCAN" and isinstance(reply, list):
        cursor, found = reply
        return [cursor, sorted(zip(found[::2], map(float, found[1::2])))]
    return same_number(reply)


def normalise(words, frames):
    if words[0].startswith((b"Z", b"BZ")):
        return [without_chance(words[0], frame) for frame in frames]
    return frames


STEPS = {
    add: 14, edit: 5, look_up: 6, query: 14, count_range: 4, remove_range: 3, pop: 4, wait: 5,
    combine: 7, sample: 2, scan: 1,
}
