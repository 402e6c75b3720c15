package service

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/registry"
)

const kafkaSettings = "check KAFKA_BROKERS, and that " + kafkaProtocol + " and the other " + kafkaProperty + "* variables suit that listener"

// connect waits for Kafka, which may start later than this service, but not for one that refuses it.
func (s *Service) connect(ctx context.Context) (err error) {
	if s.Cluster, err = bus.Connect(s.Kafka); err != nil {
		return problem.New("config.kafka", "%v", err).WithFix(kafkaSettings)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case refusal := <-s.Cluster.Refused():
			stop(refusal)
		case <-ctx.Done():
		}
	}()
	for {
		if err = s.open(ctx); err == nil || ctx.Err() != nil || problem.As(err) != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		slog.Warn("waiting for Kafka", "error", err, "fix", "if it is running, "+kafkaSettings)
		if bus.Sleep(ctx, time.Second) != nil {
			return context.Cause(ctx)
		}
	}
}

func (s *Service) open(ctx context.Context) (err error) {
	// Both at once, so that an administrator is asked only once.
	topics := []bus.Topic{{Name: catalog.Topic(s.Cluster), Partitions: 1}}
	if s.RegistryURL == "" {
		topics = append(topics, bus.Topic{Name: registry.Topic(s.Cluster), Partitions: 1})
	}
	if _, err := s.Cluster.Ensure(ctx, topics...); err != nil {
		if p := problem.As(err); p != nil && p.Code == bus.Denied {
			return p.WithFix("%s", s.Cluster.Grants(topics, nil, nil))
		}
		return err
	}
	if s.Catalog == nil {
		if s.Catalog, err = catalog.Open(ctx, s.Cluster); err != nil {
			return err
		}
	}
	if s.Registry == nil {
		if s.Registry, err = registry.Open(ctx, s.Cluster, s.RegistryURL); err != nil {
			return err
		}
	}
	return s.Catalog.Announce(ctx, s.member())
}
