package resolve_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"braid/pkg/api"
	"braid/pkg/format"
	"braid/pkg/replan"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
	"braid/services/control/resolve"
	"braid/services/control/transition"
)

var fingerprint = regexp.MustCompile(`\b[0-9a-f]{16}\b`)

// TestScripts runs these commands:
//
//	define    sets tables and topics; with avro=TOPIC, also registers Avro schemas of (id, name) for it
//	apply     resolves a file on top of the last one that was accepted, and shows problems or changes
//	refresh   follows the tables
//	show      lists the topics of the stored spec
//	forget    starts a new pipeline
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := &world{tables: map[string]*api.TableDescription{}, topics: map[string]string{}}
		s := &script{world: w, resolver: resolve.Resolver{World: w, Prefix: "_braid"}}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			s.run(t, d)
			return fingerprint.ReplaceAllString(s.out.String(), "FINGERPRINT")
		})
	})
}

type script struct {
	world    *world
	resolver resolve.Resolver
	record   *transition.Record
	out      strings.Builder
}

func (s *script) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *script) run(t *testing.T, d *datadriven.TestData) {
	switch d.Cmd {
	case "define":
		for line := range strings.SplitSeq(d.Input, "\n") {
			s.world.define(t, line)
		}
		if arg, ok := d.Arg("avro"); ok {
			id := row.Column{Name: "id", Type: row.Of(row.Int32), NotNull: true}
			schema := row.Schema{Key: []row.Column{id}, Columns: []row.Column{id, {Name: "name", Type: row.Of(row.Text)}}}
			topic := format.Topic{Name: arg.Vals[0], Schema: schema, Key: format.Avro, Value: format.Avro, Envelope: true}
			if _, err := format.NewEncoder(t.Context(), topic, s.world); err != nil {
				t.Fatal(err)
			}
		}
	case "apply":
		file, problems := pipefile.Parse("p.yaml", d.Input, "")
		var previous resolve.Resolved
		if s.record != nil {
			previous = s.record.Resolved
		}
		result := s.resolver.Resolve(t.Context(), file, previous)
		result.Problems = append(problems, result.Problems...)
		s.store(t, *file, result)
	case "refresh":
		s.store(t, s.record.File, s.resolver.Refresh(t.Context(), &s.record.File, s.record.Resolved))
	case "show":
		p := s.record.Runnable()
		for _, topic := range p.Topics() {
			s.printf("%s: key %s, columns %v, %s/%s, envelope %t, %d partitions",
				topic.Name, resolve.KeyText(topic), row.Names(topic.Schema.Columns), topic.Key, topic.Value, topic.Envelope, topic.Partitions)
		}
		for _, sink := range p.Sinks {
			s.printf("sink %s reads %s", sink.Name, sink.From)
		}
	case "forget":
		s.record = nil
	default:
		t.Fatalf("unknown command %s", d.Cmd)
	}
}

// store goes through the stored form, as control does, and takes the chores as done.
func (s *script) store(t *testing.T, file pipefile.File, result resolve.Result) {
	record := &transition.Record{Resolved: result.Resolved, File: file}
	conflicts, _ := record.Conflicts("_braid", nil, result.Places)
	if problems := pipefile.InOrder(append(result.Problems, conflicts...)); len(problems) > 0 {
		for _, p := range problems {
			s.printf("%s: %s\n  %s", p.Place, p.What, p.Fix)
		}
		return
	}
	for _, c := range record.Follow(s.record, "_braid", result.Rows) {
		s.printf("%s%s %s", map[bool]string{true: "destructive: "}[c.Destructive], c.Action, c.What)
	}
	d, err := record.Definition()
	if err == nil {
		s.record, err = transition.Read(d)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range s.record.Chores {
		s.printf("chore, while %s: %s", d.State, strings.TrimSpace(fmt.Sprint(c.Source, c.Sink, " ", c.Topics, " ", c.Units)))
	}
	s.record.Chores = nil
	for _, topic := range slices.Sorted(maps.Keys(record.Stopped)) {
		s.printf("stopped: %v", record.Stopped[topic])
	}
	s.replan(t, &d.Pipeline)
}

// replan does what the joiner does with a stored spec.
func (s *script) replan(t *testing.T, p *spec.Pipeline) {
	for _, v := range p.Views {
		if v.Broken != nil {
			s.printf("broken: %v", v.Broken)
			continue
		}
		planned, err := replan.View(p, v)
		if err != nil {
			t.Fatalf("view %s plans differently from the stored spec: %v", v.Name, err)
		}
		for i, stage := range planned.Stages {
			if stored := v.Stages[i].Output; stage.Fingerprint != stored.Generation || !stage.Schema.Equal(stored.Schema) {
				t.Errorf("stage %d of view %s plans differently from the stored spec", i, v.Name)
			}
		}
	}
}
