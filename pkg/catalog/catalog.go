// Package catalog is what all services know: the pipelines, the replicas, and
// which topics hold a whole load. It lives in one compacted topic that every
// service follows, so no stage needs control to keep running.
package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/release"
	"braid/pkg/spec"
)

// An entry's key is one of these, a slash, and what it describes.
const (
	pipelineKey = "pipeline"
	memberKey   = "member"
	loadKey     = "load"
)

// entryVersion is that of a stored Member or Load. A pipeline has its own.
const entryVersion = 1

// Definition is a pipeline as it is stored.
type Definition struct {
	spec.Pipeline
	// File is control's own record of the file that was applied, without passwords.
	File json.RawMessage `json:"file,omitempty"`
}

// Member is a replica that has announced itself. It may have died since.
type Member struct {
	Service string `json:"service"`
	Address string `json:"address"`
}

// Catalog is safe for concurrent use. What it returns must not be changed.
type Catalog struct {
	// Signal is notified after each change.
	bus.Signal
	cluster *bus.Cluster
	topic   string
	log     *bus.Log
	writing sync.Mutex

	mu         sync.RWMutex
	pipelines  map[string]*Definition
	unreadable map[string]*problem.Error
	members    map[string]Member
	loads      map[string]Load
}

// Topic returns the name of the catalog's topic.
func Topic(cluster *bus.Cluster) string { return cluster.Name("catalog") }

// Open returns once the catalog is current.
func Open(ctx context.Context, cluster *bus.Cluster) (*Catalog, error) {
	c := &Catalog{
		cluster: cluster, topic: Topic(cluster), pipelines: map[string]*Definition{},
		unreadable: map[string]*problem.Error{}, members: map[string]Member{}, loads: map[string]Load{},
	}
	var err error
	if c.log, err = cluster.OpenLog(ctx, c.topic, c.apply); err != nil {
		return nil, err
	}
	return c, nil
}

// Close stops following the topic.
func (c *Catalog) Close() { c.log.Close() }

// Sync returns once the catalog shows everything written before the call.
func (c *Catalog) Sync(ctx context.Context) error { return c.log.Sync(ctx) }

func (c *Catalog) apply(r bus.Record) {
	defer c.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	kind, name, _ := strings.Cut(string(r.Key), "/")
	what := fmt.Sprintf("entry %s of topic %s", r.Key, c.topic)
	var err error
	switch kind {
	case pipelineKey:
		err = store(c.pipelines, name, what, r.Value, spec.Version)
	case memberKey:
		err = store(c.members, name, what, r.Value, entryVersion)
	case loadKey:
		err = store(c.loads, name, what, r.Value, entryVersion)
	}
	delete(c.unreadable, string(r.Key))
	if err != nil {
		p := problem.From(err, "catalog.unreadable")
		c.unreadable[string(r.Key)] = p
		slog.Warn("passing over an entry of the catalog", "code", p.Code, "error", p.What, "fix", p.Fix)
	}
}

func store[T any](entries map[string]T, name, what string, value []byte, known int) error {
	if value == nil {
		delete(entries, name)
		return nil
	}
	var entry T
	if err := release.Decode(what, value, known, &entry); err != nil {
		return err
	}
	entries[name] = entry
	return nil
}

// mayReplace refuses to write over an entry that this release cannot read.
func (c *Catalog) mayReplace(key []byte) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if p := c.unreadable[string(key)]; p != nil {
		return p
	}
	return nil
}

// Unreadable returns the entries that this release cannot read. Their last readable versions stay in force.
func (c *Catalog) Unreadable() problem.List {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return sorted(c.unreadable)
}

func sorted[T any](entries map[string]T) []T {
	list := make([]T, 0, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		list = append(list, entries[name])
	}
	return list
}

// Pipelines returns all pipelines, by name.
func (c *Catalog) Pipelines() []*Definition {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return sorted(c.pipelines)
}

// Pipeline returns one pipeline, or nil. The pointer changes whenever the pipeline does.
func (c *Catalog) Pipeline(name string) *Definition {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.pipelines[name]
}

// Update stores what change makes of a pipeline, which is nil if there is
// none. Returning nil removes it, and returning its argument changes nothing.
// change sees the catalog as it is, and must be quick. Of two control replicas
// that update at once, one fails and has stored nothing.
func (c *Catalog) Update(ctx context.Context, name string, change func(*Definition) (*Definition, error)) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	w, err := c.cluster.NewWriter(ctx, c.topic)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := c.Sync(ctx); err != nil {
		return err
	}
	if err := c.Unreadable().Err(); err != nil {
		return err
	}
	old := c.Pipeline(name)
	changed, err := change(old)
	if err != nil || changed == old {
		return err
	}
	record := bus.Record{Partition: bus.Partition{Topic: c.topic}, Key: key(pipelineKey, name)}
	if changed != nil {
		if record.Value, err = json.Marshal(changed); err != nil {
			return err
		}
	}
	if err := w.Write(record); err != nil {
		return err
	}
	if err := w.Commit(); err != nil {
		return err
	}
	return c.Sync(ctx)
}

// Members returns a service's replicas.
func (c *Catalog) Members(service string) []Member {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.DeleteFunc(sorted(c.members), func(m Member) bool { return m.Service != service })
}

// Lists reports whether a replica is on the list.
func (c *Catalog) Lists(m Member) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.members[m.Address] == m
}

// Announce lists a replica, unless it is listed. It replaces any other at the same address.
func (c *Catalog) Announce(ctx context.Context, m Member) error {
	if c.Lists(m) {
		return nil
	}
	value, err := json.Marshal(struct {
		Version int `json:"version"`
		Member
	}{entryVersion, m})
	if err != nil {
		return err
	}
	return c.log.Append(ctx, key(memberKey, m.Address), value)
}

// Retire takes a replica off the list. One that still lives announces itself again.
func (c *Catalog) Retire(ctx context.Context, m Member) error {
	return c.log.Append(ctx, key(memberKey, m.Address), nil)
}

func key(kind, name string) []byte { return []byte(kind + "/" + name) }
