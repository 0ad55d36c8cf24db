# export TOKENTILL_ADMIN_TOKEN=$(openssl rand -hex 24) REDIS_PASSWORD=$(openssl rand -hex 24)
# docker compose -f config/deploy/compose.yaml up --build --detach
name: tokentill

services:
  tokentill:
    build:
      context: ../..
      dockerfile: config/deploy/Dockerfile
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    environment:
      TOKENTILL_ADMIN_TOKEN: ${TOKENTILL_ADMIN_TOKEN:?set it to a long random string}
      TOKENTILL_LEDGER: redis://:${REDIS_PASSWORD:?set it to a long hex string}@redis:6379/0
    ports:
      - 127.0.0.1:8402:8402
    volumes:
      - .:/etc/tokentill:ro   # the folder, since a mounted file would not follow an editor's rename
      - state:/var/lib/tokentill
    tmpfs:
      - /tmp   # the workers' metrics
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 150s
    restart: unless-stopped
    depends_on:
      redis:
        condition: service_healthy

  redis:
    image: redis:7
    command: [redis-server, /etc/redis/redis.conf, --bind, 0.0.0.0, --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - ../redis.conf:/etc/redis/redis.conf:ro
      - ledger:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  state:
  ledger:
