package mssql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/problem"
)

// openWindow fixes the next bound: the newest captured commit, or the start of
// an instance if that comes first. With nothing new, the bound is st.at.
func (st *stream) openWindow(ctx context.Context) error {
	scanned := st.scanned.Load()
	p, err := st.progress(ctx)
	if err != nil {
		return err
	}
	instances, err := st.capturedInstances(ctx)
	if err != nil {
		return err
	}
	through := endOf(p.newest)
	if scanned != nil {
		through = later(through, *scanned)
	}
	if through != st.at {
		if err := st.checkTimeline(ctx, p.newest); err != nil {
			return err
		}
	}
	for _, t := range st.tables {
		// A table's changes cannot be placed until one of its instances has a start.
		if len(slices.DeleteFunc(instancesOf(instances, capture.NameOf(t)), instance.pending)) == 0 {
			through = st.at
		}
	}
	for _, in := range instances {
		if start := startOf(in.start); !in.pending() && !in.covers(st.at) && start.less(through) {
			through = start
		}
	}
	if err := st.openCursors(ctx, instances); err != nil {
		return err
	}
	if st.at.less(through) {
		if err := st.skipQuiet(ctx, through); err != nil {
			return err
		}
	}
	st.through, st.zone, st.newest, st.unconfirmed = later(through, st.at), p.zone, p.newest, true
	return nil
}

// checkTimeline refuses a position that this database has never been at. After
// a restore it lies past the newest commit, or, once new commits overtake it, between two.
func (st *stream) checkTimeline(ctx context.Context, newest lsn) error {
	commit := st.at.commit()
	var oldestStart, newestStart lsn
	var mapped bool
	// The starts are read last, so that a mapping row that cleanup removed is seen to lie below them.
	if err := st.one(ctx, query(`SELECT COUNT(*) FROM cdc.lsn_time_mapping WHERE start_lsn = CAST(@p1 AS binary(10))`, commit[:]), &mapped); err != nil || mapped {
		return err
	}
	if err := st.one(ctx, query(`SELECT MIN(start_lsn), MAX(start_lsn) FROM cdc.change_tables`), &oldestStart, &newestStart); err != nil {
		return err
	}
	ahead := newest.less(commit) && newestStart.less(commit)
	// An instance's start need not be a commit.
	skipped := st.at.operation() != opStart && !commit.less(oldestStart)
	if oldestStart != (lsn{}) && (ahead || skipped) {
		return fmt.Errorf("%w: its change tables have no commit at LSN %s, and reach %s", capture.ErrRewound, commit, newest)
	}
	return nil
}

// openCursors gives each table a cursor at st.at, on an instance that covers what follows.
func (st *stream) openCursors(ctx context.Context, instances []instance) error {
	if len(st.cursors) == 0 {
		st.cursors = make([]*cursor, len(st.tables))
	}
	for i, t := range st.tables {
		now, before := instancesOf(instances, capture.NameOf(t)), instancesOf(st.known, capture.NameOf(t))
		covering := slices.DeleteFunc(slices.Clone(now), func(in instance) bool { return !in.covers(st.at) })
		switch c := st.cursors[i]; {
		case len(covering) == 0:
			st.cursors[i] = nil
		case c == nil || !slices.Equal(covering, c.candidates):
			fresh, err := st.cursor(ctx, i, covering)
			if err != nil {
				return err
			}
			st.cursors[i] = fresh
		}
		if c := st.cursors[i]; c != nil {
			c.read, c.pending = st.at, nil
		}
		sameShape := func(a, b instance) bool { return a.id == b.id && a.lastDDL == b.lastDDL }
		if len(before) > 0 && !slices.EqualFunc(now, before, sameShape) {
			at := st.at
			st.reshaped = append(st.reshaped, capture.Change{Kind: capture.Reshaped, Table: i, Position: at[:]})
		}
	}
	st.known = instances
	return nil
}

// skipQuiet asks once which change tables have anything new, and marks the others as read.
func (st *stream) skipQuiet(ctx context.Context, through position) error {
	var probes []string
	for i, c := range st.cursors {
		if c != nil {
			probes = append(probes, "SELECT "+strconv.Itoa(i)+", MAX([__$start_lsn]) FROM "+quoteTable(c.instance.table()))
		}
	}
	if len(probes) < 2 {
		return nil
	}
	var i int
	var last lsn
	return st.each(ctx, query(strings.Join(probes, " UNION ALL ")), func() bool {
		if last.less(st.at.needs()) {
			st.cursors[i].read = through
		}
		return true
	}, &i, &last)
}

// closeWindow moves to the bound even if the tables were idle, so that cleanup never
// overtakes a quiet reader. It reports each table whose changes resume only here.
func (st *stream) closeWindow(changes []capture.Change) []capture.Change {
	// Only the last entry has the bound, so a crash between two reports repeats them.
	at, through := st.at, st.through
	if len(changes) > 0 {
		at = position(changes[len(changes)-1].Position)
	}
	for i, t := range st.tables {
		resumes := slices.ContainsFunc(instancesOf(st.known, capture.NameOf(t)), func(in instance) bool { return in.covers(through) })
		if st.cursors[i] == nil && resumes {
			changes = append(changes, capture.Change{Kind: capture.Lost, Table: i, Position: at[:],
				Bad: problem.New("mssql.changes_lost", "the changes of %s before LSN %s were cleaned up unread, or never captured", t, through.commit()).
					WithFix("raise the retention of SQL Server's cleanup job above the longest outage, and drop a capture instance only once it is read")})
		}
	}
	return append(changes, capture.Change{Kind: capture.Progress, Position: through[:]})
}
