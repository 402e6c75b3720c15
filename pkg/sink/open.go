package sink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// leastPatience is the shortest delay that a running sink takes for an
// absence. Without it, a topic that keeps tombstones for less than a reload
// takes would be reloaded for ever.
const leastPatience = 15 * time.Second

const offsetGone = "its position is no longer in the topic"

// opener starts a worker's sessions.
type opener struct {
	*binding
	task *stage.Task
	// reload is why the last session ended, if its round is spoilt.
	reload *reload
	// tombstones is how long the topic keeps a delete.
	tombstones time.Duration
	// running is set once any absence before the worker's start is made up for.
	running bool
	// starts are the first offsets of a topic that is appended.
	starts bus.Offsets
}

func (o *opener) open(ctx context.Context) (*session, error) {
	if _, err := o.target.Check(ctx, o.schema); err != nil {
		return nil, err
	}
	retentions, err := o.task.Cluster.Retentions(ctx, o.topic.Name)
	if err != nil {
		return nil, err
	}
	o.tombstones = retentions[o.topic.Name].Tombstones
	state, err := o.settle(ctx)
	if err != nil {
		return nil, err
	}
	o.running = true
	if held := state.Ledger.Held; held != nil && !o.accepts(held) {
		return nil, held.problem(o.binding)
	}
	if err := o.bind(ctx, true); err != nil {
		return nil, err
	}
	// Kafka takes offsets only from the group's present members. Asking it
	// between reading the epochs and claiming them keeps a replaced replica out.
	offsets := bus.Offsets{}
	for _, id := range o.task.Lease.Partitions {
		c, _ := state.checkpoint(id)
		offsets[bus.Partition{Topic: o.topic.Name, ID: id}] = c.Offset
	}
	if err := o.task.Lease.Publish(offsets); err != nil {
		return nil, err
	}
	if err := o.moveIn(ctx, state.Ledger); err != nil {
		return nil, err
	}
	s := newSession(ctx, o, *state.Ledger)
	if err := s.claim(state); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// settle returns the target's state with a ledger that this worker can go on from.
func (o *opener) settle(ctx context.Context) (State, error) {
	state, err := o.state(ctx)
	if err != nil {
		return state, err
	}
	info := o.task.Topics[o.topic.Name]
	next := Ledger{Version: version, Round: rand.Text(), Owner: o.owner, Basis: o.basis(info.ID, info.Partitions, state.TargetID)}
	next.Home = next.Round
	var why string
	if old := state.Ledger; o.owns(state) {
		next.Home = old.Home
		lost, err := o.expired(ctx, state)
		if err != nil {
			return state, err
		}
		if why, next.Asked = old.Basis.change(next.Basis, o.driver.Noun); lost != "" {
			why = lost
		} else if why == "" {
			if why, err = o.spoilt(ctx, state); why == "" || err != nil {
				return state, err
			}
		}
		next.Asked = next.Asked || old.Sweeping && o.allows(old)
		if why != offsetGone {
			o.carryOn(old, &next, lost != "")
		}
	} else if next.Asked, err = o.mayTake(ctx, state); err != nil {
		if now, _ := o.state(ctx); o.owns(now) {
			return state, ErrFenced // the rows are those of another replica, which has just begun
		}
		return state, err
	} else if next.Asked {
		why = "it is adopted"
	} else {
		next.Alone = o.appends && state.Ledger == nil
	}
	if err := o.begin(ctx, state.Ledger, next); err != nil {
		return state, err
	}
	if state.Ledger != nil && state.Ledger.Round == next.Round {
		o.task.Notice("going on with %s: %s", o.binding, why)
	} else if why != "" {
		o.task.Notice("reloading %s from the start of its topic: %s", o.binding, why)
	}
	o.running, o.reload = true, nil
	return o.settle(ctx)
}

// carryOn keeps the round of a sink that appends the same topic to the same target, as a new one would repeat rows.
func (o *opener) carryOn(old, next *Ledger, lost bool) {
	was := old.Basis
	if was.Partitions = next.Basis.Partitions; !o.appends || was != next.Basis {
		return
	}
	if next.Round, next.Floors, next.Alone = old.Round, old.Floors, old.Alone; lost {
		next.Floors = make([]int64, was.Partitions)
		for partition, start := range o.starts {
			next.Floors[partition.ID] = start
		}
	}
}

// allows reports whether the user has agreed to a sweep of any size.
func (o *opener) allows(l *Ledger) bool { return l.Asked || o.accepts(l.Held) }

func (o *opener) accepts(h *Hold) bool { return h != nil && o.task.Pipeline.Accepted > h.Accepted }

// expired returns a problem if a stream has lost records that the sink had yet to write. Once the
// user has accepted that, it says what was lost. It looks at all partitions, as one answer covers them all.
func (o *opener) expired(ctx context.Context, state State) (lost string, err error) {
	old, info := state.Ledger, o.task.Topics[o.topic.Name]
	if !o.appends || old.Basis.TopicID != info.ID {
		return "", nil
	}
	o.starts, err = o.task.Cluster.Starts(ctx, info.Whole()...)
	hold := &Hold{Accepted: o.task.Pipeline.Accepted}
	for partition, start := range o.starts {
		// A partition that has not begun owes nothing to records from before its time.
		if c, _ := state.checkpoint(partition.ID); c.Offset > 0 || c.Loaded {
			hold.Expired += max(0, start-c.Offset)
		}
	}
	switch {
	case hold.Expired == 0:
		return "", err
	case o.accepts(old.Held):
		return hold.problem(o.binding).What, nil
	case old.Held == nil:
		return "", o.hold(ctx, old, hold)
	}
	return "", hold.problem(o.binding)
}

// hold stores a stop in the ledger, and returns its problem.
func (o *opener) hold(ctx context.Context, old *Ledger, h *Hold) error {
	held := *old
	held.Held = h
	if _, err := o.store(ctx, old, held); err != nil {
		return err
	}
	return h.problem(o.binding)
}

// spoilt says why this worker's partitions cannot go on from their checkpoints, or nothing if they can.
func (o *opener) spoilt(ctx context.Context, state State) (why string, err error) {
	// What an appending reader found gone has expired, or lies past the end.
	if !o.appends && o.reload != nil && o.reload.round == state.Ledger.Round {
		return o.reload.why, nil
	}
	if !state.all(func(Checkpoint) bool { return true }) {
		return "a checkpoint is missing", nil
	}
	switch held := state.Ledger.Held; {
	case held == nil:
	case held.Rewound && o.accepts(held):
		return offsetGone, nil // the topic may have grown past the checkpoint since
	case held.Rewound || !o.allows(state.Ledger):
		return "", nil
	}
	ends, err := o.task.Cluster.Ends(ctx, bus.Start(o.topic.Name, o.task.Lease.Partitions...).Partitions()...)
	for partition, end := range ends {
		c, _ := state.checkpoint(partition.ID)
		if c.Offset > end && o.appends {
			return "", o.hold(ctx, state.Ledger, &Hold{Rewound: true, Accepted: o.task.Pipeline.Accepted})
		} else if c.extent() > end {
			return offsetGone, nil
		}
		// A worker that has run on has judged its own lag: see watch.
		since := c.Current
		if o.running {
			since = c.Written
		}
		if why := o.absence(since); why != "" && c.extent() > 0 {
			return why, nil
		}
	}
	return "", err
}

// absence says why deletes may have been missed since a time, or nothing if none can have.
func (o *opener) absence(since time.Time) string {
	limit := o.tombstones
	if o.running {
		limit = max(limit, leastPatience)
	}
	// Without its monotonic reading, the time also counts while the machine sleeps.
	away := time.Since(since.Round(0))
	if away <= limit || o.appends || o.sink.Shared {
		return ""
	}
	return fmt.Sprintf("the sink was last current %v ago, and the topic keeps deletes for %v", away.Round(time.Second), o.tombstones)
}

// begin starts a round.
func (o *opener) begin(ctx context.Context, old *Ledger, next Ledger) error {
	if err := o.confirmSpec(ctx); err != nil {
		return err
	}
	if err := o.target.Prepare(ctx); err != nil {
		return err
	}
	prepared, err := o.state(ctx)
	if err != nil {
		return err
	}
	next.Basis.TargetID = prepared.TargetID
	next.Sweeping = !o.appends && !o.sink.Shared && (old != nil || next.Asked)
	if old != nil && old.Basis.Partitions > next.Basis.Partitions {
		if err := o.discardLetters(ctx, next.Basis.Partitions); err != nil {
			return err
		}
	}
	if next, err = o.store(ctx, old, next); err != nil || !next.Sweeping {
		return err
	}
	// Only now that the last round's writers are fenced does an empty target prove that there is nothing to sweep.
	if empty, err := o.target.Empty(ctx); err != nil || !empty {
		return err
	}
	_, err = o.store(ctx, &next, next.swept())
	return err
}

func (l Ledger) swept() Ledger {
	l.Sweeping, l.Asked, l.Held = false, false, nil
	return l
}

func (b *binding) store(ctx context.Context, old *Ledger, next Ledger) (Ledger, error) {
	next.Revision = rand.Text()
	return next, b.target.Store(ctx, old, next)
}

// confirmSpec keeps a replica that has yet to hear of a change from starting a round for the pipeline as it was.
func (o *opener) confirmSpec(ctx context.Context) error {
	if err := o.task.Catalog.Sync(ctx); err != nil {
		return err
	}
	d := o.task.Catalog.Pipeline(o.owner.Pipeline)
	if d != nil && d.ID == o.owner.PipelineID && d.State == spec.Running && slices.ContainsFunc(d.Sinks, func(s spec.Sink) bool {
		return s.Name == o.sink.Name && reflect.DeepEqual(configOf(&d.Pipeline, s), configOf(o.task.Pipeline, o.sink))
	}) {
		return nil
	}
	return errors.New("the pipeline has changed")
}

// discardLetters removes the letters of partitions that the sink no longer has, which no worker would look after.
func (o *opener) discardLetters(ctx context.Context, partitions int) error {
	topic := o.task.Pipeline.DeadLetterTopic(o.owner.Prefix)
	letters, err := deadletter.List(ctx, o.task.Cluster, topic)
	if err != nil {
		return err
	}
	return deadletter.Discard(ctx, o.task.Cluster, topic, slices.DeleteFunc(letters, func(l *deadletter.Letter) bool {
		return l.Unit != o.task.Unit.Name || int(l.Shard) < partitions
	})...)
}
