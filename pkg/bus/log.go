package bus

import (
	"context"
	"log/slog"
	"time"
)

// Log follows a small, compacted, one-partition topic from its start.
type Log struct {
	cluster   *Cluster
	partition Partition
	progress  Progress
	stop      context.CancelFunc
	stopped   chan struct{}
}

// OpenLog makes the topic if need be, and returns once apply has seen all that
// it holds. From then until Close, one goroutine calls apply with each new record.
func (c *Cluster) OpenLog(ctx context.Context, topic string, apply func(Record)) (*Log, error) {
	if _, err := c.Ensure(ctx, Topic{Name: topic, Partitions: 1}); err != nil {
		return nil, err
	}
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	l := &Log{cluster: c, partition: Partition{Topic: topic}, stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(l.stopped)
		position := Offsets{l.partition: 0}
		for {
			err := l.follow(following, position, apply)
			if Sleep(following, time.Second/4) != nil {
				return
			}
			slog.Warn("reading an internal topic again", "topic", topic, "error", err)
		}
	}()
	if err := l.Sync(ctx); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) follow(ctx context.Context, position Offsets, apply func(Record)) error {
	r, err := l.cluster.newReader(position, 5000) // a new record ends the wait
	if err != nil {
		return err
	}
	defer r.Close()
	for ctx.Err() == nil {
		batch, err := r.Poll(ctx, longWait, Limit{Records: 1000, Bytes: 4 << 20})
		if err != nil {
			return err
		}
		for _, record := range batch {
			apply(record)
		}
		position[l.partition] = r.position[l.partition]
		l.progress.Advance(position)
	}
	return ctx.Err()
}

// Sync returns once apply has seen everything written before the call.
func (l *Log) Sync(ctx context.Context) error {
	return l.progress.CatchUp(ctx, l.cluster, l.partition)
}

// Append writes a record, and returns once apply has seen it.
func (l *Log) Append(ctx context.Context, key, value []byte) error {
	if err := l.cluster.Send(ctx, Record{Partition: l.partition, Key: key, Value: value}); err != nil {
		return err
	}
	return l.Sync(ctx)
}

// Close returns once apply will be called no more.
func (l *Log) Close() {
	l.stop()
	<-l.stopped
}
