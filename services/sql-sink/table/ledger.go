package table

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"braid/pkg/bus"
	"braid/pkg/sink"
)

// The sink's own tables, which lie beside its targets.
const (
	checkpointsName = "_braid_checkpoints"
	marksName       = "_braid_marks"
)

// A target's entries are its partitions' checkpoints, and these.
const (
	identityPart = -2
	ledgerPart   = -1
)

// evictEvery is how long a takeover waits behind another replica's transaction before it ends that.
const evictEvery = time.Second

func (t *target) own(table string) Name { return Name{t.name.Schema, table} }

func (t *target) checkpoints() string { return t.quoted(t.own(checkpointsName)) }

func (t *target) marks() string { return t.quoted(t.own(marksName)) }

// createOwn returns the statement that makes one of the sink's own tables.
func (t *target) createOwn(table string) string {
	columns := "part int, revision %[1]s NOT NULL, epoch bigint NOT NULL, session %[1]s NOT NULL, state %[2]s NOT NULL, PRIMARY KEY (target, part)"
	if table == marksName {
		columns = "round %[1]s, mark %[1]s, sweeper %[1]s NOT NULL, PRIMARY KEY (target, round, mark)"
	}
	return "CREATE TABLE " + t.quoted(t.own(table)) + fmt.Sprintf(" (target %[1]s, "+columns+")%[3]s", t.ShortText, t.LongText, t.TableOptions)
}

// ours matches the target's entries and marks.
func (t *target) ours() string { return "target = " + t.Literal(t.name.Table) }

// holder matches a checkpoint for as long as nobody has fenced its claimant.
func (t *target) holder(l *sink.Ledger, c *sink.Checkpoint) string {
	return fmt.Sprintf("%s AND part = %d AND revision = %s AND epoch = %d", t.ours(), c.Partition, t.Literal(l.Revision), c.Epoch)
}

func (t *target) stored(state any) string {
	text, _ := json.Marshal(state) // none of its types can fail
	return t.Literal(string(text))
}

// entry is a row of the checkpoints' table, as a tuple.
func (t *target) entry(part int32, state any) string {
	return fmt.Sprintf("(%s, %d, '', 0, '', %s)", t.Literal(t.name.Table), part, t.stored(state))
}

func (t *target) addEntries(ctx context.Context, c Conn, entries ...string) error {
	_, err := c.Exec(ctx, "INSERT INTO "+t.checkpoints()+" (target, part, revision, epoch, session, state) VALUES "+strings.Join(entries, ", ")+t.SkipDuplicates)
	return err
}

// update changes one entry, or returns ErrFenced.
func (t *target) update(ctx context.Context, c Conn, set, where string) error {
	n, err := c.Exec(ctx, "UPDATE "+t.checkpoints()+" SET "+set+" WHERE "+where)
	if err == nil && n == 0 || causeOf(err) == NoTable {
		return sink.ErrFenced
	}
	return err
}

// readEntries reads those that match, at one moment.
func (t *target) readEntries(ctx context.Context, c Conn, where string) (state sink.State, id identity, err error) {
	rows, err := ifExists(Strings(ctx, c, "SELECT part, epoch, state FROM "+t.checkpoints()+" WHERE "+where+" ORDER BY part"))
	for _, r := range rows {
		switch text := []byte(r[2]); r[0] {
		case strconv.Itoa(identityPart):
			err = errors.Join(err, json.Unmarshal(text, &id))
		case strconv.Itoa(ledgerPart):
			err = errors.Join(err, json.Unmarshal(text, &state.Ledger))
		default:
			var checkpoint sink.Checkpoint
			err = errors.Join(err, json.Unmarshal(text, &checkpoint))
			checkpoint.Epoch, _ = strconv.ParseInt(r[1], 10, 64) // the column is a bigint
			state.Checkpoints = append(state.Checkpoints, checkpoint)
		}
	}
	return state, id, err
}

func (t *target) State(ctx context.Context) (state sink.State, err error) {
	err = t.ask(ctx, "read checkpoints", func(ctx context.Context, c Conn) (err error) {
		var id identity
		if state, id, err = t.readEntries(ctx, c, t.ours()); err != nil {
			return err
		}
		signature, err := c.Sign(ctx, t.name)
		if err != nil || signature.Stamp == "" {
			return err
		}
		same, err := t.recognizes(ctx, c, id, signature)
		if state.TargetID = id.Token; !same {
			state.TargetID = "unknown"
		}
		return err
	})
	return state, err
}

func (t *target) Store(ctx context.Context, old *sink.Ledger, next sink.Ledger) error {
	return t.takeOver(ctx, "store checkpoints", func(c Conn) error {
		entries, was := []string{t.entry(ledgerPart, nil)}, ""
		if old != nil {
			was = old.Revision
		}
		for partition := range int32(next.Basis.Partitions) {
			entries = append(entries, t.entry(partition, sink.Checkpoint{Version: next.Version, Partition: partition, Written: time.Now()}))
		}
		if err := t.addEntries(ctx, c, entries...); err != nil {
			return err
		}
		if err := t.update(ctx, c, "state = "+t.stored(next), fmt.Sprintf("%s AND part = %d AND revision = %s", t.ours(), ledgerPart, t.Literal(was))); err != nil {
			return err
		}
		if err := t.update(ctx, c, "revision = "+t.Literal(next.Revision), fmt.Sprintf("%s AND part >= %d", t.ours(), ledgerPart)); err != nil {
			return err
		}
		if _, spentMarks := next.Marks(old); !spentMarks {
			return nil
		}
		return t.dropMarks(ctx, c)
	})
}

func (t *target) dropMarks(ctx context.Context, c Conn) error {
	_, err := c.Exec(ctx, "DELETE FROM "+t.marks()+" WHERE "+t.ours())
	return err
}

func (t *target) TearDown(ctx context.Context, l sink.Ledger) error {
	return t.takeOver(ctx, "remove checkpoints", func(c Conn) error {
		if _, err := c.Exec(ctx, "DELETE FROM "+t.checkpoints()+" WHERE "+t.ours()); err != nil || !l.Sweeping {
			return err
		}
		return t.dropMarks(ctx, c)
	})
}

// takeOver runs a transaction that changes all the target's checkpoints, whoever is writing them.
func (t *target) takeOver(ctx context.Context, what string, change func(Conn) error) error {
	return t.impatiently(ctx, what, func(c Conn) error { return t.transact(ctx, c, func() error { return change(c) }) })
}

// impatiently gives f a session of its own, which holds nobody up if this process freezes, and which no frozen writer holds up.
func (t *target) impatiently(ctx context.Context, what string, f func(Conn) error) error {
	c, err := t.connect(ctx)
	if err != nil {
		return t.explain("connect", err)
	}
	defer c.Close()
	if _, err = c.Exec(ctx, t.Impatience); err == nil {
		err = t.evicting(ctx, t.ours(), func() error { return f(c) })
	}
	return t.explain(what, err)
}

// evicting calls f. While that is held up, it ends the sessions of other processes that have claimed some checkpoints.
func (t *target) evicting(ctx context.Context, checkpoints string, f func() error) error {
	waiting, stop := context.WithCancel(ctx)
	var evictor sync.WaitGroup
	defer evictor.Wait()
	defer stop()
	evictor.Go(func() {
		for bus.Sleep(waiting, evictEvery) == nil {
			// If this goes on failing, so does f.
			_ = t.ask(waiting, "end a session", func(ctx context.Context, c Conn) error {
				tags, err := Strings(ctx, c, "SELECT session FROM "+t.checkpoints()+" WHERE session <> '' AND "+checkpoints)
				for _, tag := range tags {
					if _, own := t.tags.Load(tag[0]); !own {
						err = errors.Join(err, c.Evict(ctx, tag[0]))
					}
				}
				return err
			})
		}
	})
	return f()
}

func (t *target) Claim(ctx context.Context, l sink.Ledger, checkpoint sink.Checkpoint) (sink.Writer, sink.Checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	c, err := t.connect(ctx)
	if err != nil {
		return nil, checkpoint, t.explain("connect", err)
	}
	w := &writer{target: t, Layout: t.layout.Load(), conn: c, ledger: l, tag: "braid " + rand.Text()}
	t.tags.Store(w.tag, nil)
	held := t.holder(&l, &checkpoint)
	if err = c.Tag(ctx, w.tag); err == nil {
		err = t.evicting(ctx, held, func() error { return t.update(ctx, c, "epoch = epoch + 1, session = "+t.Literal(w.tag), held) })
	}
	var state sink.State
	if checkpoint.Epoch++; err == nil {
		if state, _, err = t.readEntries(ctx, c, t.holder(&l, &checkpoint)); err == nil && len(state.Checkpoints) == 0 {
			err = sink.ErrFenced
		}
	}
	if err != nil {
		w.Close()
		return nil, checkpoint, t.explain("claim a checkpoint", err)
	}
	return w, state.Checkpoints[0], nil
}

// transact commits what f does, unless it fails. It tries again after a deadlock.
func (t *target) transact(ctx context.Context, c Conn, f func() error) error {
	const tries = 10
	for try := 1; ; try++ {
		_, err := c.Exec(ctx, t.Begin)
		if err == nil {
			err = f()
		}
		if err == nil {
			if _, err = c.Exec(ctx, "COMMIT"); err == nil {
				return nil
			}
		}
		if _, failed := c.Exec(ctx, "ROLLBACK"); failed != nil || causeOf(err) != Contention || try == tries {
			return err
		}
		if err := bus.Sleep(ctx, time.Duration(try*try)*5*time.Millisecond); err != nil {
			return err
		}
	}
}
