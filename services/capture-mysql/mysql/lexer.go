package mysql

import "strings"

// word is a keyword, a name, a string or one character of punctuation. The zero word ends a statement.
type word struct {
	// text has a name without its quotes, and nothing of a string.
	text string
	// quote is the character that enclosed it, or 0.
	quote byte
}

// is reports whether the word is one of these keywords or marks.
func (w word) is(keywords ...string) bool {
	for _, k := range keywords {
		if w.quote == 0 && strings.EqualFold(w.text, k) {
			return true
		}
	}
	return false
}

// lexer splits SQL that the server has accepted. Comments are left out, but not those that the server runs.
type lexer struct {
	rest                string
	escapes, ansiQuotes bool
	// versioned says that it is inside a comment such as /*!80000 this */.
	versioned bool
}

func (l *lexer) next() word {
	l.skipSpace()
	if l.rest == "" {
		return word{}
	}
	if c := l.rest[0]; c == '`' || c == '"' || c == '\'' {
		return l.quoted(c)
	}
	n := 0
	for n < len(l.rest) && inName(l.rest[n]) {
		n++
	}
	w := word{text: l.rest[:max(n, 1)]}
	l.rest = l.rest[len(w.text):]
	return w
}

func inName(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// accept takes the next word if it is one of the keywords.
func (l *lexer) accept(keywords ...string) bool {
	ahead := *l
	if !ahead.next().is(keywords...) {
		return false
	}
	*l = ahead
	return true
}

func (l *lexer) skipSpace() {
	for l.rest != "" {
		switch s := l.rest; {
		case s[0] <= ' ':
			l.rest = s[1:]
		case s[0] == '#', strings.HasPrefix(s, "--") && (len(s) == 2 || s[2] <= ' '):
			_, l.rest, _ = strings.Cut(s, "\n")
		case strings.HasPrefix(s, "/*!"): // the server logs one that it did not run as a plain comment
			l.rest, l.versioned = strings.TrimLeft(s[3:], "0123456789"), true
		case strings.HasPrefix(s, "/*"):
			_, l.rest, _ = strings.Cut(s[2:], "*/")
		case l.versioned && strings.HasPrefix(s, "*/"):
			l.rest, l.versioned = s[2:], false
		default:
			return
		}
	}
}

func (l *lexer) quoted(quote byte) word {
	isName := quote == '`' || quote == '"' && l.ansiQuotes
	s, end := l.rest, 1
	for ; end < len(s); end++ {
		if s[end] == '\\' && l.escapes && !isName || s[end] == quote && end+1 < len(s) && s[end+1] == quote {
			end++
		} else if s[end] == quote {
			break
		}
	}
	l.rest = s[min(end+1, len(s)):]
	if !isName {
		return word{quote: '\''}
	}
	return word{strings.ReplaceAll(s[1:min(end, len(s))], s[:1]+s[:1], s[:1]), quote}
}
