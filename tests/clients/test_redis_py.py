"""redis-py, in whichever version the Python that runs this has."""
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from support.resp import TIMEOUT_SECONDS
from support.wait import wait_for_info

PROTOCOLS = [{"protocol": 2}, {"protocol": 3}] if redis.VERSION[0] >= 5 else [{}]


@pytest.fixture(params=PROTOCOLS, ids=lambda options: f"resp{options.get('protocol', 2)}")
def broker(request, server):
    with redis.Redis(*server.address, db=1, client_name="app", decode_responses=True,
                     socket_timeout=TIMEOUT_SECONDS, **request.param) as connection:
        yield connection


def test_publish_and_subscribe(broker):
    def next_event():
        event = subscriber.get_message(timeout=TIMEOUT_SECONDS)
        return event["type"], event["channel"], event["data"]

    with broker.pubsub() as subscriber:
        subscriber.subscribe("news")
        subscriber.psubscribe("room.*")
        assert next_event() == ("subscribe", "news", 1)
        assert next_event() == ("psubscribe", "room.*", 2)
        assert broker.pubsub_numsub("news") == [("news", 1)]
        assert [broker.publish("news", "grüße"), broker.publish("room.1", "hi")] == [1, 1]
        assert next_event() == ("message", "news", "grüße")
        assert next_event() == ("pmessage", "room.1", "hi")
        subscriber.unsubscribe()
        assert next_event() == ("unsubscribe", "news", 1)


def test_queue(broker, client):
    with ThreadPoolExecutor() as threads:
        taken = threads.submit(lambda: [broker.brpop(["urgent", "jobs"])[1] for _ in range(100)])
        wait_for_info(client, "blocked_clients", 1)
        for number in range(100):
            broker.lpush("jobs", number)
    assert taken.result() == [str(number) for number in range(100)]
    assert broker.brpop("jobs", timeout=0.01) is None


def test_consumer_group(broker, client):
    broker.xgroup_create("orders", "billing", mkstream=True)
    with pytest.raises(redis.ResponseError, match="BUSYGROUP"):
        broker.xgroup_create("orders", "billing")
    with ThreadPoolExecutor() as threads:
        read = threads.submit(broker.xreadgroup, "billing", "ann", {"orders": ">"}, block=0)
        wait_for_info(client, "blocked_clients", 1)
        entry = (broker.xadd("orders", {"item": "tea"}), {"item": "tea"})
    # redis-py gives the result another shape in RESP3.
    assert read.result() in ([["orders", [entry]]], {"orders": [[entry]]})

    assert broker.xautoclaim("orders", "billing", "bob", 0)[1] == [entry]
    [pending] = broker.xpending_range("orders", "billing", "-", "+", 10)
    assert (pending["consumer"], pending["times_delivered"]) == ("bob", 2)
    assert broker.xack("orders", "billing", entry[0]) == 1
    [group] = broker.xinfo_groups("orders")
    assert (group["pending"], group["lag"]) == (0, 0)
    assert broker.xinfo_stream("orders")["last-entry"] == entry


def test_huge_pipeline_that_is_written_before_any_reply_is_read(broker):
    """150 MB in each direction."""
    job, count = "j" * 10_000, 15_000
    pipeline = broker.pipeline(transaction=False)
    for _ in range(count):
        pipeline.lpush("jobs", job).rpop("jobs")
    assert pipeline.execute() == [1, job] * count


def test_server_descriptions_parse(broker):
    assert broker.info()["redis_version"] == "7.2.4"
    assert broker.client_info()["db"] == 1
    assert "app" in [row["name"] for row in broker.client_list()]
    assert broker.config_get("appendfsync") == {"appendfsync": "always"}
