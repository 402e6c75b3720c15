package pipefile

import (
	"encoding/json"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
)

const aggregationExample = `pipeline: [{$match: {status: open}}, {$unset: card}]`

var (
	// documentStages work on one document at a time, and so give the same for a copy and for a change.
	documentStages = []string{"$match", "$project", "$addFields", "$set", "$unset"}
	// unsteady operators and variables can give another answer for a document that has not changed.
	unsteady = []string{
		"$rand", "$sampleRate", "$currentDate", "$createUUID", "$createObjectId", "$where", "$function", "$text", "$meta", "$near", "$nearSphere",
		"$$NOW", "$$CLUSTER_TIME", "$$USER_ROLES",
	}
)

// aggregation reads a collection's pipeline, written as YAML or as a string that holds JSON, and returns it as JSON.
func (r *reader) aggregation(n *node) Text {
	if n != nil && n.kind == scalar {
		n = r.embedded(n)
	}
	if !r.expect(n, list, "pipeline", aggregationExample) || len(n.items) == 0 {
		return Text{}
	}
	for _, stage := range n.items {
		if stage.kind != mapping || len(stage.entries) != 1 {
			r.report(stage.Place, "file.pipeline", "a stage must be a mapping with one key", "write it as "+aggregationExample)
		} else {
			r.checkStage(stage.entries[0])
		}
	}
	return Text{Value: string(appendJSON(nil, n)), Place: n.Place}
}

// embedded parses a string as a document of its own, all of which has the string's place.
func (r *reader) embedded(n *node) *node {
	// JSON may be indented with tabs, and has none in its strings.
	text := strings.ReplaceAll(n.Value, "\t", " ")
	inner := &reader{name: r.name, lines: strings.Split(text, "\n"), anchors: map[string]*node{}}
	root := inner.tree(text)
	for _, p := range inner.problems {
		r.report(n.Place, "file.pipeline", "in the pipeline's text, at "+problem.Place{Line: p.Place.Line, Column: p.Place.Column}.String()+": "+p.What, p.Fix)
	}
	if root != nil {
		root.moveTo(n.Place)
	}
	return root
}

func (n *node) moveTo(at problem.Place) {
	n.Place = at
	for _, item := range n.items {
		item.moveTo(at)
	}
	for i := range n.entries {
		n.entries[i].key.Place = at
		n.entries[i].value.moveTo(at)
	}
}

func (r *reader) checkStage(stage entry) {
	name, body := stage.key.Value, stage.value
	if !slices.Contains(documentStages, name) {
		r.report(stage.key.Place, "file.pipeline", "stage "+stage.key.Quoted()+" cannot be kept right as single documents change",
			"use only "+strings.Join(documentStages, ", ")+", and join, group or unnest in a view")
		return
	}
	var fields []entry
	switch {
	case name != "$unset":
		fields = body.entries
	case body.kind == scalar:
		fields = []entry{{body.Text, body}}
	default:
		for _, item := range body.items {
			fields = append(fields, entry{item.Text, item})
		}
	}
	for _, f := range fields {
		kept := f.key.Value == "_id" && name == "$project" && slices.Contains([]string{"1", "true"}, string(appendJSON(nil, f.value)))
		if top, _, _ := strings.Cut(f.key.Value, "."); top == "_id" && name != "$match" && !kept {
			r.report(f.key.Place, "file.pipeline", "stage "+name+" changes or removes _id, which is all that a delete tells of its document", "leave _id as it is")
		}
	}
	r.checkExpression(body)
}

func (r *reader) checkExpression(n *node) {
	check := func(word Text, field string) {
		switch first, _, _ := strings.Cut(word.Value, "."); {
		case slices.Contains(unsteady, first):
			r.report(word.Place, "file.pipeline", first+" can give another answer for a document that has not changed", "do without it")
		case first == field+"fullDocument" || first == field+"operationType":
			r.report(word.Place, "file.pipeline", "the pipeline works on documents, and "+first+" is a field of a change event",
				"leave out operationType, and fullDocument from paths; if documents do have this field, read it with $getField")
		}
	}
	if strings.HasPrefix(n.Value, "$") {
		check(n.Text, "$")
	}
	for _, item := range n.items {
		r.checkExpression(item)
	}
	for _, e := range n.entries {
		if check(e.key, ""); e.key.Value != "$literal" {
			r.checkExpression(e.value)
		}
	}
}

// appendJSON keeps the order of keys and the digits of numbers, which both matter to MongoDB.
func appendJSON(dst []byte, n *node) []byte {
	switch n.kind {
	case empty:
		return append(dst, "null"...)
	case list:
		dst = append(dst, '[')
		for i, item := range n.items {
			dst = appendJSON(append(dst, ","[:min(i, 1)]...), item)
		}
		return append(dst, ']')
	case mapping:
		dst = append(dst, '{')
		for i, e := range n.entries {
			dst = appendJSON(append(row.AppendJSONString(append(dst, ","[:min(i, 1)]...), e.key.Value), ':'), e.value)
		}
		return append(dst, '}')
	}
	if word := strings.ToLower(n.Value); n.style == 0 && json.Valid([]byte(word)) {
		return append(dst, word...)
	}
	return row.AppendJSONString(dst, n.Value)
}
