// Package ident matches the names that SQL writes to the names that things have.
//
// A quoted name matches exactly. An unquoted name matches in any letter case;
// where that gives several, the one in lower case wins, as in PostgreSQL, and
// otherwise the name is ambiguous.
package ident

import (
	"slices"
	"strings"

	"braid/pkg/problem"
)

// Name is one part of a name, as it was written but without its quotes.
type Name struct {
	Text   string
	Quoted bool
}

// Matches reports whether n can stand for the actual name.
func (n Name) Matches(actual string) bool {
	return n.Text == actual || !n.Quoted && strings.EqualFold(n.Text, actual)
}

// Folded returns the name that PostgreSQL would look for.
func (n Name) Folded() string {
	if n.Quoted {
		return n.Text
	}
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, n.Text)
}

// Join gives a name with dots between its parts.
func Join(parts []Name) string {
	texts := make([]string, len(parts))
	for i, p := range parts {
		texts[i] = p.Text
	}
	return strings.Join(texts, ".")
}

// Find returns the places of the best matches among candidates.
func Find(parts []Name, candidates [][]string) []int {
	var loose, exact []int
	for i, c := range candidates {
		if len(parts) == 3 && len(c) == 2 { // a topic's name may have a dot in it
			c = append(c[:1:1], strings.SplitN(c[1], ".", 2)...)
		}
		if slices.EqualFunc(parts, c, Name.Matches) {
			loose = append(loose, i)
		}
		if slices.EqualFunc(parts, c, func(n Name, actual string) bool { return n.Folded() == actual }) {
			exact = append(exact, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return loose
}

// Match returns the place of the one candidate that parts names. what says
// what they are, such as "table".
func Match(what string, parts []Name, candidates [][]string) (int, *problem.Error) {
	found := Find(parts, candidates)
	if len(found) == 1 {
		return found[0], nil
	}
	var choices, endings []string
	for i, c := range candidates {
		if len(found) == 0 || slices.Contains(found, i) {
			choices = append(choices, strings.Join(c, "."))
		}
		if len(c) > len(parts) && slices.EqualFunc(parts, c[len(c)-len(parts):], Name.Matches) {
			endings = append(endings, strings.Join(c, "."))
		}
	}
	if len(found) > 1 {
		p := problem.New("sql.ambiguous_name", "the %s name %s is ambiguous", what, Join(parts))
		if choices = slices.Compact(choices); len(choices) == 1 {
			return -1, p.WithFix("rename one of them with AS")
		}
		return -1, p.WithFix("quote the one you mean: %s", strings.Join(choices, " or "))
	}
	p := problem.New("sql.unknown_"+what, "there is no %s %s", what, Join(parts))
	if len(endings) > 0 {
		return -1, p.WithFix("write its full name: %s", strings.Join(endings, " or "))
	}
	return -1, p.WithFix("%s", problem.Suggest(Join(parts), choices))
}
