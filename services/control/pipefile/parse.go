package pipefile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"braid/pkg/problem"
	"braid/pkg/secret"
	"braid/pkg/spec"
)

const (
	// DefaultPartitions is what a pipeline has unless it says otherwise.
	DefaultPartitions = 4
	// MaxPartitions is the most that it can have.
	MaxPartitions = 256
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Plain returns a file's text without a byte order mark, and with lines that end in a line feed alone.
func Plain(text string) string { return lineEnds.Replace(strings.TrimPrefix(text, "\ufeff")) }

// Parse reads a file's text, sealing its passwords with key. Beside its
// problems it returns all that it could make out, so that the caller can look
// for more. The File's name is empty if it has no valid one.
func Parse(name, text string, key secret.Key) (*File, problem.List) {
	r := &reader{name: name, key: key, anchors: map[string]*node{}}
	f := &File{Partitions: DefaultPartitions}
	if len(text) > MaxSize {
		r.report(r.start(), "file.too_large", fmt.Sprintf("the file has more than %d bytes", MaxSize), "split the pipeline")
		return f, r.problems
	}
	r.lines = strings.Split(Plain(text), "\n")
	for i, line := range r.lines {
		if column := slices.Index([]rune(line), utf8.RuneError); column >= 0 {
			r.report(problem.Place{File: name, Line: i + 1, Column: column + 1}, "file.encoding", "the text here is not UTF-8", "save the file as UTF-8")
			return f, r.problems
		}
		// YAML allows a blank line to start with a tab, and the library does not.
		if strings.HasPrefix(line, "\t") && strings.TrimSpace(line) == "" {
			r.lines[i] = ""
		}
	}
	if root := r.tree(strings.Join(r.lines, "\n")); r.expect(root, mapping, "a pipeline file", "name:, sources:, views: and sinks:, each on its own line") {
		r.pipeline(f, root)
	}
	return f, InOrder(r.problems)
}

// InOrder sorts problems by their places, and drops repeats.
func InOrder(problems problem.List) problem.List {
	slices.SortStableFunc(problems, func(a, b *problem.Error) int {
		return cmp.Or(a.Place.Line-b.Place.Line, a.Place.Column-b.Place.Column)
	})
	seen := map[problem.Error]bool{}
	return slices.DeleteFunc(problems, func(p *problem.Error) bool {
		repeated := seen[*p]
		seen[*p] = true
		return repeated
	})
}

func (r *reader) pipeline(f *File, root *node) {
	s := r.settings(root, "a pipeline", root.Place, pipelineSettings)
	if name := s.text("name"); name.Value != "" && r.checkName("pipeline", name) {
		f.Name, f.PartitionsAt = name, name.Place
	}
	if t := s.text("partitions"); t.Value != "" {
		if n, err := strconv.Atoi(t.Value); err == nil && n >= 1 && n <= MaxPartitions {
			f.Partitions, f.PartitionsAt = n, t.Place
		} else {
			s.refuse("partitions", t, fmt.Sprintf("use a whole number from 1 to %d", MaxPartitions))
		}
	}
	f.StopOnError = s.choice("on_error") == "stop"
	for _, e := range s.named("source") {
		f.Sources = append(f.Sources, r.source(e))
	}
	for _, e := range s.named("view") {
		f.Views = append(f.Views, r.view(e))
	}
	for _, e := range s.named("sink") {
		f.Sinks = append(f.Sinks, r.sink(e))
	}
	if len(f.Sources) == 0 && (slices.Contains(s.guessed, "sources") || s.values["sources"] != nil && len(r.problems) > 0) {
		// Every table would be reported as unknown.
		f.Views, f.Sinks = nil, nil
	}
}

// open reads a source or sink. Its settings may stand beside its kind or inside it.
// The kind is empty if the mapping has no usable one.
func (r *reader) open(e entry, role string, kindsDefined, all definitions) (kind string, s *settings) {
	owner, kinds := role+" "+e.key.Quoted(), kindsDefined.keys()
	example := kinds[0] + `: {url: "..."}`
	if !r.expect(e.value, mapping, owner, example) {
		return "", r.settings(&node{}, owner, e.key.Place, nil)
	}
	flat, refused := &node{}, false
	for _, inner := range e.value.entries {
		switch name := inner.key.Value; {
		case !slices.Contains(kinds, name):
			flat.entries = append(flat.entries, inner)
		case kind != "":
			r.report(inner.key.Place, "file.kind", fmt.Sprintf("%s is both %s and %s", owner, kind, name), "make a "+role+" for each")
		default:
			kind = name
			refused = refused || inner.value.kind != empty && !r.expect(inner.value, mapping, name, name+`: {url: "..."}`)
			flat.entries = append(flat.entries, inner.value.entries...)
		}
	}
	r.refuseRepeats(flat)
	known := all.of(kind)
	if kind == "" {
		known = slices.Concat(kindsDefined, known)
	}
	s = r.settings(flat, owner, e.key.Place, known)
	if kind == "" && !refused && !slices.ContainsFunc(kinds, func(name string) bool { return slices.Contains(s.guessed, name) }) {
		r.report(e.key.Place, "file.kind", owner+" does not say what kind it is", "add one of "+strings.Join(kinds, ", ")+", as in "+example)
	}
	if refused {
		kind = ""
	}
	return kind, s
}

func (r *reader) view(e entry) View {
	owner := "view " + e.key.Quoted()
	if e.value.kind != mapping {
		return View{Name: e.key, SQL: r.scalar(e.value, owner, e.key.Value+": SELECT ...")}
	}
	s := r.settings(e.value, owner, e.key.Place, viewSettings)
	v := View{Name: e.key, SQL: s.text("sql"), Formats: s.formats(), Topic: s.text("topic")}
	switch dialect := s.choice("dialect"); {
	case dialect == spec.KSQL:
		v.Dialect = dialect
	case dialect == "" && s.values["dialect"] != nil:
		v.SQL = Text{}
	}
	for _, key := range formatSettings.keys() {
		if n := s.values[key]; n != nil && v.Dialect == spec.KSQL {
			r.report(n.Place, "file.unknown_key", owner+" is ksql, so it has no setting "+key, "give KEY_FORMAT and VALUE_FORMAT in its statement's WITH clause")
		}
	}
	return v
}
