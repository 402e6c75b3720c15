// Package capture_test runs the capture services against real databases, and judges their topics with a plain JSON parser.
package capture_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"braid/pkg/api"
	"braid/test/harness"
	"braid/test/stack"
)

// fixture is a database, with control and its capture service.
type fixture struct {
	database
	*harness.Deployment
	t       *testing.T
	capture *harness.Replica
	// format is that of the topics' keys and values.
	format string
}

func newFixture(t *testing.T, servers *harness.Servers, db database) *fixture {
	d := servers.Deploy(harness.Only(stack.Control, db.service))
	return &fixture{database: db, Deployment: d, t: t, capture: d.Service(db.service), format: "json"}
}

// eachSource runs a test against every kind of source.
func eachSource(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for kind, open := range sources {
		t.Run(kind, func(t *testing.T) { t.Parallel(); test(newFixture(t, harness.Shared(t), open(t))) })
	}
}

func onPostgres(t *testing.T) (*fixture, *harness.PostgresDB) {
	t.Parallel()
	db := harness.Postgres(t)
	return newFixture(t, harness.Shared(t), postgres(db)), db
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(got []string, want ...string) error {
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			return fmt.Errorf("got %d, want %d; from %d on:\n got %.300q\nwant %.300q", len(got), len(want), i, got[i:min(i+4, len(got))], want[i:min(i+4, len(want))])
		}
	}
	return nil
}

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in:\n%s", part, text)
		}
	}
	return nil
}

func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	must(f.t, f.try(fmt.Sprintf(sql, args...)))
}

// create makes a table with the columns id, n and note, and rows 1 to count.
func (f *fixture) create(table string, count int) {
	f.t.Helper()
	must(f.t, f.define(table))
	f.insert(table, 1, count)
	f.enable(table)
}

func (f *fixture) insert(table string, from, to int) {
	f.t.Helper()
	if from <= to {
		f.change(table, edit{insertRows, from, to, 0})
	}
}

func (f *fixture) change(table string, edits ...edit) {
	f.t.Helper()
	must(f.t, f.edit(table, edits...))
}

// listed returns tables that create has made, as a pipeline file lists them.
func (f *fixture) listed(tables ...string) string {
	var entries []string
	for _, table := range tables {
		entries = append(entries, "{"+f.entry(table)+"}")
	}
	return strings.Join(entries, ", ")
}

// file returns a pipeline file. The settings are the source's, in YAML's flow style.
func (f *fixture) file(settings string) string {
	return fmt.Sprintf("name: %s\npartitions: 2\nsources:\n  db: {%s: {url: %q}, key_format: %s, value_format: %[4]s, %s}\n", f.Name, f.kind, f.url, f.format, settings)
}

// start applies a pipeline with these tables, and waits for it.
func (f *fixture) start(tables string) {
	f.t.Helper()
	f.Apply(f.file("tables: [" + tables + "]"))
	f.wait()
}

func (f *fixture) wait() { f.t.Helper(); f.Wait(f.Name) }

func (f *fixture) topic(table string) string { return f.Name + ".db." + f.schema + "." + table }

// status asks the capture service itself, which is quicker than the command.
func (f *fixture) status() *api.UnitStatus {
	conn, err := grpc.NewClient(f.capture.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(f.t, err)
	defer conn.Close()
	reply, err := api.NewStageServiceClient(conn).ListUnits(f.t.Context(), &api.ListUnitsRequest{Pipeline: f.Name})
	if must(f.t, err); len(reply.Units) == 0 {
		return &api.UnitStatus{}
	}
	return reply.Units[0]
}

// awaitCopied returns once the first table's snapshot has committed so many rows.
func (f *fixture) awaitCopied(rows int64) {
	f.t.Helper()
	harness.Eventually(f.t, func() error {
		if s := f.status(); len(s.Tables) == 0 || s.Tables[0].RowsCopied < rows {
			return fmt.Errorf("waiting for %d rows: %v", rows, s)
		}
		return nil
	})
}

// awaitProblem returns once the source has failed with a code, and with all the texts.
func (f *fixture) awaitProblem(code string, texts ...string) {
	f.t.Helper()
	harness.Eventually(f.t, func() error { return contains(f.status().Problem.GetCode(), code) })
	p := f.status().Problem
	must(f.t, contains(p.GetWhat()+p.GetFix(), texts...))
}

func (f *fixture) expectNotice(texts ...string) {
	f.t.Helper()
	must(f.t, contains(fmt.Sprint(f.status().Notices), texts...))
}

// event is a record of a change topic. Op is "-" for a tombstone.
type event struct {
	Op            string
	Key           string
	Before, After map[string]any
}

// events returns a table's records, in order for each key.
func (f *fixture) events(table string) (events []event) {
	for _, m := range f.Servers.ReadTopic(f.topic(table)) {
		e := event{Op: "-", Key: string(m.Key)}
		if m.Value != nil {
			decoder := json.NewDecoder(bytes.NewReader(m.Value))
			decoder.UseNumber()
			must(f.t, decoder.Decode(&e))
		}
		events = append(events, e)
	}
	return events
}

// history returns the operations on each key, in order.
func history(events []event) map[string]string {
	ops := map[string]string{}
	for _, e := range events {
		ops[e.Key] += e.Op
	}
	return ops
}

// expectHistories checks how many keys have had each sequence of operations.
func (f *fixture) expectHistories(table string, want map[string]int) {
	f.t.Helper()
	got := map[string]int{}
	for _, ops := range history(f.events(table)) {
		got[ops]++
	}
	if !maps.Equal(got, want) {
		f.t.Fatalf("%s has the histories %v, want %v", table, got, want)
	}
}

func spell(r map[string]any, columns []string) string {
	values := make([]string, len(columns))
	for i, c := range columns {
		values[i] = fmt.Sprint(r[c])
	}
	return strings.Join(values, "|")
}

func (f *fixture) expectRows(table string, rows []map[string]any, columns []string) {
	f.t.Helper()
	if columns == nil {
		columns = []string{f.key, "n", "note"}
	}
	var got []string
	for _, r := range rows {
		got = append(got, spell(r, columns))
	}
	want := f.rows(table, columns)
	slices.Sort(got)
	slices.Sort(want)
	if err := equal(got, want...); err != nil {
		f.t.Fatalf("the topic of %s differs from it: %v", table, err)
	}
}

// expectEqual waits, then checks that the topic's last word on each key is the table's row.
func (f *fixture) expectEqual(table string, columns ...string) {
	f.t.Helper()
	f.wait()
	last := map[string]map[string]any{}
	for _, e := range f.events(table) {
		if last[e.Key] = e.After; e.After == nil {
			delete(last, e.Key)
		}
	}
	f.expectRows(table, slices.Collect(maps.Values(last)), columns)
}

// expectAppended waits, then checks that the topic has each of the table's rows once.
func (f *fixture) expectAppended(table string, columns ...string) {
	f.t.Helper()
	f.wait()
	var rows []map[string]any
	for _, e := range f.events(table) {
		rows = append(rows, e.After)
	}
	f.expectRows(table, rows, columns)
}

// keepWriting runs one transaction after another, until the function that it returns is called.
func (f *fixture) keepWriting(transaction func(i int) string) (stop func()) {
	return f.keep(func(i int) error { return f.try(transaction(i)) })
}

// keepEditing is keepWriting for any source.
func (f *fixture) keepEditing(table string, next func(i int) edit) (stop func()) {
	return f.keep(func(i int) error { return f.edit(table, next(i)) })
}

func (f *fixture) keep(write func(i int) error) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if err := write(i); err != nil {
				f.t.Errorf("write %d: %v", i, err)
				return
			}
			time.Sleep(2 * time.Millisecond) // leaves the servers some time for other tests
		}
	})
	stop = func() { cancel(); writing.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) crash() { f.capture.Kill(); f.capture.Start() }

// expectParked waits for the pipeline, and wants dead letters for just these keys.
func (f *fixture) expectParked(keys ...string) {
	f.t.Helper()
	result := f.Braid("wait", f.Name)
	if result.Code == 0 || strings.Count(result.Output(), "parked key") != len(keys) {
		f.t.Fatalf("wait gave %d: %s", result.Code, result.Output())
	}
	must(f.t, contains(result.Output(), keys...))
}

// awaitRecords returns once this run of the service has committed so many records.
func (f *fixture) awaitRecords(n int64) {
	f.t.Helper()
	harness.Eventually(f.t, func() error {
		if s := f.status(); s.Records < n {
			return fmt.Errorf("waiting for %d records: %v", n, s)
		}
		return nil
	})
}
