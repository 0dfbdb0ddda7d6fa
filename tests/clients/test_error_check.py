"""The check behind the `url` fixture sees what it is there for."""
import pytest

from clients.frameworks.errors import assert_no_errors


@pytest.mark.parametrize("words", [
    ["NO-SUCH-COMMAND"],
    ["CLIENT", "NO-SUCH-SUBCOMMAND"],
    ["EVAL", "redis.pcall('NO-SUCH-COMMAND')", 0],
], ids=["command", "subcommand", "swallowed by a script"])
def test_an_unknown_command_is_noticed(server, client, words):
    assert_no_errors(server)
    client.pipeline([words])
    with pytest.raises(AssertionError, match="errorstat_ERR"):
        assert_no_errors(server)
