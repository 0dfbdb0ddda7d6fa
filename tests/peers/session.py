"""Drives weir and Redis through the same random steps and compares all that they answer.

Each module in families/ covers one family of commands, and is found by being there. It has:

    STEPS      {function(session): weight}. A step calls session.run once or more.
    KEYS       optional: the keys that it mostly uses. Other families use them too, now and then.
    NEEDS      optional: the families whose values it works on.
    DUMPS      optional: {type: function(key)}, the command that shows all of such a value.
    SETTINGS   optional: {name: value}, set on both servers.
    normalise  optional: function(words, frames), applied to both sides, to hide what may differ.
    expect     optional: function(words, frames, ask), applied to Redis's frames, to turn them into
               what weir should answer where it differs on purpose.

The last two see every command, with `words` as bytes and the first in capitals, and return frames.
What they hide is a row of docs/compatibility.md, or something that Redis leaves to chance.
"""
import collections
import importlib
import os
import pkgutil

from peers import families
from peers.side import DATABASES, Side
from support.resp import to_bytes

FAMILIES = {module.name: importlib.import_module(f"peers.families.{module.name}")
            for module in pkgutil.iter_modules(families.__path__)}

MOST_BLOCKED = 4
# No small positive number: as a timeout, it would end a wait at a moment of its own choosing.
JUNK = ["", "junk", "-1", "-0", "+9000", "09000", " 9000", "1x", "nan", "9223372036854775807",
        "9223372036854775808", "-9223372036854775808", "18446744073709551616"]


def gather(modules, name):
    return [getattr(module, name) for module in modules if hasattr(module, name)]


def merged(modules, name):
    return {key: value for part in gather(modules, name) for key, value in part.items()}


def around_difference(weir, redis):
    weir, redis = repr(weir), repr(redis)
    start = max(0, len(os.path.commonprefix([weir, redis])) - 150)
    return f"weir:  {weir[start:start + 400]}", f"Redis: {redis[start:start + 400]}"


class Session:
    def __init__(self, weir, redis, protocol, rng, family_names):
        self.rng = rng
        self.protocol = protocol
        self.weir, self.redis = Side(weir, protocol), Side(redis, protocol)
        self.connection = 0  # the one that the current step uses
        self.listeners = set()  # connections that may be sent something at any time
        self._families = [FAMILIES[name] for name in family_names]
        self._steps = merged(self._families, "STEPS")
        self._keys = sum(gather(self._families, "KEYS"), [])
        self._waits = {}
        self._history = collections.deque(maxlen=60)
        self._configure()

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def maybe(self, *words, probability=0.5):
        return list(words) if self.chance(probability) else []

    def some(self, make, most=3):
        return [make() for _ in range(self.rng.randint(1, most))]

    def options(self, *groups):
        """The words of optional groups, in any order."""
        return sum(self.rng.sample(groups, len(groups)), [])

    def key(self, usual=None):
        return self.rng.choice(usual if usual and self.chance(0.93) else self._keys)

    def value(self):
        if self.chance(0.02):
            return self.rng.randbytes(self.pick(127, 128, 5000, 20_000))
        return self.pick("a", "b", "c", "A", "", "0", "1", "01", "-1", "1.0", b"\0\xff\r\n")

    def ask(self, *words):
        """Looks at Redis, so that a step can aim at what exists."""
        return self.redis.ask(self.connection, *words)

    def run_alone(self):
        """Keeps the step out of transactions, where what it has seen may change before its turn."""

    def run(self, *words, may_wait=False, garble=True, compare=True, for_redis=None, after=None):
        """Runs a command on both sides, and returns weir's frames; None if it waits.

        may_wait   It may block with no timeout, or a long one. A short one is just waited out.
        garble     Now and then, spoil its syntax first.
        compare    If false, its own frames may differ; those of other connections still may not.
        for_redis  function(words, weir's frames): the words to send to Redis instead.
        after      function(words), called before the other connections are compared.
        """
        words = [to_bytes(word) for word in (self._garble(list(words)) if garble else words)]
        self._before_storing(words)
        self._note(f"{self.connection}> {[word[:40] for word in words]}")
        frames = self.weir.run(self.connection, words, may_wait)
        redis_words = for_redis(words, frames) if for_redis else words
        expected = self.redis.run(self.connection, redis_words, may_wait)
        if compare:
            self._compare(self.connection, words, frames, expected)
        if frames is None:
            self._waits[self.connection] = words
        if after:
            after(words)
        self._compare_others()
        return frames

    def step(self):
        if len(self._waits) >= MOST_BLOCKED or (self._waits and self.chance(0.01)):
            self._unblock(self.pick(*self._waits), self.maybe(self.pick("TIMEOUT", "ERROR")))
        self.connection = self.pick(*(n for n in range(len(DATABASES)) if n not in self._waits))
        [step] = self.rng.choices(list(self._steps), self._steps.values())
        step(self)

    def compare_stored_data(self):
        self._reconnect(lambda: None)
        dumps = merged(self._families, "DUMPS")
        for self.connection in map(DATABASES.index, sorted(set(DATABASES))):
            for key in self._keys:
                [kind] = self.run("TYPE", key, garble=False)
                if kind != "none":
                    self.run(*dumps[kind](key), garble=False)

    def restart(self, restart_weir):
        self._note(f"weir: {restart_weir.__name__}")
        self._reconnect(restart_weir)
        self._configure()

    def _configure(self):
        for name, value in merged(self._families, "SETTINGS").items():
            for side in (self.weir, self.redis):
                side.observer.call("CONFIG", "SET", name, value)

    def _reconnect(self, meanwhile):
        self.weir.disconnect()
        self.redis.disconnect()
        meanwhile()
        self.weir.connect()
        self.redis.connect()
        self._waits.clear()
        self.listeners.clear()

    def _unblock(self, connection, how):
        self._note(f"unblock {connection} {how}")
        for side in (self.weir, self.redis):
            assert side.observer.call("CLIENT", "UNBLOCK", side.ids[connection], *how) == 1
        self._compare_others()

    def _before_storing(self, words):
        """Redis wakes nobody when a stored result replaces a value of another type; weir does."""
        if any(word.upper().endswith(b"STORE") for word in words[:1] + words[2:]):
            for connection, waiting in list(self._waits.items()):
                if any(self.redis.ask(connection, "OBJECT", "ENCODING", key)  # no keymiss event
                       for key in {*words} & {*waiting}):
                    self._unblock(connection, [])

    def _garble(self, words):
        if self.chance(0.1):
            words = [word.lower() if isinstance(word, str) and word.isupper() else word
                     for word in words]
        if len(words) > 1 and self.chance(0.12):
            at = self.rng.randrange(1, len(words))
            match self.pick("replace", "replace", "insert", "remove", "cut"):
                case "replace":
                    words[at] = self.pick(*JUNK)
                case "insert":
                    words.insert(at + 1, self.pick(*JUNK))
                case "remove":
                    del words[at]
                case "cut":
                    del words[at:]
        return words

    def _compare_others(self):
        frames, expected = self.weir.collect(self.listeners), self.redis.collect(self.listeners)
        for connection in sorted(frames.keys() | expected.keys()):
            words = self._waits.pop(connection, [b"PING"])
            self._compare(connection, words, frames.get(connection), expected.get(connection))

    def _compare(self, connection, words, frames, expected):
        words = [words[0].upper(), *words[1:]]
        if frames is not None and expected is not None:
            for expect in gather(self._families, "expect"):
                expected = expect(words, expected, lambda *ask: self.redis.ask(connection, *ask))
            for normalise in gather(self._families, "normalise"):
                frames, expected = normalise(words, frames), normalise(words, expected)
        if frames != expected:
            self._note(f"connection {connection} differs (None: it waits)")
            raise AssertionError("\n".join([*self._history, *around_difference(frames, expected)]))
        if frames != []:
            self._note(f"{connection}< {frames!r:.150}")

    def _note(self, line):
        self._history.append(line)
