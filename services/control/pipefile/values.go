package pipefile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/secret"
)

// maxName keeps every topic's name within Kafka's 249 characters.
const maxName = 64

// validName has no dot, since dots part the names in a topic's.
var validName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)

// reader collects the problems of one file.
type reader struct {
	name     string
	lines    []string
	key      secret.Key
	anchors  map[string]*node
	problems problem.List
	// merged bounds the work that merge keys have caused.
	merged int
	// dangling says that an alias has no anchor, so the values cannot be known.
	dangling bool
}

func (r *reader) report(at problem.Place, code, what, fix string) {
	r.problems = append(r.problems, &problem.Error{Code: code, What: what, Fix: fix, Place: at})
}

// expect reports whether n is of the wanted kind, and says so if it is not. A nil node was left out.
func (r *reader) expect(n *node, want kind, what, example string) bool {
	if n != nil && n.kind != want {
		r.report(n.Place, "file.type", fmt.Sprintf("%s must be %s, and is %s", what, want, n.kind), "write it as "+example)
	}
	return n != nil && n.kind == want
}

// settings are the entries of a mapping whose keys are fixed.
type settings struct {
	*reader
	// owner names the mapping in messages, and at is its place.
	owner  string
	at     problem.Place
	known  definitions
	values map[string]*node
	// guessed are the keys that a misspelt one was taken for.
	guessed []string
}

func (r *reader) settings(n *node, owner string, at problem.Place, known definitions) *settings {
	s := &settings{reader: r, owner: owner, at: at, known: known, values: map[string]*node{}}
	for _, e := range n.entries {
		switch {
		case known.find(e.key.Value).key != "":
			s.values[e.key.Value] = e.value
		case e.value.kind == empty && s.values["url"] != nil:
			// In braces a comma ends the URL, and what follows it may be the rest of a password.
			r.report(e.key.Place, "file.unknown_key", owner+" has a key with no value", "put a URL that has a comma in quotes")
		default:
			fix := problem.Suggest(e.key.Value, known.keys())
			r.report(e.key.Place, "file.unknown_key", fmt.Sprintf("%s has no setting %s", owner, e.key.Quoted()), fix)
			s.guessed = append(s.guessed, problem.Nearest(e.key.Value, known.keys()))
		}
	}
	return s
}

// text returns a setting, which is empty if it was left out.
func (s *settings) text(key string) Text {
	d := s.known.find(key)
	if d.required {
		s.need(key)
	}
	return s.scalar(s.values[key], key, key+": "+d.example)
}

func (r *reader) scalar(n *node, what, example string) Text {
	if !r.expect(n, scalar, what, example) {
		return Text{}
	}
	if strings.TrimSpace(n.Value) == "" {
		r.report(n.Place, "file.value", what+" is empty", "write it as "+example)
		return Text{}
	}
	return n.Text
}

// refuse reports a value that a setting cannot have.
func (s *settings) refuse(key string, value Text, fix string) {
	s.report(value.Place, "file.value", key+" cannot be "+value.Quoted(), fix)
}

func (s *settings) need(key string) {
	if s.values[key] == nil && !slices.Contains(s.guessed, key) {
		s.report(s.at, "file.missing", s.owner+" needs "+strconv.Quote(key), "add "+key+": "+s.known.find(key).example)
	}
}

func (s *settings) choice(key string) string { return s.oneOf(key, s.known.find(key).choices) }

func (s *settings) oneOf(key string, choices []string) string {
	if s.values[key] == nil {
		return ""
	}
	t := s.scalar(s.values[key], key, key+": "+choices[0])
	value := strings.ToLower(t.Value)
	if value == "" || slices.Contains(choices, value) {
		return value
	}
	s.refuse(key, t, "use one of "+strings.Join(choices, ", "))
	return ""
}

func (s *settings) flag(key string) bool { return s.oneOf(key, flagChoices) == "true" }

// names reads a list of names. One name needs no brackets.
func (s *settings) names(key string) (names []Text) {
	n, example := s.values[key], key+": [a, b]"
	if n != nil && n.kind == scalar {
		n = &node{kind: list, items: []*node{n}}
	}
	if !s.expect(n, list, key, example) {
		return nil
	}
	for _, item := range n.items {
		if name := s.scalar(item, "an entry of "+key, example); name.Value != "" {
			names = append(names, name)
		}
	}
	return names
}

// NoKey is the key_format of a stream whose records have none.
const NoKey format.Encoding = "none"

func (s *settings) formats() Formats {
	f := Formats{Key: format.Encoding(s.choice("key_format")), Value: format.Encoding(s.choice("value_format"))}
	if s.values["envelope"] != nil {
		f.Envelope = new(s.flag("envelope"))
	}
	if s.values["bare_key"] != nil {
		f.BareKey = new(s.flag("bare_key"))
	}
	return f
}

// connection reads "url", and reports whether it can be used.
func (s *settings) connection() (secret.Connection, bool) {
	url := s.text("url")
	c, err := s.key.Seal(strings.TrimSpace(url.Value))
	if err != nil {
		s.problems = append(s.problems, problem.From(err, "file.url").At(url.Place))
	}
	return c, c.URL != ""
}

// IsName reports whether text can name a pipeline, source, view or sink.
func IsName(text string) bool { return validName.MatchString(text) && len(text) <= maxName }

// CheckName says why a name cannot be that of a pipeline, source, view or sink, or returns nil.
func CheckName(what string, name Text) *problem.Error {
	if IsName(name.Value) {
		return nil
	}
	return problem.New("file.name", "%s cannot name a %s, as it becomes part of a topic's name", name.Quoted(), what).
		WithFix("start with a letter, and use up to %d of A-Z, a-z, 0-9, _ and -", maxName).At(name.Place)
}

func (r *reader) checkName(what string, name Text) bool {
	p := CheckName(what, name)
	if p != nil {
		r.problems = append(r.problems, p)
	}
	return p == nil
}

// named returns the entries of a section, less those that repeat a name in another letter case.
func (s *settings) named(what string) (entries []entry) {
	section := s.values[what+"s"]
	if section != nil && section.kind == empty || !s.expect(section, mapping, what+"s", "one indented \"NAME:\" for each "+what) {
		return nil
	}
	seen := map[string]Text{}
	for _, e := range section.entries {
		folded := strings.ToLower(e.key.Value)
		if first, repeated := seen[folded]; repeated {
			s.report(e.key.Place, "file.name", fmt.Sprintf("%s %s differs from %s only in letter case", what, e.key.Quoted(), first.Quoted()), "rename one of them")
		} else if seen[folded] = e.key; s.checkName(what, e.key) {
			entries = append(entries, e)
		}
	}
	return entries
}
