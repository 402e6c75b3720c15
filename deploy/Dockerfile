# One image per service, and one for the command line:
#
#   docker build -f deploy/Dockerfile --target joiner -t braid/joiner .
#
# The Kafka client and the SQL parser are C, so the two bases must agree on glibc.
ARG BUILD_IMAGE=golang:1.26-bookworm
ARG RUN_IMAGE=gcr.io/distroless/base-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/... ./services/... && mkdir /out/data

FROM ${RUN_IMAGE} AS base
USER 65532:65532

FROM base AS braid
COPY --from=build /out/braid /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/braid"]

FROM base AS service
COPY --from=build --chown=65532:65532 /out/data /data
ENV BRAID_DATA_DIR=/data

FROM service AS control
COPY --from=build /out/control /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7400 BRAID_REGISTRY_LISTEN=0.0.0.0:8081 BRAID_PROXY_LISTEN=0.0.0.0:8082 BRAID_CONNECT_LISTEN=0.0.0.0:8083
EXPOSE 7400 8081 8082 8083
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/control", "health"]
ENTRYPOINT ["/usr/local/bin/control"]

FROM service AS capture-postgres
COPY --from=build /out/capture-postgres /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7401
EXPOSE 7401
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/capture-postgres", "health"]
ENTRYPOINT ["/usr/local/bin/capture-postgres"]

FROM service AS capture-mssql
COPY --from=build /out/capture-mssql /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7402
EXPOSE 7402
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/capture-mssql", "health"]
ENTRYPOINT ["/usr/local/bin/capture-mssql"]

FROM service AS joiner
COPY --from=build /out/joiner /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7403
EXPOSE 7403
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/joiner", "health"]
ENTRYPOINT ["/usr/local/bin/joiner"]

FROM service AS mongo-sink
COPY --from=build /out/mongo-sink /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7404
EXPOSE 7404
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/mongo-sink", "health"]
ENTRYPOINT ["/usr/local/bin/mongo-sink"]

FROM service AS capture-mongo
COPY --from=build /out/capture-mongo /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7405
EXPOSE 7405
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/capture-mongo", "health"]
ENTRYPOINT ["/usr/local/bin/capture-mongo"]

FROM service AS capture-mysql
COPY --from=build /out/capture-mysql /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7406
EXPOSE 7406
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/capture-mysql", "health"]
ENTRYPOINT ["/usr/local/bin/capture-mysql"]

FROM service AS sql-sink
COPY --from=build /out/sql-sink /usr/local/bin/
ENV BRAID_LISTEN=0.0.0.0:7407
EXPOSE 7407
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/sql-sink", "health"]
ENTRYPOINT ["/usr/local/bin/sql-sink"]

FROM service AS file-sink
COPY --from=build /out/file-sink /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /files
ENV BRAID_LISTEN=0.0.0.0:7408 BRAID_FILE_ROOT=/files
EXPOSE 7408
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/file-sink", "health"]
ENTRYPOINT ["/usr/local/bin/file-sink"]
