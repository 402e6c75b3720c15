package bus

import (
	"context"
	"maps"
	"sync"
	"time"
)

// Signal wakes goroutines that wait for something to change. The zero value is ready.
type Signal struct {
	mu      sync.Mutex
	changed chan struct{}
}

// Changed returns a channel that the next Notify closes. Take it before looking at what it guards.
func (s *Signal) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Notify wakes all waiters.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Until returns once done reports true. It asks again after each Notify.
func (s *Signal) Until(ctx context.Context, done func() bool) error {
	for {
		changed := s.Changed()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Progress is how far a consumer has got, for other goroutines to wait on. The zero value is ready.
type Progress struct {
	mu      sync.Mutex
	offsets Offsets
	moved   Signal
	// ends are the latest that Lag has heard of. asking is set while it waits for newer ones.
	ends   Offsets
	asking chan struct{}
}

// Advance records that everything before the offsets has been dealt with.
func (p *Progress) Advance(to Offsets) {
	p.mu.Lock()
	if p.offsets == nil {
		p.offsets = Offsets{}
	}
	maps.Copy(p.offsets, to)
	p.mu.Unlock()
	p.moved.Notify()
}

// Behind returns by how many offsets the progress falls short of target.
func (p *Progress) Behind(target Offsets) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offsets.Behind(target)
}

// CatchUp returns once the progress has passed everything that the partitions hold now.
func (p *Progress) CatchUp(ctx context.Context, c *Cluster, partitions ...Partition) error {
	ends, err := c.Ends(ctx, partitions...)
	if err != nil {
		return err
	}
	return p.moved.Until(ctx, func() bool { return p.Behind(ends) == 0 })
}

// Lag returns how many offsets the partitions hold beyond the progress. If Kafka does not say at once, it goes by the last answer.
func (p *Progress) Lag(ctx context.Context, c *Cluster, partitions ...Partition) int64 {
	return p.lag(ctx, func() (Offsets, error) { return c.Ends(context.WithoutCancel(ctx), partitions...) })
}

// lag keeps one request in flight. A broker answers a connection's requests in
// order, so those that callers had given up on would hold up all the service's others.
func (p *Progress) lag(ctx context.Context, ask func() (Offsets, error)) int64 {
	p.mu.Lock()
	if p.asking == nil {
		p.asking = make(chan struct{})
		go func() {
			ends, err := ask()
			p.mu.Lock()
			defer p.mu.Unlock()
			if err == nil {
				p.ends = ends
			}
			close(p.asking)
			p.asking = nil
		}()
	}
	answered := p.asking
	p.mu.Unlock()
	select {
	case <-answered:
	case <-time.After(100 * time.Millisecond):
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offsets.Behind(p.ends)
}

// Of returns the progress in one topic.
func (p *Progress) Of(topic string) Offsets {
	p.mu.Lock()
	defer p.mu.Unlock()
	offsets := maps.Clone(p.offsets)
	maps.DeleteFunc(offsets, func(partition Partition, _ int64) bool { return partition.Topic != topic })
	return offsets
}
