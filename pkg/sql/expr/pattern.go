package expr

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

func (l library) addPatterns() {
	// ~~ is LIKE and ~ a regular expression; * ignores case and ! negates.
	l.addSpecial("~~ ~~* !~~ !~~* ~ ~* !~ !~*", 2, func(name string, args []*Expr) *Expr {
		subject, pattern := As(padded(args[0]), row.Text), As(args[1], row.Text)
		fold := strings.HasSuffix(name, "*") || args[0].Type.Flavor == row.CIText
		var match *Expr
		if strings.Contains(name, "~~") {
			if fold {
				subject, pattern = Call("lower", subject), Call("lower", pattern)
			}
			match = strict("like", boolType, func(a row.Row) row.Value { return row.NewBool(like(a[0].Str(), a[1].Str())) }, subject, pattern)
		} else {
			re := compilePattern(pattern, fold)
			match = Map("matches "+re.String(), boolType, subject, func(v row.Value) row.Value { return row.NewBool(re.MatchString(v.Str())) })
		}
		if name[0] == '!' {
			return Not(match)
		}
		return match
	})
	l.add("like_escape", takes(row.Text, row.Text), row.Text, likeEscape)
	l.addSpecial("regexp_replace", -1, regexpReplace)
	l.addSpecial("regexp_like regexp_match regexp_substr regexp_split_to_array substring", -1, regexpFind)
}

// like matches with % and _, and a backslash as the escape.
func like(s, pattern string) bool {
	// After a mismatch, the last % takes one more character.
	var retry, afterPercent string
	sawPercent := false
	for s != "" {
		want, size := utf8.DecodeRuneInString(pattern)
		got, width := utf8.DecodeRuneInString(s)
		switch {
		case size > 0 && want == '%':
			pattern = pattern[1:]
			retry, afterPercent, sawPercent = s, pattern, true
			continue
		case want == '_':
			want = got
		case want == '\\':
			if len(pattern) == 1 {
				fault.Value("a LIKE pattern must not end with its escape character")
			}
			want, size = utf8.DecodeRuneInString(pattern[1:])
			size++
		}
		if size > 0 && want == got {
			s, pattern = s[width:], pattern[size:]
			continue
		}
		if !sawPercent {
			return false
		}
		_, width = utf8.DecodeRuneInString(retry)
		retry = retry[width:]
		s, pattern = retry, afterPercent
	}
	return strings.TrimLeft(pattern, "%") == ""
}

// likeEscape rewrites a pattern that has its own escape character, or none.
func likeEscape(a row.Row) row.Value {
	escape := a[1].Str()
	if length(escape) > 1 {
		fault.Value("an ESCAPE must be one character or none")
	}
	var out strings.Builder
	escaped := false
	for _, r := range a[0].Str() {
		was := escaped
		if escaped = !was && string(r) == escape; escaped {
			r = '\\'
		} else if r == '\\' && !was {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return text(out.String())
}

// classes gives Go's spelling, inside brackets, of the escapes whose meaning is PostgreSQL's.
var classes = map[byte]string{
	'd': `0-9`, 's': `\t-\r\x{85}\p{Z}`, 'w': `\p{L}\p{Nl}0-9_`, 't': `\t`, 'n': `\n`, 'r': `\r`,
}

// compilePattern accepts the regular expressions that mean the same in Go and PostgreSQL.
func compilePattern(e *Expr, fold bool) *regexp.Regexp {
	pattern := ConstantText(e, "a regular expression")
	refuse := func(part string) {
		fault.Unsupported(`use literals, . [] () | * + ? {} ^ $ and \d \s \w`, "%s in a regular expression is not supported", part)
	}
	out, inBrackets := "(?s)", false
	if fold {
		out = "(?si)"
	}
	for i := 0; i < len(pattern); i++ {
		part := pattern[i : i+1]
		switch pair := pattern[i:min(i+2, len(pattern))]; {
		case len(pair) == 2 && pair[0] == '\\':
			i++
			letter := pair[1] | ' '
			class, known := classes[pair[1]]
			switch {
			case letter < 'a' && (letter < '0' || letter > '9') || letter > 'z':
				part = pair
			case known && inBrackets:
				part = class
			case known:
				part = "[" + class + "]"
			case strings.Contains("DSW", pair[1:]) && !inBrackets:
				part = "[^" + classes[letter] + "]"
			default:
				refuse(pair)
			}
		case inBrackets && (pair == "[:" || pair == "[." || pair == "[="):
			refuse(pair)
		case inBrackets:
			inBrackets = part != "]"
		case pair == "[]" || strings.HasPrefix(pattern[i:], "[^]"):
			refuse("a leading ]")
		case pair == "*?" || pair == "+?" || pair == "??" || pair == "}?" || pair == "(?" && !strings.HasPrefix(pattern[i:], "(?:"):
			refuse(pair)
		default:
			inBrackets = part == "["
		}
		out += part
	}
	re, err := regexp.Compile(out)
	if err != nil {
		fault.Type("correct the pattern", "%q is not a valid regular expression", pattern)
	}
	re.Longest()
	return re
}

func regexpReplace(name string, args []*Expr) *Expr {
	flags := ""
	if len(args) == 4 {
		flags = flagsOf(args[3], "gi")
	} else if len(args) != 3 {
		return nil
	}
	re, count := compilePattern(args[1], strings.Contains(flags, "i")), 1
	if strings.Contains(flags, "g") {
		count = -1
		refuseEmptyMatch(re)
	}
	return strict(name+" "+flags+" "+re.String(), textType, func(a row.Row) row.Value {
		s, done := a[0].Str(), 0
		var out []byte
		for _, match := range re.FindAllStringSubmatchIndex(s, count) {
			out, done = expand(append(out, s[done:match[0]]...), a[1].Str(), s, match), match[1]
			CheckLength(int64(len(out)))
		}
		return text(row.Borrow(append(out, s[done:]...)))
	}, As(args[0], row.Text), As(args[2], row.Text))
}

// expand writes a replacement, in which \1 to \9 are groups and \& is the whole match.
func expand(out []byte, template, s string, match []int) []byte {
	for i := 0; i < len(template); i++ {
		if template[i] == '\\' && i+1 < len(template) {
			if group := strings.IndexByte("&123456789", template[i+1]); group >= 0 {
				if i++; 2*group < len(match) && match[2*group] >= 0 {
					out = append(out, s[match[2*group]:match[2*group+1]]...)
				}
				continue
			}
			if template[i+1] == '\\' {
				i++
			}
		}
		out = append(out, template[i])
	}
	return out
}

// regexpFind is the functions of a text, a pattern and perhaps flags.
func regexpFind(name string, args []*Expr) *Expr {
	flags := ""
	switch {
	case len(args) == 3 && strings.HasPrefix(name, "regexp_") && name != "regexp_substr":
		flags = flagsOf(args[2], "i")
	case len(args) != 2 || name == "substring" && !args[1].untyped() && !isString(args[1].Type):
		return nil
	}
	if args[0].Type.Flavor == row.CIText && name != "substring" {
		refuseCIText(name)
	}
	re := compilePattern(args[1], flags != "")
	find := func(t row.Type, f func(s string) row.Value) *Expr {
		return Map(name+" "+re.String(), t, As(args[0], row.Text), func(v row.Value) row.Value { return f(v.Str()) })
	}
	// groups gives the parenthesized parts, or the whole match if there are none.
	groups := func(s string) (parts row.Row) {
		for span := range slices.Chunk(re.FindStringSubmatchIndex(s), 2) {
			if parts = append(parts, row.Value{}); span[0] >= 0 {
				parts[len(parts)-1] = text(s[span[0]:span[1]])
			}
		}
		if len(parts) > 1 && name != "regexp_substr" {
			return parts[1:]
		}
		return parts
	}
	switch name {
	case "regexp_like":
		return find(boolType, func(s string) row.Value { return row.NewBool(re.MatchString(s)) })
	case "regexp_match":
		return find(row.ArrayOf(textType), func(s string) (v row.Value) {
			if parts := groups(s); parts != nil {
				v = arrayOf(parts)
			}
			return v
		})
	case "regexp_split_to_array":
		refuseEmptyMatch(re)
		return find(row.ArrayOf(textType), func(s string) row.Value {
			var parts row.Row
			for _, part := range re.Split(s, -1) {
				parts = append(parts, text(part))
			}
			return arrayOf(parts)
		})
	}
	return find(textType, func(s string) row.Value { return append(groups(s), row.Value{})[0] })
}

func flagsOf(e *Expr, known string) string {
	flags := ConstantText(e, "the flags")
	if strings.Trim(flags, known) != "" {
		fault.Unsupported("use only "+strings.Join(strings.Split(known, ""), " and "), "the flags %q are not supported", flags)
	}
	return flags
}

// refuseEmptyMatch is needed because the two engines differ on an empty match after another match.
func refuseEmptyMatch(re *regexp.Regexp) {
	if re.MatchString("") {
		fault.Unsupported("use + in place of *", "finding every match of a pattern that matches empty text is not supported")
	}
}
