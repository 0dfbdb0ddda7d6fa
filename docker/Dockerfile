# From the repository's root: docker build -f docker/Dockerfile -t weir .

FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/deps scripts/
RUN scripts/deps build && scripts/deps package && apt-get install -y --no-install-recommends make
COPY . .
RUN make package

FROM debian:12-slim
COPY --from=build /source/build/weir_*.deb /tmp/
# The user has a fixed id, so that a volume outlives its image. The settings hold no secret,
# and are readable so that --user works.
RUN groupadd --system --gid 999 weir \
    && useradd --system --uid 999 --gid weir --home-dir /data --shell /usr/sbin/nologin weir \
    && apt-get update \
    && apt-get install -y --no-install-recommends /tmp/weir_*.deb curl \
    && rm -rf /tmp/weir_*.deb /var/lib/apt/lists/* \
    && chmod -R a+rX /etc/weir \
    && install -d -o weir -g weir -m 700 /data
USER 999:999
WORKDIR /data
VOLUME /data
EXPOSE 6379 8379
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD curl -fsS --noproxy '*' http://127.0.0.1:8379/readyz \
    || curl -fsSk --noproxy '*' https://127.0.0.1:8379/readyz
# Listening on every address makes weir refuse to start without a password.
ENTRYPOINT ["weir", "/etc/weir/weir.conf", "--dir", "/data", "--bind", "*", "-::*"]
