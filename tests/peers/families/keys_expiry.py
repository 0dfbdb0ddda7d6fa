"""Deadlines. Each is far off, or already past, or is waited for."""
import time

NEEDS = ["lists", "streams", "strings"]
YEAR_2100_MS = 4_102_444_800_000
# How much later than weir Redis may get a command.
SKEW_MS = 5000


def conditions(session):
    return [session.pick("NX", "XX", "GT", "LT") for _ in range(session.pick(0, 0, 1, 1, 1, 2))]


def expire(session):
    """Relative times seldom repeat: GT and LT would then depend on which millisecond it is."""
    hours = session.rng.randrange(1, 400_000)
    at_ms = YEAR_2100_MS + session.pick(0, 1, 499, 500, 1000)
    command, when = session.pick(["EXPIRE", hours * 3600], ["PEXPIRE", hours * 3_600_000],
                                 ["EXPIREAT", at_ms // 1000], ["PEXPIREAT", at_ms])
    if session.chance(0.1):
        when = session.pick(0, -1, -2**63, 2**63 - 1, 2**63 // 1000 + 1, -2**63 // 1000)
    session.run(command, session.key(), when, *conditions(session))


def persist(session):
    session.run("PERSIST", session.key())


def read(session):
    command, key = session.pick("TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"), session.key()
    deadline = session.ask("PEXPIRETIME", key)
    if deadline < 0 or (command.endswith("TIME") and 0 <= deadline - YEAR_2100_MS <= 1000):
        session.run(command, key, garble=False)
        return
    [answer] = session.run(command, key, garble=False, compare=False)
    if isinstance(answer, int):  # a subscriber is refused
        unit_ms = 1 if command.startswith("P") else 1000
        assert abs(answer - session.ask(command, key)) * unit_ms <= SKEW_MS, (command, key)


def let_expire(session):
    def wait_and_look(words):
        time.sleep(0.004)
        for side in (session.weir, session.redis):
            side.ask(session.connection, "TYPE", words[1])

    session.run("PEXPIRE", session.key(), 2, garble=False, after=wait_and_look)


STEPS = {expire: 10, persist: 2, read: 10, let_expire: 0.5}
