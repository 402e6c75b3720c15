package registry

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"braid/pkg/bus"
	"braid/pkg/problem"
)

// sharedLog stands in for the topic. beforeAppend runs once, as a rival that gets in first.
type sharedLog struct {
	records      []bus.Record
	beforeAppend func()
}

type follower struct {
	*sharedLog
	store *Store
	next  int
}

func (l *sharedLog) open() *Store {
	s := newStore()
	s.log = &follower{sharedLog: l, store: s}
	return s
}

func (f *follower) Close() {}

func (f *follower) Sync(context.Context) error {
	for ; f.next < len(f.records); f.next++ {
		f.store.apply(f.records[f.next])
	}
	return nil
}

// Append writes each record twice, as a producer's retry might.
func (f *follower) Append(ctx context.Context, key, value []byte) error {
	if rival := f.beforeAppend; rival != nil {
		f.beforeAppend = nil
		rival()
	}
	f.records = append(f.records, bus.Record{Key: key, Value: value}, bus.Record{Key: key, Value: value})
	return f.Sync(ctx)
}

func record(t *testing.T, fields string) *Schema {
	t.Helper()
	s, err := ParseSchema(`{"type":"record","name":"R","fields":[` + fields + `]}`)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func codeOf(err error) Code { return refusal(err).Code }

func TestALoserOfARaceIsJudgedAgain(t *testing.T) {
	log, ctx := &sharedLog{}, t.Context()
	a, b := log.open(), log.open()
	log.beforeAppend = func() {
		if id, err := b.Add(ctx, "s", record(t, `{"name":"x","type":"int"}`)); id != 1 || err != nil {
			t.Errorf("the winner got %d, %v", id, err)
		}
	}
	clashing := record(t, `{"name":"x","type":"string"}`)
	if _, err := a.Add(ctx, "s", clashing); codeOf(err) != Incompatible {
		t.Fatalf("the loser got %v", err)
	}
	if id, err := a.Register(ctx, "s", clashing.text); id != 2 || err != nil {
		t.Fatalf("Braid's own writer got %d, %v", id, err)
	}
	err := log.open().Read(ctx, func(s *State) error {
		if versions, _ := s.Versions("s", true); fmt.Sprint(Numbers(versions)) != "[1 2]" {
			return fmt.Errorf("a new reader sees %v", versions)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestIDsOutliveSubjects(t *testing.T) {
	s, ctx := new(sharedLog).open(), t.Context()
	first, err1 := s.Register(ctx, "t-key", `{"type": "fixed", "name": "F", "size": 1}`)
	err2 := s.Forget(ctx, "t")
	gone, err3 := s.Latest(ctx, "t-key")
	_, err4 := s.Register(ctx, "other", `"int"`)
	again, err5 := s.Register(ctx, "t-key", `{"size":1,"name":"F","type":"fixed"}`)
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil || gone != 0 || again != first {
		t.Fatalf("the ids are %d, %d and %d: %v", first, gone, again, err)
	}
	if _, err := s.Schema(ctx, 3); problem.As(err) == nil {
		t.Fatalf("an unknown id gave %v", err)
	}
}

func TestANewerFormatStopsAllButKnownSchemas(t *testing.T) {
	log, ctx := &sharedLog{records: []bus.Record{{Value: []byte("junk")}, {}}}, t.Context()
	s := log.open()
	id, err := s.Register(ctx, "s", `"int"`)
	if err != nil {
		t.Fatal(err)
	}
	log.records = append(log.records, bus.Record{Value: []byte(`{"expect":"changed","format":2}`)})
	if _, err := s.Register(ctx, "s", `"long"`); problem.From(err, "").Code != "registry.newer_format" {
		t.Fatalf("got %v", err)
	}
	if text, err := s.Schema(ctx, id); text != `"int"` {
		t.Fatalf("got %s, %v", text, err)
	}
}

func TestLevels(t *testing.T) {
	const x, optionalX = `{"name":"x","type":"int"}`, `{"name":"x","type":"int","default":0}`
	decimal := func(precision, scale int) string {
		return fmt.Sprintf(`{"name":"x","type":["null",{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}]}`, precision, scale)
	}
	for _, c := range []struct {
		history  []string
		next     string
		accepted string
	}{
		{[]string{""}, optionalX, "[NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE]"},
		{[]string{""}, x, "[NONE FORWARD FORWARD_TRANSITIVE]"},
		{[]string{x}, "", "[NONE BACKWARD BACKWARD_TRANSITIVE]"},
		{[]string{x}, `{"name":"x","type":"long"}`, "[NONE BACKWARD BACKWARD_TRANSITIVE]"},
		{[]string{x}, `{"name":"x","type":"string"}`, "[NONE]"},
		{[]string{"", optionalX}, x, "[NONE BACKWARD FORWARD FORWARD_TRANSITIVE FULL]"},
		{[]string{x, optionalX}, "", "[NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FULL]"},
		{[]string{""}, `{"name":"x","type":["null","int"]}`, "[NONE FORWARD FORWARD_TRANSITIVE]"},
		{[]string{`{"name":"x","type":["null","int"]}`}, "", "[NONE BACKWARD BACKWARD_TRANSITIVE]"},
		{[]string{decimal(10, 2)}, decimal(12, 2), fmt.Sprint(levels)},
		{[]string{decimal(10, 2)}, decimal(10, 3), "[NONE]"},
	} {
		var versions []Version
		for _, fields := range c.history {
			versions = append(versions, Version{Schema: record(t, fields).text})
		}
		var accepted []Level
		for _, level := range levels {
			if len(level.Conflicts(record(t, c.next), versions)) == 0 {
				accepted = append(accepted, level)
			}
		}
		if fmt.Sprint(accepted) != c.accepted {
			t.Errorf("%s after %q is accepted by %v", c.next, c.history, accepted)
		}
	}
}
