package capture

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/secret"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// Main runs a capture service and exits. Its name is "capture-" and the kind of source.
func Main(name, port string, driver Driver) {
	service.Main(name, port, func(_ context.Context, s *service.Service) (service.Work, error) {
		e := &engine{service: s, driver: driver}
		host := stage.NewHost(s, e)
		api.RegisterCaptureServiceServer(s.Server, &server{engine: e, host: host})
		api.RegisterSourceRowsServiceServer(s.Server, &rowsServer{engine: e, host: host})
		if driver.Retained != nil {
			s.Metrics.Observe(retention{e, host}.read, retainedBytes)
		}
		return host.Run, nil
	})
}

// engine runs the sources of one kind.
type engine struct {
	service *service.Service
	driver  Driver
}

// Units implements stage.Engine.
func (e *engine) Units(p *spec.Pipeline) []stage.Unit {
	var units []stage.Unit
	for _, source := range p.Sources {
		if source.Unit().Service != e.service.Name {
			continue
		}
		positions := p.PositionTopic(e.service.Cluster.Prefix, source)
		writes := []bus.Topic{{Name: positions, Partitions: 1}}
		for _, t := range source.Tables {
			writes = append(writes, stage.TopicOf(t.Topic))
		}
		units = append(units, stage.Unit{
			Unit: source.Unit(), Config: source, Writes: writes, Shared: positions,
			NewWorker: func(task *stage.Task) stage.Worker { return newWorker(e, task, source) },
		})
	}
	return units
}

// with opens a source for the length of f, and keeps its password out of any error. p may be nil.
func (e *engine) with(ctx context.Context, p *spec.Pipeline, source spec.Source, f func(Source) error) error {
	url, err := e.service.Key.Open(source.Connection)
	if err != nil {
		return err
	}
	config := Config{Source: source, URL: url}
	if p != nil {
		config.Name = objectName(p, source)
	}
	db, err := e.driver.Open(ctx, config)
	if err != nil {
		return secret.ScrubError(err, url)
	}
	defer db.Close()
	return secret.ScrubError(f(db), url)
}

// objectName can be read by a DBA, and its hash keeps it apart from the names of any other deployment.
func objectName(p *spec.Pipeline, source spec.Source) string {
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(p.Name+"_"+source.Name))
	hash := sha256.Sum256([]byte(p.ID + "\x00" + p.Name + "\x00" + source.Name))
	return fmt.Sprintf("braid_%.33s_%x", readable, hash[:5])
}
