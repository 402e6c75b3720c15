package transition

import (
	"slices"
	"strings"
	"testing"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/secret"
	"braid/pkg/spec"
)

// record returns a pipeline of one source, whose URL leads to the database that has the slot.
func record(name, url, slot string) *Record {
	r := &Record{Wanted: spec.Running, Claims: map[string][]string{"source.db": {slot}}}
	r.Pipeline = spec.Pipeline{Name: name, Sources: []spec.Source{{Name: "db", Kind: spec.Postgres, Connection: secret.Connection{URL: url}}}}
	return r
}

func stored(t *testing.T, r *Record) *catalog.Definition {
	t.Helper()
	d, err := r.Definition()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestNewURLOfTheSameDatabaseRemovesNothing(t *testing.T) {
	r := record("p", "standby", "slot of A")
	if changes := r.Follow(record("p", "primary", "slot of A"), "_b", nil); slices.ContainsFunc(changes, (*api.Change).GetDestructive) || len(r.Chores) > 0 {
		t.Errorf("got %v and %v", changes, r.Chores)
	}
}

func TestUnfinishedTearDown(t *testing.T) {
	moved := record("p", "b", "slot of B")
	changes := moved.Follow(record("p", "a", "slot of A"), "_b", nil)
	if !changes[0].Destructive || len(moved.Chores) != 1 || moved.Chores[0].Was.Sources[0].Connection.URL != "a" {
		t.Fatalf("want the former database torn down, got %v and %v", changes, moved.Chores)
	}
	if state := stored(t, moved).State; state != spec.Running {
		t.Errorf("the former database keeps the pipeline %s", state)
	}

	conflicts, err := record("other", "a", "slot of A").Conflicts("_b", []*catalog.Definition{stored(t, moved)}, nil)
	if err != nil || len(conflicts) != 1 || !strings.Contains(conflicts[0].What, "still cleaning it up") {
		t.Errorf("another pipeline may take a slot that is about to be dropped: %v, %v", conflicts, err)
	}

	back := record("p", "a", "slot of A")
	if back.Follow(moved, "_b", nil); stored(t, back).State != spec.Paused {
		t.Error("the source runs on a slot that is about to be dropped")
	}
}

func TestDeletedPipelineGoesWithItsLastChore(t *testing.T) {
	r := record("p", "a", "slot of A")
	r.Delete("_b")
	r, err := Read(stored(t, r))
	if err != nil || len(r.Chores) == 0 || stored(t, r).State != spec.Deleting {
		t.Fatalf("the chores were not stored: %v, %v", r, err)
	}
	if r.Chores = nil; stored(t, r) != nil {
		t.Error("the definition outlives its chores")
	}
}
