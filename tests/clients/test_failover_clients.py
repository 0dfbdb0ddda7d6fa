"""Real clients, which know the nodes as sentinels, go on working when the leader changes."""
import contextlib
import sys

import pytest
import redis
from kombu.exceptions import OperationalError

from clients.frameworks.queues import HERE, App, Celery
from support.wait import wait_until


@pytest.fixture
def trio(shard):
    return shard(3, "--requirepass", "sesame")


@pytest.fixture
def sentinel_url(trio):
    return ";".join(f"sentinel://:sesame@{host}:{port}" for host, port in trio.sentinels)


def hand_over(trio, leader):
    trio.connect(leader).call("FAILOVER")


def kill(trio, leader):
    leader.kill()


def test_redis_py_ioredis_and_bullmq_do_every_acknowledged_job(trio, sentinel_url, tmp_path):
    commands = {"redis-py": (sys.executable, "-m", "clients.frameworks.failover_app"),
                "ioredis": ("node", HERE / "failover_app.js", "ioredis"),
                "bullmq": ("node", HERE / "failover_app.js", "bullmq")}
    with contextlib.ExitStack() as stack:
        apps = [stack.enter_context(App(sentinel_url, tmp_path / name, *command))
                for name, command in commands.items()]
        for blow in hand_over, kill, None:
            for app in apps:
                app.assert_goes_on()
            if blow:
                leader = trio.wait_in_sync(3)
                blow(trio, leader)
                trio.leader(other_than=leader)
        for app in apps:
            app.release()
        for app in apps:
            app.wait_for(*app.acknowledged())


def test_celery_does_every_acknowledged_task(trio, sentinel_url, tmp_path):
    """The worker is idle at each blow, since Celery can lose the task that it is taking."""
    def is_added(label, queue):
        with contextlib.suppress(OperationalError, redis.ConnectionError):
            return celery.task("record").apply_async([label], ignore_result=True, queue=queue)

    def add(name, queue="celery"):
        labels = [f"{name}-{number}" for number in range(10)]
        for label in labels:
            wait_until(lambda: is_added(label, queue), f"{label} is added")
        return labels

    with Celery(sentinel_url, tmp_path / "celery") as celery:
        celery.start_worker(*celery.reconnect_flags)
        celery.wait_for(*add("first"))
        waiting = []
        for blow in hand_over, kill:
            leader = trio.wait_in_sync(3)
            waiting += add(f"before-{blow.__name__}", queue="unattended")
            blow(trio, leader)
            celery.wait_for(*add(f"during-{blow.__name__}"))
            trio.leader(other_than=leader)
        celery.start_worker("--queues", "unattended", *celery.reconnect_flags)
        celery.wait_for(*waiting)
        assert celery.task("add").delay(2, 3).get(30) == 5
