# Braid with Kafka, SQL Server, PostgreSQL, MongoDB and Jaeger, running examples/orders.
# For development: the database password is known, and every port is on 127.0.0.1 only.
#
#   docker compose up -d
#   docker compose run --rm braid status orders
#   docker compose run --rm -T secrets cat /secrets/token    # for the console, at http://127.0.0.1:8084
#   docker compose --profile movies up -d    # also what examples/movies needs
#
# Starting it accepts the licence terms of SQL Server's Developer edition.
name: braid

x-health: &health
  interval: 5s
  timeout: 20s
  retries: 30
  start_period: 30s

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    secrets: {condition: service_completed_successfully}
    kafka: {condition: service_healthy}

x-settings: &settings
  KAFKA_BROKERS: kafka:19092
  BRAID_KEY_FILE: /secrets/key
  BRAID_TOKEN_FILE: /secrets/token
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317

x-cli: &cli
  build: {<<: *build, target: braid}
  environment:
    BRAID_ADDR: control:7400
    BRAID_TOKEN_FILE: /secrets/token
  working_dir: /examples
  volumes: ["secrets:/secrets:ro", "./examples:/examples:ro"]

services:
  # Braid. Each service is given only the database secret that it connects with.

  control:
    <<: *service
    build: {<<: *build, args: {SERVICE: control, PORT: 7400}}
    hostname: control
    environment:
      <<: *settings
      BRAID_TRACES_URL: http://127.0.0.1:${JAEGER_PORT:-16686}
    ports: ["127.0.0.1:${CONTROL_PORT:-7400}:7400", "127.0.0.1:${REGISTRY_PORT:-8081}:8081", "127.0.0.1:${PROXY_PORT:-8082}:8082", "127.0.0.1:${CONNECT_PORT:-8083}:8083", "127.0.0.1:${CONSOLE_PORT:-8084}:8084"]
    volumes: ["secrets:/secrets:ro"]

  capture-mssql:
    <<: *service
    build: {<<: *build, args: {SERVICE: capture-mssql, PORT: 7402}}
    hostname: capture-mssql
    environment:
      <<: *settings
      BRAID_SECRET_CRM_URL: sqlserver://sa:${DB_PASSWORD:-Braid-demo-1}@mssql:1433?database=crm
    volumes: ["secrets:/secrets:ro", "capture-mssql:/data"]

  capture-postgres:
    <<: *service
    build: {<<: *build, args: {SERVICE: capture-postgres, PORT: 7401}}
    hostname: capture-postgres
    environment:
      <<: *settings
      BRAID_SECRET_STORE_URL: &store-url postgres://postgres:${DB_PASSWORD:-Braid-demo-1}@postgres:5432/central_store
    volumes: ["secrets:/secrets:ro", "capture-postgres:/data"]

  joiner:
    <<: *service
    build: {<<: *build, args: {SERVICE: joiner, PORT: 7403}}
    hostname: joiner
    environment: *settings
    volumes: ["secrets:/secrets:ro", "joiner:/data"]

  mongo-sink:
    <<: *service
    build: {<<: *build, args: {SERVICE: mongo-sink, PORT: 7404}}
    hostname: mongo-sink
    environment:
      <<: *settings
      BRAID_SECRET_MONGO_URL: &mongo-url mongodb://mongo:27017/?replicaSet=rs0
    volumes: ["secrets:/secrets:ro"]

  # These start with a profile: their own name, or that of an example.

  capture-mongo:
    <<: *service
    profiles: [capture-mongo, quotes]
    build: {<<: *build, args: {SERVICE: capture-mongo, PORT: 7405}}
    hostname: capture-mongo
    environment:
      <<: *settings
      BRAID_SECRET_MONGO_URL: *mongo-url
    volumes: ["secrets:/secrets:ro"]

  capture-mysql:
    <<: *service
    profiles: [capture-mysql, movies]
    build: {<<: *build, args: {SERVICE: capture-mysql, PORT: 7406}}
    hostname: capture-mysql
    environment:
      <<: *settings
      BRAID_SECRET_MYSQL_URL: &mysql-url mysql://root:${DB_PASSWORD:-Braid-demo-1}@mysql:3306/demo?ssl-mode=REQUIRED
    volumes: ["secrets:/secrets:ro"]

  sql-sink:
    <<: *service
    profiles: [sql-sink, quotes, visits]
    build: {<<: *build, args: {SERVICE: sql-sink, PORT: 7407}}
    hostname: sql-sink
    environment:
      <<: *settings
      BRAID_SECRET_STORE_URL: *store-url
      BRAID_SECRET_MYSQL_URL: *mysql-url
      BRAID_SECRET_STARROCKS_URL: starrocks://root@starrocks:9030/demo?ssl-mode=DISABLED&load-via=starrocks:8040&replication-num=1
    volumes: ["secrets:/secrets:ro"]

  file-sink:
    <<: *service
    profiles: [file-sink, logs]
    build: {<<: *build, args: {SERVICE: file-sink, PORT: 7408}}
    hostname: file-sink
    environment: *settings
    volumes: ["secrets:/secrets:ro", "files:/files"]

  braid:
    <<: *cli
    profiles: [cli]

  # Steps that run once at each start, and change nothing the second time.

  secrets:
    image: &postgres-image postgres:18.6
    command: [sh, /scripts/secrets.sh]
    network_mode: none
    volumes: ["secrets:/secrets", "./deploy/compose:/scripts:ro"]

  seed-mssql:
    image: &mssql-image mcr.microsoft.com/mssql/server:2022-CU27-ubuntu-22.04
    platform: linux/amd64
    entrypoint: [sh, /scripts/seed-mssql.sh]
    command: []
    environment:
      SQLCMDPASSWORD: ${DB_PASSWORD:-Braid-demo-1}
    volumes: ["./deploy/compose:/scripts:ro", "./examples/orders:/example:ro"]
    depends_on:
      mssql: {condition: service_healthy}

  seed-postgres:
    image: *postgres-image
    command: [psql, -h, postgres, -U, postgres, -d, central_store, -v, ON_ERROR_STOP=1, -f, /example/store.sql]
    environment:
      PGPASSWORD: ${DB_PASSWORD:-Braid-demo-1}
    volumes: ["./examples/orders:/example:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  apply:
    <<: *cli
    command: [apply, -f, orders/pipeline.yaml]
    depends_on:
      seed-mssql: {condition: service_completed_successfully}
      seed-postgres: {condition: service_completed_successfully}
      mongo: {condition: service_healthy}
      control: {condition: service_healthy}
      capture-mssql: {condition: service_healthy}
      capture-postgres: {condition: service_healthy}
      joiner: {condition: service_healthy}
      mongo-sink: {condition: service_healthy}

  # The servers, in their makers' images.

  kafka:
    # From 4.3, a lone broker can lose the end of a transaction when it restarts.
    image: apache/kafka:4.2.2
    restart: unless-stopped
    environment:
      CLUSTER_ID: YnJhaWQtY29tcG9zZS0wMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *health
      interval: 10s # each check starts a JVM
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  mssql:
    image: *mssql-image
    platform: linux/amd64
    restart: unless-stopped
    hostname: mssql # the server records its name, and CDC fails once that changes
    environment:
      ACCEPT_EULA: "Y"
      MSSQL_PID: Developer
      MSSQL_SA_PASSWORD: ${DB_PASSWORD:-Braid-demo-1}
      MSSQL_AGENT_ENABLED: "true"
    ports: ["127.0.0.1:${MSSQL_PORT:-1433}:1433"]
    volumes: ["mssql:/var/opt/mssql"]
    healthcheck:
      <<: *health
      test: /opt/mssql-tools18/bin/sqlcmd -C -b -S localhost -U sa -P "$$MSSQL_SA_PASSWORD" -Q "SELECT 1"

  postgres:
    image: *postgres-image
    restart: unless-stopped
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD:-Braid-demo-1}
      POSTGRES_DB: central_store
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]

  mongo:
    # MongoDB 8 does not start on some Linux kernels from 6.19 on: use MONGO_TAG=7.0.40 there.
    image: mongo:${MONGO_TAG:-8.0.29}
    restart: unless-stopped
    command: [mongod, --replSet, rs0, --bind_ip_all, --quiet]
    ports: ["127.0.0.1:${MONGO_PORT:-27017}:27017"]
    volumes: ["mongo:/data/db", "./deploy/compose:/scripts:ro"]
    healthcheck:
      <<: *health
      test: [CMD, mongosh, --quiet, /scripts/mongo-health.js]

  mysql:
    image: mysql:9.6.0
    profiles: [capture-mysql, movies]
    restart: unless-stopped
    command: [mysqld, --gtid-mode=ON, --enforce-gtid-consistency=ON, --binlog-row-metadata=FULL]
    environment:
      MYSQL_ROOT_PASSWORD: ${DB_PASSWORD:-Braid-demo-1}
      MYSQL_DATABASE: demo
    ports: ["127.0.0.1:${MYSQL_PORT:-3306}:3306"]
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck:
      <<: *health
      test: [CMD, mysqladmin, ping, -h, 127.0.0.1]

  starrocks:
    image: starrocks/allin1-ubuntu:4.1.4
    profiles: [visits]
    restart: unless-stopped
    ports: ["127.0.0.1:${STARROCKS_PORT:-9030}:9030"]
    healthcheck:
      <<: *health
      test: mysql -h 127.0.0.1 -P 9030 -u root -e "CREATE DATABASE IF NOT EXISTS demo; SHOW BACKENDS" | grep -qw true

  jaeger:
    image: cr.jaegertracing.io/jaegertracing/jaeger:2.20.0
    restart: unless-stopped
    ports: ["127.0.0.1:${JAEGER_PORT:-16686}:16686"]
    healthcheck:
      <<: *health
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:13133/status"]

volumes:
  secrets:
  kafka:
  mssql:
  postgres:
  mongo:
  mysql:
  files:
  capture-mssql:
  capture-postgres:
  joiner:
