"""What a comparison with Redis cannot check: chance, cursors and limits."""
import pytest

from support.resp import ErrorReply


def fill_hash(client, size):
    fields = {b"field %d" % n: b"value %d" % n for n in range(size)}
    client.call("HSET", "hash", *(word for pair in fields.items() for word in pair))
    return fields


@pytest.mark.parametrize("size", [40, 2000])
@pytest.mark.parametrize("count", [1, 5, 39, 1500, -3000])
def test_random_fields_come_with_their_values_and_repeat_only_if_asked(client, size, count):
    fields = fill_hash(client, size)
    reply = client.call("HRANDFIELD", "hash", count, "WITHVALUES")
    names = reply[::2]
    assert reply[1::2] == [fields[name] for name in names]
    if count < 0:
        assert len(names) == -count
    else:
        assert len(names) == len(set(names)) == min(count, size)


@pytest.mark.parametrize("count", [2, 10, -2])
def test_every_member_has_its_turn(client, count):
    members = {b"%d" % n for n in range(20)}
    client.call("SADD", "set", *members)
    assert set(sum(client.pipeline([("SRANDMEMBER", "set", count)] * 500), [])) == members


@pytest.mark.parametrize("member, count", [("a", 2**63 - 1), ("a", 10**9), ("a" * 2**20, 10**6)],
                         ids=["most", "many", "large"])
def test_more_repeats_than_memory_could_hold_are_refused(client, member, count):
    client.call("SADD", "set", member)
    with pytest.raises(ErrorReply, match="out of range.*proto-max-bulk-len"):
        client.call("SRANDMEMBER", "set", -count)
    assert client.call("SRANDMEMBER", "set", -2) == [member.encode()] * 2


@pytest.mark.parametrize("size", [40, 2000])
def test_popped_members_stay_popped_after_a_crash(server, size):
    members = [b"member %d" % n for n in range(size)]
    client = server.connect()
    client.call("SADD", "set", *members)
    popped = [client.call("SPOP", "set"), *client.call("SPOP", "set", size // 2)]
    server.crash_and_restart()
    assert sorted(popped + server.connect().call("SMEMBERS", "set")) == sorted(members)


def test_a_large_hash_is_scanned_in_small_pages_while_it_grows(client):
    fields = fill_hash(client, 2000)
    seen, cursor = {}, 0
    while cursor != b"0":
        cursor, page = client.call("HSCAN", "hash", cursor, "MATCH", "field*", "COUNT", 50)
        assert len(page) < 2 * 100
        seen.update(zip(page[::2], page[1::2]))
        client.pipeline([("HSET", "hash", b"new %s %d" % (cursor, n), "") for n in range(40)])
    assert seen == fields
