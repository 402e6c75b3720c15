package problem

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// mostListed bounds the names that a suggestion spells out.
const mostListed = 12

// Suggest words the fix for an unknown name: the nearest known name if one is
// close, otherwise the choices.
func Suggest(name string, known []string) string {
	best, least := "", len(name)/3+2
	for _, k := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(k)); d < least {
			best, least = k, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("did you mean %q?", best)
	case len(known) == 0:
		return "there are none to choose from"
	case len(known) > mostListed:
		return fmt.Sprintf("use one of %s, or of %d more", strings.Join(known[:mostListed], ", "), len(known)-mostListed)
	}
	return "use one of " + strings.Join(known, ", ")
}
