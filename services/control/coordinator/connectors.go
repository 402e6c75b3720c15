package coordinator

import (
	"context"
	"errors"
	"slices"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
	"braid/services/control/resolve"
	"braid/services/control/transition"
)

// ErrConnectorExists refuses to create a connector that is there already.
var ErrConnectorExists = errors.New("the connector exists")

// ConnectorChange is a connector's translated configuration, and how to apply it.
type ConnectorChange struct {
	File *pipefile.File
	// Vet, if set, looks for further problems in what the file resolves to.
	Vet func(*spec.Pipeline) problem.List
	// New refuses to replace a connector. Paused and Halt give one that is new its state.
	New, Paused      bool
	Halt             transition.Halt
	AllowDestructive bool
}

// IsConnector reports whether a record, which may be nil, is that of a connector which has not been deleted.
func IsConnector(r *transition.Record) bool {
	return r != nil && r.File.Maker() == pipefile.Connector && r.Wanted != spec.Deleting && r.Halt != transition.Retired
}

// Connector returns the connector whose pipeline has this name, or nil.
func (c *Coordinator) Connector(ctx context.Context, name string) (*transition.Record, error) {
	_, record, err := c.current(ctx, name)
	if err != nil || !IsConnector(record) {
		return nil, err
	}
	return record, nil
}

// Connectors returns them all.
func (c *Coordinator) Connectors(ctx context.Context) (records []*transition.Record, err error) {
	if err := c.Catalog.Sync(ctx); err != nil {
		return nil, err
	}
	for _, d := range c.Catalog.Pipelines() {
		if record, err := transition.Read(d); err != nil {
			return nil, err
		} else if IsConnector(record) {
			records = append(records, record)
		}
	}
	return records, nil
}

// PutConnector creates or updates a connector. Unlike a file, it is stored even if it has to wait for a table or topic.
func (c *Coordinator) PutConnector(ctx context.Context, change ConnectorChange) (created bool, changes []*api.Change, err error) {
	response, err := c.applyAndCleanUp(ctx, &api.ApplyRequest{AllowDestructive: change.AllowDestructive}, func() (*proposal, error) {
		p, err := c.proposeConnector(ctx, change)
		created = err == nil && !IsConnector(p.was)
		return p, err
	})
	return created, response.GetChanges(), err
}

// CheckConnector returns the problems that PutConnector would, and changes nothing.
func (c *Coordinator) CheckConnector(ctx context.Context, change ConnectorChange) (problem.List, error) {
	p, err := c.proposeConnector(ctx, change)
	if err != nil {
		return nil, err
	}
	err = c.examine(ctx, p)
	return p.problems, err
}

func (c *Coordinator) proposeConnector(ctx context.Context, change ConnectorChange) (*proposal, error) {
	p, err := c.proposeMatched(ctx, change.File)
	if err != nil {
		return nil, err
	}
	switch {
	case IsConnector(p.was) && change.New:
		return nil, ErrConnectorExists
	case IsConnector(p.was):
		p.record.Halt = p.was.Halt
	case change.Paused:
		p.wanted, p.record.Halt = spec.Paused, change.Halt
	default:
		p.wanted = spec.Running
	}
	found := p.problems
	p.problems = nil
	for _, f := range found {
		if resolve.Awaited(f) {
			p.record.Pending = append(p.record.Pending, f.At(problem.Place{}))
		} else {
			p.problems = append(p.problems, f)
		}
	}
	if change.Vet != nil {
		p.problems = append(p.problems, change.Vet(&p.record.Pipeline)...)
	}
	c.findStarRocks(ctx, p.record)
	return p, nil
}

// findStarRocks changes the kind of the MySQL sinks whose server answers as StarRocks, which speaks the same protocol.
func (c *Coordinator) findStarRocks(ctx context.Context, r *transition.Record) {
	i := slices.IndexFunc(r.Pipeline.Sinks, func(s spec.Sink) bool { return s.Kind == spec.MySQL })
	if i < 0 {
		return
	}
	sink := r.Pipeline.Sinks[i] // a connector's sinks all have one URL
	sink.Kind = spec.StarRocks
	trial := &proposal{record: &transition.Record{Resolved: resolve.Resolved{Pipeline: r.Pipeline.Excerpts().Sink(sink)}}}
	if c.checkDatabases(ctx, trial); len(trial.record.Claims[sink.Unit().Name]) == 0 {
		return
	}
	r.File.Sinks = slices.Clone(r.File.Sinks)
	for i := range r.File.Sinks {
		r.File.Sinks[i].Kind = spec.StarRocks
	}
	for i := range r.Pipeline.Sinks {
		r.Pipeline.Sinks[i].Kind = spec.StarRocks
	}
}

func isPending(r *transition.Record) bool { return len(r.Pending) > 0 }

// followConnector applies a running connector's file again, if it passes a test, and stores why if that cannot be done.
func (c *Coordinator) followConnector(ctx context.Context, name string, test func(*transition.Record) bool) error {
	base, was, err := c.current(ctx, name)
	if err != nil || !IsConnector(was) || was.Wanted != spec.Running || !test(was) {
		return err
	}
	answered := false
	_, err = c.apply(ctx, &api.ApplyRequest{}, func() (*proposal, error) {
		p, err := c.proposeConnector(ctx, ConnectorChange{File: &was.File})
		if err == nil && p.base != base {
			return nil, errOvertaken
		}
		answered = err == nil && !p.unanswered
		return p, err
	})
	// A database that is away shows in the status of the units that run, which is never out of date.
	if problem.As(err) != nil && ctx.Err() == nil && (answered || isPending(was)) {
		refusals := problem.All(err, "")
		if asJSON(refusals) == asJSON(was.Pending) {
			return nil
		}
		was.Pending = refusals
		err = c.replace(ctx, base, was, nil)
	}
	if errors.Is(err, errOvertaken) || problem.As(err) != nil {
		return nil
	}
	return err
}

// findNewTables has each connector take in the tables or topics that have come to match its patterns.
func (c *Coordinator) findNewTables(ctx context.Context) error {
	var errs []error
	for _, d := range c.Catalog.Pipelines() {
		record, err := transition.Read(d)
		if err != nil || !IsConnector(record) || len(record.File.Sources) == 0 && !c.hasNewTopics(ctx, record) {
			continue
		}
		errs = append(errs, c.followAlone(ctx, d.Name))
	}
	return errors.Join(errs...)
}

func (c *Coordinator) followAlone(ctx context.Context, name string) error {
	unlock, err := c.lock(ctx, "refresh "+name)
	if err != nil {
		return err
	}
	defer unlock()
	return c.followConnector(ctx, name, IsConnector)
}

// RestartConnector looks at a running connector's tables and topics again, and starts its units afresh.
func (c *Coordinator) RestartConnector(ctx context.Context, name string) error {
	if err := c.followAlone(ctx, name); err != nil {
		return err
	}
	if r, err := c.Connector(ctx, name); r == nil || r.Wanted != spec.Running {
		return err
	}
	// A caller that gives up must not leave it paused.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databasePatience)
	defer cancel()
	if err := c.want(ctx, name, spec.Paused, false); err != nil {
		return err
	}
	return c.want(ctx, name, spec.Running, false)
}

// StopConnector pauses a connector, and has it shown as stopped.
func (c *Coordinator) StopConnector(ctx context.Context, name string) error {
	return c.halt(ctx, name, func(r *transition.Record) { r.Wanted, r.Halt = spec.Paused, transition.Stopped })
}

// DeleteConnector removes a connector. Like Kafka Connect, it leaves the topics, and the positions
// from which a connector of the same name goes on. Those of a sink that only upserts save nothing, and go.
func (c *Coordinator) DeleteConnector(ctx context.Context, name string) error {
	err := c.halt(ctx, name, func(r *transition.Record) {
		p := &r.Pipeline
		captures := slices.ContainsFunc(p.Sources, func(s spec.Source) bool { return s.Kind != spec.Kafka })
		if captures || slices.ContainsFunc(p.Sinks, func(s spec.Sink) bool { return s.Appends(p.Topic(s.From)) }) {
			r.Retire()
		} else {
			r.Delete(c.Cluster.Prefix)
		}
	})
	if err == nil {
		_, err = c.cleanUp(ctx, name, false) // the supervisor finishes what is left
	}
	return err
}

func (c *Coordinator) halt(ctx context.Context, name string, change func(*transition.Record)) error {
	var units []spec.Unit
	err := c.store(ctx, name, func(d *catalog.Definition, r *transition.Record) (*transition.Record, error) {
		if !IsConnector(r) {
			return nil, nil
		}
		units = d.Units()
		change(r)
		return r, nil
	})
	if err == nil {
		c.syncReplicas(ctx, units)
	}
	return err
}
