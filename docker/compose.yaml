# A server, its database and broker, and a worker on this machine's first AMD GPU.
# docs/cluster.md has the settings.
name: cktune

x-service: &service
  init: true
  restart: unless-stopped

x-broker: &broker redis://:${REDIS_PASSWORD:?choose one}@redis:6379/0

services:
  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: cktune
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes:
      - results:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cktune]
      interval: 5s
      retries: 12

  redis:
    <<: *service
    image: redis:7
    # Nothing in Redis has to outlast a restart.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    ports:
      - ${REDIS_ADDRESS:-127.0.0.1}:6379:6379
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  server:
    <<: *service
    build:
      context: ..
      dockerfile: docker/server.Dockerfile
    command: [serve, --host=0.0.0.0, --port=8000, "--backend=${CKTUNE_BACKEND:-rocm}"]
    environment:
      CKTUNE_TOKEN: ${CKTUNE_TOKEN:?choose one}
      CKTUNE_DB: postgresql://cktune:${POSTGRES_PASSWORD}@postgres:5432/cktune
      CKTUNE_BROKER: *broker
    ports:
      - ${CKTUNE_ADDRESS:-127.0.0.1}:8000:8000
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  worker:
    <<: *service
    build:
      context: ..
      dockerfile: docker/worker.Dockerfile
    command: [worker, "--backend=${CKTUNE_BACKEND:-rocm}"]
    environment:
      CKTUNE_BROKER: *broker
    devices:
      - /dev/kfd
      - /dev/dri
    group_add:
      - ${GPU_GROUP:?the number of the group that owns /dev/kfd}
    volumes:
      - cache:/var/cache/cktune
    depends_on:
      redis: {condition: service_healthy}

volumes:
  results:
  cache:
