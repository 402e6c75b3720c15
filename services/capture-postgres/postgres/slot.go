package postgres

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"braid/pkg/bus"
	"braid/pkg/capture"
	"braid/pkg/problem"
)

// slot is a row of pg_replication_slots.
type slot struct {
	// Ours says that it decodes this database with pgoutput.
	Ours bool
	// Invalid says that the server has given up keeping its log.
	Invalid   bool
	Confirmed pglogrepl.LSN
	Retained  int64
	// Reader is the process that uses it, or 0, and Application the name that it gave.
	Reader      int32
	Application string
}

func (s *source) slotName() string { return cmp.Or(s.Source.Slot, s.Name) }

// loadSlot returns nil if there is no such slot.
func (s *source) loadSlot(ctx context.Context, name string) (*slot, error) {
	found, err := collect(ctx, s, pgx.RowToAddrOfStructByPos[slot], `
		SELECT coalesce(plugin = 'pgoutput' AND database = current_database(), false),
			wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL,
			coalesce(confirmed_flush_lsn, '0/0')::text,
			CASE WHEN pg_is_in_recovery() THEN 0 ELSE coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint END,
			coalesce(active_pid, 0), coalesce((SELECT application_name FROM pg_stat_activity WHERE pid = active_pid), '')
		FROM pg_replication_slots s WHERE slot_name = $1`, name)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// retained returns the bytes of WAL that a source's slot holds.
func retained(ctx context.Context, db capture.Source) (int64, error) {
	s := db.(*source)
	found, err := s.loadSlot(ctx, s.slotName())
	if found == nil {
		return 0, err
	}
	return found.Retained, nil
}

// takeSlot ends the slot's reader, and returns the slot as that left it. On a DBA's slot it ends only this source's own readers.
func (s *source) takeSlot(ctx context.Context, name string) (*slot, error) {
	for {
		found, err := s.loadSlot(ctx, name)
		if found == nil || found.Reader == 0 {
			return found, err
		}
		// A reader that is just leaving has no name.
		if name != s.Name && found.Application != s.Name {
			return nil, fmt.Errorf("slot %s is in use by process %d (%q)", name, found.Reader, found.Application)
		}
		if _, err := s.pool.Exec(ctx, "SELECT pg_terminate_backend($1)", found.Reader); err != nil {
			return nil, fmt.Errorf("end process %d, which reads slot %s: %w", found.Reader, name, err)
		}
		if err := bus.Sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (s *source) dropOwnSlot(ctx context.Context) error {
	found, err := s.takeSlot(ctx, s.Name)
	if found != nil {
		_, err = s.pool.Exec(ctx, "SELECT pg_drop_replication_slot($1)", s.Name)
	}
	return err
}

// createSlot is the SQL that makes a slot which survives a failover, where the server can.
func (s *source) createSlot(name string) string {
	failover := ""
	if s.version >= failoverVersion {
		failover = ", failover => true"
	}
	return fmt.Sprintf("SELECT pg_create_logical_replication_slot(%s, 'pgoutput'%s)", literal(name), failover)
}

// slotProblem says why a DBA's slot cannot be read, or returns nil.
func (s *source) slotProblem(found *slot) *problem.Error {
	name := s.Source.Slot
	switch {
	case found == nil:
		return problem.New("postgres.slot", "slot %s does not exist", name).WithFix("%s;", s.createSlot(name))
	case !found.Ours:
		return problem.New("postgres.slot", "slot %s does not decode this database with pgoutput", name).
			WithFix("name another slot, made in this database by: %s;", s.createSlot("NAME"))
	case found.Invalid:
		return problem.New("postgres.slot", "the server has invalidated slot %s", name).
			WithFix("SELECT pg_drop_replication_slot(%s); %s;", literal(name), s.createSlot(name))
	}
	return nil
}

// Begin implements capture.Source.
func (s *source) Begin(ctx context.Context) (capture.Position, error) {
	found, err := s.takeSlot(ctx, s.slotName())
	switch {
	case err != nil:
	case s.Source.Slot != "" && s.slotProblem(found) != nil:
		return nil, s.slotProblem(found)
	case found != nil && found.Ours && !found.Invalid:
		// The log of a transaction that is older than the publication cannot be decoded.
		err = s.awaitRunning(ctx)
	default:
		if err = s.dropOwnSlot(ctx); err == nil {
			_, err = s.pool.Exec(ctx, s.createSlot(s.Name))
		}
	}
	var at position
	if err == nil {
		err = s.pool.QueryRow(ctx, `
			SELECT greatest(confirmed_flush_lsn, pg_current_wal_flush_lsn())::text FROM pg_replication_slots WHERE slot_name = $1`, s.slotName()).Scan(&at.lsn)
	}
	if err != nil {
		return nil, fmt.Errorf("prepare slot %s: %w", s.slotName(), err)
	}
	return at.appendTo(nil), nil
}
