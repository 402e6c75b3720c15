# One image per service, and one for the command line:
#
#   docker build -f deploy/Dockerfile --build-arg SERVICE=joiner --build-arg PORT=7403 -t braid/joiner .
#   docker build -f deploy/Dockerfile --target braid -t braid/braid .
#
# The Kafka client and the SQL parser are C, so the two bases must agree on glibc.
ARG BUILD_IMAGE=golang:1.26-bookworm
ARG RUN_IMAGE=gcr.io/distroless/base-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -tags=grpcnotrace -trimpath -ldflags='-s -w' -o /out/ ./cmd/... ./services/... && mkdir /out/data

FROM ${RUN_IMAGE} AS base
USER 65532:65532

FROM base AS braid
COPY --from=build /out/braid /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/braid"]

FROM base AS service
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/data /files
ENV BRAID_DATA_DIR=/data BRAID_FILE_ROOT=/files BRAID_METRICS_LISTEN=0.0.0.0:9464
# Only control serves these.
ENV BRAID_REGISTRY_LISTEN=0.0.0.0:8081 BRAID_PROXY_LISTEN=0.0.0.0:8082 BRAID_CONNECT_LISTEN=0.0.0.0:8083 BRAID_CONSOLE_LISTEN=0.0.0.0:8084
ARG SERVICE=control
ARG PORT=7400
# With no shell, an entry point cannot use an argument, so the program always has this name.
COPY --from=build /out/${SERVICE} /usr/local/bin/service
ENV BRAID_LISTEN=0.0.0.0:${PORT}
EXPOSE ${PORT} 9464
HEALTHCHECK --interval=5s --start-period=60s CMD ["/usr/local/bin/service", "health"]
ENTRYPOINT ["/usr/local/bin/service"]
