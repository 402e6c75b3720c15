package starter

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	pgq "github.com/pganalyze/pg_query_go/v6"
)

const (
	// longestName is the most bytes that PostgreSQL keeps of a name.
	longestName = 63
	// longestAlias leaves room for a column's name after it.
	longestAlias = 36
)

var (
	plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	wordBreak = regexp.MustCompile(`(\p{Ll}|\d)(\p{Lu})`)
	notInWord = regexp.MustCompile(`[^\pL\pM\pN]+|[\x{10000}-\x{10FFFF}]`)
	keySuffix = regexp.MustCompile(`_(id|key|code|no|fk|uuid)$`)
)

// quote writes a dotted name for a view, with quotes only where they are needed.
func quote(parts ...string) string {
	written := make([]string, len(parts))
	for i, part := range parts {
		if written[i] = part; !plainName.MatchString(part) || isKeyword(part) {
			written[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
		}
	}
	return strings.Join(written, ".")
}

func isKeyword(name string) bool {
	scanned, err := pgq.Scan(name)
	return err != nil || scanned.Tokens[0].KeywordKind > pgq.KeywordKind_UNRESERVED_KEYWORD
}

// word turns a name into lower-case words joined by underscores, in any script.
func word(name string) string {
	name = notInWord.ReplaceAllString(wordBreak.ReplaceAllString(name, "${1}_${2}"), "_")
	return cmp.Or(strings.Trim(strings.ToLower(name), "_"), "x")
}

// role names a parent after the part that it plays: billing, for a key in billing_id.
func (j *join) role() string {
	role := word(j.table.name.Name)
	// Of several columns, those that the parent also has say nothing of this key.
	telling := j.key.Columns
	if len(telling) > 1 {
		telling = slices.DeleteFunc(slices.Clone(telling), func(c string) bool { return slices.Contains(j.key.ParentColumns, c) })
	}
	if len(telling) == 1 && word(telling[0]) != "id" {
		role = keySuffix.ReplaceAllString(word(telling[0]), "")
	}
	if j.child.child != nil && len(j.child.alias)+len(role) < longestAlias {
		role = j.child.alias + "_" + role
	}
	return clip(role, longestAlias)
}

func reserved(name string) bool { return strings.HasPrefix(name, "_braid") }

// portable reports whether every kind of sink takes a column of this name.
func portable(name string) bool {
	return len(name) <= longestName && name != "_id" && !reserved(name) && !strings.HasPrefix(name, "$") && strings.TrimSpace(name) == name &&
		!strings.ContainsFunc(name, func(r rune) bool { return r > 0xffff || !unicode.IsPrint(r) })
}

func clip(name string, bytes int) string {
	return strings.ToValidUTF8(name[:min(len(name), bytes)], "")
}

// names holds those that are taken, in any letter case.
type names map[string]bool

func (n names) free(name string) bool { return !n[strings.ToLower(name)] }

// claim takes a name, or the nearest to it that is free and short enough.
func (n names) claim(wanted string) string {
	name := clip(wanted, longestName)
	for i := 2; !n.free(name); i++ {
		suffix := "_" + strconv.Itoa(i)
		name = clip(wanted, longestName-len(suffix)) + suffix
	}
	n[strings.ToLower(name)] = true
	return name
}
