package problem

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// mostListed bounds the names that a suggestion spells out.
const mostListed = 12

// Nearest returns the known name that an unknown one was probably meant to be, or "" if none is close.
func Nearest(name string, known []string) string {
	best, least := "", len(name)/3+2
	for _, k := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(k)); d < least {
			best, least = k, d
		}
	}
	return best
}

// SuggestOr words the fix for an unknown name: the nearest known name if one is close, and else otherwise.
func SuggestOr(name string, known []string, otherwise string) string {
	if best := Nearest(name, known); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return otherwise
}

// Suggest is SuggestOr with the choices for a name that is close to none.
func Suggest(name string, known []string) string { return SuggestOr(name, known, choices(known)) }

func choices(known []string) string {
	switch {
	case len(known) == 0:
		return "there are none to choose from"
	case len(known) > mostListed:
		return fmt.Sprintf("use one of %s, or of %d more", strings.Join(known[:mostListed], ", "), len(known)-mostListed)
	}
	return "use one of " + strings.Join(known, ", ")
}
