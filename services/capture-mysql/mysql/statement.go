package mysql

import (
	"slices"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/row"
)

// effect is what a statement does to a table with no rows in the log to show for it. A later one includes the earlier ones.
type effect int

const (
	reshaped  effect = iota // its definition may have changed, and no captured value has
	truncated               // rows were removed, as the user meant
	converted               // values may have changed, or rows gone
	replaced                // rows may also have been added
)

// statement is SQL from the log. Only as much is parsed as tells which captured tables it bears on.
type statement struct {
	*catalog
	*lexer
	// schema is the connection's database.
	schema string
	affect func(table int, e effect, why string)
}

// judge reports a statement's effects. Anything that changes rows is inside a transaction.
func judge(s *statement, inTransaction bool) {
	switch verb := s.next(); {
	case verb.is("TRUNCATE"):
		s.accept("TABLE")
		s.hit(s.table(), truncated, "")
	case verb.is("ALTER"):
		if s.accept("TABLE") {
			s.alter(s.table())
		}
	case verb.is("RENAME"):
		if s.accept("TABLE", "TABLES") {
			s.replaceAll("it was renamed, or another table took its name")
		}
	case verb.is("DROP"):
		s.drop()
	// A table that is created has been dropped before, and any rows that it starts with are in the log.
	case inTransaction && !verb.is("CREATE", "SAVEPOINT", "RELEASE", "XA"):
		s.changeRows(verb)
	}
}

func (s *statement) table() capture.TableName {
	first := s.next().text
	if s.accept(".") {
		return capture.TableName{Schema: first, Name: s.next().text}
	}
	return capture.TableName{Schema: s.schema, Name: first}
}

func (s *statement) hit(name capture.TableName, e effect, why string) {
	if table := s.find(name); table >= 0 {
		s.affect(table, e, why)
	}
}

func (s *statement) hitSchema(schema, why string) {
	schema = s.fold(capture.TableName{Schema: schema}).Schema
	for table, t := range s.targets {
		if t.name.Schema == schema {
			s.affect(table, replaced, why)
		}
	}
}

// replaceAll reads a list of tables.
func (s *statement) replaceAll(why string) {
	for more := true; more; more = s.accept(",", "TO") {
		s.hit(s.table(), replaced, why)
	}
}

func (s *statement) drop() {
	object := s.next()
	if s.accept("IF") {
		s.accept("EXISTS")
	}
	switch {
	case object.is("TABLE", "TABLES"):
		s.replaceAll("it was dropped")
	case object.is("DATABASE", "SCHEMA"):
		s.hitSchema(s.next().text, "its database was dropped")
	}
}

// changeRows judges a statement that a connection logged in place of its rows. Through views,
// triggers and functions it may reach any table, so it counts against all those of the databases that it works in.
func (s *statement) changeRows(verb word) {
	const why = "a connection whose binlog_format is not ROW has written to its database"
	if verb.is("INSERT", "REPLACE") {
		for s.accept("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO") {
			continue
		}
		s.hitSchema(s.table().Schema, why)
		return
	}
	s.hitSchema(s.schema, why)
	for w := s.next(); w != (word{}); w = s.next() {
		if s.accept(".") {
			s.hitSchema(w.text, why)
		}
	}
}

// alter judges each clause of an ALTER TABLE.
func (s *statement) alter(name capture.TableName) {
	s.hit(name, reshaped, "")
	for depth, w := 0, s.next(); w != (word{}); w = s.next() {
		switch {
		case w.is("("):
			depth++
		case w.is(")"):
			depth--
		case depth == 0:
			s.alterAt(w, name)
		}
	}
}

// alterAt looks at one word outside brackets. A name that reads as one of these keywords can only cause a needless copy.
func (s *statement) alterAt(w word, name capture.TableName) {
	const rewritten = "ALTER TABLE may have changed its rows"
	switch {
	case w.is("DROP", "TRUNCATE") && s.accept("PARTITION"):
		s.hit(name, truncated, "")
	case w.is("DROP") && s.accept("FOREIGN", "CONSTRAINT"):
		if !s.logsCascades {
			s.hit(name, converted, "it had a foreign key, whose cascades the server does not log")
		}
	case w.is("DROP", "MODIFY"):
		s.alterColumns(name, 1)
	case w.is("CHANGE"), w.is("RENAME") && s.accept("COLUMN"):
		s.alterColumns(name, 2)
	case w.is("RENAME") && !s.accept("INDEX", "KEY"):
		s.accept("TO", "AS")
		s.hit(name, replaced, "it was renamed")
		s.hit(s.table(), replaced, "another table took its name")
	case w.is("WITH") && s.accept("TABLE"):
		s.hit(name, replaced, "a partition was exchanged")
		s.hit(s.table(), replaced, "it was exchanged with a partition")
	case w.is("IMPORT", "DISCARD"):
		s.hit(name, replaced, "its tablespace was replaced")
	// A new primary key may turn NULL into zero, and a partition's rows may fit none of its successors.
	case w.is("CONVERT", "PRIMARY"), w.is("REORGANIZE", "REPAIR") && s.accept("PARTITION"):
		s.hit(name, converted, rewritten)
	}
}

// alterColumns looks at the names of a column that is dropped or defined anew.
func (s *statement) alterColumns(name capture.TableName, names int) {
	table := s.find(name)
	if s.accept("COLUMN"); table < 0 || s.accept("INDEX", "KEY", "CHECK", "DEFAULT", "PRIMARY") {
		return
	}
	t, ahead := &s.targets[table], *s.lexer
	for range names {
		ahead.accept("TO")
		column := ahead.next().text
		if t.generated || slices.ContainsFunc(t.schema.Columns, func(c row.Column) bool { return strings.EqualFold(c.Name, column) }) {
			s.affect(table, converted, "a column was dropped, renamed or defined anew")
		}
	}
}
