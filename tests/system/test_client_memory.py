"""Whatever a client can make weir hold is bounded, and counts toward maxmemory-clients."""
import pytest

from support.resp import encode
from support.server import MIB
from support.wait import wait_for_info


@pytest.fixture
def server(start_server):
    return start_server("--maxmemory-clients", "8mb")


def test_blocking_pop_of_many_elements_does_not_copy_the_name_for_each(server, client):
    name, count = b"k" * 100_000, 3000
    client.call("RPUSH", name, *["a"] * count)
    assert client.call("BLMPOP", 0, 1, name, "LEFT", "COUNT", count) == [name, [b"a"] * count]
    server.assert_memory_below(100 * MIB)
