# One image that stands in for those of Kafka, SQL Server, PostgreSQL, MongoDB, MySQL and Jaeger.
FROM braid-stand-in/debian
ARG TOOLS
ARG COMPOSE_TOOLS
ENV PATH=/usr/local/bin:/usr/bin:/usr/sbin:${TOOLS}/bin:${COMPOSE_TOOLS}/bin
COPY entrypoint.sh mssql-sim trace-relay /usr/local/bin/
RUN mkdir -p /opt/kafka/bin /opt/mssql-tools18/bin \
 && ln -s "${TOOLS}/bin/sqlcmd" /opt/mssql-tools18/bin/ \
 && printf '#!/bin/sh\nexec java -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "%s/kafka/*" "$@"\n' "${TOOLS}" >/usr/local/bin/kafka-java \
 && printf '#!/bin/sh\nexec kafka-java -XX:TieredStopAtLevel=1 org.apache.kafka.tools.TopicCommand "$@"\n' >/opt/kafka/bin/kafka-topics.sh \
 && chmod +x /usr/local/bin/kafka-java /opt/kafka/bin/kafka-topics.sh
STOPSIGNAL SIGINT
ENTRYPOINT ["entrypoint.sh"]
