# The servers and tools of the local stack. install.sh installs them.
name: braid
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Servers. Kafka itself is in pom.xml.
  - postgresql=18.6
  - mongodb=8.3.7
  - mysql-server=9.6.0
  - jaeger=1.31.0
  - openjdk=25.0.2
  - maven=3.9.16
  # Clients, on the PATH after `source .stack/env`.
  - grpcurl=1.9.3
  - go-sqlcmd=1.10.0
  - kafkacat=1.7.1
  - mysql-client=9.6.0
  - mongo-tools=100.13.0
  # Checks.
  - buf=1.66.0
  - golangci-lint=2.12.2
  # Outside readers of Braid's topics and files.
  - python=3.12
  - pip
  - pip:
      - confluent-kafka[avro]==2.14.0
      - duckdb==2.0.1
