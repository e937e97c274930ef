# Turns two-way TLS on, for a new cluster or one that has data. See docs/security.md.
#
#   flotilla tls init tls --host broker-1,broker-2,broker-3
#   docker compose --file docker-compose.yml --file docker-compose.tls.yml up --detach
#   flotilla cluster status --credentials tls/admin

x-secured: &secured
  depends_on:
    certificates: {condition: service_completed_successfully}
  environment:
    FLOTILLA_TLS_DIR: /etc/flotilla/tls
    FLOTILLA_INSECURE: "false"
    # For the health check. A node's certificate gives a client no rights.
    FLOTILLA_CREDENTIALS: /etc/flotilla/tls
  volumes: ["certificates:/etc/flotilla/tls:ro"]

services:
  # On the host only its owner can read the node's key, so this copies it for the brokers' user. The CA's key stays out.
  # After a renewal, run it again: the brokers take the new files as they run.
  certificates:
    image: ${RUNTIME_IMAGE:-debian:bookworm-slim}
    command: [sh, -c, "install --owner 10001 --mode 600 /from/* /to"]
    network_mode: none
    read_only: true
    volumes:
      - {type: bind, source: "${FLOTILLA_TLS_DIR:-./tls/node}", target: /from, read_only: true}
      - certificates:/to

  broker-1: *secured
  broker-2: *secured
  broker-3: *secured

volumes:
  certificates:
