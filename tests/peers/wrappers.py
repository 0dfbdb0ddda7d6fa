"""Sessions that put the commands of every family in another setting, and compare that too."""
from peers.session import Session
from peers.side import DATABASES, MARK
from support.resp import to_bytes

# These are chosen, judged or undone with a look at Redis, which a transaction does not allow.
NEED_THEIR_STEP = {"XINFO", "SORT", "SORT_RO", "SPOP", "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"}

# In weir these break a WATCH when they change the key; in Redis, always or never.
WATCHED_OTHERWISE = {"BITFIELD", "EXPIREAT", "PEXPIREAT", "GETEX", "LTRIM", "PFMERGE", "XSETID"}


class ObservedSession(Session):
    """Has one more connection to each server, which reports on each command."""

    def _configure(self):
        super()._configure()
        self._open()

    def _open(self):
        self._probes = [side.server.connect() for side in (self.weir, self.redis)]

    def _reconnect(self, meanwhile):
        for probe in self._probes:
            probe.close()
        super()._reconnect(meanwhile)

    def compare_stored_data(self):
        super().compare_stored_data()
        self._open()

    def run(self, *words, **options):
        """A step that steers Redis with commands of its own cannot be compared."""
        if self._probes[0].socket.fileno() < 0 or not options.get("compare", True) or (
                options.get("after") and words[0] != "PEXPIRE"):
            return super().run(*words, **options)
        self._prepare(words)
        frames = super().run(*words, **options)
        weir, redis = (self._report(probe, words) for probe in self._probes)
        assert weir == redis, "\n".join([*self._history, f"weir:  {weir}", f"Redis: {redis}"])
        return frames


class NotifiedSession(ObservedSession):
    """Compares the keyspace notifications."""

    def _open(self):
        super()._open()
        for probe in self._probes:
            probe.call("CONFIG", "SET", "notify-keyspace-events", "KAnm")
            probe.call("PSUBSCRIBE", "__keyspace@*")

    def _prepare(self, words):
        for probe in self._probes:
            self._report(probe, words)

    def _report(self, probe, words):
        """Redis also reports the misses of some commands that write."""
        probe.send("PING", MARK)
        events = [frame[3] + b" " + frame[2] for frame in iter(probe.read, [b"pong", MARK])]
        misses = {event for event in events if event.startswith(b"keymiss")}
        writes = misses and "write" in self.ask("COMMAND", "INFO", words[0])[0][2]
        return [event for event in events if event not in misses], set() if writes else misses


class WatchedSession(ObservedSession):
    """Compares whether a command breaks a WATCH on one of its keys."""

    def _prepare(self, words):
        named = [word for word in words if word in self._keys]
        key = self.pick(*named or self._keys)
        database = DATABASES[self.connection] if self.chance(0.9) else self.pick(0, 1)
        self._note(f"watch {key!r} in {database}")
        for probe in self._probes:
            probe.pipeline([("SELECT", database), ("WATCH", key)])

    @staticmethod
    def _report(probe, words):
        reply = probe.pipeline([["MULTI"], ["EXEC"]])[1]
        return None if words[0] in WATCHED_OTHERWISE else reply


class Drawn(Exception):
    """Ends a step at its first command, which is in `args` unless it needs special handling."""


class TransactionSession(Session):
    """Runs half of its steps as transactions of several families' commands."""

    _drawing = False

    def run_alone(self):
        if self._drawing:
            raise Drawn()

    def run(self, *words, may_wait=False, garble=True, **options):
        if not self._drawing:
            return super().run(*words, may_wait=may_wait, garble=garble, **options)
        if options or words[0] in NEED_THEIR_STEP:
            raise Drawn()
        raise Drawn(*(self._garble(list(words)) if garble else words))

    def step(self):
        super().step()
        self.connection = self.pick(*(n for n in range(len(DATABASES)) if n not in self._waits))
        commands = [words for words in self.some(self._draw, 5) if words]
        misplaced = self.maybe(self.pick(["MULTI"], ["WATCH", "key"], ["NO"]), probability=0.05)
        script = [["MULTI"], *misplaced, *commands, ["DISCARD" if self.chance(0.05) else "EXEC"]]
        self._note(f"{self.connection}> {script!r:.600}")
        weir, redis = (side.clients[self.connection].pipeline(script)
                       for side in (self.weir, self.redis))
        if isinstance(weir[-1], list) and isinstance(redis[-1], list):
            for words, reply, expected in zip(commands, weir.pop(), redis.pop(), strict=True):
                self._compare(self.connection, words, [reply], [expected])
        assert weir == redis, script
        self._compare_others()

    def _draw(self):
        self._drawing = True
        try:
            self.rng.choices(list(self._steps), self._steps.values())[0](self)
        except Drawn as drawn:
            return [to_bytes(word) for word in drawn.args]
        finally:
            self._drawing = False
