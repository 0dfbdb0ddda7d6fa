# A shard of three nodes, with three etcd members. In this folder:
#   (umask 077; echo "WEIR_REQUIREPASS=$(openssl rand -hex 32)" > .env)
#   docker compose -f compose.cluster.yaml up --detach
# Redis clients on the network `default` list weir1, weir2 and weir3, port 6379, as their
# sentinels, and ask for the master `main`.
name: weir-cluster

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-etcd: &etcd
  <<: *confined
  build:
    context: ..
    dockerfile: docker/etcd.Dockerfile
  environment:
    ETCD_INITIAL_CLUSTER: etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
    ETCD_AUTO_COMPACTION_RETENTION: 1h
  networks: [etcd]

x-weir: &weir
  <<: *confined
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    WEIR_REQUIREPASS: ${WEIR_REQUIREPASS:?weir needs a password; set it in docker/.env}
  networks: [default, etcd]
  # So that etcd stops last, and a leader can hand over.
  depends_on: [etcd1, etcd2, etcd3]
  stop_grace_period: 1m

services:
  etcd1:
    <<: *etcd
    command: >-
      --name etcd1 --advertise-client-urls http://etcd1:2379
      --initial-advertise-peer-urls http://etcd1:2380
    volumes: ["etcd1:/data"]

  etcd2:
    <<: *etcd
    command: >-
      --name etcd2 --advertise-client-urls http://etcd2:2379
      --initial-advertise-peer-urls http://etcd2:2380
    volumes: ["etcd2:/data"]

  etcd3:
    <<: *etcd
    command: >-
      --name etcd3 --advertise-client-urls http://etcd3:2379
      --initial-advertise-peer-urls http://etcd3:2380
    volumes: ["etcd3:/data"]

  # Docker's published ports bypass the host's firewall, so the gateways are for this host only.
  weir1:
    <<: *weir
    command: >-
      --announce weir1:6379 --http-hosts weir1 --cluster-name weir
      --etcd http://etcd1:2379,http://etcd2:2379,http://etcd3:2379
    ports: ["127.0.0.1:8379:8379"]
    volumes: ["weir1:/data"]

  weir2:
    <<: *weir
    command: >-
      --announce weir2:6379 --http-hosts weir2 --cluster-name weir
      --etcd http://etcd1:2379,http://etcd2:2379,http://etcd3:2379
    ports: ["127.0.0.1:8380:8379"]
    volumes: ["weir2:/data"]

  weir3:
    <<: *weir
    command: >-
      --announce weir3:6379 --http-hosts weir3 --cluster-name weir
      --etcd http://etcd1:2379,http://etcd2:2379,http://etcd3:2379
    ports: ["127.0.0.1:8381:8379"]
    volumes: ["weir3:/data"]

networks:
  # This etcd asks for no password, so only the nodes may reach it.
  etcd:
    internal: true

volumes:
  etcd1:
  etcd2:
  etcd3:
  weir1:
  weir2:
  weir3:
