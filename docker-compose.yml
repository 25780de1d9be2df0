# docs/deploy.md explains this file. Settings go in .env beside it, which must set GRIDEX_DB_PASSWORD.
name: gridex

x-gridex: &gridex
  build:
    context: .
    target: gridex
    args:
      GRIDEX_UID: ${GRIDEX_UID:-1000}
  init: true
  restart: unless-stopped
  # Unlike the default driver, this one rotates logs.
  logging: {driver: local}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://gridex@postgres/gridex
    PGPASSWORD: ${GRIDEX_DB_PASSWORD:?set it in .env}
    REDIS_URL: redis://redis
    GRIDEX_URL: ${GRIDEX_URL:-http://127.0.0.1:${GRIDEX_PORT:-8000}}
  volumes:
    - state:/var/lib/gridex
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-healthcheck: &healthcheck
  interval: 30s
  timeout: 20s
  start_period: 90s

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, shared_buffers=256MB, -c, work_mem=32MB, -c, random_page_cost=1.1]
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: gridex
      POSTGRES_PASSWORD: ${GRIDEX_DB_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gridex]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:8
    command: [redis-server, --save, ""]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  migrate:
    <<: *gridex
    command: [gridex, prepare]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *gridex
    command: [gridex, web, --bind, 0.0.0.0, --port, "${GRIDEX_PORT:-8000}"]
    ports:
      - 127.0.0.1:${GRIDEX_PORT:-8000}:${GRIDEX_PORT:-8000}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python3, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:${GRIDEX_PORT:-8000}/healthz')"]

  worker:
    <<: *gridex
    command: [gridex, worker]
    healthcheck:
      <<: *healthcheck
      test: [CMD, gridex, worker, --check]

  slow-worker:
    <<: *gridex
    command: [gridex, worker, --slow]
    healthcheck:
      <<: *healthcheck
      test: [CMD, gridex, worker, --slow, --check]

  beat:
    <<: *gridex
    command: [gridex, beat]
    healthcheck:
      <<: *healthcheck
      test: [CMD, gridex, beat, --check]

  # A separate stack, so that sandbox sites never enter the production database.
  sandbox:
    profiles: [sandbox]
    build:
      context: .
      target: sandbox
    command: [gridex, up, --sandbox, --bind, 0.0.0.0, --port, "${GRIDEX_SANDBOX_PORT:-8001}"]
    init: true
    stop_grace_period: 30s
    cap_drop: [ALL]
    ports:
      - 127.0.0.1:${GRIDEX_SANDBOX_PORT:-8001}:${GRIDEX_SANDBOX_PORT:-8001}
    volumes:
      - sandbox:/var/lib/gridex
    healthcheck:
      <<: *healthcheck
      test: [CMD, gridex, beat, --check]

volumes:
  database:
  sandbox:
  state:
