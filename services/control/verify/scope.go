package verify

import (
	"fmt"
	"slices"

	"braid/pkg/api"
	"braid/pkg/plan"
	"braid/pkg/replan"
	"braid/pkg/spec"
)

// scope decides what can be compared, and returns those exams. It keeps only the relations and stages that they need.
func (v *run) scope() (exams []*exam, err error) {
	p := v.Pipeline
	// unfit says, for each topic that cannot be compared, why.
	unfit := map[string]string{}
	add := func(r *relation) {
		r.expected = v.disk.newShelf()
		v.relations, v.byTopic[r.topic.Name] = append(v.relations, r), r
		for _, in := range r.inputs {
			if why := unfit[in.topic.Name]; why != "" {
				unfit[r.topic.Name] = why
				return
			}
		}
		if !r.topic.Keyed() {
			unfit[r.topic.Name] = fmt.Sprintf("it follows from the stream %s, whose records expire and have no table to be compared with", r.name())
		}
	}
	for i, s := range p.Sources {
		for _, t := range s.Tables {
			add(&relation{topic: t.Topic, source: &p.Sources[i]})
		}
	}
	for i, view := range p.Views {
		if view.Dialect == spec.KSQL {
			add(&relation{topic: view.Topic(), view: &p.Views[i]})
			unfit[view.Topic().Name] = fmt.Sprintf("it follows from the ksql view %s, which reads topics and not tables", view.Name)
			continue
		}
		made, err := replan.View(p, view)
		if err != nil {
			return nil, err
		}
		for j, s := range view.Stages {
			r := &relation{topic: s.Output, view: &p.Views[i], byRoot: made.Stages[j].Inputs[0].Role == plan.Root}
			for _, name := range s.Inputs {
				r.inputs = append(r.inputs, v.byTopic[name])
			}
			add(r)
			v.stages = append(v.stages, &stage{run: v, plan: made.Stages[j], output: r})
		}
	}

	needed := map[*relation]bool{}
	consider := func(e *exam) {
		if why := unfit[e.relation.topic.Name]; why != "" {
			v.report.Unverified = append(v.report.Unverified, &api.Unverified{Copy: e.name, Why: why})
			return
		}
		exams = append(exams, e)
		e.relation.upstream(needed)
	}
	// read has the topics whose damage would show in a later comparison.
	read := map[*relation]bool{}
	for _, r := range v.relations {
		for _, in := range r.inputs {
			read[in] = true
		}
	}
	appended := map[*relation]bool{}
	for _, s := range p.Sinks {
		if r := v.byTopic[s.From]; s.Shared {
			v.report.Unverified = append(v.report.Unverified, &api.Unverified{Copy: v.sinkExam(s).name, Why: "it is shared, so it may hold rows that its topic does not"})
		} else if s.Appends(r.topic) {
			v.audits, appended[r] = append(v.audits, &audit{sink: s}), true
		} else {
			read[r] = true
			consider(v.sinkExam(s))
		}
	}
	for _, r := range v.relations {
		if !r.topic.Foreign && !read[r] {
			consider(v.topicExam(r))
		}
	}
	for _, r := range v.relations {
		if r.source != nil && r.source.Kind == spec.Kafka && (needed[r] || appended[r]) {
			v.report.Notes = append(v.report.Notes, fmt.Sprintf("the source of %s is its topic: whatever writes that topic is not verified", r.name()))
		}
	}
	v.relations = slices.DeleteFunc(v.relations, func(r *relation) bool { return !needed[r] })
	v.stages = slices.DeleteFunc(v.stages, func(s *stage) bool { return !needed[s.output] })
	return exams, nil
}
