package bus

import (
	"context"
	"sync"
	"time"
)

const (
	// gatherFor is the longest that callers wait for the request before theirs.
	gatherFor = 20 * time.Millisecond
	// sharedPatience is how long they wait for a request that they share, which another's deleted topic may hold up.
	sharedPatience = time.Second
)

// gatherer makes one request for all who ask while another is under way, so that
// hundreds of units cost a broker no more requests than a few. A request always
// begins after the calls that it answers. The zero value is ready.
type gatherer[K comparable, V any] struct {
	mu      sync.Mutex
	running int
	next    *gathering[K, V]
}

type gathering[K comparable, V any] struct {
	keys    []K
	callers int
	timer   *time.Timer
	ask     func() (map[K]V, error)
	done    chan struct{}
	answers map[K]V
	err     error
}

// get returns ask's answers for some keys. ask must bound itself, and be the
// same in every call. Each caller of a shared request that fails asks again alone.
func (g *gatherer[K, V]) get(ctx context.Context, keys []K, ask func(context.Context, []K) (map[K]V, error)) (map[K]V, error) {
	if len(keys) == 0 {
		return map[K]V{}, nil
	} else if err := ctx.Err(); err != nil {
		return nil, err
	}
	g.mu.Lock()
	if g.next == nil {
		b := &gathering[K, V]{done: make(chan struct{})}
		b.ask = func() (map[K]V, error) { return ask(context.WithoutCancel(ctx), b.keys) }
		g.next, b.timer = b, time.AfterFunc(gatherFor, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.start(b)
		})
	}
	b := g.next
	if b.keys, b.callers = append(b.keys, keys...), b.callers+1; g.running == 0 {
		g.start(b)
	}
	g.mu.Unlock()
	for patience := time.After(sharedPatience); ; {
		select {
		case <-b.done:
			if b.err == nil {
				return pick(b.answers, keys), nil
			} else if b.callers == 1 {
				return nil, b.err
			}
			return ask(ctx, keys)
		case <-patience:
			g.mu.Lock()
			shared := b.callers > 1
			g.mu.Unlock()
			if shared {
				return ask(ctx, keys)
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// start makes a request, unless it has been made. The caller holds the lock.
func (g *gatherer[K, V]) start(b *gathering[K, V]) {
	if b == nil || b != g.next {
		return
	}
	b.timer.Stop()
	g.next, g.running = nil, g.running+1
	go func() {
		b.answers, b.err = b.ask()
		close(b.done)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.running--
		g.start(g.next)
	}()
}

func pick[K comparable, V any](all map[K]V, keys []K) map[K]V {
	picked := make(map[K]V, len(keys))
	for _, key := range keys {
		if value, found := all[key]; found {
			picked[key] = value
		}
	}
	return picked
}
