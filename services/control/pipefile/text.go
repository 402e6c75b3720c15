package pipefile

import (
	"strconv"
	"strings"
	"unicode"

	"braid/pkg/problem"
)

// Text is a string of the file that knows where it was written. It is stored as the string alone.
type Text struct {
	Value string
	Place problem.Place

	// style is the character that opens the scalar: a quote, '|' for either kind of block, or 0.
	style rune
	// lines are those of the whole file.
	lines []string
}

// MarshalText stores the value.
func (t Text) MarshalText() ([]byte, error) { return []byte(t.Value), nil }

// IsZero leaves an empty Text out of the stored form, wherever it was written.
func (t Text) IsZero() bool { return t.Value == "" }

// UnmarshalText gives a Text that has no place.
func (t *Text) UnmarshalText(value []byte) error {
	*t = Text{Value: string(value)}
	return nil
}

// Quoted gives the value for a message, unless it might be part of a connection string.
func (t Text) Quoted() string {
	if len(t.Value) > 200 || strings.ContainsAny(t.Value, "@=:;") {
		return "(not shown)"
	}
	return strconv.Quote(t.Value)
}

// Locate turns a line and column of the value into a place in the file.
//
// YAML's styles fold and indent white space in many ways, but keep all other
// characters in order, so it counts those.
func (t Text) Locate(inner problem.Place) problem.Place {
	if inner.Line == 0 || t.lines == nil {
		return t.Place
	}
	skip := visibleBefore(t.Value, inner)
	at, last := t.Place, t.Place
	switch t.style {
	case '|':
		at.Line, at.Column = at.Line+1, 1
	case '"', '\'':
		at.Column++
	}
	left := visibleBefore(t.Value, problem.Place{Line: len(t.Value) + 2})
	for ; at.Line <= len(t.lines); at.Line, at.Column = at.Line+1, 1 {
		line := []rune(t.lines[at.Line-1])
		for at.Column <= len(line) && left > 0 {
			char, width := t.decode(line[at.Column-1:])
			if !unicode.IsSpace(char) {
				if skip == 0 {
					return at
				}
				skip, left, last = skip-1, left-1, at
				last.Column += width
			}
			at.Column += width
		}
	}
	return last
}

// visibleBefore counts the characters before a place that are not white space.
func visibleBefore(text string, end problem.Place) (n int) {
	line, column := 1, 1
	for _, char := range text {
		if line > end.Line || line == end.Line && column >= end.Column {
			break
		}
		if column++; char == '\n' {
			line, column = line+1, 1
		} else if !unicode.IsSpace(char) {
			n++
		}
	}
	return n
}

// decode returns the character that written starts with, or any space for white space, and how many it takes up.
func (t Text) decode(written []rune) (char rune, width int) {
	switch {
	case t.style == '\'' && written[0] == '\'':
		return '\'', 2
	case t.style != '"' || written[0] != '\\':
		return written[0], 1
	case len(written) == 1 || strings.ContainsRune("tnvfr \tN_LP", written[1]):
		return ' ', 2
	}
	width = min(len(written), 2+map[rune]int{'x': 2, 'u': 4, 'U': 8}[written[1]])
	if code, err := strconv.ParseInt(string(written[2:width]), 16, 32); err == nil {
		return rune(code), width
	}
	return written[1], width
}
