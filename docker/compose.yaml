# In this folder:
#   (umask 077; echo "WEIR_REQUIREPASS=$(openssl rand -hex 32)" > .env)
#   docker compose up --detach
name: weir

services:
  weir:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      WEIR_REQUIREPASS: ${WEIR_REQUIREPASS:?weir needs a password; set it in docker/.env}
    # Docker's published ports bypass the host's firewall, so these are for this host only.
    ports:
      - 127.0.0.1:6379:6379
      - 127.0.0.1:8379:8379
    # The name by which other services reach the gateway.
    command: [--http-hosts, weir]
    volumes:
      - data:/data
    restart: unless-stopped
    stop_grace_period: 1m
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
