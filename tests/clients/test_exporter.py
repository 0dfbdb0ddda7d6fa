"""Debian's prometheus-redis-exporter, as operators run it against Redis."""
import http.client
import subprocess

from support.server import ROOT, reserve_port
from support.wait import wait_until

EXPORTER = ROOT / ".peers/redis-exporter/usr/bin/prometheus-redis-exporter"


def scrape(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    except ConnectionRefusedError:
        return None
    finally:
        connection.close()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def test_the_exporter_scrapes_without_errors(start_server, tmp_path):
    server = start_server("--latency-monitor-threshold", 1, "--slowlog-log-slower-than", 0)
    client = server.connect()
    client.pipeline([
        ("RPUSH", "jobs", "a", "b", "c"), ("XADD", "orders", "1-1", "f", "v"),
        ("XADD", "orders", "2-1", "f", "v"), ("XGROUP", "CREATE", "orders", "packers", 0),
        ("XREADGROUP", "GROUP", "packers", "ann", "COUNT", 1, "STREAMS", "orders", ">"),
        ("EVAL", "for i = 1, 3e6 do end", 0), ("GET", "jobs")])
    with reserve_port() as holder, open(tmp_path / "exporter.log", "w") as log:
        port = holder.getsockname()[1]
        exporter = subprocess.Popen(
            [EXPORTER, f"-redis.addr=redis://127.0.0.1:{server.port}",
             f"-web.listen-address=127.0.0.1:{port}", "-check-keys=job*", "-check-streams=order*",
             "-export-client-list", "-include-config-metrics", "-include-system-metrics"],
            stdout=log, stderr=log)
        try:
            metrics = wait_until(lambda: scrape(port), "the exporter answers")
        finally:
            exporter.kill()
            exporter.wait()

    log = (tmp_path / "exporter.log").read_text()
    assert "level=error" not in log and "level=warn" not in log, log
    assert client.info()["unknown_commands"] == "0"
    assert metrics.items() >= {
        "redis_up": 1, 'redis_exporter_last_scrape_error{err=""}': 0,
        'redis_db_keys{db="db0"}': 2, 'redis_key_size{db="db0",key="jobs"}': 3,
        'redis_commands_total{cmd="xadd"}': 2, 'redis_errors_total{err="WRONGTYPE"}': 1,
        'redis_stream_length{db="db0",stream="orders"}': 2,
        'redis_stream_group_messages_pending{db="db0",group="packers",stream="orders"}': 1,
    }.items()
    for prefix in ["redis_memory_used_dataset_bytes", "redis_slowlog_length",
                   "redis_latency_spike_duration_seconds", "redis_latency_percentiles_usec",
                   "redis_connected_clients_details"]:
        assert any(name.startswith(prefix) and metrics[name] > 0 for name in metrics), prefix
