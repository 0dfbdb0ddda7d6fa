"""Channels, patterns and shard channels."""
import itertools

from support.resp import Push

CHANNELS = ["news", "news.a", "news.b", "n", "", "a*b", "a-b", "[x]", "x", "\\", b"\0\xff\r\n"]
PATTERNS = ["*", "news*", "news.?", "n*s.[ab]", "*.a", "*ew*", "a\\*b", "a*b", "", "[^n]*", "news"]
PATTERN_PIECES = ["*", "*", "?", "[", "]", "^", "-", "\\", "a", "b", "n", "x", "ews", "."]
UNSUBSCRIBED = (b"unsubscribe", b"punsubscribe", b"sunsubscribe")
# In RESP2 a subscriber can do little else, so the other connections never become one.
SUBSCRIBERS = {0, 1, 6}


def channel(session):
    return session.pick(*CHANNELS)


def pattern(session):
    if session.chance(0.5):
        return session.pick(*PATTERNS)
    return "".join(session.some(lambda: session.pick(*PATTERN_PIECES), 5))


def names(session, prefix):
    return session.some(lambda: pattern(session) if prefix == "P" else channel(session))


def subscribe(session):
    if session.connection in SUBSCRIBERS:
        prefix = session.pick("", "P", "P", "S")
        session.listeners.add(session.connection)
        session.run(prefix + "SUBSCRIBE", *names(session, prefix))


def unsubscribe(session):
    prefix = session.pick("", "P", "S")
    session.run(prefix + "UNSUBSCRIBE", *session.maybe(*names(session, prefix), probability=0.7))


def publish(session):
    session.run(session.pick("PUBLISH", "PUBLISH", "SPUBLISH"), channel(session), session.value())


def inspect(session):
    session.run("PUBSUB", *session.pick(
        [session.pick("CHANNELS", "SHARDCHANNELS"), *session.maybe(pattern(session))],
        [session.pick("NUMSUB", "SHARDNUMSUB"), *session.maybe(*names(session, ""))],
        ["NUMPAT"]))


def ping(session):
    session.run(session.pick("PING", "ECHO"), *session.maybe(session.value()))


STEPS = {subscribe: 10, unsubscribe: 6, publish: 12, inspect: 4, ping: 1}


def items(frame):
    return frame.items if isinstance(frame, Push) else frame


def event_kind(frame):
    return items(frame)[0] if isinstance(frame, (Push, list)) and items(frame) else None


def normalise(words, frames):
    """Sorts what Redis gives in the order of its hash tables."""
    if words[0] == b"PUBSUB" and words[1:] and words[1].upper().endswith(b"CHANNELS"):
        return [sorted(frame) if isinstance(frame, list) else frame for frame in frames]
    result = []
    for kind, run in itertools.groupby(frames, event_kind):
        run = list(run)
        if kind == b"pmessage":
            for _, same in itertools.groupby(run, lambda frame: items(frame)[2:]):
                result += sorted(same, key=items)
        elif kind in UNSUBSCRIBED and len(words) == 1:
            dropped = sorted(items(frame)[1] for frame in run)
            result += [type(frame)([kind, name, items(frame)[2]])
                       for frame, name in zip(run, dropped)]
        else:
            result += run
    return result
