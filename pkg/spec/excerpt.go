package spec

import "slices"

// Excerpts cuts a pipeline down for calls about one table or sink, so that a
// call for each of them does not cost as much as the whole pipeline.
type Excerpts struct {
	bare Pipeline
	// writers has, by topic, the pipeline with only the table or view that writes it.
	writers map[string]Pipeline
}

// Excerpts returns those of the pipeline as it is now.
func (p *Pipeline) Excerpts() *Excerpts {
	e := &Excerpts{bare: *p, writers: map[string]Pipeline{}}
	e.bare.Sources, e.bare.Views, e.bare.Sinks = nil, nil, nil
	for _, s := range p.Sources {
		for tables := range slices.Chunk(s.Tables, 1) {
			excerpt := e.bare
			excerpt.Sources = []Source{s}
			excerpt.Sources[0].Tables = tables
			e.writers[tables[0].Topic.Name] = excerpt
		}
	}
	for _, v := range p.Views {
		if len(v.Stages) > 0 {
			excerpt := e.bare
			excerpt.Views = []View{v}
			e.writers[v.Topic().Name] = excerpt
		}
	}
	return e
}

// Topic returns the pipeline with only the table or view that has this topic.
func (e *Excerpts) Topic(name string) Pipeline {
	if excerpt, found := e.writers[name]; found {
		return excerpt
	}
	return e.bare
}

// Sink returns the pipeline with only a sink and what it reads.
func (e *Excerpts) Sink(s Sink) Pipeline {
	excerpt := e.Topic(s.From)
	excerpt.Sinks = []Sink{s}
	return excerpt
}
