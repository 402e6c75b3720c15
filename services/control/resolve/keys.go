package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// SameKey reports whether a record has the same key, and so the same meaning, in both topics.
func SameKey(a, b spec.Topic) bool {
	return a.Stream == b.Stream && slices.EqualFunc(a.Schema.Key, b.Schema.Key, sameNameAndType)
}

// Rereads reports whether a view of p has a stage that reads a stream and is not
// among the next ones. Its position and totals go with it, and cannot be worked out again.
func Rereads(p *spec.Pipeline, was spec.View, next []spec.Stage) bool {
	topics := slices.Concat(was.Reads, p.Topics())
	return slices.ContainsFunc(was.Stages, func(s spec.Stage) bool {
		root := slices.IndexFunc(topics, func(t spec.Topic) bool { return t.Name == s.Inputs[0] })
		return root >= 0 && topics[root].Stream &&
			!slices.ContainsFunc(next, func(n spec.Stage) bool { return n.Inputs[0] == s.Inputs[0] && n.Output.Name == s.Output.Name })
	})
}

func sameNameAndType(a, b row.Column) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }

// Spell gives each column as "name type".
func Spell(columns []row.Column) []string {
	spelt := make([]string, len(columns))
	for i, c := range columns {
		spelt[i] = c.Name + " " + c.Type.String()
	}
	return spelt
}

// KeyText gives a topic's key for a message.
func KeyText(t spec.Topic) string {
	text := "(" + cmp.Or(strings.Join(Spell(t.Schema.Key), ", "), "none") + ")"
	if t.Stream {
		text += " of a stream"
	}
	return text
}

func keyChanged(what string, was, now spec.Topic) *problem.Error {
	return &problem.Error{
		Code: "pipeline.key_changed", What: fmt.Sprintf("the key of %s has changed from %s to %s", what, KeyText(was), KeyText(now)),
		Fix: "change it back, or apply the pipeline file with --allow-destructive to copy everything again under the new key",
	}
}
