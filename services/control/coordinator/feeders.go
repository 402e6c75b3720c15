package coordinator

import (
	"context"
	"time"

	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/transition"
)

// Flush is Wait for one pipeline alone, with no limit of its own.
func (c *Coordinator) Flush(ctx context.Context, name string) error { return c.wait(ctx, name, 0) }

// waitThrough waits for a pipeline, and before that for those that feed it. Statements
// and connectors are a pipeline each, yet to their user they are steps of one flow.
func (c *Coordinator) waitThrough(ctx context.Context, name string, timeout time.Duration) error {
	began := time.Now()
	// If Kafka is out of reach, the wait itself deals with that.
	synced, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	_ = c.Catalog.Sync(synced)
	order := append(c.feeders(nil, name, map[string]bool{name: true}), name)
	for i, next := range order {
		left := timeout
		if i > 0 && timeout > 0 {
			left = max(time.Millisecond, (timeout - time.Since(began)).Round(time.Millisecond))
		}
		if err := c.wait(ctx, next, left); err != nil && next != name && problem.As(err) != nil {
			return about("pipeline "+next+", which feeds "+name, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// feeders appends the running pipelines that write what a statement or connector reads, each after its own.
func (c *Coordinator) feeders(order []string, name string, seen map[string]bool) []string {
	record, err := transition.Read(c.Catalog.Pipeline(name))
	if err != nil || record == nil || record.File.Origin == nil {
		return order
	}
	var read []string
	// A connector that still waits for its topic has that in its file alone.
	for _, sink := range record.File.Sinks {
		read = append(read, sink.From.Value)
	}
	for _, sink := range record.Pipeline.Sinks { // which a pattern may have found
		read = append(read, sink.From)
	}
	for _, v := range record.Pipeline.Views {
		for _, t := range v.Reads {
			read = append(read, t.Name)
		}
	}
	if source := record.File.Statement().Source; source != nil {
		read = append(read, source.Topic.Name)
	}
	for _, topic := range read {
		if d, _ := c.Catalog.Writer(topic); d != nil && d.State == spec.Running && !seen[d.Name] {
			seen[d.Name] = true
			order = append(c.feeders(order, d.Name, seen), d.Name)
		}
	}
	return order
}
