"""/metrics and WEIR.METRICS."""
import base64
import re
import subprocess

import pytest

from support import policies
from support.http import Http, post
from support.metrics import ask, samples, scrape
from support.resp import text
from support.server import MIB, ROOT
from support.tokens import SECRET, token
from support.wait import wait_until
from support.websocket import http_request

PROMTOOL = ROOT / ".peers/prometheus/usr/bin/promtool"
MANUAL = (ROOT / "docs/monitoring.md").read_text()
GROUP = '{db="0",stream="s",group="g"}'

pytestmark = pytest.mark.gateway


def promtool(*arguments, text):
    result = subprocess.run([PROMTOOL, *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def named(values, metric):
    return {series.removeprefix(metric): value for series, value in values.items()
            if series.startswith(metric + "{")}


def assert_shows(values, expected):
    assert {series: values.get(series) for series in expected} == expected


def basic(credentials):
    return {"Authorization": "Basic " + base64.b64encode(credentials).decode()}


def test_any_name_is_valid_and_distinct(server, client):
    labels = {b"": "", b'a"b\\': r'a\"b\\', b"a\n} 1": "a%0A} 1", b"\xff": "%FF", b"%FF": "%25FF",
              b"\0": "%00", "задачи".encode(): "задачи", b"\xed\xa0\x80\xd0": "%ED%A0%80%D0"}
    for name in labels:
        client.call("LPUSH", name, "job")
        client.call("XGROUP", "CREATE", name + b"s", name, 0, "MKSTREAM")
        client.call("WEIR.DELAY", "IN", 600_000, "LPUSH", name, "job")
    response = Http(server).call("GET", "/metrics")
    assert response.headers["content-type"] == "text/plain; version=0.0.4; charset=utf-8"
    promtool("check", "metrics", text=response.body.decode())
    values = samples(response.body.decode())
    assert named(values, "queue_depth") == {f'{{db="0",queue="{x}"}}': 1 for x in labels.values()}
    assert len(named(values, "group_lag")) == len(named(values, "delayed_messages")) == len(labels)


def test_the_manual_lists_each_metric_once_and_its_alerts_use_them(cluster, tmp_path):
    expositions = [text(node.connect().call("WEIR.METRICS")) for node in cluster(1, 2).nodes]
    for exposition in expositions:
        promtool("check", "metrics", text=exposition)
    served = set(re.findall(r"^# TYPE weir_(\w+)", "".join(expositions), re.M))
    section = re.search(r"\n## Metrics(.*?)\n## ", MANUAL, re.S)[1]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    listed = re.findall(r"`(\w+)", " ".join(first_cells))
    assert sorted(listed) == sorted(name for name in served if not name.startswith("all_"))
    rules = re.search(r"```yaml\n(groups:.*?)```", MANUAL, re.S)[1]
    assert set(re.findall(r"weir_(\w+?)(?:_bucket)?\b", rules)) <= served
    (tmp_path / "rules.yml").write_text(rules)
    promtool("check", "rules", tmp_path / "rules.yml", text="")


def test_lists_leases_and_delays_are_current(server, client):
    client.call("SELECT", 2)
    client.call("RPUSH", "jobs", *"abcdefg")
    assert scrape(server)['queue_depth{db="2",queue="jobs"}'] == 7
    client.call("LPOP", "jobs", 2)
    client.call("LMOVE", "jobs", "taken", "LEFT", "LEFT")
    client.call("WEIR.LEASE", "jobs", 600_000)
    assert client.call("WEIR.ACK", "jobs", client.call("WEIR.LEASE", "jobs", 600_000)[0]) == 1
    client.call("WEIR.DELAY", "IN", 600_000, "PUBLISH", "news", "later")
    client.call("COPY", "jobs", "copy")
    assert_shows(scrape(server), {
        "jobs_pushed_total": 8, "jobs_popped_total": 5, "jobs_acknowledged_total": 1,
        'queue_depth{db="2",queue="jobs"}': 2, "all_queue_depth": 5, "all_queue_bytes": 5,
        "queues": 3, 'leased_jobs{db="2",name="jobs"}': 1, "all_delayed_messages": 1,
        'delayed_messages{db="2",name="news"}': 1, 'disk_state{state="ok"}': 1})
    values = scrape(server)
    assert values["sync_duration_seconds_count"] >= 8 and values["sync_duration_seconds_sum"] > 0
    assert_shows(scrape(server.restart()), {"jobs_pushed_total": 0, "all_queue_depth": 5})


def test_groups_show_what_is_stuck(server, client):
    policies.join(client, "BACKOFF", 600_000, 600_000, "MAXDELIVER", 5, "DEADLETTER", "dead")
    policies.add(client, *range(1, 11))
    assert policies.read(client, "COUNT", 6) == [1, 2, 3, 4, 5, 6]
    assert client.call("XACK", "s", "g", 1, 1, 9) == 1
    client.call("XACKDEL", "s", "g", "IDS", 2, 2, 9)
    policies.nack(client, 3)
    policies.nack(client, 4, mode="FATAL")
    policies.let_time_pass(client)
    values = scrape(server)
    assert_shows(values, {
        "entries_added_total": 10, "entries_read_total": 6, "entries_acknowledged_total": 2,
        'stream_length{db="0",stream="s"}': 9, "entries_dead_lettered_total": 1,
        "group_lag" + GROUP: 4, "group_pending" + GROUP: 3, "group_retrying" + GROUP: 1,
        "group_consumers" + GROUP: 1, "group_dead_letters" + GROUP: 1})
    assert 0.05 <= values["group_oldest_pending_seconds" + GROUP] <= values["uptime_seconds"]


def test_a_slow_subscriber_shows_and_so_does_its_cut_off(server, client):
    client.call("CONFIG", "SET", "client-output-buffer-limit", "pubsub 16mb 0 0")
    slow = server.connect(receive_buffer=4096)
    slow.call("SUBSCRIBE", "news")
    client.pipeline([("PUBLISH", "news", bytes(MIB))] * 12 + [("PUBLISH", "nobody", "x")])
    values = ask(client)
    assert_shows(values, {"messages_published_total": 13, "messages_delivered_total": 12,
                          "subscribers": 1, "subscriber_backlog_limit_bytes": 16 * MIB})
    assert MIB < values["subscriber_backlog_max_bytes"] == values["subscriber_backlog_bytes"]
    client.pipeline([("PUBLISH", "news", bytes(MIB))] * 16)
    wait_until(lambda: ask(client)['cutoffs_total{limit="output"}'] == 1, "it is cut off")


def test_a_large_keyspace_is_counted_whole_and_its_largest_are_named(start_server):
    server = start_server("--metrics-max-names", 3, "--appendfsync", "no", http=True)
    client = server.connect()
    client.call("EVAL", """
        for i = 1, 20000 do redis.call('LPUSH', 'q' .. i, 'x'); redis.call('SET', i, 'x') end
        for i = 1, 1000 do
            redis.call('XADD', 's', i, 'n', i); redis.call('XGROUP', 'CREATE', 's', 'g' .. i, i)
        end""", 0)
    for name, count in (("q7", 30), ("q8", 20), ("q9", 10), ("x" * 1025, 100)):
        client.call("LPUSH", name, *range(count))
    client.pipeline([("MULTI",), ("WEIR.METRICS",)])
    assert "queues" not in samples(text(client.call("EXEC")[0]))

    http = Http(server)
    http.wire.send_raw(http_request("/metrics") + post("/queues/late", b"x"))
    values = samples(http.read().body.decode())
    assert http.read().json == {"ok": 1}
    assert list(named(values, "queue_depth").values()) == [31, 21, 11]
    assert named(values, "group_lag") == {
        f'{{db="0",stream="s",group="g{i}"}}': 1000 - i for i in (1, 2, 3)}
    assert_shows(values, {
        "queues": 20_001, "all_queue_depth": 20_160, 'names_omitted{kind="queues"}': 19_998,
        "groups": 1000, "all_group_lag": sum(range(1000)), 'names_omitted{kind="groups"}': 997})


def test_lag_is_known_without_reading_the_disk(start_server):
    server = start_server("--backlog-memory", "64kb")
    client = server.connect()
    client.call("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    client.pipeline(("XADD", "s", number, "n", bytes(200)) for number in range(1, 10_001))
    client.call("XREADGROUP", "GROUP", "g", "ann", "COUNT", 1234, "NOACK", "STREAMS", "s", ">")
    client.call("XGROUP", "CREATE", "s", "moved", 5000)
    client.call("SAVE")
    client = server.restart().connect()
    before = client.info()["backlog_memory"]
    values = ask(client)
    assert client.info()["backlog_memory"] == before
    assert values["group_lag" + GROUP] == 10_000 - 1234
    assert 5000 <= values['group_lag{db="0",stream="s",group="moved"}'] < 5500


def test_a_scrape_needs_credentials_and_learns_only_names_that_it_may_read(start_server):
    server = start_server("--requirepass", "sesame", "--jwt-secret", SECRET, http=True)
    client = server.connect()
    client.call("AUTH", "sesame")
    client.call("ACL", "SETUSER", "ann", "on", ">pass", "+weir.metrics", "%R~ann:*", "%W~*")
    client.call("ACL", "SETUSER", "bob", "on", ">pass", "+@all", "-@dangerous", "~*")
    for owner in ("ann", "secret"):
        client.call("LPUSH", f"{owner}:jobs", "x")
        client.call("XGROUP", "CREATE", f"{owner}:events", owner, 0, "MKSTREAM")
        client.call("WEIR.DELAY", "IN", 600_000, "LPUSH", f"{owner}:jobs", "x")

    http = Http(server)
    for headers, status in (({}, 401), (basic(b":sesame"), 200), ({}, 401),
                            (basic(b"ann:wrong"), 401), (basic(b"bob:pass"), 403),
                            ({"Authorization": f"Bearer {token()}"}, 200),
                            ({"Authorization": f"Bearer {token(['ann:*'])}"}, 403)):
        assert http.call("GET", "/metrics", headers).status == status, headers
    values = scrape(server, {**basic(b"ann:pass"), "Host": "10.1.2.3:8379"})
    assert not [series for series in values if "secret" in series]
    assert_shows(values, {'queue_depth{db="0",queue="ann:jobs"}': 1, "all_queue_depth": 2,
                          'names_omitted{kind="groups"}': 1})
    assert http.post("/queues/jobs", b"x", basic(b"bob:pass")).status == 200
    assert http.post("/queues/jobs", b"x", basic(b"ann:pass")).status == 403


def test_a_token_key_alone_closes_it(start_server):
    server = start_server("--jwt-secret", SECRET, http=True)
    for headers in ({}, basic(b"default:anything")):
        assert Http(server).call("GET", "/metrics", headers).status == 401


def test_other_sites_cannot_scrape(server):
    for headers in ({"Host": "rebound.example", **basic(b"default:x")},
                    {"Host": "10.1.2.3", "Origin": "http://10.1.2.3"},
                    {"Sec-Fetch-Site": "cross-site"}):
        assert Http(server).call("GET", "/metrics", headers).status == 403
