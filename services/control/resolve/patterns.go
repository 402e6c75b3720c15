package resolve

import (
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/services/control/pipefile"
)

// findMatched lists each table that is not listed by name under the first pattern that it matches.
func (s *resolution) findMatched(src *source) {
	var last *pipefile.Table
	for _, listed := range src.Tables {
		if len(listed.Match) == 0 || !src.usable() {
			continue
		}
		last = &listed
		selects := pipefile.Selector(listed.Match, listed.Except)
		for _, name := range src.names {
			// A sink keeps tables of its own beside its target.
			if !selects(strings.Join(name, ".")) || strings.HasPrefix(name[1], "_braid_") {
				continue
			}
			if t := src.table(name, listed.Name.Place); !t.Whole {
				t.listed, t.Whole = listed, true
			}
		}
	}
	if last != nil && len(src.tables) == 0 {
		s.report(last.Name.Place, problem.New(codeNoMatch, "no table of source %s matches %s", src.Name.Value, strings.Join(last.Match, " and ")).
			WithFix("create the table, let the source's user read it, or correct the pattern, which must match all of schema.table"))
	}
}

// columnFilter returns a test of whether the table's patterns leave a column out.
func (t *table) columnFilter() func(column string) bool {
	selects := pipefile.Selector(t.MatchColumns, t.ExceptColumns)
	return func(column string) bool { return !selects(t.String() + "." + column) }
}

func (t *table) unwanted(column string) bool { return t.columnFilter()(column) }

func (t *table) excludeByPattern(columns []string) {
	unwanted := t.columnFilter()
	for _, name := range columns {
		if unwanted(name) && !slices.Contains(t.Exclude, name) {
			t.Exclude = append(slices.Clip(t.Exclude), name)
		}
	}
}
