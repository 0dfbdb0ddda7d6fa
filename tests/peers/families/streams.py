"""Streams and consumer groups."""
import time

from support.resp import Error, Map, fields

KEYS = ["stream:a", "stream:b", "stream:c"]
DUMPS = {"stream": lambda key: ["XINFO", "STREAM", key, "FULL", "COUNT", 0]}
SETTINGS = {"stream-node-max-entries": 5}

# Idle times are set in whole hours and tested against half ones, so a slow run cannot matter.
HOUR_MS = 3_600_000
LARGEST = 2**64 - 1
MOST_DELIVERIES = 2**32 - 1
# Past this id both servers choose the same next one, and no idempotent id expires.
FUTURE_MS = 4_000_000_000_000
REFERENCES = ["KEEPREF", "DELREF", "ACKED"]
ODD_IDS = ["0", "0-0", "0-1", "-", "+", "$", ">", "1-", "-1-1", "1-1-1", "1-*", "(", "(-", "(+",
           f"1-{LARGEST}", f"{LARGEST}", f"{LARGEST}-{LARGEST}", f"{LARGEST + 1}-0"]


def now_ms():
    return int(time.time() * 1000)


class Target:
    """A key, with arguments that mostly refer to what it really holds."""

    def __init__(self, session):
        self.session = session
        self.key = session.key(KEYS)
        self.group = session.pick("g", "g", "g", "h", "")
        info = session.ask("XINFO", "STREAM", self.key, "FULL", "COUNT", 40)
        self.ids, self.pending, self.last, self.added, self.nodes = [], [], [0, 0], 0, 0
        if not isinstance(info, Error):
            info = fields(info)
            self.ids = [entry[0].decode() for entry in info["entries"]]
            self.pending = [row[0].decode() for group in info["groups"]
                            for row in fields(group)["pending"]]
            self.last = [int(part) for part in info["last-generated-id"].split(b"-")]
            self.added, self.nodes = info["entries-added"], info["radix-tree-keys"]

    def id(self, among=None):
        known = among or self.ids
        if self.session.chance(0.04):
            return self.session.pick(*ODD_IDS)
        if known and self.session.chance(0.8):
            return self.session.pick(*known)
        milliseconds = max(0, self.last[0] + self.session.rng.randint(-6, 1))
        return self.session.pick(f"{milliseconds}", f"{milliseconds}-1")

    def pending_ids(self):
        return self.session.some(lambda: self.id(self.pending), 4)

    def next_id(self):
        milliseconds, sequence = self.last
        return self.session.pick(f"{milliseconds + 1}", f"{milliseconds}-{sequence + 1}",
                                 f"{milliseconds + 2}-5", f"{milliseconds}-*",
                                 f"{milliseconds + 1}-*")

    def bound(self, widest):
        return self.session.pick(widest, widest, self.id(), "(" + self.id())

    def threshold(self):
        return self.session.pick(["MAXLEN", self.session.pick(0, 1, 3, 8, 20, 50)],
                                 ["MINID", self.id()])

    def exact_trim(self):
        strategy, threshold = self.threshold()
        mode = references(self.session)
        if "ACKED" in mode and self.nodes > 1:  # Redis may give up on MAXLEN at the end of a node
            strategy, threshold = "MINID", self.id()
        return self.session.options([strategy, *self.session.maybe("="), threshold], mode,
                                    self.session.maybe("LIMIT", 5, probability=0.03))


def references(session):
    return [session.pick(*REFERENCES) for _ in range(session.pick(*[0] * 10, *[1] * 20, 2))]


def consumer(session):
    return session.pick("ann", "bob", "ann", "bob", "cy", "")


def count(session):
    return session.maybe("COUNT", session.pick(0, 1, 1, 2, 3, 10))


def idle_threshold(session):
    return session.pick(0, 0, HOUR_MS // 2, 3 * HOUR_MS // 2)


def field_words(session):
    return sum(session.some(lambda: [session.pick("f", "g", "f", ""), session.value()]), [])


def add(session):
    target = Target(session)
    options = session.options(session.maybe("NOMKSTREAM", probability=0.1),
                              session.maybe(*target.exact_trim(), probability=0.1))
    entry_id = target.next_id() if session.chance(0.9) else target.id()
    session.run("XADD", target.key, *options, entry_id, *field_words(session))


def add_with_automatic_id(session):
    def with_weirs_id(words, frames):
        chosen = [frame for frame in frames if isinstance(frame, bytes)]
        return [*words[:2], chosen[0], *words[3:]] if chosen else words

    session.run("XADD", session.key(KEYS), "*", *field_words(session), garble=False,
                for_redis=with_weirs_id)


def producer(session):
    return "" if session.chance(0.03) else session.pick("p", "p", "q", b"\0\xff")


def idempotent_id(session):
    return "" if session.chance(0.03) else session.pick(1, 2, 3, "a", "A", "x" * 200)


def message_name(session):
    return session.pick(["IDMP", producer(session), idempotent_id(session)],
                        ["IDMPAUTO", producer(session)])


def add_idempotently(session):
    session.run_alone()
    target = Target(session)
    if target.last[0] < FUTURE_MS:
        session.run("XADD", target.key, FUTURE_MS, "f", "v", garble=False)
        return
    if target.last == [LARGEST, LARGEST]:  # Redis counts the producer even as it refuses the entry
        return
    options = session.options(message_name(session), session.maybe("NOMKSTREAM", probability=0.1),
                              session.maybe(*message_name(session), probability=0.03),
                              session.maybe(*target.exact_trim(), probability=0.1))
    entry_id = "*" if session.chance(0.95) else target.id()
    pairs = session.some(lambda: [session.pick("f", "fg"), session.pick("", "g")], 2)
    session.run("XADD", target.key, *options, entry_id, *sum(pairs, []), garble=False)


def configure_producers(session):
    session.run("XCFGSET", session.key(KEYS), *session.options(
        session.maybe("IDMP-DURATION", session.pick(0, 1, 100, 100, 86400, 86401)),
        session.maybe("IDMP-MAXSIZE", session.pick(0, 1, 2, 2, 3, 10000, 10001), probability=0.7),
        session.maybe(session.pick("IDMP-DURATION", "IDMP-MAXSIZE"), 3, probability=0.1)))


def record_message(session):
    target = Target(session)
    lasting = [each for each in target.ids if int(each.split("-")[0]) >= FUTURE_MS]
    session.run("XIDMPRECORD", target.key, producer(session), idempotent_id(session),
                session.pick(*lasting, f"{FUTURE_MS + 1}-7", "0", "+"))


def delete_minding_groups(session):
    target = Target(session)
    ids = session.some(lambda: target.id(session.pick(target.ids, target.pending)), 4)
    session.run(*session.pick(["XDELEX", target.key], ["XACKDEL", target.key, target.group]),
                *session.options(references(session), ["IDS", len(ids), *ids]))


def delete(session):
    target = Target(session)
    session.run("XDEL", target.key, *session.some(target.id))


def trim(session):
    target = Target(session)
    session.run("XTRIM", target.key, *target.exact_trim())


def trim_fresh_stream_approximately(session):
    """With small entries and none deleted, `~` must keep just what Redis keeps."""
    if session.connection in session.listeners:
        return
    session.run("DEL", "fresh", garble=False)
    for number in range(1, session.rng.randint(2, 25)):
        session.run("XADD", "fresh", number, "f", "v", garble=False)
    trim_words = [session.pick("MAXLEN", "MINID"), "~", session.rng.randint(0, 25),
                  *session.maybe("LIMIT", session.pick(0, 1, 5, 7, 10)), *references(session)]
    session.run(*session.pick(["XTRIM", "fresh", *trim_words],
                              ["XADD", "fresh", *trim_words, 30, "f", "v"]))
    session.run("XRANGE", "fresh", "-", "+", garble=False)


def trim_used_stream_approximately(session):
    """Here the two may keep different amounts, but never less than was asked for."""
    key, wanted = session.key(KEYS), session.pick(1, 3, 8, 20)
    before = session.ask("XLEN", key)
    if isinstance(before, Error) or session.connection in session.listeners:
        return
    [removed] = session.run("XTRIM", key, "MAXLEN", "~", wanted, garble=False, compare=False)
    kept = session.weir.ask(session.connection, "XLEN", key)
    assert kept == before - removed and min(wanted, before) <= kept
    assert kept < wanted + SETTINGS["stream-node-max-entries"]
    session.run("XTRIM", key, "MAXLEN", wanted, garble=False, compare=False)


def set_id(session):
    target = Target(session)
    session.run("XSETID", target.key, session.pick(target.id(), target.next_id()), *session.options(
        session.maybe("ENTRIESADDED", target.added + session.pick(-5, 0, 3), probability=0.3),
        session.maybe("MAXDELETEDID", target.id(), probability=0.3)))


def read_range(session):
    target = Target(session)
    start, end = target.bound("-"), target.bound("+")
    session.run(*session.pick(["XRANGE", target.key, start, end, *count(session)],
                              ["XREVRANGE", target.key, end, start, *count(session)],
                              ["XLEN", target.key]))


def run_read(session, command, group_words, newest, extra_words):
    targets = session.some(lambda: Target(session), session.pick(1, 1, 3))
    ids = [newest if session.chance(0.7) else session.pick("0", each.id()) for each in targets]
    timeout = session.pick(None, None, 0, 9_000_000) if session.chance(0.97) else 2
    options = session.options(group_words, count(session), extra_words,
                              [] if timeout is None else ["BLOCK", timeout])
    session.run(command, *options, "STREAMS", *(each.key for each in targets), *ids,
                may_wait=timeout != 2, garble=timeout != 2)


def read(session):
    run_read(session, "XREAD", [], "$", [])


def read_group(session):
    run_read(session, "XREADGROUP", ["GROUP", session.pick("g", "g", "h"), consumer(session)], ">",
             session.options(session.maybe("NOACK", probability=0.15),
                             session.maybe("CLAIM", idle_threshold(session), probability=0.25)))


def manage_group(session):
    def wake_redis_readers(words):
        """weir serves a rewound group's waiters at once; Redis, when the key next wakes them."""
        if words[3:] and words[1].upper() == b"SETID":
            session.ask("XGROUP", "CREATE", words[2], "passing", 0)
            session.ask("XGROUP", "DESTROY", words[2], "passing")

    target = Target(session)
    position = [session.pick("$", "0", target.id())]
    entries_read = session.maybe("ENTRIESREAD", session.pick(-2, -1, 0, 2, target.added, 500),
                                 probability=0.25)
    create = ["CREATE", *position, *session.options(session.maybe("MKSTREAM"), entries_read)]
    action, *rest = session.pick(
        create, create, create, create, ["SETID", *position, *entries_read], ["DESTROY"],
        ["CREATECONSUMER", consumer(session)], ["DELCONSUMER", consumer(session)])
    session.run("XGROUP", action, target.key, target.group, *rest, after=wake_redis_readers)


def acknowledge(session):
    target = Target(session)
    session.run("XACK", target.key, target.group, *target.pending_ids())


def release(session):
    target = Target(session)
    ids = target.pending_ids()
    session.run("XNACK", target.key, target.group, session.pick("SILENT", "FAIL", "FATAL"),
                *session.options(["IDS", len(ids), *ids], session.maybe("FORCE", probability=0.3),
                                 session.maybe("RETRYCOUNT", session.pick(0, 7), probability=0.2)))


def list_pending(session):
    target = Target(session)
    session.run("XPENDING", target.key, target.group, *session.maybe(
        *session.maybe("IDLE", idle_threshold(session), probability=0.3), target.bound("-"),
        target.bound("+"), session.pick(0, 1, 3, 100), *session.maybe(consumer(session)),
        probability=0.7))


def claim(session):
    target = Target(session)
    idle_ms = session.pick(-1, 0, 1, 2) * HOUR_MS
    options = [session.pick(["IDLE", idle_ms], ["TIME", now_ms() - idle_ms]), ["FORCE"],
               ["RETRYCOUNT", session.pick(0, 1, 7)], ["JUSTID"], ["LASTID", target.id()]]
    session.run("XCLAIM", target.key, target.group, consumer(session), idle_threshold(session),
                *target.pending_ids(),
                *session.options(*(session.maybe(*words, probability=0.3) for words in options)))


def claim_automatically(session):
    target = Target(session)
    session.run("XAUTOCLAIM", target.key, target.group, consumer(session), idle_threshold(session),
                target.bound("-"), *session.options(count(session), session.maybe("JUSTID")))


def describe(session):
    key = session.key(KEYS)
    session.run("XINFO", *session.pick(
        ["STREAM", key], ["STREAM", key, "FULL", *count(session)], ["GROUPS", key],
        ["CONSUMERS", key, session.pick("g", "h")]))


STEPS = {
    add: 20, add_with_automatic_id: 0.5, delete: 3, trim: 2.5, trim_fresh_stream_approximately: 0.7,
    trim_used_stream_approximately: 0.5, set_id: 1.5, read_range: 5, read: 4, read_group: 12,
    manage_group: 8, acknowledge: 3, list_pending: 4, claim: 5, claim_automatically: 3, describe: 8,
    release: 5, delete_minding_groups: 6, add_idempotently: 6, configure_producers: 1,
    record_message: 1.5,
}


def rewrite_fields(value, change):
    """Calls change(fields) on each map in a reply, or flat array that stands for one."""
    if not isinstance(value, (list, Map)):
        return value
    items = [rewrite_fields(item, change) for item in getattr(value, "items", value)]
    if items[:1] in ([b"length"], [b"name"]):
        items = [part for name, item in change(fields(items)).items()
                 for part in (name.encode(), item)]
    return type(value)(items)


def hours(milliseconds):
    return milliseconds if milliseconds == -1 else round(milliseconds / HOUR_MS)


def hours_ago(time_ms):
    return time_ms if time_ms in (-1, 0) else hours(max(0, now_ms() - time_ms))


def saturated(deliveries):
    """Redis's own count goes on to 64 bits, and reads as negative in the upper half."""
    return min(deliveries % 2**64, MOST_DELIVERIES)


def hide_times_and_layout(info):
    for name, convert in [("idle", hours), ("inactive", hours), ("seen-time", hours_ago),
                          ("active-time", hours_ago), ("radix-tree-keys", type),
                          ("radix-tree-nodes", type)]:
        if name in info:
            info[name] = convert(info[name])
    if isinstance(info.get("pending"), list):
        info["pending"] = [[*start, hours_ago(time_ms), saturated(deliveries)]
                           for *start, time_ms, deliveries in info["pending"]]
    return info


def hide_idle_times(value):
    """With CLAIM, an entry also has its idle time and its number of deliveries."""
    if not isinstance(value, (list, Map)):
        return value
    match getattr(value, "items", value):
        case [bytes() as entry_id, list() as strings, int() as idle_ms, int() as deliveries]:
            return [entry_id, strings, hours(idle_ms), saturated(deliveries)]
        case items:
            return type(value)([hide_idle_times(item) for item in items])


def normalise(words, frames):
    if words[0] == b"XINFO":
        return rewrite_fields(frames, hide_times_and_layout)
    if words[0] == b"XREADGROUP":
        return hide_idle_times(frames)
    if words[0] == b"XPENDING" and len(words) > 3 and isinstance(frames[-1], list):
        return [*frames[:-1], [[*start, hours(idle_ms), saturated(deliveries)]
                               for *start, idle_ms, deliveries in frames[-1]]]
    return frames


def expect(words, frames, ask):
    """weir's lag is the number of entries after the last one delivered, where Redis estimates."""
    def count_lag(info):
        if "lag" in info:
            later = ask("XRANGE", words[2], b"(" + info["last-delivered-id"], "+")
            info["lag"] = 0 if isinstance(later, Error) else len(later)
        return info

    return rewrite_fields(frames, count_lag) if words[0] == b"XINFO" else frames
