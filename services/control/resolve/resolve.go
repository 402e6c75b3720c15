// Package resolve turns a pipeline file into the spec that the stages run, by
// looking up its tables and planning its views.
//
// Invariant: a spec is closed. Every topic that one of its views or sinks reads
// is in it, and planning a view against its Relations gives the stored stages.
// A ksql view carries its own declarations, and is planned against those.
package resolve

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strings"

	"braid/pkg/api"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

// World is what a file is resolved against.
type World interface {
	format.Catalog
	DescribeSource(ctx context.Context, source spec.Source, tables []*api.TableName) (*api.DescribeSourceResponse, error)
	// DescribeTopic returns zero partitions if there is no such topic.
	DescribeTopic(ctx context.Context, name string) (partitions int, cleanupPolicy string, err error)
}

// Resolver resolves the files of one deployment.
type Resolver struct {
	World World
	// Prefix starts the names of internal topics.
	Prefix string
	// Peek passes some of a topic's latest records to learn, and goes further back until that has returned true.
	Peek func(ctx context.Context, topic string, learn func(key, value []byte) bool) error
	// Written returns a topic as the stored pipeline that writes it does, if there is one.
	Written func(topic string) (spec.Topic, bool)
}

// Resolved is a pipeline with all its tables, whether or not they can be captured.
type Resolved struct {
	Pipeline spec.Pipeline `json:"pipeline"`
	// Stopped says, by topic, why a table can no longer be captured.
	Stopped map[string]*problem.Error `json:"stopped,omitempty"`
}

// Runnable returns the pipeline without its stopped tables and the sinks that read them.
func (r Resolved) Runnable() spec.Pipeline {
	p := r.Pipeline
	p.Sinks = slices.DeleteFunc(slices.Clone(p.Sinks), func(s spec.Sink) bool { return r.Stopped[s.From] != nil })
	p.Sources = slices.Clone(p.Sources)
	for i, s := range p.Sources {
		p.Sources[i].Tables = slices.DeleteFunc(slices.Clone(s.Tables), func(t spec.Table) bool { return r.Stopped[t.Topic.Name] != nil })
	}
	return p
}

// Result is a resolved file. If it has problems, Pipeline holds the parts that they do not touch.
type Result struct {
	Resolved
	Problems problem.List
	// Unanswered says that a source could not be asked about its tables.
	Unanswered bool
	// Notes are things that the user may not expect.
	Notes []string
	// Rows are the tables' estimated sizes, by topic.
	Rows map[string]int64
	// Places say where the file asks for each topic and unit, by name.
	Places map[string]problem.Place
}

// resolution is the work on one file.
type resolution struct {
	Resolver
	Result
	file     *pipefile.File
	previous Resolved
	sources  []*source
	views    []*view
	// refreshing says that the file has been applied, so a view that does not fit is broken and not refused.
	refreshing bool
}

func (r Resolver) begin(file *pipefile.File, previous Resolved) *resolution {
	was := previous.Pipeline
	s := &resolution{Resolver: r, file: file, previous: previous}
	s.Rows, s.Places, s.Stopped = map[string]int64{}, map[string]problem.Place{}, map[string]*problem.Error{}
	s.Pipeline = spec.Pipeline{
		Version: spec.Version, Name: file.Name.Value, ID: cmp.Or(was.ID, newID()),
		State: cmp.Or(was.State, spec.Running), Accepted: was.Accepted, StopOnError: file.StopOnError,
	}
	return s
}

// Resolve makes a file's spec. previous is the pipeline as it is stored, or zero.
func (r Resolver) Resolve(ctx context.Context, file *pipefile.File, previous Resolved) Result {
	s := r.begin(file, previous)
	for _, written := range file.Sources {
		s.sources = append(s.sources, &source{Source: written})
	}
	s.eachSource(func(src *source) { src.list(ctx, r.World) })
	for _, src := range s.sources {
		s.findListed(src)
	}
	s.bindViews()
	feeds := s.bindSinks(ctx)
	s.eachSource(func(src *source) { src.describe(ctx, r.World) })
	for _, src := range s.sources {
		s.shapeTables(ctx, src)
	}
	s.planViews(ctx)
	s.addSources()
	s.addSinks(feeds)
	return s.Result
}

func (s *resolution) report(at problem.Place, err error) {
	for _, p := range problem.All(err, "control.unavailable") {
		s.Problems = append(s.Problems, p.At(at))
	}
}

// previousTopic returns the stored topic with this name.
func (s *resolution) previousTopic(name string) (spec.Topic, bool) {
	topics := s.previous.Pipeline.Topics()
	if i := slices.IndexFunc(topics, func(t spec.Topic) bool { return t.Name == name }); i >= 0 {
		return topics[i], true
	}
	return spec.Topic{}, false
}

// addSources puts the tables that are read into the spec, with the columns that are.
func (s *resolution) addSources() {
	for _, src := range s.sources {
		added := src.spec()
		for _, t := range src.tables {
			if t.ready {
				added.Tables = append(added.Tables, s.captured(t))
			} else if t.fault != nil {
				added.Tables, s.Stopped[t.Topic.Name] = append(added.Tables, t.Table), t.fault
			}
		}
		slices.SortFunc(added.Tables, func(a, b spec.Table) int { return strings.Compare(a.String(), b.String()) })
		if s.Places[added.Unit().Name] = src.Name.Place; len(added.Tables) > 0 {
			s.Pipeline.Sources = append(s.Pipeline.Sources, added)
		} else {
			s.Notes = append(s.Notes, "source "+src.Name.Value+" is left out: it lists no tables, and no view or sink reads it")
		}
	}
}

func newID() string {
	id := make([]byte, 6)
	_, _ = rand.Read(id) // never fails
	return hex.EncodeToString(id)
}
