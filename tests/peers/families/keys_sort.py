"""SORT, over collections whose elements name other keys."""
from support.resp import Error

NEEDS = ["lists", "strings", "hashes", "sets", "zsets"]
SETTINGS = {"locale-collate": "C"}
NUMBERS = ["1", "2", "3", "10", "-4", "2.5", "1e1", "+3", "inf", "0x10"]
WORDS = ["a", "B", "ab", "nan", "", " 1", "1 ", "1e999", b"\xff"]
SOURCES = {"sort:list": ["RPUSH"], "sort:set": ["SADD"], "sort:zset": ["ZADD"]}
PATTERNS = ["#", "nosort", "*", "weight:*", "weight:*", "row:*->size", "row:*->none", "row:*->",
            "row:*", "weight:*->size", "*:*"]
KEYS = [*SOURCES, "sort:result", "weight:1", "weight:2", "row:1", "row:2"]


def element(session):
    return session.pick(*(NUMBERS if session.chance(0.97) else WORDS))


def fill(session):
    key = session.pick(*SOURCES)
    if session.chance(0.1):
        session.run("DEL", key)
    score = [session.pick(1, 2, 3)] if key == "sort:zset" else []
    session.run(*SOURCES[key], key, *score, element(session), garble=False)


def weigh(session):
    name, weight = session.pick(*NUMBERS), element(session)
    session.run(*session.pick(["SET", f"weight:{name}", weight],
                              ["HSET", f"row:{name}", "size", weight]), garble=False)


def sort(session):
    key = session.key(list(SOURCES))
    by = session.maybe("BY", session.pick(*PATTERNS))
    alpha = session.maybe("ALPHA", probability=0.3)
    limit = session.maybe("LIMIT", session.pick(-1, 0, 1, 3, 2**63 - 1),
                          session.pick(-1, 0, 1, 4, 2**63 - 1))
    store = session.maybe("STORE", session.pick("sort:result", "weight:1", key), probability=0.2)
    gets = [["GET", session.pick(*PATTERNS)] for _ in range(session.pick(0, 0, 1, 3))]
    if is_left_to_chance(session, key, by, alpha, limit, store):
        return
    session.run(session.pick("SORT", "SORT", "SORT_RO"), key, *session.options(
        by, alpha, limit, store, *gets, session.maybe(session.pick("ASC", "DESC"))), garble=False)


def is_left_to_chance(session, key, by, alpha, limit, store):
    """Redis has no fixed order for an unsorted set or for equal ALPHA weights, and it collates
    only up to a NUL."""
    kind = session.ask("TYPE", key)
    if by and "*" not in by[1]:
        return kind == "set" and not store
    if by and alpha and (limit or kind != "list"):
        return True
    elements = session.ask("SORT_RO", key, "BY", "nosort", "GET", "#", "GET", by[1] if by else "#")
    return not isinstance(elements, Error) and any(b"\0" in (each or b"") for each in elements)


def misspell(session):
    session.run("SORT", "sort:none", "LIMIT", 0, 1, "BY", "*", "GET", "#", "STORE", "sort:result")


STEPS = {fill: 12, weigh: 4, sort: 20, misspell: 2}
