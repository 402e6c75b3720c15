package joiner

import (
	"context"
	"time"

	"braid/pkg/bus"
	"braid/pkg/join"
)

const (
	// A read of burstRecords starts a burst, which lasts while records come at burstRate a second: about as fast as they could be rendered.
	burstRecords = 1000
	burstRate    = 50_000
	// burstLull is the longest pause within one. It outlasts those between a busy capture's transactions.
	burstLull = 80 * time.Millisecond
	// The busy stages of a process share out a burst of this size.
	burstRoots = 128_000
	burstBytes = 8 << 20
	// longestBurst bounds one that changes the same rows over and over.
	longestBurst = time.Second
)

// takeBurst goes on reading for as long as records pour in, and writes what they change in one pass, in key order. Scattered
// changes in batches of the usual size would each pass over all of the store's blocks, and then over all of a target's pages.
// What it does not postpone stays in the batch.
func (w *worker) takeBurst(ctx context.Context, reader *bus.Reader) error {
	size := join.Size{Roots: shareOf(burstRoots), Bytes: shareOf(burstBytes)}
	// Other inputs can add any number of roots with each record.
	limit := join.Size{Roots: size.Roots + join.Usual.Roots, Bytes: size.Bytes + join.Usual.Bytes}
	began := time.Now()
	for dry := began.Add(burstLull); time.Now().Before(dry) && time.Since(began) < longestBurst && !w.state.Full(size); {
		moved, err := w.read(ctx, reader, busyWait, limit, w.render)
		if err != nil {
			return err
		}
		// Each record earns its share of the rate, and no more than a lull is saved up.
		dry = time.Now().Add(min(burstLull, time.Until(dry)+time.Duration(moved)*time.Second/burstRate))
	}
	if latest, done := w.state.Backlog(); done < latest {
		return nil // they would wait behind a rewrite
	}
	step := shareOf(batchRecords)
	left := w.state.Postpone(step)
	if left == 0 {
		return nil
	}
	// These are not paced, as they are as fresh as any that follow them.
	err := w.render()
	for ; left > 0 && err == nil && ctx.Err() == nil; left -= step {
		w.state.Drain(step)
		err = w.render()
	}
	return err
}
