package service

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"
)

// Serve serves an HTTP API to those who may call, until ctx ends. The listener must come from Security.Listen.
func (s *Service) Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	return s.ServeUnguarded(ctx, listener, s.Security.Guard(handler))
}

// ServeUnguarded is Serve for a handler that applies Security.Guard itself.
func (s *Service) ServeUnguarded(ctx context.Context, listener net.Listener, handler http.Handler) (err error) {
	server := &http.Server{
		Handler: handler, TLSConfig: s.Security.Server.Clone(),
		ReadTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if server.TLSConfig != nil {
		err = server.ServeTLS(listener, "", "")
	} else {
		err = server.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// listenForScrapes returns the work of serving the metrics, which is none unless their address is set.
func (s *Service) listenForScrapes(ctx context.Context) (Work, error) {
	const variable = "BRAID_METRICS_LISTEN"
	address := os.Getenv(variable)
	if address == "" {
		return func(context.Context) error { return nil }, nil
	}
	listener, err := s.Security.Listen(variable, address)
	if err != nil {
		return nil, err
	}
	handler, err := s.Metrics.Handler(ctx, s.Name, s.Address)
	return func(ctx context.Context) error { return s.Serve(ctx, listener, handler) }, err
}
