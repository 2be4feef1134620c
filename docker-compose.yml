# PostgreSQL, Redis, the schema, workers and the server. Choose the two passwords first, of letters and digits:
#
#   printf 'POSTGRES_PASSWORD=%s\nREDIS_PASSWORD=%s\n' "$(openssl rand -hex 16)" "$(openssl rand -hex 16)" > .env
#   docker compose up --detach

x-pgmstore: &pgmstore
  build: .
  init: true
  environment:
    PGMSTORE_DATABASE_URL: postgresql://pgmstore:${POSTGRES_PASSWORD:?choose one, in .env}@postgres:5432/pgmstore
    PGMSTORE_BROKER_URL: redis://:${REDIS_PASSWORD:?choose one, in .env}@redis:6379/0

x-checks: &checks
  interval: 5s
  timeout: 10s
  retries: 3
  start_period: 2m

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: pgmstore
      POSTGRES_DB: pgmstore
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one, in .env}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      # Over TCP, which the server that the image runs while it sets up does not answer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, pgmstore]

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds only wake-ups, so it saves nothing.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?choose one, in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?choose one, in .env}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    healthcheck:
      <<: *checks
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *pgmstore
    command: [migrate]
    depends_on:
      postgres: { condition: service_healthy }

  worker:
    <<: *pgmstore
    restart: unless-stopped
    command: [worker, --concurrency, "${WORKER_PROCESSES:-2}"]
    volumes: ["data:/data"] # where schedules write their files
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
    healthcheck:
      <<: *checks
      interval: 20s
      test: [CMD-SHELL, 'pgmstore status | grep -q "^$$(uname -n):"']

  server:
    <<: *pgmstore
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${HTTP_PORT:-8000}:8000"]
    depends_on:
      migrate: { condition: service_completed_successfully }
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]

volumes:
  database:
  data:
