package starrockssim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
)

const (
	longestText = 1 << 20
	longestList = 10_000
)

// session is one SQL connection.
type session struct {
	server.EmptyHandler
	*Server
	current string
}

// result is what a statement gives. It has no names if it gives no rows.
type result struct {
	names []string
	rows  [][]any
}

func (s *session) UseDB(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.databases[name] == nil {
		return mysql.NewDefaultError(mysql.ER_BAD_DB_ERROR, name)
	}
	s.current = name
	return nil
}

func (s *session) HandleQuery(statement string) (*mysql.Result, error) {
	var r result
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := parse(statement, func(p *parser) { r = s.statement(p) }); err != nil {
		return nil, mysql.NewError(mysql.ER_PARSE_ERROR, err.Error())
	} else if r.names == nil {
		return nil, nil
	}
	rows, err := mysql.BuildSimpleTextResultset(r.names, r.rows)
	if err != nil {
		return nil, err
	}
	return mysql.NewResult(rows), nil
}

func (s *session) statement(p *parser) (r result) {
	switch {
	case p.accept("SET"):
		p.tokens = nil
	case p.accept("SYNC"):
	case p.accept("SELECT"):
		return s.query(p)
	case p.accept("USE"):
		s.current = p.name()
	case p.accept("CREATE DATABASE"):
		optional, name := p.accept("IF NOT EXISTS"), p.name()
		if s.databases[name] == nil {
			s.databases[name] = newDatabase()
		} else if !optional {
			refuse("Can't create database '%s'; database exists", name)
		}
	case p.accept("CREATE TABLE"):
		s.create(p)
	case p.accept("DROP TABLE"):
		optional := p.accept("IF EXISTS")
		db, name := s.tableName(p)
		if p.accept("FORCE"); db.tables[name] == nil && !optional {
			refuse("Unknown table '%s'", name)
		}
		delete(db.tables, name)
	case p.accept("TRUNCATE TABLE"):
		clear(s.table(p).rows)
	case p.accept("ALTER TABLE"):
		t := s.table(p)
		p.expect("ADD COLUMN")
		t.add(list(p, p.column))
	case p.accept("INSERT INTO"):
		s.insert(p)
	case p.accept("SHOW TABLES"):
		r.names = []string{"Tables_in_" + s.current}
		for _, name := range slices.Sorted(maps.Keys(s.database(s.current).tables)) {
			r.rows = append(r.rows, []any{name})
		}
	case p.accept("DESC"), p.accept("DESCRIBE"):
		r.names = []string{"Field", "Type", "Null", "Key", "Default", "Extra"}
		for _, c := range s.table(p).columns {
			r.rows = append(r.rows, []any{c.name, c.declared(), map[bool]string{true: "NO", false: "YES"}[c.notNull], fmt.Sprint(c.key), cell(c.fallback), c.merge})
		}
	}
	return r
}

func cell(v *string) any {
	if v == nil {
		return nil
	}
	return *v
}

func (s *session) database(name string) *database {
	if s.databases[name] == nil {
		refuse("Unknown database '%s'", name)
	}
	return s.databases[name]
}

func (s *session) tableName(p *parser) (*database, string) {
	name := p.name()
	if p.accept(".") {
		return s.database(name), p.name()
	}
	return s.database(s.current), name
}

func (s *session) table(p *parser) *table {
	if p.accept("information_schema . tables_config") || p.accept("information_schema . tables") {
		return s.catalog()
	}
	db, name := s.tableName(p)
	if db.tables[name] == nil {
		refuse("Unknown table '%s'", name)
	}
	return db.tables[name]
}

// catalog stands for both of the views that list tables.
func (s *session) catalog() *table {
	view := &table{model: duplicateKeys, rows: map[string]values{}}
	for _, name := range []string{"TABLE_SCHEMA", "TABLE_NAME", "TABLE_MODEL", "TABLE_ID", "CREATE_TIME"} {
		view.columns = append(view.columns, column{name: name, base: "varchar", size: longestText})
	}
	for schema, db := range s.databases {
		for name, t := range db.tables {
			view.apply(change{values: values{&schema, &name, &t.model, new(fmt.Sprint(t.id)), new(t.made.Format(time.DateTime))}})
		}
	}
	return view
}

func (p *parser) column() column {
	c := column{name: p.name(), base: strings.ToLower(p.next())}
	if c.base == "string" {
		c.base, c.size = "varchar", 65533
	} else if integerBits[c.base] == 0 && !slices.Contains([]string{"boolean", "float", "double", "decimal", "char", "varchar", "date", "datetime", "json"}, c.base) {
		refuse("the simulator has no type %s", c.base)
	}
	if len(p.tokens) > 0 && p.tokens[0] == "(" {
		sizes := append(list(p, p.number), 0)
		c.size, c.scale = sizes[0], sizes[1]
	}
	if c.size > longestText || c.base == "decimal" && c.size > 38 || strings.ContainsAny(c.name, "=<>!*") {
		refuse("column %s has an invalid name or size", c.name)
	}
	for _, merge := range []string{"SUM", "REPLACE"} {
		if p.accept(merge) {
			c.merge = merge
		}
	}
	if !p.accept("NULL") {
		c.notNull = p.accept("NOT NULL")
	}
	if p.accept("DEFAULT") {
		c.fallback = p.value()
	}
	if p.accept("COMMENT") {
		p.value()
	}
	return c
}

func (t *table) add(columns []column) {
	for _, c := range columns {
		if t.find(c.name) >= 0 {
			refuse("Duplicate column name '%s'", c.name)
		}
		t.columns = append(t.columns, c)
	}
}

func (s *session) create(p *parser) {
	optional := p.accept("IF NOT EXISTS")
	db, name := s.tableName(p)
	s.lastID++
	t := &table{id: s.lastID, made: time.Now().UTC(), model: duplicateKeys, rows: map[string]values{}}
	t.add(list(p, p.column))
	p.accept("ENGINE = OLAP")
	key := []string{t.columns[0].name}
	for words, model := range map[string]string{"PRIMARY KEY": primaryKeys, "AGGREGATE KEY": aggregateKeys, "DUPLICATE KEY": duplicateKeys} {
		if p.accept(words) {
			t.model, key = model, list(p, p.name)
		}
	}
	for i, name := range key {
		if t.find(name) != i {
			refuse("Key columns must be the first few columns of the schema and the order of the key columns must be consistent with the order of the schema")
		}
		c := &t.columns[i]
		if c.key, c.notNull = true, c.notNull || t.model == primaryKeys; c.base == "float" || c.base == "double" || c.base == "json" || c.base == "decimal" && t.model == primaryKeys {
			refuse("Invalid data type of key column '%s': '%s'", name, c.base)
		}
	}
	if p.accept("DISTRIBUTED BY HASH") {
		list(p, p.name)
	} else if t.model != duplicateKeys {
		refuse("this kind of table must use hash distribution")
	}
	if p.accept("BUCKETS") {
		p.number()
	}
	if p.accept("PROPERTIES") {
		list(p, func() *string {
			p.value()
			p.expect("=")
			return p.value()
		})
	}
	if p.end(); db.tables[name] == nil {
		db.tables[name] = t
	} else if !optional {
		refuse("Table '%s' already exists", name)
	}
}

func (t *table) mustFind(name string) int {
	i := t.find(name)
	if i < 0 {
		refuse("Column '%s' cannot be resolved", name)
	}
	return i
}

func (s *session) insert(p *parser) {
	t := s.table(p)
	columns := list(p, func() int { return t.mustFind(p.name()) })
	p.expect("VALUES")
	for more := true; more; more = p.accept(",") {
		given, listed := map[int]*string{}, list(p, p.value)
		if len(listed) != len(columns) {
			refuse("Column count doesn't match value count")
		}
		for i, v := range listed {
			given[columns[i]] = v
		}
		row, err := t.accept(given, true, "")
		if err != nil {
			refuse("Insert has filtered data")
		}
		t.apply(change{values: row})
	}
}

// query runs SELECT of columns, *, 1 or count(*), WHERE with = and IN, and LIMIT.
func (s *session) query(p *parser) (r result) {
	for call, answer := range map[string]string{"current_version ( )": "3.5.0-simulator", "@@version_comment": "StarRocks simulator", "DATABASE ( )": s.current} {
		if p.accept(call) {
			p.accept("LIMIT 1")
			return result{[]string{call}, [][]any{{answer}}}
		}
	}
	counts, all, one := p.accept("count ( * )"), p.accept("*"), p.accept("1")
	for more := !counts && !all && !one; more; more = p.accept(",") {
		r.names = append(r.names, p.name())
	}
	p.expect("FROM")
	t := s.table(p)
	var columns []int
	for i := 0; all && i < len(t.columns); i++ {
		r.names = append(r.names, t.columns[i].name)
	}
	for _, name := range r.names {
		columns = append(columns, t.mustFind(name))
	}
	rows := t.sorted()
	for more := p.accept("WHERE"); more; more = p.accept("AND") {
		rows = slices.DeleteFunc(rows, t.excluded(p))
	}
	if counts {
		return result{[]string{"count(*)"}, [][]any{{fmt.Sprint(len(rows))}}}
	}
	if p.accept("LIMIT") {
		rows = rows[:min(len(rows), p.number())]
	}
	for _, row := range rows {
		var cells []any
		for _, i := range columns {
			cells = append(cells, cell(row.at(i)))
		}
		if one {
			cells = []any{"1"}
		}
		r.rows = append(r.rows, cells)
	}
	if one {
		r.names = []string{"1"}
	}
	return r
}

// excluded reads a condition, and returns the test for rows that fail it.
func (t *table) excluded(p *parser) func(values) bool {
	i, wanted := t.mustFind(p.name()), map[string]bool{}
	var listed []*string
	if p.accept("IN") {
		listed = list(p, p.value)
	} else {
		p.expect("=")
		listed = append(listed, p.value())
	}
	if len(listed) > longestList {
		refuse("the number of elements in an IN list exceeds expr_children_limit")
	}
	for _, v := range listed {
		if v != nil {
			kept, ok := t.columns[i].convert(*v)
			wanted[kept] = wanted[kept] || ok
		}
	}
	return func(row values) bool { return row.at(i) == nil || !wanted[*row[i]] }
}
