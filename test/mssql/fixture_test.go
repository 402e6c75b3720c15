package mssql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/capture-mssql/mssql"
	"braid/test/mssqlsim/mssqltest"
)

// fixture is a database and a source that reads it.
type fixture struct {
	*mssqltest.Database
	t      testing.TB
	ctx    context.Context
	url    string
	tables []spec.Table
	source capture.Source
	stream capture.Stream
	at     capture.Position
}

func withoutCDC(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t)
}

func newFixture(t testing.TB) *fixture {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	db := mssqltest.New(t)
	return &fixture{Database: db, t: t, ctx: ctx, url: db.URL.String()}
}

// captured runs some DDL, captures the named tables of schema dbo, and starts to stream them.
func captured(t *testing.T, ddl string, names ...string) *fixture {
	f := withoutCDC(t)
	f.capture(ddl, names...)
	return f
}

func (f *fixture) capture(ddl string, names ...string) {
	f.Run("EXEC sys.sp_cdc_enable_db")
	f.Run(ddl)
	for _, name := range names {
		f.enable(name, "dbo_"+name)
	}
	f.describe(names...)
	f.begin()
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) enable(table, instance string) {
	f.t.Helper()
	f.Run("EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = @p1, @capture_instance = @p2, @role_name = NULL, @supports_net_changes = 0", table, instance)
}

func (f *fixture) open() {
	f.t.Helper()
	source, err := mssql.Driver.Open(f.ctx, capture.Config{URL: f.url, Source: spec.Source{Tables: f.tables}})
	f.check(err)
	f.t.Cleanup(source.Close)
	f.source = source
}

func (f *fixture) description(name string) capture.Description {
	f.t.Helper()
	table := capture.TableName{Schema: "dbo", Name: name}
	all, err := f.source.Describe(f.ctx, []capture.TableName{table})
	f.check(err)
	return all[table]
}

// describe opens the source for some tables of schema dbo, as they are now.
func (f *fixture) describe(names ...string) {
	f.t.Helper()
	f.tables = nil
	f.open()
	for _, name := range names {
		table := spec.Table{Schema: "dbo", Name: name}
		table.Topic.Schema = f.description(name).Schema
		f.tables = append(f.tables, table)
	}
	f.open()
}

func (f *fixture) begin() {
	f.t.Helper()
	f.check(f.source.SetUp(f.ctx))
	at, err := f.source.Begin(f.ctx)
	f.check(err)
	f.resume(at)
}

func (f *fixture) resume(at capture.Position) {
	f.t.Helper()
	stream, err := f.source.Stream(f.ctx, at)
	f.check(err)
	f.t.Cleanup(stream.Close)
	f.stream, f.at = stream, at
}

func (f *fixture) fence() capture.Position {
	f.t.Helper()
	fence, err := f.stream.Fence(f.ctx)
	f.check(err)
	return fence
}

func (f *fixture) next() []capture.Change {
	f.t.Helper()
	changes, err := f.stream.Next(f.ctx)
	f.check(err)
	f.at = changes[len(changes)-1].Position
	return slices.DeleteFunc(changes, func(c capture.Change) bool { return c.Kind == capture.Progress })
}

// drain returns the changes up to now.
func (f *fixture) drain() (all []capture.Change) {
	f.t.Helper()
	for fence := f.fence(); !f.stream.Reached(f.at, fence); {
		all = append(all, f.next()...)
	}
	return all
}

// cleanUp waits for capture, then purges an instance below the newest commit.
func (f *fixture) cleanUp(instance string) {
	f.t.Helper()
	f.fence()
	f.Run("DECLARE @mark binary(10) = sys.fn_cdc_get_max_lsn(); EXEC sys.sp_cdc_cleanup_change_table @p1, @mark, 5000", instance)
}

func (f *fixture) collect(into *[]row.Row) capture.RowFunc {
	return func(r row.Row, bad *problem.Error) bool {
		if bad != nil {
			f.t.Error(bad)
		}
		*into = append(*into, slices.Clone(r))
		return true
	}
}

func (f *fixture) snapshot(table, chunk int) (rows []row.Row) {
	f.t.Helper()
	f.read(table, chunk, f.collect(&rows))
	return rows
}

// read reads a table as up to three ranges, in chunks.
func (f *fixture) read(table, chunk int, each capture.RowFunc) {
	f.t.Helper()
	ranges, err := f.source.Split(f.ctx, table, "", 3)
	f.check(err)
	for _, rest := range ranges {
		for rest != nil {
			rest, err = f.source.Read(f.ctx, table, rest, chunk, each)
			f.check(err)
		}
	}
}

func showRow(r row.Row) string {
	cells := make([]string, len(r))
	for i, v := range r {
		if cells[i] = "NULL"; !v.IsNull() {
			cells[i] = string(row.AppendText(nil, v))
		}
	}
	return strings.Join(cells, ",")
}

func showRows(rows []row.Row) (lines []string) {
	for _, r := range rows {
		lines = append(lines, showRow(r))
	}
	return lines
}

func (f *fixture) show(changes []capture.Change) (lines []string) {
	for _, c := range changes {
		line := map[capture.Kind]string{
			capture.Insert: "insert " + showRow(c.After), capture.Delete: "delete " + showRow(c.Before),
			capture.Update: "update " + showRow(c.Before) + " to " + showRow(c.After),
			capture.Lost:   "lost", capture.Reshaped: "reshaped",
		}[c.Kind]
		if len(c.Unknown) > 0 {
			line += fmt.Sprint(" unknown ", c.Unknown)
		}
		if c.Bad != nil && c.Kind != capture.Lost {
			line += " bad"
		}
		lines = append(lines, f.tables[c.Table].Name+": "+line)
	}
	return lines
}

func (f *fixture) equal(got []string, want ...string) {
	f.t.Helper()
	if !slices.Equal(got, want) {
		f.t.Fatalf("got %d:\n%.2000s\nwant %d:\n%.2000s", len(got), strings.Join(got, "\n"), len(want), strings.Join(want, "\n"))
	}
}

// expect checks the changes up to now, leaving out Reshaped, which may come any number of times.
func (f *fixture) expect(want ...string) {
	f.t.Helper()
	f.equal(f.show(slices.DeleteFunc(f.drain(), func(c capture.Change) bool { return c.Kind == capture.Reshaped })), want...)
}

// replica applies the rows and changes of a table whose key is its first column.
type replica map[row.Value]row.Row

func (r replica) apply(changes ...capture.Change) {
	for _, c := range changes {
		if c.Before != nil {
			delete(r, c.Before[0])
		}
		if c.After != nil {
			r[c.After[0]] = c.After
		}
	}
}

func (r replica) load(rows []row.Row) replica {
	for _, each := range rows {
		r[each[0]] = each
	}
	return r
}

func (r replica) lines() (lines []string) {
	for _, each := range r {
		lines = append(lines, showRow(each))
	}
	slices.Sort(lines)
	return lines
}

// converged checks that a replica equals the first table.
func (f *fixture) converged(r replica) {
	f.t.Helper()
	f.equal(r.lines(), replica{}.load(f.snapshot(0, 5000)).lines()...)
}
