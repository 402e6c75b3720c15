package ksql

import "braid/pkg/problem"

// Statement is a pointer to one of the types in this file that embed Text.
// Names in it are already folded to upper case, unless they were quoted.
type Statement interface{ Written() Text }

// Text is a statement as it was written, from its first word through its semicolon.
type Text struct {
	SQL   string
	Place problem.Place
}

// Written implements Statement.
func (t Text) Written() Text { return t }

// Name is the name of a stream or table, and where it was written.
type Name struct {
	Text  string
	Place problem.Place
}

// Property is one setting of a WITH clause. The Value of a number or a boolean is its text.
type Property struct {
	Name, Value string
	Place       problem.Place
}

// Create is CREATE STREAM or CREATE TABLE. Without a Query it is for Declare, and with one for Plan.
type Create struct {
	Text
	Name                          Name
	Table, OrReplace, IfNotExists bool
	With                          []Property
	Query                         *Select

	columns []*columnDef
}

// Select is a query.
type Select struct {
	Text
	// From names what it reads: the first stream or table, and then each that is joined to it.
	From        []Name
	EmitChanges bool
	// Limit is -1 if there is none.
	Limit int

	tree *query
}

// Insert is INSERT INTO ... VALUES. See Source.Record.
type Insert struct {
	Text
	Into Name

	columns []*identifier
	values  []*expression
}

// Set is SET 'name' = 'value', or UNSET 'name'.
type Set struct {
	Text
	Name, Value string
	Unset       bool
}

// Show is SHOW or LIST.
type Show struct {
	Text
	// What is STREAMS, TABLES, TOPICS, QUERIES, PROPERTIES, FUNCTIONS or CONNECTORS.
	What          string
	All, Extended bool
}

// Describe is DESCRIBE of a stream or table.
type Describe struct {
	Text
	Name     Name
	Extended bool
}

// Drop is DROP STREAM or DROP TABLE.
type Drop struct {
	Text
	Name                         Name
	Table, IfExists, DeleteTopic bool
}

// Terminate ends the query with this id, or all of them.
type Terminate struct {
	Text
	Query Name
	All   bool
}

// Print is PRINT of a topic, whose name keeps its letter case.
type Print struct {
	Text
	Topic         string
	FromBeginning bool
	// Limit is -1 if there is none.
	Limit int
}

// Exit is EXIT or QUIT.
type Exit struct{ Text }
