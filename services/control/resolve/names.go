package resolve

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql"
	"braid/services/control/pipefile"
)

var namePart = regexp.MustCompile(`^(?:"((?:[^"]|"")+)"|\[((?:[^\]]|\]\])+)\]|([^."\[][^.]*))(\.|$)`)

// splitName reads a dotted name whose parts may be in double quotes or brackets.
func splitName(written string) ([]sql.Name, error) {
	var parts []sql.Name
	for rest := strings.TrimSpace(written); ; {
		m := namePart.FindStringSubmatch(rest)
		if m == nil {
			return nil, problem.New("file.name", "%s is not a table's name", pipefile.Text{Value: written}.Quoted()).
				WithFix(`write it as schema.table, with a part that has a dot in double quotes: 'public."a.b"'`)
		}
		text := strings.ReplaceAll(m[1], `""`, `"`) + strings.ReplaceAll(m[2], "]]", "]") + m[3]
		if parts, rest = append(parts, sql.Name{Text: text, Quoted: m[3] == ""}), rest[len(m[0]):]; m[4] == "" {
			return parts, nil
		}
	}
}

// pick returns the candidate that a name of the file means: the one spelt just
// so, or else the only one in any letter case. Leading parts may be left out.
func pick(what string, written pipefile.Text, parts []sql.Name, candidates [][]string) (int, error) {
	var exact, loose []int
	names := make([]string, len(candidates))
	for i, c := range candidates {
		names[i] = strings.Join(c, ".")
		end := c[max(0, len(c)-len(parts)):]
		if slices.EqualFunc(parts, c, func(p sql.Name, name string) bool { return p.Text == name }) || names[i] == written.Value {
			exact = append(exact, i)
		}
		if slices.EqualFunc(parts, end, sql.Name.Matches) {
			loose = append(loose, i)
		}
	}
	switch {
	case len(exact) == 1:
		return exact[0], nil
	case len(loose) == 1:
		return loose[0], nil
	case len(loose) > 1:
		return 0, problem.New("file.ambiguous", "%s could be %s or %s", written.Quoted(), names[loose[0]], names[loose[1]]).
			WithFix("write the whole name, in its exact letter case")
	}
	return 0, problem.New("file.unknown_name", "there is no %s %s", what, written.Quoted()).WithFix("%s", problem.Suggest(written.Value, names))
}

func pickColumn(of string, written pipefile.Text, names []string) (string, error) {
	candidates := make([][]string, len(names))
	for i, name := range names {
		candidates[i] = []string{name}
	}
	i, err := pick("column", written, []sql.Name{{Text: written.Value}}, candidates)
	if p := problem.As(err); p != nil {
		p.What = of + ": " + p.What
		return "", p
	}
	return names[i], nil
}

// Find returns the topic of the view or table that a command names, by its SQL name or its topic's.
func Find(p *spec.Pipeline, name string) (spec.Topic, error) {
	relations := p.Relations()
	candidates := make([][]string, len(relations))
	for i, r := range relations {
		if candidates[i] = r.Name; r.Topic == name {
			return p.Topic(name), nil
		}
	}
	parts, err := splitName(name)
	if err != nil {
		return spec.Topic{}, err
	}
	i, err := pick("view or table", pipefile.Text{Value: name}, parts, candidates)
	if err != nil {
		return spec.Topic{}, err
	}
	return p.Topic(relations[i].Topic), nil
}

// FindTable returns the place of the one that a command names among some tables, each given as {schema, table}.
func FindTable(name string, tables [][]string) (int, error) {
	parts, err := splitName(name)
	if err != nil {
		return 0, err
	}
	return pick("table", pipefile.Text{Value: name}, parts, tables)
}

// Collision returns the same text for two topics that Kafka does not allow together.
func Collision(topic string) string { return strings.ReplaceAll(topic, ".", "_") }

// prefixOf returns what starts the names of a source's topics.
func (s *resolution) prefixOf(src *source) string {
	return cmp.Or(src.TopicPrefix, s.Pipeline.Name+"."+src.Name.Value)
}

// nameTopics gives each of a database's tables a topic of its own. A table
// keeps the name that it has; a newcomer whose name is taken gets a suffix.
func (s *resolution) nameTopics(src *source, prefix string) {
	taken := map[string]bool{}
	for _, topic := range s.previous.Pipeline.Topics() {
		for _, t := range src.tables {
			if o := topic.Origin; o.Prefix == prefix && o.Schema == t.Schema && o.Table == t.Name && slices.Contains(t.topicNames(prefix), topic.Name) {
				t.Topic.Name, taken[Collision(topic.Name)] = topic.Name, true
			}
		}
	}
	// Names that need no mending choose first.
	for _, mended := range []bool{false, true} {
		for _, t := range src.tables {
			if usual := src.TopicOf(prefix, t.Schema, t.Name); t.Topic.Name != "" || (format.MendTopicName(usual) != usual) != mended {
				continue
			}
			names := t.topicNames(prefix)
			name := names[0]
			if taken[Collision(name)] || len(name) > format.MaxTopicName {
				name = names[1]
			}
			t.Topic.Name, taken[Collision(name)] = name, true
		}
	}
	s.refuseMerges(src, prefix)
}

// topicNames returns the name that a table's topic should have, and the one to use if it cannot.
func (t *table) topicNames(prefix string) []string {
	name := format.MendTopicName(t.source.TopicOf(prefix, t.Schema, t.Name))
	sum := sha256.Sum256([]byte(t.Schema + "\x00" + t.Name))
	return []string{name, fmt.Sprintf("%.*s-%x", format.MaxTopicName-9, name, sum[:4])}
}

// refuseMerges reports the tables that a source's own naming gives one topic, or none.
func (s *resolution) refuseMerges(src *source, prefix string) {
	if src.Topic == "" && len(src.Routes) == 0 {
		return
	}
	writers := map[string]*table{}
	for _, t := range src.tables {
		name := src.TopicOf(prefix, t.Schema, t.Name)
		if other := writers[name]; other != nil {
			s.report(t.at, problem.New("file.topic", "%s and %s would share the topic %s", other.title(), t.title(), name).
				WithFix("give each a topic of its own, and merge them in a view with UNION ALL"))
		} else if strings.Trim(name, ".") == "" {
			s.report(t.at, problem.New("file.topic", "the topic of %s would be named %q", t.title(), name).WithFix("change the source's topic or routes"))
		}
		writers[name] = t
	}
}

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
