package table

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"unsafe"
)

// An encoded row is a line of COPY's text format, without its end, which LOAD
// DATA reads too: the columns' plain forms with tabs between them. Quotes are
// escaped as well, so a field is also the inside of a string in a statement.

const (
	null = `\N`
	// statementBytes is the size at which a statement takes no more rows.
	statementBytes = 512 << 10
)

var (
	tab     = []byte{'\t'}
	escapes = [256]byte{'\\': '\\', '\'': '\'', '\t': 't', '\n': 'n', '\r': 'r'}
)

// ordinary reports whether s is sure to have no byte that is escaped, and no NUL, which not every column holds.
// It looks at eight bytes at a time.
func ordinary(s string) bool {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	below := func(word, n uint64) uint64 { return (word - ones*n) &^ word & tops }
	text, found := unsafe.Slice(unsafe.StringData(s), len(s)), uint64(0)
	for len(text) > 0 {
		word := uint64(ones * ' ')
		if len(text) >= 8 {
			word, text = binary.LittleEndian.Uint64(text), text[8:]
		} else {
			for _, c := range text {
				word = word<<8 | uint64(c)
			}
			text = nil
		}
		found |= below(word, '\r'+1) | below(word^ones*'\'', 1) | below(word^ones*'\\', 1)
	}
	return found == 0
}

// escapeFrom escapes the end of b in place.
func escapeFrom(b []byte, start int) []byte {
	more := 0
	for _, c := range b[start:] {
		if escapes[c] != 0 {
			more++
		}
	}
	if more == 0 {
		return b
	}
	from := len(b) - 1
	b = slices.Grow(b, more)[:len(b)+more]
	for to := len(b) - 1; to > from; from, to = from-1, to-1 {
		c := b[from]
		if b[to] = c; escapes[c] != 0 {
			b[to], b[to-1] = escapes[c], '\\'
			to--
		}
	}
	return b
}

// Literal writes text as a string.
func (s *Syntax) Literal(text string) string {
	return s.OpenString + string(escapeFrom([]byte(text), 0)) + "'"
}

func isNull(field []byte) bool { return string(field) == null }

// appendLiteral adds a field as a value in a statement.
func (s *Syntax) appendLiteral(dst []byte, c *Column, field []byte) []byte {
	switch {
	case isNull(field):
		return append(dst, "NULL"...)
	case c.Notation == Number:
		return append(dst, field...)
	case c.Notation == Hex:
		dst = append(dst, "X'"...)
	default:
		dst = append(dst, s.OpenString...)
	}
	return append(append(dst, field...), '\'')
}

// staysLiteral reports whether a field that came from elsewhere is safe to put in a statement.
func staysLiteral(c *Column, field []byte) bool {
	switch {
	case isNull(field):
		return true
	case c.Notation == Number:
		return len(field) > 0 && len(bytes.Trim(field, "0123456789.e+-")) == 0 && !bytes.Contains(field, []byte("--"))
	case c.Notation == Hex:
		return len(bytes.Trim(field, "0123456789abcdef")) == 0
	}
	for i := 0; i < len(field); i++ {
		switch field[i] {
		case '\\':
			if i++; i == len(field) {
				return false
			}
		case '\'':
			return false
		}
	}
	return true
}

// Lines reads rows as the input of COPY or LOAD DATA.
func Lines(rows [][]byte) io.Reader { return &lines{rows: rows} }

type lines struct {
	rows [][]byte
	// done counts the bytes read of the first row.
	done int
}

func (l *lines) Read(p []byte) (n int, err error) {
	if len(l.rows) == 0 {
		return 0, io.EOF
	}
	for len(l.rows) > 0 && n < len(p) {
		copied := copy(p[n:], l.rows[0][l.done:])
		if n, l.done = n+copied, l.done+copied; n < len(p) {
			p[n] = '\n'
			n, l.rows, l.done = n+1, l.rows[1:], 0
		}
	}
	return n, nil
}
