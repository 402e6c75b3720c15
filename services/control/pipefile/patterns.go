package pipefile

import (
	"regexp"
	"slices"
	"strings"
)

// Selection chooses tables and their columns by patterns, which match a whole name in any letter case.
type Selection struct {
	// A table's "schema.table" must match all of Match, and none of Except.
	Match  []string `json:"match,omitempty"`
	Except []string `json:"except,omitempty"`
	// MatchColumns and ExceptColumns do the same for "schema.table.column".
	MatchColumns  []string `json:"match_columns,omitempty"`
	ExceptColumns []string `json:"except_columns,omitempty"`
}

// Selector returns a test of whether a name matches all of some valid patterns, and none of some others.
func Selector(match, except []string) func(name string) bool {
	var patterns []*regexp.Regexp
	for _, p := range slices.Concat(match, except) {
		patterns = append(patterns, regexp.MustCompile("(?is)"+whole(p)))
	}
	return func(name string) bool {
		for i, p := range patterns {
			if p.MatchString(name) != (i < len(match)) {
				return false
			}
		}
		return true
	}
}

func whole(pattern string) string { return "^(?:" + pattern + ")$" }

// CheckPattern says why a regular expression cannot be used, if it cannot.
func CheckPattern(pattern string) error {
	_, err := regexp.Compile(pattern)
	if err == nil {
		_, err = regexp.Compile("(?is)" + whole(pattern))
	}
	return err
}

// Naming is how a source names its tables' topics, if not PREFIX.schema.table.
type Naming struct {
	// Topic may have {schema} and {table}.
	Topic  string  `json:"topic,omitempty"`
	Routes []Route `json:"routes,omitempty"`
}

// Route renames a topic whose whole name matches a pattern. To may refer to its groups, as ${1}.
type Route struct {
	Match string `json:"match"`
	To    string `json:"to"`
}

// TopicOf returns the name for a table's topic, which may have characters that Kafka does not allow.
func (n Naming) TopicOf(prefix, schema, table string) string {
	if n.Topic == "" {
		return n.Route(prefix + "." + schema + "." + table)
	}
	return n.Route(strings.NewReplacer("{schema}", schema, "{table}", table).Replace(n.Topic))
}

// Route passes a topic's name through each of the routes in turn.
func (n Naming) Route(topic string) string {
	for _, r := range n.Routes {
		topic = regexp.MustCompile(whole(r.Match)).ReplaceAllString(topic, r.To)
	}
	return topic
}

func (r *reader) checkPattern(t Text) bool {
	err := CheckPattern(t.Value)
	if err != nil {
		r.report(t.Place, "file.pattern", t.Quoted()+" is not a regular expression", `write it in RE2's syntax, in single quotes: 'public\.orders_.*'`)
	}
	return err == nil
}

func (s *settings) patterns(key string) (patterns []string) {
	for _, t := range s.names(key) {
		if s.checkPattern(t) {
			patterns = append(patterns, t.Value)
		}
	}
	return patterns
}

// selection reads what an entry of tables stands for.
func (s *settings) selection() (Text, Selection) {
	sel := Selection{s.patterns("match"), s.patterns("except"), s.patterns("match_columns"), s.patterns("except_columns")}
	match := s.values["match"]
	switch {
	case match == nil && len(sel.Except) > 0:
		s.report(s.values["except"].Place, "file.value", "except goes with match", "write match in place of name")
	case match != nil && s.values["name"] != nil:
		s.report(match.Place, "file.value", "a table has both name and match", "keep one of them")
	case match != nil && match.kind == list && len(match.items) == 0:
		s.report(match.Place, "file.value", "match is empty", "write it as match: '.*'")
	case len(sel.Match) > 0:
		return Text{Value: sel.Match[0], Place: match.Place}, sel
	case match == nil:
		s.need("name")
		return s.text("name"), sel
	}
	return Text{}, Selection{}
}

func (s *settings) naming() Naming {
	const example = `routes: [{match: 'shop\.public\.(.*)', to: '${1}'}]`
	n := Naming{Topic: s.text("topic").Value}
	if routes := s.values["routes"]; s.expect(routes, list, "routes", example) {
		for _, item := range routes.items {
			if !s.expect(item, mapping, "an entry of routes", example) {
				continue
			}
			route := s.settings(item, "a route", item.Place, routeSettings)
			if match, to := route.text("match"), route.text("to"); s.checkPattern(match) {
				n.Routes = append(n.Routes, Route{match.Value, to.Value})
			}
		}
	}
	return n
}
