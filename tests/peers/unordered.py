"""Hides what Redis leaves to chance in the replies about a collection."""
from support.resp import Map, Set

WHOLE = 100_000  # a COUNT with which one call scans all


def in_order(frame, width=1):
    """An aggregate with its items sorted, `width` at a time."""
    if isinstance(frame, (Map, Set)):
        return type(frame)(in_order(frame.items, width))
    if not isinstance(frame, list):
        return frame
    return sorted(frame[at:at + width] for at in range(0, len(frame), width))


def shape(frame):
    """A frame without the contents of its strings."""
    if isinstance(frame, Set):
        return Set(shape(frame.items))
    if isinstance(frame, list):
        return [shape(item) for item in frame]
    return b"" if isinstance(frame, bytes) else frame


def scan_words(session, *extra_options):
    pattern = session.pick("*", "", "?", "*1*", "[a-c]*", "-*")
    options = session.options(session.maybe("MATCH", pattern), *extra_options,
                              session.maybe("TYPE", "hash", probability=0.03))
    return [0, *options, "COUNT", WHOLE]


def scanned(words, frame, width):
    """A page of `key cursor ...`, which is certain only if it is the whole."""
    if not isinstance(frame, list):
        return frame
    if words[2] != b"0" or words[-1] != b"%d" % WHOLE or words[-2].upper() != b"COUNT":
        return "a page"
    return [frame[0], in_order(frame[1], width)]
