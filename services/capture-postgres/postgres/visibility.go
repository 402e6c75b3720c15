package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"braid/pkg/bus"
)

// xidSnapshot is a pg_snapshot: which transactions a query sees.
type xidSnapshot struct {
	xmax    uint64
	running []uint64
}

func parseSnapshot(text string) (s xidSnapshot, err error) {
	fields := strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == ',' })
	numbers := make([]uint64, len(fields))
	for i, field := range fields {
		if numbers[i], err = strconv.ParseUint(field, 10, 64); err != nil {
			break
		}
	}
	if err != nil || len(numbers) < 2 {
		return s, fmt.Errorf("%q is not a transaction snapshot", text)
	}
	return xidSnapshot{numbers[1], numbers[2:]}, nil
}

// shows reports whether a committed transaction is visible. The log has only the low half of its number.
func (s xidSnapshot) shows(xid uint32) bool {
	distance := int32(xid - uint32(s.xmax))
	_, running := slices.BinarySearch(s.running, s.xmax+uint64(int64(distance)))
	return distance < 0 && !running
}

// streamed has the transactions that the log has given and that no query is
// yet known to see. A commit is in the log before it is visible, and for long if it waits for a standby.
type streamed struct {
	mu      sync.Mutex
	count   uint64
	pending []streamedXid
}

type streamedXid struct {
	order uint64
	xid   uint32
}

func (s *streamed) add(xid uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	s.pending = append(s.pending, streamedXid{s.count, xid})
}

// bounds returns the order of the first pending transaction, which is above last if there is none, and of the last one given.
func (s *streamed) bounds() (first, last uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) == 0 {
		return s.count + 1, s.count
	}
	return s.pending[0].order, s.count
}

func (s *source) currentSnapshot(ctx context.Context) (text string, err error) {
	err = s.pool.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&text)
	return text, err
}

// forgetVisible drops the streamed transactions that every later query sees.
func (s *source) forgetVisible(ctx context.Context) error {
	if first, last := s.streamed.bounds(); first > last {
		return nil
	}
	text, err := s.currentSnapshot(ctx)
	if err != nil {
		return err
	}
	now, err := parseSnapshot(text)
	if err != nil {
		return err
	}
	s.streamed.mu.Lock()
	defer s.streamed.mu.Unlock()
	s.streamed.pending = slices.DeleteFunc(s.streamed.pending, func(p streamedXid) bool { return now.shows(p.xid) })
	return nil
}

// awaitStreamed returns once queries see every transaction that was streamed before the call.
func (s *source) awaitStreamed(ctx context.Context) error {
	first, last := s.streamed.bounds()
	if first > last {
		return nil
	}
	return poll(ctx, "a streamed transaction to become visible", func() (bool, error) {
		err := s.forgetVisible(ctx)
		first, _ := s.streamed.bounds()
		return first > last, err
	})
}

// awaitWriters returns once the transactions that are writing to a table have
// ended. One may have written before the table was published, or have been streamed by an earlier worker.
func (s *source) awaitWriters(ctx context.Context, r *relation) error {
	oids := []uint32{r.OID}
	for _, l := range r.leaves {
		oids = append(oids, l.OID)
	}
	var waitingFor []string
	return poll(ctx, "the open transactions that write to "+r.name().String(), func() (done bool, err error) {
		// A transaction may get another name, and no process, when it is prepared.
		waitingFor, err = collect(ctx, s, pgx.RowTo[string], `
			SELECT DISTINCT virtualtransaction FROM pg_locks
			WHERE relation = ANY($1::oid[]) AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
				AND mode = 'RowExclusiveLock' AND granted AND ($2::text[] IS NULL OR virtualtransaction = ANY($2) OR pid IS NULL)`, oids, waitingFor)
		return len(waitingFor) == 0, err
	})
}

// awaitRunning returns once every transaction that had written before the call has ended.
func (s *source) awaitRunning(ctx context.Context) error {
	var now string
	if err := s.pool.QueryRow(ctx, "SELECT pg_current_xact_id()::text").Scan(&now); err != nil {
		return err
	}
	return poll(ctx, "the server's open transactions", func() (done bool, err error) {
		err = s.pool.QueryRow(ctx, "SELECT pg_snapshot_xmin(pg_current_snapshot()) > $1::text::xid8", now).Scan(&done)
		return done, err
	})
}

// poll asks until the answer is yes, and logs what it waits for if that is slow.
func poll(ctx context.Context, what string, done func() (bool, error)) error {
	const longestPause = 200 * time.Millisecond
	defer time.AfterFunc(5*time.Second, func() { slog.Info("waiting for " + what) }).Stop()
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		if yes, err := done(); yes || err != nil {
			return err
		}
		if err := bus.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
