package stack

import (
	"context"
	"fmt"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// Service describes one replica of a Braid service.
type Service struct {
	// Name names the replica's pid file, log and data folder, which are all under Dir.
	Name, Dir string
	// Binary is the path of the service's program.
	Binary string
	// Port serves gRPC. RegistryPort and ConnectPort are for control only.
	Port, RegistryPort, ConnectPort int
	// ProxyPort is for control's REST proxy, and ConsolePort for its console.
	ProxyPort, ConsolePort int
	// Servers has the Kafka and the trace endpoint to use.
	Servers Addresses
	// Env holds further settings, as NAME=value.
	Env []string
}

// DataDir is the replica's disposable cache.
func (s Service) DataDir() string { return filepath.Join(s.Dir, "data", s.Name) }

// Process returns the replica's process, which ends when the calling program does.
func (s Service) Process() *Process {
	p := &Process{
		Name: s.Name,
		Env: []string{
			"KAFKA_BROKERS=" + s.Servers.KafkaBrokers,
			"BRAID_LISTEN=" + Loopback(s.Port),
			"BRAID_DATA_DIR=" + s.DataDir(),
		},
		service: true,
		dir:     s.Dir,
		argv:    []string{s.Binary},
		ports:   []int{s.Port},
		ready:   func(ctx context.Context) error { return serving(ctx, Loopback(s.Port)) },
	}
	if s.Servers.OTLPEndpoint != "" {
		p.Env = append(p.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+s.Servers.OTLPEndpoint)
	}
	listen := func(variable string, port int) {
		if port != 0 {
			p.Env, p.ports = append(p.Env, variable+"="+Loopback(port)), append(p.ports, port)
		}
	}
	listen("BRAID_PROXY_LISTEN", s.ProxyPort)
	listen("BRAID_REGISTRY_LISTEN", s.RegistryPort)
	listen("BRAID_CONNECT_LISTEN", s.ConnectPort)
	listen("BRAID_CONSOLE_LISTEN", s.ConsolePort)
	if s.ConsolePort != 0 {
		p.Env = append(p.Env, "BRAID_TRACES_URL="+s.Servers.JaegerURL)
	}
	p.Env = append(p.Env, s.Env...)
	return p
}

// ProbeByHealthCommand makes Start wait for a service's own 'health' command, which knows its TLS settings.
func (p *Process) ProbeByHealthCommand() {
	p.ready = func(ctx context.Context) error { return p.Command(ctx, "health").Run() }
}

func serving(ctx context.Context, addr string) error {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	health, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		return err
	}
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return fmt.Errorf("its health is %s", health.GetStatus())
	}
	return nil
}
