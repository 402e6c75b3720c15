// Command trace-relay takes traces by OTLP and hands them to a Jaeger that predates OTLP.
// Only the local stack needs it: the Jaeger in docker-compose.yml takes OTLP itself.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"

	"github.com/jaegertracing/jaeger-idl/proto-gen/api_v2"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/jaeger"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip" // exporters may compress
)

func main() {
	listen := flag.String("listen", "127.0.0.1:4317", "address to take OTLP over gRPC on")
	collector := flag.String("jaeger", "127.0.0.1:14250", "address of Jaeger's gRPC collector")
	flag.Parse()
	log.Fatal(serve(*listen, *collector))
}

func serve(listen, collector string) error {
	conn, err := grpc.NewClient(collector, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(gogoCodec{}), grpc.WaitForReady(true)))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	ptraceotlp.RegisterGRPCServer(server, &relay{jaeger: api_v2.NewCollectorServiceClient(conn)})
	return server.Serve(listener)
}

type relay struct {
	ptraceotlp.UnimplementedGRPCServer
	jaeger api_v2.CollectorServiceClient
}

func (r *relay) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	for _, batch := range jaeger.ProtoFromTraces(request.Traces()) {
		if _, err := r.jaeger.PostSpans(ctx, &api_v2.PostSpansRequest{Batch: *batch}); err != nil {
			return ptraceotlp.NewExportResponse(), err
		}
	}
	return ptraceotlp.NewExportResponse(), nil
}

// gogoCodec lets Jaeger's messages encode themselves: the standard codec cannot handle their custom field types.
type gogoCodec struct{}

func (gogoCodec) Name() string { return "proto" }

func (gogoCodec) Marshal(message any) ([]byte, error) {
	if m, ok := message.(interface{ Marshal() ([]byte, error) }); ok {
		return m.Marshal()
	}
	return nil, fmt.Errorf("cannot encode a %T", message)
}

func (gogoCodec) Unmarshal(data []byte, message any) error {
	if m, ok := message.(interface{ Unmarshal([]byte) error }); ok {
		return m.Unmarshal(data)
	}
	return fmt.Errorf("cannot decode a %T", message)
}
