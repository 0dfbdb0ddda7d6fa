"""The group `g` of the stream `s`, whose entry with the id N-0 has N as its field `n`."""
from support.resp import Null, fields
from support.wait import wait_until

HOUR_MS = 3_600_000


def join(client, *terms):
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    assert client.call("WEIR.POLICY", "s", "g", *terms) == "OK"


def add(client, *numbers):
    client.pipeline(("XADD", "s", number, "n", number) for number in numbers)


def ids(entries):
    """Also checks that each has its own fields."""
    assert all(each[0] == fields(each[1])["n"] + b"-0" for each in entries)
    return [int(each[1][1]) for each in entries]


def read(client, *options, start=">"):
    reply = client.call("XREADGROUP", "GROUP", "g", "ann", *options, "STREAMS", "s", start)
    return [] if reply is Null.ARRAY else ids(reply[0][1])


def nack(client, *numbers, mode="FAIL", options=()):
    assert client.call("XNACK", "s", "g", mode, "IDS", len(numbers), *numbers,
                       *options) == len(numbers)


def pending(client):
    """Each entry's consumer and deliveries."""
    return {int(name[:-2]): (consumer.decode(), deliveries)
            for name, consumer, _, deliveries in client.call("XPENDING", "s", "g", "-", "+", 10**6)}


def dead_letters(client):
    """Each one's number and deliveries."""
    letters = [fields(each) for _, each in client.call("XRANGE", "dead", "-", "+")]
    return [(int(each["n"]), int(each["weir-deliveries"])) for each in letters]


def shown(client, key="s"):
    return fields(client.call("WEIR.POLICY", key, "g"))


def wait_for_shown(client, name, value):
    wait_until(lambda: shown(client)[name] == value, f"the policy shows {name} {value}")


def let_time_pass(client):
    assert client.call("BLPOP", "nothing", 0.05) is Null.ARRAY
