package connect

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/services/control/pipefile"
)

// provided is a reference to one of Connect's configuration providers.
var provided = regexp.MustCompile(`\$\{\w+:[^}]*\}`)

func (t *translator) report(setting, what, fix string) {
	p := &problem.Error{Code: "connect.setting", What: what, Fix: fix, Place: problem.Place{File: setting}}
	if !slices.ContainsFunc(t.problems, func(known *problem.Error) bool { return *known == *p }) {
		t.problems = append(t.problems, p)
	}
}

// shown gives a setting for a message, with its value if that is a plain word.
func (t *translator) shown(setting string) string {
	if value := strings.TrimSpace(t.config[setting]); format.IsTopicName(value) && !secretName.MatchString(setting) {
		return setting + "=" + value
	}
	return setting
}

func (t *translator) unsupported(setting, fix string) {
	t.report(setting, t.shown(setting)+" is not supported, and ignoring it would change the data", fix)
}

func (t *translator) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// get returns the first of some settings that is not empty. The others are its former names.
func (t *translator) get(names ...string) string {
	return strings.TrimSpace(t.exactly(t.first(names...)))
}

func (t *translator) first(names ...string) string {
	return names[max(0, slices.IndexFunc(names, func(name string) bool { return strings.TrimSpace(t.config[name]) != "" }))]
}

// exactly returns a setting with any space around it, as a password may have.
func (t *translator) exactly(name string) string {
	t.read[name] = true
	value := fromEnv(t.config[name])
	if provided.MatchString(value) {
		t.report(name, name+" refers to a configuration provider, and there are none", "write its value, or ${BRAID_SECRET_NAME} for a password")
	}
	return value
}

// fromEnv rewrites a reference to Connect's provider of environment variables as one of Braid's.
func fromEnv(value string) string {
	return strings.ReplaceAll(value, "${env:BRAID_SECRET_", "${BRAID_SECRET_")
}

func (t *translator) required(names ...string) string {
	value := t.get(names...)
	if value == "" {
		t.report(names[0], names[0]+" is missing", "set it")
	}
	return value
}

// choice returns a setting in lower case, which must be one of some values. The first is its default.
func (t *translator) choice(name string, values ...string) string {
	value := cmp.Or(strings.ToLower(t.get(name)), values[0])
	if !slices.Contains(values, value) {
		t.unsupported(name, "use "+strings.Join(values, " or "))
		return values[0]
	}
	return value
}

func (t *translator) flag(name string) bool { return t.choice(name, "false", "true") == "true" }

func (t *translator) list(names ...string) []string { return split(t.get(names...), ",") }

func split(list, separator string) (items []string) {
	for item := range strings.SplitSeq(list, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

var patternInList = regexp.MustCompile(`(?s)(?:\\.?|\{\d*,\d*\}|[^,\\])+`)

// patterns returns a list of regular expressions, each without its anchors.
func (t *translator) patterns(names ...string) (patterns []string) {
	for _, p := range patternInList.FindAllString(t.get(names...), -1) {
		if p = t.pattern(t.first(names...), p); p != "" {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

func (t *translator) pattern(setting, written string) string {
	p := strings.TrimPrefix(strings.TrimSpace(written), "^")
	if !strings.HasSuffix(p, `\$`) {
		p = strings.TrimSuffix(p, "$")
	}
	if pipefile.CheckPattern(p) != nil {
		t.report(setting, fmt.Sprintf("%s: %.80q is not a regular expression in RE2's syntax", setting, written), "correct it, and do without look-ahead and back references")
		return ""
	}
	return p
}

// anyOf returns a list of the one pattern that is any of these followed by a suffix, or nothing.
func anyOf(patterns []string, suffix string) []string {
	switch {
	case len(patterns) == 0:
		return nil
	case suffix == "":
		return []string{strings.Join(patterns, "|")}
	}
	return []string{"(?:" + strings.Join(patterns, "|") + ")" + suffix}
}

// rule refuses settings that would change the data.
type rule struct {
	// names are patterns as for files, and values those that change nothing. Both have spaces between.
	names, values string
	fix           string
}

func (t *translator) refuse(rules []rule) {
	for _, name := range slices.Sorted(maps.Keys(t.config)) {
		for _, r := range rules {
			if t.read[name] || !slices.ContainsFunc(strings.Fields(r.names), func(pattern string) bool {
				matches, _ := path.Match(pattern, strings.ReplaceAll(name, "/", "_")) // the patterns are valid
				return matches
			}) {
				continue
			}
			harmless, value := strings.Fields(r.values), t.get(name)
			if value == "" || slices.ContainsFunc(harmless, func(h string) bool { return strings.EqualFold(h, value) || strings.EqualFold(h, simpleName(value)) }) {
				continue
			}
			if len(harmless) > 0 && r.fix == "" {
				t.unsupported(name, "use "+harmless[0])
			} else {
				t.unsupported(name, cmp.Or(r.fix, "leave it out, and reshape the rows in a view"))
			}
		}
	}
}

func (t *translator) noteUnread() {
	for _, name := range slices.Sorted(maps.Keys(t.config)) {
		switch {
		case t.read[name]:
		case strings.HasSuffix(name, "schema.registry.url"):
			t.note("%s is ignored: schemas are in Braid's registry, or in that of BRAID_REGISTRY_URL", name)
		default:
			t.note("%s has no effect, and is ignored", name)
		}
	}
}
