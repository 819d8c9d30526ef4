# Needs four secrets in deploy/.env; docs/deployment.md shows how to make them.
name: baton

x-baton: &baton
  image: baton
  # The name is not ours on Docker Hub. nats-config builds the image for all.
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-database: &database
  BATON_DATABASE_URL: postgres://baton:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres:5432/baton
  # Encrypts what is stored. Without it the cluster starts, and refuses to store a secret. Keep a copy elsewhere.
  BATON_SECRET_KEY: ${BATON_SECRET_KEY:-}

services:
  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: baton
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck:
      # Over TCP, because the server that sets the database up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=baton]
      interval: 2s
      retries: 60

  # NATS trusts keys that are in the database, so its config is generated at each start.
  nats-config:
    <<: *baton
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      # Outside agents for the nodes, such as "claude codex".
      args: { AGENTS: "${BATON_AGENTS:-}" }
    command: [nats-config, --listen, "0.0.0.0:4222", --data-dir, /tmp/nats, --output, /var/lib/baton/nats.conf]
    environment: *database
    volumes: ["nats-config:/var/lib/baton"]
    networks: [stores]
    depends_on:
      postgres: { condition: service_healthy }

  nats:
    image: nats:2.10-alpine
    restart: unless-stopped
    user: "1000:1000"
    command: [--config, /var/lib/baton/nats.conf]
    volumes: ["nats-config:/var/lib/baton:ro"]
    networks: [stores]
    depends_on:
      nats-config: { condition: service_completed_successfully }

  coordinator:
    <<: *baton
    restart: unless-stopped
    command:
      [
        up,
        --no-node,
        --listen,
        0.0.0.0,
        --port,
        "7420",
        --no-tls,
        --public-url,
        "${BATON_PUBLIC_URL:-http://localhost:7420}",
      ]
    environment:
      <<: *database
      BATON_NATS_URL: nats://nats:4222
      BATON_OPERATOR_TOKEN: ${BATON_OPERATOR_TOKEN:?set it in deploy/.env}
      BATON_JOIN_TOKEN: ${BATON_JOIN_TOKEN:?set it in deploy/.env}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      # With s3://bucket/prefix, files are kept there and not in Postgres.
      BATON_STORAGE_URL: ${BATON_STORAGE_URL:-}
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-}
      AWS_SESSION_TOKEN: ${AWS_SESSION_TOKEN:-}
      AWS_REGION: ${AWS_REGION:-}
      AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
      # Jaeger takes only traces. autoscale.sh reads /metrics.
      OTEL_METRICS_EXPORTER: prometheus
    volumes: ["coordinator:/var/lib/baton"]
    # Plain HTTP, so only this machine, or a proxy on it, may reach it.
    ports: ["127.0.0.1:7420:7420"]
    networks: [stores, nodes]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7420/readyz"]
      interval: 2s
      retries: 60
    depends_on: [nats]

  # Their commands can reach the coordinator and the internet, but not Postgres, NATS or Jaeger.
  executor:
    <<: *baton
    restart: unless-stopped
    command: [join, --ephemeral, --slots, "${BATON_SLOTS:-16}"]
    environment:
      BATON_URL: http://coordinator:7420
      BATON_JOIN_TOKEN: ${BATON_JOIN_TOKEN:?set it in deploy/.env}
    deploy: { replicas: 2 }
    networks: [nodes]
    stop_grace_period: 40s
    depends_on:
      coordinator: { condition: service_healthy }

  jaeger:
    image: jaegertracing/all-in-one:1.62.0
    restart: unless-stopped
    environment:
      MEMORY_MAX_TRACES: "10000"
    ports: ["127.0.0.1:16686:16686"]
    networks: [stores]

networks:
  stores:
  nodes:

volumes:
  postgres:
  nats-config:
  coordinator:
