package pipefile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"braid/pkg/problem"
	"braid/pkg/secret"
	"braid/pkg/spec"
)

const (
	defaultPartitions = 4
	maxPartitions     = 256
)

var (
	sourceKinds = kinds{built: []string{spec.Postgres, spec.MSSQL, spec.Kafka}, planned: []string{"mongo", "mysql"}}
	sinkKinds   = kinds{built: []string{spec.Mongo}, planned: []string{"postgres", "mysql", "starrocks", "file"}}

	validPrefix = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,128}$`)
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Parse reads a file's text, sealing its passwords with key. Beside its
// problems it returns all that it could make out, so that the caller can look
// for more. The File's name is empty if it has no valid one.
func Parse(name, text string, key secret.Key) (*File, problem.List) {
	r := &reader{name: name, key: key, anchors: map[string]*node{}}
	f := &File{Partitions: defaultPartitions}
	if len(text) > MaxSize {
		r.report(r.start(), "file.too_large", fmt.Sprintf("the file has more than %d bytes", MaxSize), "split the pipeline")
		return f, r.problems
	}
	r.lines = strings.Split(lineEnds.Replace(strings.TrimPrefix(text, "\ufeff")), "\n")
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
	s := r.settings(root, "a pipeline", root.Place, "name", "partitions", "on_error", "sources", "views", "sinks")
	if name := s.required("name", "orders"); name.Value != "" && r.checkName("pipeline", name) {
		f.Name, f.PartitionsAt = name, name.Place
	}
	if t := s.text("partitions", "4"); t.Value != "" {
		if n, err := strconv.Atoi(t.Value); err == nil && n >= 1 && n <= maxPartitions {
			f.Partitions, f.PartitionsAt = n, t.Place
		} else {
			r.report(t.Place, "file.value", "partitions cannot be "+t.Quoted(), fmt.Sprintf("use a whole number from 1 to %d", maxPartitions))
		}
	}
	f.StopOnError = s.choice("on_error", "park", "stop") == "stop"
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

// kinds are the keys that say what a source or sink is.
type kinds struct{ built, planned []string }

// open reads a source or sink. Its settings may stand beside its kind or inside it.
// The kind is empty if the mapping has no usable one.
func (r *reader) open(e entry, role string, k kinds, keys func(kind string) []string) (kind string, s *settings) {
	owner := role + " " + e.key.Quoted()
	example := k.built[0] + `: {url: "..."}`
	if !r.expect(e.value, mapping, owner, example) {
		return "", r.settings(&node{}, owner, e.key.Place)
	}
	flat, refused := &node{}, false
	for _, inner := range e.value.entries {
		switch name := inner.key.Value; {
		case slices.Contains(k.planned, name):
			refused = true
			r.report(inner.key.Place, "file.unsupported", fmt.Sprintf("this release has no %s %s", name, role), "use one of "+strings.Join(k.built, ", "))
		case !slices.Contains(k.built, name):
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
	known := keys(kind)
	if kind == "" {
		known = slices.Concat(k.built, known)
	}
	s = r.settings(flat, owner, e.key.Place, known...)
	if kind == "" && !refused && !slices.ContainsFunc(k.built, func(name string) bool { return slices.Contains(s.guessed, name) }) {
		r.report(e.key.Place, "file.kind", owner+" does not say what kind it is", "add one of "+strings.Join(k.built, ", ")+", as in "+example)
	}
	if refused {
		kind = ""
	}
	return kind, s
}

func (r *reader) source(e entry) Source {
	kind, s := r.open(e, "source", sourceKinds, func(kind string) []string {
		switch keys := append([]string{"tables"}, formatKeys...); kind {
		case spec.Kafka:
			return keys
		case spec.MSSQL:
			return append(keys, "url", "topic_prefix")
		default:
			return append(keys, "url", "topic_prefix", "publication", "slot")
		}
	})
	source := Source{
		Name: e.key, Kind: kind, Formats: s.formats(), Unusable: kind == "",
		Publication: s.text("publication", "NAME").Value, Slot: s.text("slot", "NAME").Value,
	}
	if kind != "" && kind != spec.Kafka {
		var usable bool
		source.Connection, usable = s.connection()
		source.Unusable = !usable
	}
	if prefix := s.text("topic_prefix", "shop"); validPrefix.MatchString(prefix.Value) {
		source.TopicPrefix = prefix.Value
	} else if prefix.Value != "" {
		r.report(prefix.Place, "file.name", prefix.Quoted()+" cannot start a topic's name", "start with a letter or digit, and use up to 129 of A-Z, a-z, 0-9, dots, _ and -")
	}
	if tables := s.values["tables"]; r.expect(tables, list, "tables", "tables: [public.orders, public.customers]") {
		for _, item := range tables.items {
			if t := r.table(item, kind); t.Name.Value != "" {
				source.Tables = append(source.Tables, t)
			}
		}
	}
	return source
}

func (r *reader) table(n *node, sourceKind string) Table {
	if n.kind != mapping {
		return Table{Name: r.scalar(n, "an entry of tables", "public.orders, or as {name: public.orders, key: [id]}")}
	}
	s := r.settings(n, "a table", n.Place, append([]string{"name", "key", "append_only", "exclude_columns", "columns"}, formatKeys...)...)
	t := Table{
		Name: s.required("name", "public.orders"), Key: s.names("key"), AppendOnly: s.flag("append_only"),
		Exclude: s.names("exclude_columns"), Formats: s.formats(),
	}
	switch columns := s.values["columns"]; {
	case columns != nil && (sourceKind == spec.Postgres || sourceKind == spec.MSSQL):
		r.report(columns.Place, "file.unknown_key", "columns are declared only for a topic: a database describes its own",
			"remove columns, and use exclude_columns to leave some out")
	case r.expect(columns, mapping, "columns", "columns: {id: bigint, name: text}"):
		for _, c := range columns.entries {
			if typ := r.scalar(c.value, "a column's type", `name: text, or in quotes if it has a comma: "numeric(9,2)"`); typ.Value != "" {
				t.Columns = append(t.Columns, Column{c.key, typ})
			}
		}
	}
	return t
}

func (r *reader) view(e entry) View {
	owner := "view " + e.key.Quoted()
	if e.value.kind != mapping {
		return View{Name: e.key, SQL: r.scalar(e.value, owner, e.key.Value+": SELECT ...")}
	}
	s := r.settings(e.value, owner, e.key.Place, append([]string{"sql"}, formatKeys...)...)
	return View{Name: e.key, SQL: s.required("sql", "SELECT ..."), Formats: s.formats()}
}

func (r *reader) sink(e entry) Sink {
	kind, s := r.open(e, "sink", sinkKinds, func(string) []string {
		return []string{"from", "url", "database", "collection", "adopt", "drop_sub_milliseconds"}
	})
	sink := Sink{Name: e.key, Kind: kind, Adopt: s.flag("adopt"), DropSubMilliseconds: s.flag("drop_sub_milliseconds"), Unusable: true}
	if e.value.kind == mapping {
		sink.From = s.required("from", "VIEW")
	}
	if kind != "" {
		var usable bool
		sink.Connection, usable = s.connection()
		sink.Database, sink.Collection = s.required("database", "NAME").Value, s.required("collection", "NAME").Value
		sink.Unusable = !usable || sink.Database == "" || sink.Collection == ""
	}
	return sink
}
