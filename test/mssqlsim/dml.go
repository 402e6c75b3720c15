package mssqlsim

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/sqlc-dev/teesql/ast"
)

// maxReplicatedSize is the default of the server option "max text repl size".
const maxReplicatedSize = 65536

// writer applies one statement's changes to a table and everything that depends on it.
type writer struct {
	*session
	table   *table
	verb    string
	row     *source // what computed columns and checks read
	initial map[*column]expr
	derived map[*column]expr
	checks  []condition
}

func (se *session) writer(t *table, verb string) *writer {
	refuseIf(t.system, "writing to a table of schema cdc")
	c := se.compiler()
	w := &writer{session: se, table: t, verb: verb, initial: map[*column]expr{}, derived: map[*column]expr{}}
	for _, col := range t.columns {
		w.initial[col] = c.optional(col.initial)
	}
	w.row = c.add(tableSource(t, t.name))
	for _, col := range t.columns {
		if col.computed != nil {
			w.derived[col] = c.expr(col.computed)
		}
	}
	for _, k := range t.checks {
		w.checks = append(w.checks, c.condition(k.condition))
	}
	return w
}

// store converts a value for a column.
func (w *writer) store(r record, col *column, v any, from sqlType) {
	checkImplicit(from, col.typ)
	v, cut := fit(reclass(v, from, col.typ), col.typ)
	if cut {
		panic(newError(2628, "String or binary data would be truncated in table '%s.%s', column '%s'.", w.table.db.name, w.table, col.name))
	}
	if v != nil && len(w.table.instances) > 0 && (col.typ.length == maxLength || col.typ.legacyLOB()) {
		if size := len(toBytes(v, col.typ, sqlType{}).([]byte)); w.server.maxReplicated >= 0 && int64(size) > w.server.maxReplicated {
			panic(newError(7139, "Length of LOB data (%d) to be replicated exceeds configured maximum %d. Use the stored procedure sp_configure to increase the configured maximum value for max text repl size option.", size, w.server.maxReplicated))
		}
	}
	r[col.slot] = v
}

// complete fills in the columns that the server computes, and checks the row.
func (w *writer) complete(r record) {
	w.row.current = r
	for _, col := range w.table.columns {
		switch {
		case col.typ.kind == kRowversion:
			w.table.db.lastStamp++
			r[col.slot] = binary.BigEndian.AppendUint64(nil, uint64(w.table.db.lastStamp))
		case col.computed != nil:
			r[col.slot] = w.derived[col].eval()
		}
		if r[col.slot] == nil && !col.nullable {
			panic(newError(515, "Cannot insert the value NULL into column '%s', table '%s.%s'; column does not allow nulls. %s fails.", col.name, w.table.db.name, w.table, w.verb))
		}
	}
	for i, k := range w.checks {
		if k.eval() == no {
			panic(w.conflict("CHECK", w.table.checks[i].name))
		}
	}
}

func (w *writer) conflict(kind, name string) *sqlError {
	return newError(547, "The %s statement conflicted with the %s constraint \"%s\".", w.verb, kind, name)
}

// replace removes and adds rows. Keys are unique once all removals are done.
func (w *writer) replace(removed, added []record) {
	for _, x := range w.table.indexes {
		for _, r := range removed {
			w.tx.put(x, r, nil)
		}
		for _, r := range added {
			if w.tx.put(x, r, r) != nil {
				panic(duplicateKey(w.table, x, r))
			}
		}
	}
}

func duplicateKey(t *table, x *index, r record) *sqlError {
	var values []string
	for _, c := range x.columns {
		values = append(values, fmt.Sprint(cast(r[c.slot], c.typ, tString)))
	}
	if !x.constraint {
		return newError(2601, "Cannot insert duplicate key row in object '%s' with unique index '%s'. The duplicate key value is (%s).", t, x.name, strings.Join(values, ", "))
	}
	kind := map[bool]string{true: "PRIMARY KEY", false: "UNIQUE KEY"}[x.primary]
	return newError(2627, "Violation of %s constraint '%s'. Cannot insert duplicate key in object '%s'. The duplicate key value is (%s).", kind, x.name, t, strings.Join(values, ", "))
}

func (w *writer) writable(name string) *column {
	col := w.table.column(name)
	switch {
	case col.computed != nil:
		panic(newError(271, "The column \"%s\" cannot be modified because it is a computed column.", col.name))
	case col.typ.kind == kRowversion:
		panic(newError(273, "Cannot insert an explicit value into a timestamp column, or update one."))
	case col.identity != nil && w.verb == "UPDATE":
		panic(newError(8102, "Cannot update identity column '%s'.", col.name))
	case col.identity != nil && w.identityInsert != w.table:
		panic(newError(544, "Cannot insert explicit value for identity column in table '%s' when IDENTITY_INSERT is set to OFF.", w.table.name))
	}
	return col
}

func (c *compiler) valueFor(w *writer, col *column, node ast.ScalarExpression) expr {
	if _, ok := node.(*ast.DefaultLiteral); ok {
		return w.initial[col]
	}
	return c.expr(node)
}

func (c *compiler) insert(n *ast.InsertSpecification) *result {
	refuseIf(n.TopRowFilter != nil || n.OutputIntoClause != nil, "INSERT with TOP or OUTPUT INTO")
	t := c.table(nameOf(as[*ast.NamedTableReference](n.Target).SchemaObject))
	c.require("insert", t)
	w := c.writer(t, "INSERT")
	var targets []*column
	for _, ref := range n.Columns {
		targets = append(targets, w.writable(lastPart(ref.MultiPartIdentifier)))
	}
	values, isValues := n.InsertSource.(*ast.ValuesInsertSource)
	if len(targets) == 0 && (!isValues || !values.IsDefaultValues) {
		targets = slices.DeleteFunc(slices.Clone(t.columns), func(col *column) bool {
			return col.identity != nil || col.computed != nil || col.typ.kind == kRowversion
		})
	}
	var rows []record
	add := func(count int, value func(i int) (any, sqlType)) {
		if count != len(targets) {
			panic(newError(213, "Column name or number of supplied values does not match table definition."))
		}
		r := t.newRecord()
		for i, col := range targets {
			v, from := value(i)
			w.store(r, col, v, from)
		}
		w.fillOmitted(r, targets)
		rows = append(rows, r)
	}
	switch {
	case !isValues:
		q := c.query(as[*ast.SelectInsertSource](n.InsertSource).Select)
		for _, r := range q.run() {
			add(len(q.fields), func(i int) (any, sqlType) { return r[i], q.fields[i].typ })
		}
	case values.IsDefaultValues:
		add(0, nil)
	case len(values.RowValues) > 1000:
		panic(newError(10738, "The number of row value expressions in the INSERT statement exceeds the maximum allowed number of 1000 row values."))
	default:
		for _, r := range values.RowValues {
			add(len(r.ColumnValues), func(i int) (any, sqlType) {
				e := c.valueFor(w, targets[i], r.ColumnValues[i])
				return e.eval(), e.typ
			})
		}
	}
	w.replace(nil, rows)
	w.checkParents(rows)
	c.tx.logRows(t, opInsert, rows)
	return c.output(n.OutputClause, t, nil, rows)
}

func (w *writer) fillOmitted(r record, given []*column) {
	for _, col := range w.table.columns {
		omitted, id := !slices.Contains(given, col), col.identity
		if omitted && id != nil {
			w.store(r, col, id.next, tBigint)
		} else if omitted {
			w.store(r, col, w.initial[col].eval(), w.initial[col].typ)
		}
		if id != nil && r[col.slot] != nil {
			v := cast(r[col.slot], col.typ, tBigint).(int64)
			if w.lastIdentity = v; (v >= id.next) == (id.step > 0) || v == id.next {
				id.next = v + id.step
			}
		}
	}
	w.complete(r)
}

// target binds the table that an UPDATE or DELETE changes, and its FROM clause.
func (c *compiler) target(ref ast.TableReference, from *ast.FromClause, permission string) *source {
	c.from(from)
	name := nameOf(as[*ast.NamedTableReference](ref).SchemaObject)
	i := slices.IndexFunc(c.scope.sources, func(s *source) bool {
		return s.table != nil && (strings.EqualFold(s.alias, name.String()) || s.table == c.findTable(name))
	})
	if i < 0 {
		i = len(c.scope.sources)
		c.add(tableSource(c.table(name), name.base))
	}
	s := c.scope.sources[i]
	s.mode = readLocking
	c.require(permission, s.table)
	return s
}

// matches calls visit once for each row of s that the statement selects.
func (c *compiler) matches(s *source, where *ast.WhereClause, top *ast.TopRowFilter, visit func(record)) {
	_, limit := c.window(top, nil)
	seen := map[any]bool{}
	c.scan(c.scope.sources, c.where(where), func() bool {
		if s.current != nil && !seen[s.current[0]] && len(seen) < limit {
			seen[s.current[0]] = true
			visit(s.current)
		}
		return len(seen) < limit
	})
}

func (c *compiler) update(n *ast.UpdateSpecification) *result {
	refuseIf(n.OutputIntoClause != nil, "OUTPUT INTO")
	s := c.target(n.Target, n.FromClause, "update")
	w := c.writer(s.table, "UPDATE")
	var targets []*column
	var values []expr
	for _, clause := range n.SetClauses {
		set := as[*ast.AssignmentSetClause](clause)
		refuseIf(set.Variable != nil, "assigning a variable in UPDATE")
		col := w.writable(lastPart(set.Column.MultiPartIdentifier))
		old := c.read(c.scope, s, field{typ: col.typ, slot: col.slot})
		targets, values = append(targets, col), append(values, assigned(set.AssignmentKind, old, c.valueFor(w, col, set.NewValue)))
	}
	var before, after []record
	c.matches(s, n.WhereClause, n.TopRowFilter, func(old record) {
		r := slices.Clone(old)
		for i, col := range targets {
			w.store(r, col, values[i].eval(), values[i].typ)
		}
		w.complete(r)
		before, after = append(before, old), append(after, r)
	})
	w.replace(before, after)
	deferred := slices.ContainsFunc(s.table.indexes, func(x *index) bool {
		return x.unique && slices.ContainsFunc(targets, func(col *column) bool { return slices.Contains(x.columns, col) })
	})
	c.tx.logUpdates(s.table, before, after, deferred)
	w.checkParents(after)
	if deferred {
		w.checkChildren()
	}
	return c.output(n.OutputClause, s.table, before, after)
}

func (c *compiler) delete(n *ast.DeleteSpecification) *result {
	refuseIf(n.OutputIntoClause != nil, "OUTPUT INTO")
	s := c.target(n.Target, n.FromClause, "delete")
	var rows []record
	c.matches(s, n.WhereClause, n.TopRowFilter, func(r record) { rows = append(rows, r) })
	c.writer(s.table, "DELETE").remove(rows)
	return c.output(n.OutputClause, s.table, rows, nil)
}

func (w *writer) remove(rows []record) {
	if len(rows) > 0 {
		w.replace(rows, nil)
		w.tx.logRows(w.table, opDelete, rows)
		w.checkChildren()
	}
}

func (se *session) output(clause *ast.OutputClause, t *table, before, after []record) *result {
	r := &result{count: max(len(before), len(after))}
	if clause == nil {
		return r
	}
	c := se.compiler()
	deleted, inserted := c.add(tableSource(t, "deleted")), c.add(tableSource(t, "inserted"))
	var outputs []expr
	r.fields, outputs = c.selectList(clause.SelectColumns)
	for i := range r.count {
		if before != nil {
			deleted.current = before[i]
		}
		if after != nil {
			inserted.current = after[i]
		}
		r.rows = append(r.rows, evalAll(outputs))
	}
	return r
}
