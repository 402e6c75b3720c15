// Package transition works out what going from one spec of a pipeline to
// another involves, and holds control's stored record of it.
//
// Invariant: whatever a pipeline made is either in its spec or in one of its
// chores, which are stored together. No unit runs while a chore is still to
// remove something that the spec uses.
package transition

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
	"braid/services/control/resolve"
)

// Record is a pipeline's spec with all else that control stores about it.
type Record struct {
	resolve.Resolved
	File pipefile.File `json:"file"`
	// Wanted is the state that the user asked for. The spec's is Paused while a chore holds it.
	Wanted spec.State `json:"wanted"`
	// Claims name what each unit alone may write, in its database's own terms.
	Claims map[string][]string `json:"claims,omitempty"`
	Chores []Chore             `json:"chores,omitempty"`
	// Pending says why a connector's pipeline does not yet do all that its file asks.
	Pending problem.List `json:"pending,omitempty"`
	// Halt is set if a connector is paused because it was stopped or deleted.
	Halt Halt `json:"halt,omitempty"`
}

// Halt is a kind of pause that Kafka Connect has and pipelines do not.
type Halt string

// The halts.
const (
	Stopped Halt = "stopped"
	// Retired is a deleted connector, whose topics and positions remain.
	Retired Halt = "retired"
)

// Retire pauses r, and gives it the chores that make its sources cost their databases nothing.
func (r *Record) Retire() {
	r.Wanted, r.Halt = spec.Paused, Retired
	for _, s := range r.Pipeline.Sources {
		if s.Kind == spec.Postgres {
			r.addChore(Chore{Source: s.Name, Was: new(r.Pipeline), Claims: r.Claims[s.Unit().Name]})
		}
	}
}

// Chore is a clean-up that is still to be done. It can be repeated.
type Chore struct {
	ID string `json:"id"`
	// Units no longer run as they did. Their groups and dead letters go.
	Units  []spec.Unit `json:"units,omitempty"`
	Topics []string    `json:"topics,omitempty"`
	// Source or Sink names the part of Was to tear down in its database, where it had Claims.
	Source string         `json:"source,omitempty"`
	Sink   string         `json:"sink,omitempty"`
	Was    *spec.Pipeline `json:"was,omitempty"`
	Claims []string       `json:"claims,omitempty"`
}

func (r *Record) addChore(c Chore) {
	c.ID = rand.Text()
	r.Chores = append(r.Chores, c)
}

// Read returns a copy of a stored pipeline that may be changed, or nil for nil.
func Read(d *catalog.Definition) (*Record, error) {
	if d == nil {
		return nil, nil
	}
	r := &Record{Wanted: d.State}
	if len(d.File) == 0 {
		r.Pipeline = d.Pipeline
		return r, nil
	}
	if err := json.Unmarshal(d.File, r); err != nil {
		return nil, fmt.Errorf("read the record of pipeline %s: %w", d.Name, err)
	}
	return r, nil
}

// Definition returns the form to store, which is nil once a deleted pipeline has no chores left.
func (r *Record) Definition() (*catalog.Definition, error) {
	if r.Wanted == spec.Deleting && len(r.Chores) == 0 {
		return nil, nil
	}
	d := &catalog.Definition{Pipeline: r.Runnable()}
	if d.State = r.Wanted; r.Wanted == spec.Running && slices.ContainsFunc(r.Chores, r.heldBy) {
		d.State = spec.Paused
	}
	var err error
	d.File, err = json.Marshal(r)
	return d, err
}

// heldBy reports whether a chore would remove something that the spec uses.
func (r *Record) heldBy(c Chore) bool {
	claims := slices.Concat(slices.Collect(maps.Values(r.Claims))...)
	return overlap(c.Topics, names(r.Pipeline.Topics())) || overlap(c.Claims, claims) ||
		slices.ContainsFunc(r.Pipeline.Units(), func(u spec.Unit) bool {
			return slices.ContainsFunc(c.Units, func(gone spec.Unit) bool { return gone.Name == u.Name })
		})
}

// Owned returns the topics that the pipeline writes, or has still to delete.
func (r *Record) Owned(prefix string) []string {
	owned := names(Written(&r.Pipeline, prefix))
	for _, c := range r.Chores {
		owned = append(owned, c.Topics...)
	}
	return owned
}

// Written returns all the topics that a pipeline makes.
func Written(p *spec.Pipeline, prefix string) []spec.Topic {
	topics := slices.DeleteFunc(p.Topics(), func(t spec.Topic) bool { return t.Foreign })
	small := func(name string) {
		t := spec.Topic{Partitions: 1}
		t.Name = name
		topics = append(topics, t)
	}
	for _, s := range p.Sources {
		if s.Kind != spec.Kafka {
			small(p.PositionTopic(prefix, s))
		}
	}
	small(p.DeadLetterTopic(prefix))
	return topics
}

// Conflicts returns a problem for each topic, slot or target of r that has
// another writer, in r itself or among the stored pipelines.
func (r *Record) Conflicts(prefix string, stored []*catalog.Definition, places map[string]problem.Place) (problem.List, error) {
	topics, claims := map[string]string{}, map[string]string{}
	for _, d := range stored {
		other, err := Read(d)
		if err != nil {
			return nil, err
		} else if d.Name == r.Pipeline.Name {
			continue
		}
		title := "pipeline " + d.Name
		if other.Halt == Retired {
			title += " (left by a deleted connector, until `braid delete " + d.Name + "`)"
		}
		for _, topic := range other.Owned(prefix) {
			topics[resolve.Collision(topic)] = title + " writes topic " + topic
		}
		for unit, claimed := range other.Claims {
			for _, claim := range claimed {
				claims[claim] = unit + " of " + title
			}
		}
		for _, c := range other.Chores {
			for _, claim := range c.Claims {
				claims[claim] = "pipeline " + d.Name + ", which is still cleaning it up"
			}
		}
	}
	for _, t := range r.Pipeline.Topics() {
		if key := resolve.Collision(t.Name); t.Foreign && topics[key] == "" {
			topics[key] = "this pipeline reads topic " + t.Name + " as one that others write"
		}
	}
	var problems problem.List
	for _, t := range Written(&r.Pipeline, prefix) {
		key := resolve.Collision(t.Name)
		if writer := topics[key]; writer != "" {
			problems = append(problems, problem.New("pipeline.second_writer", "topic %s cannot be written: %s", t.Name, writer).
				WithFix("choose another name or topic_prefix; Kafka takes a dot and an underscore for the same").At(places[t.Name]))
		}
		topics[key] = "another part of this file writes topic " + t.Name
	}
	for _, u := range r.Pipeline.Units() {
		for _, claim := range r.Claims[u.Name] {
			if owner := claims[claim]; owner != "" && owner != u.Name {
				problems = append(problems, problem.New("pipeline.second_writer", "%s cannot use %s: that belongs to %s", u.Name, claim, owner).
					WithFix("give it one of its own, or remove the other first").At(places[u.Name]))
			}
			claims[claim] = u.Name
		}
	}
	return problems, nil
}

func names(topics []spec.Topic) []string {
	list := make([]string, len(topics))
	for i, t := range topics {
		list[i] = t.Name
	}
	return list
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}
