package table

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
)

// How many keys one condition names. The servers plan a list of values far faster than alternatives.
const (
	mostListed       = 2000
	mostAlternatives = 100
)

// Layout is the part of a table that a sink writes.
type Layout struct {
	// Table is quoted.
	Table string
	// Columns are in the order of a row's fields. The first Keys of them are the key.
	Columns []*Column
	Keys    int

	syntax *Syntax
	// sources names the topic's column for each of Columns, and made says which of them Braid may widen.
	sources   []string
	made      []bool
	table     *Table
	signature Signature
	// outgrown is set once a row is met that the table must be altered for.
	outgrown atomic.Bool
}

// Names returns the quoted names of the columns.
func (l *Layout) Names() []string {
	names := make([]string, len(l.Columns))
	for i, c := range l.Columns {
		names[i] = l.syntax.Quote(c.Name)
	}
	return names
}

// Values calls run with statements that each have some of the rows, as a list of tuples, between head and tail.
func (l *Layout) Values(head string, rows [][]byte, tail string, run func(sql string, rows int) error) error {
	for len(rows) > 0 {
		n, size := 1, len(rows[0])
		for ; n < len(rows) && size+len(rows[n]) < statementBytes; n++ {
			size += len(rows[n]) + 4*len(l.Columns)
		}
		sql := append(make([]byte, 0, len(head)+size+4*len(l.Columns)+len(tail)), head...)
		for _, rest := range rows[:n] {
			sql = append(sql, '(')
			for _, c := range l.Columns {
				var field []byte
				field, rest, _ = bytes.Cut(rest, tab)
				sql = append(l.syntax.appendLiteral(sql, c, field), ',')
			}
			sql = append(sql[:len(sql)-1], "),"...)
		}
		if err := run(string(append(sql[:len(sql)-1], tail...)), n); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

func (l *Layout) literal(column int, field []byte) string {
	return string(l.syntax.appendLiteral(nil, l.Columns[column], field))
}

// selecting starts a query for the first n columns.
func (l *Layout) selecting(n int) string {
	list := l.Names()[:n]
	for i, c := range l.Columns[:n] {
		if c.Select != nil {
			list[i] = c.Select(list[i])
		}
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM " + l.Table
}

// appendRead adds the fields of a row that the server gave.
func (l *Layout) appendRead(dst []byte, texts [][]byte) []byte {
	for i, text := range texts {
		if i > 0 {
			dst = append(dst, '\t')
		}
		dst = l.Columns[i].appendRead(dst, text)
	}
	return dst
}

func (l *Layout) idOf(dst []byte, texts [][]byte) []byte {
	return l.appendRead(append(dst, storable), texts[:l.Keys])
}

func hasNull(id []byte) bool {
	if !bytes.Contains(id, []byte(null)) {
		return false
	}
	return slices.ContainsFunc(bytes.Split(id[1:], tab), isNull)
}

// keyFields returns the fields of an ID, or nil if no row can have it.
func (l *Layout) keyFields(id []byte) [][]byte {
	if len(id) == 0 || id[0] != storable {
		return nil
	}
	fields := bytes.Split(id[1:], tab)
	for i, field := range fields {
		if len(fields) != l.Keys || !staysLiteral(l.Columns[i], field) {
			return nil
		}
	}
	return fields
}

// matching calls run with conditions that, between them, match the rows that have exactly these IDs.
func (l *Layout) matching(ids [][]byte, run func(condition string) error) error {
	names := l.Names()
	var listed, alternatives []string
	for _, id := range ids {
		switch fields := l.keyFields(id); {
		case fields == nil:
		case l.Keys == 1 && !isNull(fields[0]):
			listed = append(listed, l.literal(0, fields[0]))
		default:
			terms := make([]string, l.Keys)
			for i, field := range fields {
				if terms[i] = names[i] + " IS NULL"; !isNull(field) {
					terms[i] = l.Columns[i].exactly(names[i], " = "+l.literal(i, field))
				}
			}
			alternatives = append(alternatives, strings.Join(terms, " AND "))
		}
	}
	for list := range slices.Chunk(listed, mostListed) {
		if err := run(l.Columns[0].exactly(names[0], " IN ("+strings.Join(list, ",")+")")); err != nil {
			return err
		}
	}
	for list := range slices.Chunk(alternatives, mostAlternatives) {
		if err := run(strings.Join(list, " OR ")); err != nil {
			return err
		}
	}
	return nil
}

// exactly puts a column to a test: as it is, for its index, and then by its bytes.
func (c *Column) exactly(name, test string) string {
	if c.Exact == nil {
		return name + test
	}
	return name + test + " AND " + c.Exact(name) + test
}
