package mssqlsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sqlc-dev/teesql/ast"
)

// alterTables executes DDL on tables, and refuses every other statement.
func (se *session) alterTables(node ast.Statement) {
	switch n := node.(type) {
	case *ast.CreateTableStatement:
		se.createTable(n)
	case *ast.DropTableStatement:
		for _, name := range n.Objects {
			if se.findTable(nameOf(name)) != nil {
				se.dropTable(se.owned(name))
			} else if !n.IsIfExists {
				panic(cannotDrop("table", nameOf(name).String()))
			}
		}
	case *ast.TruncateTableStatement:
		refuseIf(len(n.PartitionRanges) > 0, "PARTITIONS")
		se.truncate(se.owned(n.TableName))
	case *ast.CreateIndexStatement:
		refuseIf(n.FilterPredicate != nil, "filtered indexes")
		se.addIndex(se.owned(n.OnName), &index{name: n.Name.Value, unique: n.Unique, clustered: n.Clustered != nil && *n.Clustered}, n.Columns)
	case *ast.DropIndexStatement:
		for _, clause := range n.DropIndexClauses {
			se.owned(clause.Object).dropConstraint(clause.Index.Value, n.IsIfExists)
		}
	case *ast.AlterTableAddTableElementStatement:
		se.alter(n, n.SchemaObjectName, func(t *table) { se.define(t, n.Definition) })
	case *ast.AlterTableDropTableElementStatement:
		se.alter(n, n.SchemaObjectName, func(t *table) {
			kind := "Constraint"
			for _, e := range n.AlterTableDropTableElements {
				if e.TableElementType != "NotSpecified" {
					kind = e.TableElementType
				}
				if kind != "Column" {
					t.dropConstraint(e.Name.Value, e.IsIfExists)
				} else if !e.IsIfExists || t.findColumn(e.Name.Value) != nil {
					t.dropColumn(t.column(e.Name.Value))
				}
			}
		})
	case *ast.AlterTableAlterColumnStatement:
		se.alter(n, n.SchemaObjectName, func(t *table) { se.alterColumn(t, n) })
	case *ast.AlterTableSwitchStatement:
		refuseIf(n.SourcePartition != nil || n.TargetPartition != nil, "partitions")
		se.switchRows(se.owned(n.SchemaObjectName), se.owned(n.TargetTable))
	default:
		panic(unsupported(node))
	}
}

// switchRows hands a table's storage to an empty one, with nothing for capture to read.
func (se *session) switchRows(from, to *table) {
	alike := func(a, b *column) bool { return a.name == b.name && a.typ == b.typ && a.slot == b.slot }
	refuseIf(from.width != to.width || !slices.EqualFunc(from.columns, to.columns, alike), "SWITCH between tables that were made differently")
	if len(to.records(se.tx)) > 0 {
		panic(newError(4905, "ALTER TABLE SWITCH statement failed. The target table '%s' must be empty.", to))
	}
	to.reload(from.records(se.tx))
	from.reload(nil)
	from.partition, to.partition, to.lastRow = to.partition, from.partition, max(to.lastRow, from.lastRow)
}

// owned finds a user table that the session may alter.
func (se *session) owned(name *ast.SchemaObjectName) *table {
	t := se.table(nameOf(name))
	se.requireOwner(t.db)
	refuseIf(t.system, "altering a table of schema cdc")
	return t
}

// alter changes a table's definition, all or nothing.
func (se *session) alter(node ast.Statement, name *ast.SchemaObjectName, change func(*table)) {
	t := se.owned(name)
	refuseIf(slices.ContainsFunc(se.tx.writes, func(w write) bool { return w.index == t.indexes[0] }), "ALTER TABLE after writing to that table in the same transaction")
	saved, rows := *t, t.records(se.tx)
	t.columns, t.indexes, t.checks, t.foreignKeys = slices.Clone(t.columns), slices.Clone(t.indexes), slices.Clone(t.checks), slices.Clone(t.foreignKeys)
	if err := catch(func() { change(t) }); err != nil {
		*t = saved
		t.reload(rows)
		panic(err)
	}
	t.modified = serverNow()
	t.logDDL(se.text(node))
}

func (se *session) createTable(n *ast.CreateTableStatement) {
	name := nameOf(n.SchemaObjectName)
	refuseIf(strings.HasPrefix(name.base, "#"), "temporary tables")
	refuseIf(n.Definition == nil || len(n.Options) > 0 || n.AsEdge || n.AsNode, "this form of CREATE TABLE")
	s := se.findSchema(name)
	if s == nil {
		panic(newError(2760, "The specified schema name \"%s\" either does not exist or you do not have permission to use it.", name.schema))
	}
	se.requireOwner(se.databaseOf(name))
	t := se.server.addTable(se.databaseOf(name), s, name.base)
	if err := catch(func() { se.define(t, n.Definition) }); err != nil {
		delete(s.tables, fold(t.name))
		panic(err)
	}
}

func (s *Server) addTable(db *database, in *schema, name string) *table {
	if in.tables[fold(name)] != nil {
		panic(alreadyExists(name))
	}
	heap := &index{}
	heap.clear()
	t := &table{id: s.nextID(), name: name, db: db, schema: in, created: serverNow(), modified: serverNow(), indexes: []*index{heap}}
	t.partition = t.id << 16
	in.tables[fold(name)] = t
	return t
}

func (se *session) dropTable(t *table) {
	t.records(se.tx) // waits for writers
	t.referrers(func(child *table, _ *foreignKey) {
		if child != t {
			panic(newError(3726, "Could not drop object '%s' because it is referenced by a FOREIGN KEY constraint.", t))
		}
	})
	for _, in := range t.instances {
		t.db.cdc.drop(in)
	}
	delete(t.schema.tables, fold(t.name))
}

func (se *session) truncate(t *table) {
	if len(t.instances) > 0 {
		panic(newError(4711, "Cannot truncate table '%s' because it is published for replication or enabled for Change Data Capture.", t.name))
	}
	t.referrers(func(*table, *foreignKey) {
		panic(newError(4712, "Cannot truncate table '%s' because it is being referenced by a FOREIGN KEY constraint.", t))
	})
	se.writer(t, "DELETE").remove(t.records(se.tx))
	for _, col := range t.columns {
		if col.identity != nil {
			col.identity.next = col.identity.seed
		}
	}
}

// define adds columns and constraints to a new or existing table.
func (se *session) define(t *table, n *ast.TableDefinition) {
	refuseIf(n.SystemTimePeriod != nil, "PERIOD FOR SYSTEM_TIME")
	rows, first := t.records(se.tx), len(t.columns)
	for _, d := range n.ColumnDefinitions {
		t.addColumn(se.newColumn(d))
	}
	for _, col := range t.columns[first:] {
		if col.computed != nil {
			c := se.compiler()
			c.add(tableSource(t, t.name))
			col.typ = c.expr(col.computed).typ
		}
	}
	for i, d := range n.ColumnDefinitions {
		col := t.columns[first+i]
		refuseIf(col.identity != nil && len(rows) > 0, "adding an identity column to a table with rows")
		if w := se.writer(t, "ALTER TABLE"); len(rows) > 0 {
			for j, r := range rows {
				rows[j] = append(slices.Clip(r), make(record, t.width-len(r))...)
				if !col.nullable || d.DefaultConstraint != nil && d.DefaultConstraint.WithValues {
					w.store(rows[j], col, w.initial[col].eval(), w.initial[col].typ)
				}
			}
		}
	}
	if w := se.writer(t, "ALTER TABLE"); len(n.ColumnDefinitions) > 0 {
		for _, r := range rows {
			w.complete(r)
		}
		t.reload(rows)
	}
	se.constrain(t, n, t.columns[first:])
}

func (se *session) newColumn(d *ast.ColumnDefinition) *column {
	refuseIf(d.Index != nil || d.Encryption != nil || d.GeneratedAlways != "", "this column option")
	col := &column{name: d.ColumnIdentifier.Value, nullable: true, computed: d.ComputedColumnExpression}
	if col.computed == nil {
		col.typ = collated(resolveType(d.DataType, 1), d.Collation)
		col.nullable = col.typ.kind != kRowversion
	}
	if d.IsMasked {
		col.setMask(d.MaskingFunction)
	}
	if d.DefaultConstraint != nil {
		col.setDefault(d.DefaultConstraint)
	}
	if o := d.IdentityOptions; o != nil {
		col.identity, col.nullable = &identity{seed: 1, step: 1, next: 1}, false
		if o.IdentitySeed != nil {
			values := evalAll([]expr{se.compiler().expr(o.IdentitySeed).to(tBigint), se.compiler().expr(o.IdentityIncrement).to(tBigint)})
			col.identity = &identity{seed: values[0].(int64), step: values[1].(int64), next: values[0].(int64)}
		}
	}
	for _, k := range d.Constraints {
		if null, ok := k.(*ast.NullableConstraintDefinition); ok {
			col.nullable = null.Nullable
		}
	}
	return col
}

func (c *column) setDefault(n *ast.DefaultConstraintDefinition) {
	c.initial, c.initialName = n.Expression, identifier(n.ConstraintIdentifier)
}

func collated(t sqlType, collation *ast.Identifier) sqlType {
	return collate(expr{typ: t}, collation).typ
}

func (se *session) constrain(t *table, n *ast.TableDefinition, added []*column) {
	var foreign []func() // last, since they may refer to a key of this table
	add := func(node any, own ...*column) {
		switch k := node.(type) {
		case *ast.NullableConstraintDefinition:
		case *ast.UniqueConstraintDefinition:
			clustered := k.Clustered || k.IsPrimaryKey && k.IndexType == nil && !t.mainIndex().clustered
			x := &index{name: identifier(k.ConstraintIdentifier), unique: true, constraint: true, primary: k.IsPrimaryKey, clustered: clustered}
			if len(k.Columns) == 0 {
				x.columns, x.descending = own, []bool{false}
			}
			se.addIndex(t, x, k.Columns)
		case *ast.CheckConstraintDefinition:
			t.checks = append(t.checks, check{cmp.Or(identifier(k.ConstraintIdentifier), "CK__"+t.name), k.CheckCondition})
			w := se.writer(t, "ALTER TABLE")
			for _, r := range t.records(se.tx) {
				w.complete(slices.Clone(r))
			}
		case *ast.DefaultConstraintDefinition:
			t.column(k.Column.Value).setDefault(k)
		case *ast.ForeignKeyConstraintDefinition:
			if len(k.Columns) > 0 {
				own = nil
			}
			foreign = append(foreign, func() { se.addForeignKey(t, k, own) })
		default:
			panic(unsupported(node))
		}
	}
	for i, d := range n.ColumnDefinitions {
		for _, k := range d.Constraints {
			add(k, added[i])
		}
	}
	for _, k := range n.TableConstraints {
		add(k)
	}
	for _, x := range n.Indexes {
		refuseIf(x.FilterPredicate != nil, "filtered indexes")
		se.addIndex(t, &index{name: x.Name.Value, unique: x.Unique}, x.Columns)
	}
	for _, f := range foreign {
		f()
	}
}

func (se *session) addIndex(t *table, x *index, columns []*ast.ColumnWithSortOrder) {
	for _, c := range columns {
		x.columns = append(x.columns, t.column(lastPart(c.Column.MultiPartIdentifier)))
		x.descending = append(x.descending, c.SortOrder == ast.SortOrderDescending)
	}
	if x.id = se.server.nextID(); x.clustered {
		x.id = 1
	}
	x.name = cmp.Or(x.name, fmt.Sprintf("%s__%s__%X", map[bool]string{true: "PK", false: "UQ"}[x.primary], t.name, t.id+x.id))
	if x.primary && t.primaryKey() != nil {
		panic(newError(8110, "Cannot add multiple PRIMARY KEY constraints to table '%s'.", t.name))
	}
	for _, col := range x.columns {
		if col.typ.length == maxLength || col.typ.legacyLOB() || col.typ.kind == kXML || col.typ.kind >= kGeometry {
			panic(newError(1919, "Column '%s' in table '%s' is of a type that is invalid for use as a key column in an index.", col.name, t.name))
		}
	}
	x.clear()
	for _, r := range t.records(se.tx) {
		if !x.load(r) {
			panic(duplicateKey(t, x, r))
		}
	}
	for _, col := range x.columns {
		col.nullable = col.nullable && !x.primary
	}
	t.indexes = append(t.indexes, x)
}

func (t *table) dropConstraint(name string, ifExists bool) {
	count := len(t.indexes) + len(t.checks) + len(t.foreignKeys)
	t.indexes = slices.DeleteFunc(t.indexes, func(x *index) bool { return strings.EqualFold(x.name, name) })
	t.checks = slices.DeleteFunc(t.checks, func(k check) bool { return strings.EqualFold(k.name, name) })
	t.foreignKeys = slices.DeleteFunc(t.foreignKeys, func(k *foreignKey) bool { return strings.EqualFold(k.name, name) })
	if i := slices.IndexFunc(t.columns, func(c *column) bool { return strings.EqualFold(c.initialName, name) }); i >= 0 {
		t.columns[i].initial, t.columns[i].initialName = nil, ""
	} else if count == len(t.indexes)+len(t.checks)+len(t.foreignKeys) && !ifExists {
		panic(newError(3728, "'%s' is not a constraint.", name))
	}
	for _, in := range t.instances {
		if in.key != nil && !slices.Contains(t.indexes, in.key) {
			panic(newError(22983, "The unique index '%s' on source table '%s' is used by Change Data Capture. To alter or drop the index, you must first disable Change Data Capture on the table.", name, t))
		}
	}
}

func (t *table) checkUnused(col *column) {
	if slices.ContainsFunc(t.indexes, func(x *index) bool { return slices.Contains(x.columns, col) }) ||
		slices.ContainsFunc(t.foreignKeys, func(k *foreignKey) bool { return slices.Contains(k.columns, col) }) {
		panic(newError(4922, "ALTER TABLE failed on column %s because one or more objects access this column.", col.name))
	}
}

func (t *table) dropColumn(col *column) {
	t.checkUnused(col)
	t.columns = slices.DeleteFunc(t.columns, func(c *column) bool { return c == col })
}

func (se *session) alterColumn(t *table, n *ast.AlterTableAlterColumnStatement) {
	old := t.column(n.ColumnIdentifier.Value)
	switch n.AlterTableAlterColumnOption {
	case "AddMaskingFunction":
		old.setMask(n.MaskingFunction)
		return
	case "DropMaskingFunction":
		old.masked = false
		return
	}
	refuseIf(n.IsMasked, "a new type and a mask at once")
	t.checkUnused(old)
	col := *old
	col.masked = false
	col.typ, col.nullable = collated(resolveType(n.DataType, 1), n.Collation), n.AlterTableAlterColumnOption != "NotNull"
	t.columns[slices.Index(t.columns, old)] = &col
	w, rows := se.writer(t, "UPDATE"), t.records(se.tx)
	for i, r := range rows {
		rows[i] = slices.Clone(r)
		w.store(rows[i], &col, r[col.slot], old.typ)
		w.complete(slices.Clone(rows[i]))
	}
	t.reload(rows)
}
