"""The gateway in a cluster: any node reaches any stream or queue, as slots and leaders change."""
import itertools

from support.http import EventSource, Http
from support.tokens import SECRET, code, holder, token
from support.wait import meanwhile, wait_for_info
from support.websocket import WebSocket


def add(stream, value):
    return {"op": "add", "stream": stream, "fields": ["n", str(value)]}


def stored(client, stream):
    return [(sid.decode(), int(fields[1]))
            for sid, fields in client.call("XRANGE", stream, "-", "+")]


def entries(read, counts):
    """Reads so many entries of each stream, among which only `live` events may come."""
    found = {stream: [] for stream in counts}
    while any(len(found[stream]) < count for stream, count in counts.items()):
        event = read()
        assert event["ev"] in ("entry", "live"), event
        if event["ev"] == "entry":
            found[event["stream"]].append((event["sid"], int(event["fields"][1])))
    return found


def writing(node, streams):
    """Pipelines rising numbers to the streams. Yields a list of (stream, number, reply)."""
    browser, firsts = WebSocket(node), itertools.count(0, 8)

    def step(written):
        first = next(firsts)
        batch = [(stream, first + n) for stream in streams for n in range(8)]
        browser.send_all(*(add(*each) for each in batch))
        for index, each in enumerate(batch):
            reply = browser.read()
            assert reply["id"] == index
            written.append((*each, reply))

    return meanwhile(step, 16 * len(streams))


def test_every_operation_reaches_another_shard(cluster):
    weir = cluster(http=True)
    node, client = weir.shards[0].leader(), weir.client()
    browser = WebSocket(node, headers={"Origin": "http://localhost"})
    queue, stream = weir.key_in(weir.shards[1], "q"), weir.key_in(weir.shards[2], "s")
    assert browser.call("push", queue=queue, data="x") == 1
    lease, item = browser.call("pop", queue=queue, lease=60000)
    assert (item, browser.call("nack", queue=queue, leaseid=lease)) == ("x", 1)
    assert [browser.call("pop", queue=queue) for _ in range(2)] == ["x", None]
    browser.call("push", queue=queue, data="later", delay=20)
    assert browser.call("pop", queue=queue, timeout=20000) == "later"
    assert Http(node).post(f"/queues/{queue}", b"posted").json == {"ok": 1}
    assert browser.call("command", args=["LRANGE", queue, "0", "-1"]) == ["posted"]

    assert code(browser.reply("command", args=["BRPOP", queue, stream, "1"])) == "CROSSSLOT"
    refusal = browser.reply("pop", queue=queue, lease=1, maxdeliver=1, deadletter=stream)
    assert code(refusal) == "CROSSSLOT"
    assert code(browser.reply("sub", stream=queue)) == "WRONGTYPE"
    script = "redis.call('lpush', KEYS[1], 'x') return redis.error_reply('MOVED 1 here:1')"
    assert code(browser.reply("command", args=["EVAL", script, "1", queue])) == "MOVED"
    assert client.call("LLEN", queue) == 2

    streams = [weir.key_in(shard, "s") for shard in weir.shards]
    requests = [each for name in streams * 3 for each in
                (add(name, 1), add(name, 2), {"op": "history", "stream": name, "count": 1})]
    browser.send_all(*requests)
    replies = [browser.read() for _ in requests]
    assert [reply["id"] for reply in replies] == list(range(len(requests)))
    newest = [reply["ok"][0]["sid"] for reply in replies[2::3]]
    assert newest == [reply["ok"] for reply in replies[1::3]]

    browser.call("consume", stream=stream, group="g")
    job = browser.read()
    assert browser.call("ack", stream=stream, group="g", sids=[job["sid"]]) == 1
    assert [job["sid"], browser.read()["sid"]] == [sid for sid, _ in stored(client, stream)[:2]]


def test_a_stream_of_another_shard_is_followed_with_its_gaps_and_rights(cluster):
    weir = cluster(2, 1, "--jwt-secret", SECRET, http=True)
    node, client, stream = weir.shards[0].leader(), weir.client(), weir.key_in(weir.shards[1], "s")
    browser = holder(node, [stream])
    assert code(browser.reply(**add(stream, 0))) == "NOPERM"
    assert code(holder(node, ["other"]).reply("sub", stream=stream)) == "NOPERM"
    assert browser.call("sub", stream=stream) == {"incarnation": None, "cursor": "0-0"}
    assert browser.read()["ev"] == "live"
    client.call("XADD", stream, "1-0", "n", 1)
    incarnation = browser.read()["incarnation"]
    assert browser.read() == {"ev": "live", "stream": stream, "incarnation": incarnation,
                              "cursor": "1-0"}
    assert browser.call("unsub", stream=stream) == 0

    for number in (2, 3):
        client.call("XADD", stream, "MAXLEN", 1, f"{number}-0", "n", number)
    source = EventSource(node, f"stream={stream}&token={token([stream], seconds=600)}",
                         {"Last-Event-ID": f"{incarnation}:1-0"})
    gap = source.read_event()
    assert (gap["reason"], gap["after"], gap["next"]) == ("trimmed", "1-0", "3-0")
    assert [source.read_event()["ev"] for _ in range(2)] == ["entry", "live"]
    assert source.last_id == f"{incarnation}:3-0"
    client.call("DEL", stream)
    assert source.read_event()["reason"] == "reset"

    browser.call("sub", stream=stream)
    assert browser.read()["ev"] == "live"
    browser.send_all({"op": "auth", "token": token(["other"])})
    assert {code(browser.read()), code(browser.read())} == {"NOPERM", None}
    client.call("XADD", stream, "*", "n", 4)
    assert entries(source.read_event, {stream: 1})
    assert browser.call("ping") == "PONG"


def test_a_slow_follower_only_lags(cluster):
    weir = cluster(2, 1, "--appendfsync", "no", "--maxmemory-clients", "8mb", http=True)
    near, far = weir.shards
    stream, client = weir.key_in(far, "s"), far.connect()
    slow, quick = WebSocket(near.leader()), WebSocket(near.leader())
    for browser in (slow, quick):
        browser.call("sub", stream=stream)
    count = 1000
    for number in range(count):
        client.call("XADD", stream, "*", "n", number, "ballast", "x" * 32768)
        assert entries(quick.read, {stream: 1})[stream][0][1] == number
    late = entries(slow.read, {stream: count})[stream]
    assert [number for _, number in late] == list(range(count))


def test_nothing_shows_that_slots_move(cluster):
    weir = cluster(3, 1, "--appendfsync", "no", http=True, balanced=False)
    first, second, _ = (shard.leader() for shard in weir.shards)
    client, streams = weir.client(), [f"s{number}" for number in range(8)]
    queues = [f"q{number}" for number in range(8)]
    followers, sources, consumers, waiters = [], [], [], []
    for node in (first, second):
        followers.append(WebSocket(node))
        consumers.append(WebSocket(node))
        waiters.append(WebSocket(node))
        for stream in streams:
            followers[-1].call("sub", stream=stream)
            assert followers[-1].read()["ev"] == "live"
            consumers[-1].call("consume", stream=f"jobs-{stream}", group=f"g{node.port}")
            sources.append((stream, EventSource(node, f"stream={stream}")))
        waiters[-1].send_all(
            *({"op": "pop", "queue": queue, "timeout": 600000} for queue in queues))
    wait_for_info(weir.connect(first), "blocked_clients", 32)
    for stream in streams:
        client.call("XADD", f"jobs-{stream}", "1-0", "n", 1)
    for consumer in consumers:
        assert {consumer.read()["sid"] for _ in streams} == {"1-0"}

    with writing(first, streams[:4]) as near, writing(second, streams[4:]) as far:
        weir.rebalance()
        assert {weir.owner(stream) for stream in streams} == set(weir.shards)
        weir.drain("a")

    expected = {stream: [(reply.get("ok", reply), number) for name, number, reply in near + far
                         if name == stream] for stream in streams}
    assert {stream: stored(client, stream) for stream in streams} == expected
    counts = {stream: len(expected[stream]) for stream in streams}
    for follower in followers:
        assert entries(follower.read, counts) == expected
    for stream, source in sources:
        assert entries(source.read_event, {stream: counts[stream]})[stream] == expected[stream]
    for queue in queues:
        client.call("LPUSH", queue, queue, queue)
    for waiter in waiters:
        assert sorted(waiter.read()["ok"] for _ in queues) == queues
    for consumer in consumers:
        unacknowledged = {(job["stream"], job["sid"]) for job in (consumer.read() for _ in streams)}
        assert unacknowledged == {(f"jobs-{stream}", "1-0") for stream in streams}


def test_followers_and_consumers_outlive_another_shards_leader(cluster):
    weir = cluster(3, 1, http=True)
    near, far, _ = weir.shards
    near.new_node().start()
    far.new_node().start()
    near.wait_in_sync(2)
    leader = far.wait_in_sync(2)
    node, streams = near.followers()[0], [weir.key_in(shard, "s") for shard in weir.shards]
    jobs, follower, consumer = weir.key_in(far, "jobs"), WebSocket(node), WebSocket(node)
    for stream in streams:
        follower.call("sub", stream=stream)
        assert follower.read()["ev"] == "live"
    sid = consumer.call(**add(jobs, 1))
    consumer.call("consume", stream=jobs, group="g")
    assert consumer.read()["sid"] == sid

    with writing(node, streams) as written:
        leader.kill()
        far.leader(other_than=leader)

    assert {code(reply) for name, _, reply in written if name != streams[1]} == {None}
    assert {code(reply) for _, _, reply in written} <= {None, "UNKNOWN", "MASTERDOWN", "NOREPLICAS"}
    kept = {stream: stored(shard.connect(), stream) for stream, shard in zip(streams, weir.shards)}
    for stream in streams:
        numbers = [number for _, number in kept[stream]]
        assert numbers == sorted(set(numbers))
        assert set(kept[stream]) >= {(reply["ok"], number) for name, number, reply in written
                                     if name == stream and "ok" in reply}
    assert entries(follower.read, {stream: len(kept[stream]) for stream in streams}) == kept
    while (job := consumer.read())["ev"] == "unsub":  # if the election took over six seconds
        assert code(job) in ("MASTERDOWN", "NOREPLICAS")
        consumer.call("consume", stream=jobs, group="g")
    assert job["sid"] == sid
