"""A well-formed call of everything in the command table."""

# Where the arity's worth of ones would leave a key unnamed.
SHAPES = {
    "xread": ["STREAMS", 1, 1],
    "xreadgroup": ["GROUP", 1, 1, "STREAMS", 1, 1],
    **dict.fromkeys(("replicaof", "slaveof"), ["NO", "ONE"]),  # or it would dial
    "weir.delay": ["IN", 600000, "LPUSH", 1, 1],
    **dict.fromkeys(("eval", "evalsha", "eval_ro", "evalsha_ro"), [1, 1, 1]),
}


def every_call(client):
    """(name, flags, words) for each command and subcommand. Every key or channel is named 1."""
    rows = client.call("COMMAND")
    for name, arity, flags, *_, subcommands in rows + [sub for row in rows for sub in row[9]]:
        words = name.decode().split("|") + SHAPES.get(name.decode(), [])
        if not subcommands or arity == -1:
            yield name.decode(), flags, words + [1] * (abs(arity) - len(words))
