package capture

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

func namesOf(tables []*table) []TableName {
	names := make([]TableName, len(tables))
	for i, t := range tables {
		names[i] = NameOf(t.spec)
	}
	return names
}

// describe returns each table's description, or a problem if one no longer matches its spec.
func describe(ctx context.Context, db Source, tables []*table) ([]Description, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := db.Describe(ctx, namesOf(tables))
	if err != nil {
		return nil, err
	}
	described := make([]Description, len(tables))
	for i, t := range tables {
		d, exists := found[NameOf(t.spec)]
		difference := "it was dropped or renamed"
		if exists {
			difference = compare(t.spec, d.Schema)
		}
		if difference != "" {
			return nil, problem.New("source.schema_changed", "table %s has changed: %s", t.name, difference).
				WithFix("control follows the change by itself if it is running; otherwise apply the pipeline again")
		}
		described[i] = d
	}
	return described, nil
}

// compare says how a table differs from its spec, or returns "".
func compare(want spec.Table, have row.Schema) string {
	schema := want.Topic.Schema
	for _, c := range schema.Columns {
		i := row.Index(have.Columns, c.Name)
		switch {
		case i < 0:
			return fmt.Sprintf("column %s was dropped or renamed", c.Name)
		case !have.Columns[i].Type.Equal(c.Type):
			return fmt.Sprintf("the type of column %s is now %s", c.Name, have.Columns[i].Type)
		case c.NotNull && !have.Columns[i].NotNull && row.Index(schema.Key, c.Name) < 0:
			return fmt.Sprintf("column %s may now be NULL", c.Name)
		}
	}
	for _, c := range have.Columns {
		if want.Whole && row.Index(schema.Columns, c.Name) < 0 && !slices.Contains(want.Exclude, c.Name) {
			return fmt.Sprintf("column %s was added", c.Name)
		}
	}
	if primary := row.Names(have.Key); !want.NamedKey && !slices.Equal(primary, row.Names(schema.Key)) {
		return fmt.Sprintf("its primary key is now (%s)", strings.Join(primary, ", "))
	}
	return ""
}

// checkTables ends the session if one of the tables is not what it was at the start.
func (s *session) checkTables(tables ...*table) error {
	if err := s.commit(); err != nil {
		return err
	}
	described, err := describe(s.ctx, s.db, tables)
	if err != nil {
		return err
	}
	if !sameParts(tables, described) {
		return errAgain
	}
	s.learn(tables, described)
	return nil
}

func sameParts(tables []*table, described []Description) bool {
	return slices.EqualFunc(tables, described, func(t *table, d Description) bool {
		return len(t.Parts) == len(d.Parts) && len(missingFrom(t.Parts, d.Parts)) == 0 && !t.replacedBy(d.Origins, d.Stamp)
	})
}

// describeLater is checkTables without holding up the log.
func (s *session) describeLater() {
	if s.describing || time.Now().Before(s.describeAt) {
		return
	}
	// The cost grows with the tables, and what must not wait is caught by the log and by Flush.
	const restPerTable, longest = 40 * time.Millisecond, 10 * time.Second
	s.describing, s.describeAt = true, time.Now().Add(min(time.Duration(len(s.tables))*restPerTable, longest))
	var described []Description
	s.spawn(func() error {
		retained, err := s.stream.Retained(s.ctx)
		if err != nil {
			return err
		}
		s.retained.Store(retained)
		described, err = describe(s.ctx, s.db, s.tables)
		return err
	}, func(err error) error {
		s.describing = false
		if err != nil {
			return err
		}
		if !sameParts(s.tables, described) {
			return errAgain
		}
		s.learn(s.tables, described)
		return nil
	})
}

// learn brings status up to date with the tables' descriptions.
func (s *session) learn(tables []*table, described []Description) {
	for i, t := range tables {
		known := t.lacks
		t.estimate, t.lacks = described[i].Rows, nil
		for _, column := range slices.Sorted(maps.Keys(described[i].Unavailable)) {
			if !t.spec.Whole || slices.Contains(t.spec.Exclude, column) {
				continue
			}
			why := described[i].Unavailable[column]
			n := notice{time.Now().UTC(), fmt.Sprintf("%s goes on without column %s: %s. Fix: %s", t.name, column, why.What, why.Fix)}
			if at := slices.IndexFunc(known, func(old notice) bool { return old.What == n.What }); at >= 0 {
				n = known[at]
			} else {
				slog.Warn(n.What, "pipeline", s.task.Pipeline.Name, "unit", s.task.Unit.Name)
			}
			t.lacks = append(t.lacks, n)
		}
	}
	s.show()
}
