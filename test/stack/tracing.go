package stack

import (
	"context"
	"net/http"
	"path/filepath"
)

func (s *Stack) jaeger() *Process {
	argv := []string{
		s.tool("jaeger-all-in-one"), "--memory.max-traces=20000", "--log-level=warn",
		"--query.http-server.host-port=" + s.addr(Jaeger),
		"--collector.grpc-server.host-port=" + s.addr(portJaegerCollector),
	}
	// These cannot be turned off, and would otherwise listen on every interface.
	for _, unused := range []string{
		"admin.http.host-port", "collector.http-server.host-port", "http-server.host-port", "query.grpc-server.host-port",
		"processor.jaeger-binary.server-host-port", "processor.jaeger-compact.server-host-port", "processor.zipkin-compact.server-host-port",
	} {
		argv = append(argv, "--"+unused+"="+Loopback(0))
	}
	return &Process{
		argv:  argv,
		ports: []int{s.Ports[Jaeger], s.Ports[portJaegerCollector]},
		ready: func(ctx context.Context) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Addresses().JaegerURL+"/api/services", nil)
			if err != nil {
				return err
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			return response.Body.Close()
		},
	}
}

func (s *Stack) traceRelay() *Process {
	return &Process{
		argv:  []string{filepath.Join(s.Bin, TraceRelay), "-listen", s.addr(TraceRelay), "-jaeger", s.addr(portJaegerCollector)},
		ports: []int{s.Ports[TraceRelay]},
		ready: accepts(s.Ports[TraceRelay]),
	}
}
