// Package starrocks is the StarRocks target of package sink. It writes by Stream
// Load, and uses SQL for all else.
//
// Invariant: a batch is committed only after its prepared transaction's label
// is stored with its checkpoint, and whoever takes over a partition first sees
// that transaction to its end. So no batch is loaded twice, and a replica that
// has been replaced can commit only what its successor would.
//
// A StarRocks transaction cannot be made to depend on a row, so the checkpoints are in Kafka.
package starrocks

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

// Driver is StarRocks as a kind of sink.
var Driver = sink.Driver{
	Kind: spec.StarRocks, Noun: "table", Rows: "rows", Flat: true, Open: open,
	// Each load adds a version to the table, and StarRocks refuses more once it has a thousand to compact.
	Batch: sink.BatchSize{Changes: 100_000, Bytes: 8 << 20, Pause: time.Second},
}

// target is one table.
type target struct {
	sink.Input
	*loader
	name    string
	journal *journal
	// mapping is set by Bind.
	mapping atomic.Pointer[mapping]

	connecting sync.Mutex
	pool       *sql.DB
}

func open(url string, s spec.Sink, in sink.Input) (sink.Target, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	if !fitsHeader(s.Table) || strings.Contains(s.Table, ".") || strings.HasPrefix(s.Table, "_braid") {
		return nil, problem.New("starrocks.name", "%q cannot name a StarRocks table", s.Table).
			WithFix("give the name alone, with the database in the URL; it cannot start with _braid")
	}
	return &target{Input: in, loader: newLoader(a), name: s.Table, journal: journalOf(in.Cluster)}, nil
}

func (t *target) Name() string { return t.sql.DBName + "." + t.name }

func (t *target) Close() {
	if t.pool != nil {
		_ = t.pool.Close()
	}
}

func (t *target) slot(partition int32) slot { return slot{t.sql.DBName, t.name, partition} }

// query passes each row of a statement's result to each. The values are good only during that call.
func (t *target) query(ctx context.Context, each func([][]byte) error, statement string, args ...any) (err error) {
	t.connecting.Lock()
	if t.pool == nil {
		t.pool, err = mysqldb.Open(ctx, t.sql)
	}
	pool := t.pool
	if t.connecting.Unlock(); err != nil {
		return reworded(err)
	}
	rows, err := pool.QueryContext(ctx, statement, args...)
	if err != nil {
		return t.explain(err)
	}
	defer rows.Close()
	err = mysqldb.EachRow(rows, each)
	return errors.Join(err, rows.Err())
}

// ask is query for a short statement with a small result. NULL gives "".
func (t *target) ask(ctx context.Context, statement string, args ...any) (result [][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	err = t.query(ctx, func(values [][]byte) error {
		texts := make([]string, len(values))
		for i, v := range values {
			texts[i] = string(v)
		}
		result = append(result, texts)
		return nil
	}, statement, args...)
	return result, err
}

func (t *target) explain(err error) error {
	switch said := strings.ToLower(err.Error()); {
	case mysqldb.Number(err) == 0:
	case strings.Contains(said, "access denied"):
		return problem.New("starrocks.denied", "table %s: %v", t.Name(), err).
			WithFix("grant the user SELECT, INSERT and ALTER on the table; to make tables or reload one, also CREATE TABLE in the database and those and DROP on all its tables")
	case strings.Contains(said, "replication num"):
		return problem.New("starrocks.replicas", "table %s: %v", t.Name(), err).WithFix("start more backends, or add replication-num=1 to the URL")
	}
	return fmt.Errorf("table %s: %w", t.Name(), err)
}

func (t *target) ledger() (e entry, l *sink.Ledger, err error) {
	e = t.journal.get(t.slot(ledgerSlot))
	err = e.decode(&l)
	return e, l, err
}

func (t *target) State(ctx context.Context) (state sink.State, err error) {
	if err := t.journal.sync(ctx); err != nil {
		return state, err
	}
	_, state.Ledger, err = t.ledger()
	for id := int32(0); err == nil && state.Ledger != nil && int(id) < state.Ledger.Basis.Partitions; id++ {
		var p *progress
		if err = t.journal.get(t.slot(id)).decode(&p); p != nil {
			state.Checkpoints = append(state.Checkpoints, p.Checkpoint)
		}
	}
	if err == nil {
		state.TargetID, _, err = t.identify(ctx)
	}
	return state, err
}

// Store replaces the ledger, and then fences the writers. If it is cut short, the next Claim does that.
func (t *target) Store(ctx context.Context, old *sink.Ledger, next sink.Ledger) error {
	e, stored, err := t.ledger()
	if err != nil {
		return err
	} else if (stored == nil) != (old == nil) || old != nil && stored.Revision != old.Revision {
		return sink.ErrFenced
	}
	newMarks, spentMarks := next.Marks(old)
	if newMarks {
		if err := t.createMarks(ctx, next.Round); err != nil {
			return err
		}
	}
	if _, err := t.journal.replace(ctx, e, next); newMarks && errors.Is(err, sink.ErrFenced) {
		return errors.Join(err, t.dropMarks(ctx, next.Round))
	} else if err != nil {
		return err
	}
	partitions := next.Basis.Partitions
	if old != nil {
		partitions = max(partitions, old.Basis.Partitions)
	}
	if err := t.fence(ctx, next, partitions); err != nil || !spentMarks {
		return err
	}
	return t.dropMarks(ctx, old.Round)
}

// fence ends all writing under earlier ledgers, and makes the checkpoints that are missing.
func (t *target) fence(ctx context.Context, l sink.Ledger, partitions int) error {
	for id := range int32(partitions) {
		if _, err := t.takeOver(ctx, l, id, func(p *progress) bool { return p.Revision != l.Revision }); err != nil {
			return err
		}
	}
	return nil
}

func (t *target) Claim(ctx context.Context, l sink.Ledger, c sink.Checkpoint) (sink.Writer, sink.Checkpoint, error) {
	if err := t.fence(ctx, l, l.Basis.Partitions); err != nil {
		return nil, c, err
	}
	w, err := t.takeOver(ctx, l, c.Partition, func(p *progress) bool {
		p.Checkpoint.Epoch++
		return p.Checkpoint.Epoch == c.Epoch+1
	})
	if err == nil && w == nil {
		err = sink.ErrFenced
	}
	if err != nil {
		return nil, c, err
	}
	return w, w.Checkpoint, nil
}

func (t *target) TearDown(ctx context.Context, l sink.Ledger) error {
	if l.Sweeping {
		if err := t.dropMarks(ctx, l.Round); err != nil {
			return err
		}
	}
	for id := int32(l.Basis.Partitions) - 1; id >= ledgerSlot; id-- {
		e := t.journal.get(t.slot(id))
		if _, err := t.journal.replace(ctx, e, nil); err != nil {
			return err
		}
		if p := (progress{}); id != ledgerSlot && e.decode(&p) == nil && p.Pending != nil {
			t.rollBack(ctx, p.Pending.Label)
		}
	}
	return nil
}
