# PostgreSQL, the server and a simulated fleet.
#
#   docker compose up
#   docker compose exec -T server qpacer token show    # the admin token, made at the first start
#
# QPACER_PORT and QPACER_SIM_PORT move the published ports.
name: qpacer

x-health: &health
  interval: 2s
  timeout: 5s
  retries: 5
  start_period: 60s

services:
  db:
    image: postgres:17
    # The only way in is the socket, in a volume shared with the server alone.
    network_mode: none
    command: [postgres, -c, listen_addresses=]
    environment:
      POSTGRES_USER: qpacer
      # The image insists on a password. This one opens nothing: the socket does not ask for it,
      # and other hosts would be rejected even if there were a network.
      POSTGRES_PASSWORD: unused
      POSTGRES_HOST_AUTH_METHOD: reject
    volumes:
      - db-data:/var/lib/postgresql/data
      - db-socket:/var/run/postgresql
    shm_size: 256mb
    healthcheck:
      <<: *health
      # At the first start a temporary server answers on the same socket. The real one is process 1.
      test: [CMD-SHELL, '[ "$$(head -n 1 "$$PGDATA/postmaster.pid")" = 1 ] && pg_isready -q -h /var/run/postgresql -U qpacer']
    init: false
    stop_grace_period: 60s
    restart: unless-stopped

  server:
    build: .
    image: qpacer:local
    pull_policy: build
    command:
      - serve
      - --listen=:8080
      - --database-url=postgres://qpacer@/qpacer?host=/run/postgresql
      - --data-dir=/var/lib/qpacer
    ports:
      - 127.0.0.1:${QPACER_PORT:-8080}:8080
    volumes:
      - server-data:/var/lib/qpacer
      - db-socket:/run/postgresql:ro
    depends_on:
      db: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, qpacer, health, "http://127.0.0.1:8080/readyz"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  simulator:
    image: qpacer:local
    pull_policy: never # the server's build makes it
    command:
      - sim
      - --server=http://server:8080
      - --token-file=/var/lib/qpacer/admin-token
      - --listen=:8081
      - --report-interval=2s
    ports:
      - 127.0.0.1:${QPACER_SIM_PORT:-8081}:8081
    volumes:
      - server-data:/var/lib/qpacer:ro
    depends_on:
      server: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, qpacer, health, "http://127.0.0.1:8081/readyz"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

volumes:
  db-data:
  db-socket:
  server-data:
