package spec

import "braid/pkg/plan"

// Relations returns the pipeline's tables and views, as SQL names them.
func (p *Pipeline) Relations() []plan.Relation {
	var relations []plan.Relation
	add := func(t Topic, name ...string) {
		relations = append(relations, plan.Relation{Name: name, Topic: t.Name, Schema: t.Schema, Stream: t.Stream})
	}
	for _, s := range p.Sources {
		for _, t := range s.Tables {
			if t.Schema == "" {
				add(t.Topic, s.Name, t.Name)
			} else {
				add(t.Topic, s.Name, t.Schema, t.Name)
			}
		}
	}
	for _, v := range p.Views {
		add(v.Topic(), v.Name)
	}
	return relations
}
