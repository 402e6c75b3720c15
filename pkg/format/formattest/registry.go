// Package formattest has a schema registry for tests that need no Kafka.
package formattest

import (
	"context"
	"slices"
	"sync"

	"braid/pkg/problem"
)

// Registry is a format.Catalog in memory. The zero value is empty and ready to use.
type Registry struct {
	mu       sync.Mutex
	schemas  []string
	subjects map[string][]int
}

// Register implements format.Registry.
func (r *Registry) Register(_ context.Context, subject, schema string) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.schemas, schema) {
		r.schemas = append(r.schemas, schema)
	}
	id := slices.Index(r.schemas, schema) + 1
	if r.subjects == nil {
		r.subjects = map[string][]int{}
	}
	if !slices.Contains(r.subjects[subject], id) {
		r.subjects[subject] = append(r.subjects[subject], id)
	}
	return id, nil
}

// Schema implements format.Registry.
func (r *Registry) Schema(_ context.Context, id int) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id < 1 || id > len(r.schemas) {
		return "", problem.New("registry.unknown_schema", "there is no schema %d", id)
	}
	return r.schemas[id-1], nil
}

// Latest implements format.Catalog.
func (r *Registry) Latest(_ context.Context, subject string) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ids := r.subjects[subject]; len(ids) > 0 {
		return ids[len(ids)-1], nil
	}
	return 0, nil
}
