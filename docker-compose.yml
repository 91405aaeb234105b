# `docker compose up` runs on a CPU, and `docker compose --profile gpu up` runs the generator on TGI.
# `docker compose --profile cpu --profile monitoring up` adds Prometheus and Grafana.
# Further settings go in a file named .env. See docs/guides/deploy.md.
name: selfrag

x-selfrag: &selfrag
  image: selfrag:0.1.0
  pull_policy: never
  env_file: [{path: .env, required: false}]
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *selfrag
  restart: unless-stopped
  stop_grace_period: 35s
  volumes: [models:/models]
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        import grpc, sys
        from grpc_health.v1 import health_pb2 as health, health_pb2_grpc as stubs
        reply = stubs.HealthStub(grpc.insecure_channel(sys.argv[1])).Check(health.HealthCheckRequest(), timeout=5)
        sys.exit(reply.status != reply.SERVING)
      - localhost:50051
    interval: 15s
    timeout: 10s
    # The first start fetches and converts the models.
    start_period: 30m

x-settings: &settings
  SELFRAG_LISTEN: 0.0.0.0:50051
  # Only the gateway's ports are published, and only on loopback.
  SELFRAG_AUTH__ALLOW_UNAUTHENTICATED: "true"
  SELFRAG_AUTH__ENABLED: ${SELFRAG_AUTH__ENABLED:-${SELFRAG_AUTH__ROOT_KEY:+true}}
  SELFRAG_AUTH__ROOT_KEY: ${SELFRAG_AUTH__ROOT_KEY:-}
  SELFRAG_DATABASE_URL: postgresql://selfrag:${POSTGRES_PASSWORD:-selfrag}@postgres:5432/selfrag
  SELFRAG_KAFKA__BROKERS: kafka:9092
  SELFRAG_TELEMETRY__OTLP_ENDPOINT: http://collector:4317
  SELFRAG_TELEMETRY__METRICS_LISTEN: 0.0.0.0:9464

x-client-settings: &client-settings
  <<: *settings
  SELFRAG_SERVER: gateway:50051
  SELFRAG_TOKEN: ${SELFRAG_TOKEN:-${SELFRAG_AUTH__ROOT_KEY:-}}

services:
  # Builds the image for the rest, and makes the audit keys once.
  setup:
    <<: *selfrag
    build: {context: ., dockerfile: infra/Dockerfile}
    pull_policy: build
    entrypoint: [sh, -c, test -e /keys/audit.json || selfrag audit keys create /keys/audit.json]
    volumes: [keys:/keys]

  gateway:
    <<: *service
    command: [serve, gateway]
    environment:
      <<: *settings
      SELFRAG_ADDRESSES__GENERATION: generation:50051
      SELFRAG_ADDRESSES__RETRIEVAL: retrieval:50051
      SELFRAG_ADDRESSES__CRITIQUE: critique:50051
      SELFRAG_ADDRESSES__SELECTION: selection:50051
      SELFRAG_ADDRESSES__AUDIT: audit:50051
      SELFRAG_CONSOLE__LISTEN: 0.0.0.0:8051
      SELFRAG_CONSOLE__ALLOW_UNAUTHENTICATED: "true"
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8051:8051"]
    depends_on:
      generation: {condition: service_healthy, required: false}
      generation-tgi: {condition: service_healthy, required: false}
      retrieval: {condition: service_healthy}
      critique: {condition: service_healthy}
      selection: {condition: service_healthy}
      audit: {condition: service_healthy}

  generation:
    <<: *service
    # The empty profile is active when no other is, so this one gives way to generation-tgi.
    profiles: ["", cpu]
    command: [serve, generation]
    environment: *settings

  generation-tgi:
    <<: *service
    profiles: [gpu]
    command: [serve, generation]
    environment:
      <<: *settings
      SELFRAG_GENERATION__BACKEND: tgi
      SELFRAG_GENERATION__URL: http://tgi:8080
    networks: {default: {aliases: [generation]}}
    depends_on: {tgi: {condition: service_healthy}}

  retrieval:
    <<: *service
    command: [serve, retrieval]
    environment:
      <<: *settings
      SELFRAG_RETRIEVAL__QDRANT_URL: http://qdrant:6333
      # Conversations are encrypted with the same keys.
      SELFRAG_AUDIT__KEYS_FILE: /keys/audit.json
    volumes: [models:/models, keys:/keys:ro]
    depends_on:
      setup: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
      qdrant: {condition: service_healthy}

  critique:
    <<: *service
    command: [serve, critique]
    environment: *settings

  selection:
    <<: *service
    command: [serve, selection]
    environment: *settings

  audit:
    <<: *service
    command: [serve, audit]
    environment:
      <<: *settings
      SELFRAG_AUDIT__KEYS_FILE: /keys/audit.json
    volumes: [keys:/keys:ro]
    depends_on:
      setup: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  finetune:
    <<: *service
    command: [serve, finetune]
    environment: *client-settings
    # A consumer, with no gRPC port to ask.
    healthcheck: {disable: true}
    depends_on: {gateway: {condition: service_healthy}}

  # `docker compose run --rm cli ask "..."`. It sees this folder, read-only.
  cli:
    <<: *selfrag
    profiles: [cli]
    environment: *client-settings
    working_dir: /work
    volumes: [.:/work:ro]

  tgi:
    image: ghcr.io/huggingface/text-generation-inference:3.3.7
    profiles: [gpu]
    restart: unless-stopped
    command:
      - --model-id=${TGI_MODEL:-selfrag/selfrag_llama2_7b}
      - --max-top-n-tokens=20
      - --usage-stats=off
      - --hostname=0.0.0.0
      - --port=8080
    environment: [HF_TOKEN]
    shm_size: 1gb
    volumes: [tgi:/data]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:8080/health"]
      interval: 15s
      start_period: 60m

  postgres:
    image: docker.io/library/postgres:17.12-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: selfrag
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-selfrag}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, because the server that fills a new volume listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=selfrag]
      interval: 5s
      start_period: 1m

  qdrant:
    image: docker.io/qdrant/qdrant:v1.20.2
    restart: unless-stopped
    environment: {QDRANT__TELEMETRY_DISABLED: "true"}
    volumes: [qdrant:/qdrant/storage]
    healthcheck:
      # The image has no HTTP client.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/6333"]
      interval: 5s
      start_period: 1m

  kafka:
    image: docker.io/apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      # The relay creates the topic, with the log's retention.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 30s
      timeout: 30s
      start_period: 2m

  # Its image has no shell or client, and so no health check. Nothing waits for it.
  collector:
    image: docker.io/otel/opentelemetry-collector:0.149.0
    restart: unless-stopped
    command: [--config=/etc/collector.yaml]
    volumes: [./infra/collector.yaml:/etc/collector.yaml:ro]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./infra/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./infra/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 15s

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./infra/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./infra/grafana/dashboard.json:/etc/grafana/dashboards/selfrag.json:ro
    depends_on: {prometheus: {condition: service_healthy}}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 15s

volumes:
  prometheus:
  keys:
  models:
  postgres:
  qdrant:
  kafka:
  tgi:
