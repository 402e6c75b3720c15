package resolve

import (
	"regexp"
	"slices"
	"strings"

	"braid/pkg/problem"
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
