# etcd for compose.cluster.yaml. This Debian release has 3.5.

FROM debian:13-slim
RUN groupadd --system --gid 999 etcd \
    && useradd --system --uid 999 --gid etcd --home-dir /var/lib/etcd --shell /usr/sbin/nologin etcd \
    && apt-get update \
    && apt-get install -y --no-install-recommends etcd-server etcd-client \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o etcd -g etcd -m 700 /data
USER 999:999
VOLUME /data
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["etcdctl", "endpoint", "health"]
ENTRYPOINT ["etcd", "--data-dir", "/data", \
            "--listen-client-urls", "http://0.0.0.0:2379", "--listen-peer-urls", "http://0.0.0.0:2380"]
