package mssqlsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/sqlc-dev/teesql/ast"
)

type database struct {
	id        int64
	name      string
	guid      uuid.UUID
	created   time.Time
	schemas   map[string]*schema
	users     map[string]*principal
	functions map[string]*function
	policies  map[string]*policy
	sessions  map[*session]bool
	cdc       *capture // nil until sp_cdc_enable_db
	lastLSN   uint64
	lastStamp int64 // rowversion

	singleUser            bool
	allowSnapshot         bool
	readCommittedSnapshot bool
}

type schema struct {
	id     int64
	name   string
	tables map[string]*table
}

type table struct {
	id          int64
	name        string
	db          *database
	schema      *schema
	created     time.Time
	modified    time.Time
	system      bool
	columns     []*column
	width       int      // slots in a record; a dropped column's slot is not reused
	indexes     []*index // the first is the heap; a system table has its clustered index instead
	checks      []check
	foreignKeys []*foreignKey
	instances   []*instance
	lastRow     int64
	partition   int64 // the id of its only one
}

type column struct {
	name        string
	typ         sqlType
	slot        int // also its column_id
	nullable    bool
	masked      bool
	dropped     bool                 // only in a capture instance
	initial     ast.ScalarExpression // DEFAULT
	initialName string
	computed    ast.ScalarExpression
	identity    *identity
}

type identity struct{ seed, step, next int64 }

type check struct {
	name      string
	condition ast.BooleanExpression
}

// objectName is a name of up to three parts.
type objectName struct{ database, schema, base string }

func (n objectName) String() string {
	return strings.TrimLeft(n.database+"."+n.schema+"."+n.base, ".")
}

func identifier(id *ast.Identifier) string {
	if id == nil {
		return ""
	}
	return id.Value
}

func nameOf(n *ast.SchemaObjectName) objectName {
	refuseIf(n.ServerIdentifier != nil, "linked servers")
	return objectName{identifier(n.DatabaseIdentifier), identifier(n.SchemaIdentifier), identifier(n.BaseIdentifier)}
}

// splitName reads a name given as text, as OBJECT_ID does.
func splitName(text string) objectName {
	var n objectName
	var closer byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case closer != 0 && c == closer && i+1 < len(text) && text[i+1] == closer:
			i++
			n.base += text[i : i+1]
		case closer != 0 && c == closer:
			closer = 0
		case closer == 0 && c == '[':
			closer = ']'
		case closer == 0 && c == '"':
			closer = '"'
		case closer == 0 && c == '.':
			n = objectName{database: n.schema, schema: n.base}
		default:
			n.base += text[i : i+1]
		}
	}
	return n
}

// sorted lists a map's values by key.
func sorted[V any](m map[string]V) []V {
	var out []V
	for _, k := range slices.Sorted(maps.Keys(m)) {
		out = append(out, m[k])
	}
	return out
}

func (s *Server) addDatabase(name string) {
	db := &database{
		id: s.nextID(), name: name, guid: uuid.New(), created: serverNow(), lastLSN: 0x27_0000_0000, lastStamp: 2000,
		schemas:   map[string]*schema{"dbo": {id: 1, name: "dbo", tables: map[string]*table{}}},
		users:     map[string]*principal{},
		sessions:  map[*session]bool{},
		functions: map[string]*function{}, policies: map[string]*policy{},
	}
	for _, role := range []string{"public", "db_owner", "db_datareader", "db_datawriter"} {
		db.addPrincipal(role, nil)
	}
	s.databases[fold(name)] = db
}

func (s *Server) addSchema(db *database, name string) {
	if db.schemas[fold(name)] != nil {
		panic(alreadyExists(name))
	}
	db.schemas[fold(name)] = &schema{id: s.nextID(), name: name, tables: map[string]*table{}}
}

func alreadyExists(name string) *sqlError {
	return newError(2714, "There is already an object named '%s' in the database.", name)
}

func (db *database) tables() (all []*table) {
	for _, s := range sorted(db.schemas) {
		all = append(all, sorted(s.tables)...)
	}
	return all
}

// databaseOf is the database that a name refers to, or nil.
func (se *session) databaseOf(n objectName) *database {
	if n.database == "" {
		return se.db
	}
	return se.server.databases[fold(n.database)]
}

func (se *session) findSchema(n objectName) *schema {
	if db := se.databaseOf(n); db != nil {
		return db.schemas[fold(cmp.Or(n.schema, "dbo"))]
	}
	return nil
}

func (se *session) findTable(n objectName) *table {
	if s := se.findSchema(n); s != nil {
		return s.tables[fold(n.base)]
	}
	return nil
}

func (se *session) table(n objectName) *table {
	t := se.findTable(n)
	if t == nil {
		panic(invalidObject(n))
	}
	return t
}

func invalidObject(n objectName) *sqlError { return newError(208, "Invalid object name '%s'.", n) }

func (t *table) String() string { return t.schema.name + "." + t.name }

func (t *table) findColumn(name string) *column {
	for _, c := range t.columns {
		if strings.EqualFold(c.name, name) {
			return c
		}
	}
	return nil
}

func (t *table) column(name string) *column {
	c := t.findColumn(name)
	if c == nil {
		panic(newError(207, "Invalid column name '%s'.", name))
	}
	return c
}

func (t *table) addColumn(c *column) {
	if t.findColumn(c.name) != nil {
		panic(newError(2705, "Column names in each table must be unique. Column name '%s' in table '%s' is specified more than once.", c.name, t.name))
	}
	t.width = max(t.width, 1) + 1
	c.slot = t.width - 1
	t.columns = append(t.columns, c)
}

func (t *table) primaryKey() *index {
	for _, x := range t.indexes {
		if x.primary {
			return x
		}
	}
	return nil
}

// mainIndex is the index that a scan reads: the clustered one, else the heap.
func (t *table) mainIndex() *index {
	for _, x := range t.indexes {
		if x.clustered {
			return x
		}
	}
	return t.indexes[0]
}

func (t *table) newRecord() record {
	r := make(record, t.width)
	t.lastRow++
	r[0] = t.lastRow
	return r
}

// records lists the rows, waiting for every writer of the table.
func (t *table) records(tx *transaction) (rows []record) {
	t.indexes[0].tree.Ascend(func(e *entry) bool {
		if r := tx.see(e, readLocking); r != nil {
			rows = append(rows, r)
		}
		return true
	})
	return rows
}

// reload replaces the table's contents.
func (t *table) reload(rows []record) {
	for _, x := range t.indexes {
		x.clear()
		for _, r := range rows {
			x.load(r)
		}
	}
}
