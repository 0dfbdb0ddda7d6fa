"""Frameworks swallow many error replies, so the server is asked whether it sent any."""

# How clients learn that they have to load a script, or to wait for start-up.
EXPECTED = {"errorstat_NOSCRIPT", "errorstat_LOADING"}


def assert_no_errors(server):
    """Covers the time since the server last started. An unknown command counts under ERR."""
    with server.connect() as client:
        errors = {name: count for name, count in client.info("errorstats").items()
                  if name not in EXPECTED}
        failures = {name: counts for name, counts in client.info("commandstats").items()
                    if "rejected_calls=0,failed_calls=0" not in counts}
    assert not errors, f"the server sent {errors}; of the commands it knows, {failures} failed"
