package mssqlsim

import (
	"cmp"
	"slices"

	"github.com/sqlc-dev/teesql/ast"
)

type foreignKey struct {
	id      int64
	name    string
	columns []*column // in the order of the parent's index
	parent  *table
	index   *index
	cascade bool
}

func (se *session) addForeignKey(t *table, n *ast.ForeignKeyConstraintDefinition, columns []*column) {
	for _, action := range []string{n.UpdateAction, n.DeleteAction} {
		refuseIf(action == "SetNull" || action == "SetDefault" || n.UpdateAction == "Cascade", "this referential action")
	}
	for _, name := range n.Columns {
		columns = append(columns, t.column(name.Value))
	}
	fk := &foreignKey{
		id:     se.server.nextID(),
		name:   cmp.Or(identifier(n.ConstraintIdentifier), "FK__"+t.name+"__"+columns[0].name),
		parent: se.table(nameOf(n.ReferenceTableName)), cascade: n.DeleteAction == "Cascade", columns: columns,
	}
	var referenced []*column
	for _, name := range n.ReferencedColumns {
		referenced = append(referenced, fk.parent.column(name.Value))
	}
	for _, x := range fk.parent.indexes {
		if x.unique && len(x.columns) == len(columns) && (slices.Equal(x.columns, referenced) || referenced == nil && x.primary) {
			fk.index = x
		}
	}
	if fk.index == nil {
		panic(newError(1776, "There are no primary or candidate keys in the referenced table '%s' that match the referencing column list in the foreign key '%s'.", fk.parent, fk.name))
	}
	for i, col := range columns {
		if col.typ.kind != fk.index.columns[i].typ.kind {
			panic(newError(1778, "Column '%s' is not the same data type as the referenced column in foreign key '%s'.", col.name, fk.name))
		}
	}
	if len(fk.orphans(se.tx, t.records(se.tx))) > 0 {
		panic(se.writer(t, "ALTER TABLE").conflict("FOREIGN KEY", fk.name))
	}
	t.foreignKeys = append(t.foreignKeys, fk)
}

// orphans picks the child rows whose parent does not exist.
func (fk *foreignKey) orphans(tx *transaction, children []record) (out []record) {
	probe := &entry{key: make(record, fk.parent.width)}
	for _, r := range children {
		complete := true
		for i, col := range fk.columns {
			probe.key[fk.index.slots[i]], complete = r[col.slot], complete && r[col.slot] != nil
		}
		if e, ok := fk.index.tree.Get(probe); complete && (!ok || tx.see(e, readLocking) == nil) {
			out = append(out, r)
		}
	}
	return out
}

// referrers calls f for each foreign key that points at t.
func (t *table) referrers(f func(child *table, fk *foreignKey)) {
	for _, child := range t.db.tables() {
		for _, fk := range child.foreignKeys {
			if fk.parent == t {
				f(child, fk)
			}
		}
	}
}

func (w *writer) checkParents(rows []record) {
	for _, fk := range w.table.foreignKeys {
		if len(fk.orphans(w.tx, rows)) > 0 {
			panic(w.conflict("FOREIGN KEY", fk.name))
		}
	}
}

// checkChildren deletes or refuses the rows that have lost their parent in this table.
func (w *writer) checkChildren() {
	w.table.referrers(func(child *table, fk *foreignKey) {
		orphans := fk.orphans(w.tx, child.records(w.tx))
		if len(orphans) > 0 && (!fk.cascade || w.verb != "DELETE") {
			panic(w.conflict("REFERENCE", fk.name))
		}
		w.writer(child, w.verb).remove(orphans)
	})
}
