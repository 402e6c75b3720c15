package ksql

import (
	"slices"
	"strconv"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/ksql/fn"
	"braid/pkg/sql/lower"
)

// item is one selected column.
type item struct {
	Name
	value *expr.Expr
}

// selection binds all that follows FROM. A query that is stored moves its key's columns out of its value.
func (b *binder) selection(q *query, stored bool) {
	if q.Where != nil {
		b.query.Where = append(b.query.Where, b.conditions("WHERE", q.Where)...)
	}
	if q.PartitionBy != nil {
		b.partition(q.PartitionBy)
	}
	if q.GroupBy != nil {
		b.group(q.GroupBy)
	} else if q.Having != nil {
		refuse(placeOf(q.Having.Pos), "sql.not_grouped", "use WHERE, or add GROUP BY", "HAVING needs GROUP BY")
	}
	b.takesAggregates = b.query.Grouped
	items := b.items(q)
	if i := slices.IndexFunc(items, func(i item) bool { return i.Text == rowTime }); stored && i >= 0 {
		refusePseudoColumn(items[i].Name)
	}
	if q.Having != nil {
		b.query.Having = b.conditions("HAVING", q.Having)
	}
	if q.GroupBy != nil && !b.aggregated {
		refuse(placeOf(q.GroupBy[0].Pos), "sql.not_grouped", "select one, such as COUNT(*), or use PARTITION BY", "GROUP BY needs an aggregate in SELECT or HAVING")
	}
	b.query.KeyNames = []string{}
	for _, k := range b.key {
		name := "KSQL_KEY_" + strconv.Itoa(len(b.query.KeyNames))
		if stored {
			name, items = b.takeKey(k, items)
		}
		for !stored && slices.ContainsFunc(items, func(i item) bool { return i.Text == name }) {
			name += "_"
		}
		// A deleted row is shown by its key, so that takes the name of the column which selects it.
		if i := k.heldBy(items); !stored && i >= 0 && !slices.Contains(b.query.KeyNames, items[i].Text) {
			name = items[i].Text
		}
		if b.query.KeyNames = append(b.query.KeyNames, name); b.stream && !b.query.Grouped {
			b.query.PartitionBy = append(b.query.PartitionBy, k.value)
		}
	}
	if len(items) == 0 {
		refuse(b.query.Place, "sql.no_values", "select another column, or copy a key column with AS_VALUE", "the query selects only its key, and no value columns")
	}
	for _, i := range items {
		b.query.Select = append(b.query.Select, lower.Output{Name: i.Text, Expr: i.value})
	}
	b.query.KeepNulls = stored && b.stream && !b.query.Grouped && q.Where == nil && q.Joins == nil
}

// rekey makes the expressions of PARTITION BY or GROUP BY the key. They may be listed in brackets.
func (b *binder) rekey(clause string, listed []*expression) {
	var written []*expression
	for _, w := range listed {
		if p := w.primary(); p != nil && p.List != nil {
			written = append(written, p.List...)
		} else {
			written = append(written, w)
		}
	}
	var key []keyPart
	b.groups = fn.Settled{}
	for _, w := range written {
		bound := b.expression(w)
		e := b.settle(bound)
		b.groups[bound.ID] = e
		switch b.at = placeOf(w.Pos); {
		case e.Type.Kind == row.Null && clause == "PARTITION BY" && len(written) == 1:
			continue
		case e.Type.Kind == row.Null:
			refuse(b.at, "sql.bad_key", "remove it", "NULL cannot be part of a key")
		case slices.ContainsFunc(key, func(k keyPart) bool { return k.value.ID == e.ID }):
			refuse(b.at, "sql.bad_key", "remove one", "%s has this expression twice", clause)
		case clause == "GROUP BY" && (e.Type.Kind == row.Object || e.Type.Kind == row.Array && e.Type.Elem.Kind >= row.Array):
			refuse(b.at, "sql.unsupported", "group by its parts", "GROUP BY a value of type %s is not supported", TypeName(e.Type))
		}
		k := keyPart{value: e, holders: []*expr.Expr{e}, written: "the " + clause + " expression at " + b.at.String()}
		if e.Ref != nil {
			k.written = e.String()
		} else if f := w.field(); f != nil {
			k.name = b.freeName(f.name().Text)
		}
		key = append(key, k)
	}
	b.key = key
}

func (b *binder) partition(written []*expression) {
	if !b.stream {
		refuse(placeOf(written[0].Pos), "sql.bad_key", "use GROUP BY", "only a stream can have PARTITION BY")
	}
	b.rekey("PARTITION BY", written)
}

// group leaves out the rows whose key has a NULL in it.
func (b *binder) group(written []*expression) {
	b.rekey("GROUP BY", written)
	b.query.Grouped, b.query.KeepGroups = true, !b.stream
	for _, k := range b.key {
		b.query.GroupBy = append(b.query.GroupBy, k.value)
		b.query.Where = append(b.query.Where, expr.Not(expr.IsNull(k.value)).Conjuncts()...)
	}
}

func (b *binder) items(q *query) (items []item) {
	var star *problem.Place
	var from, to int // the items that it stands for
	for _, written := range q.Items {
		at := placeOf(written.Pos)
		if len(items) > MaxColumns {
			break // the check below refuses it
		}
		if written.Fields {
			items = append(items, b.fieldsOf(written.Value)...)
			continue
		}
		if written.Value != nil {
			items = append(items, b.item(written))
			continue
		}
		inputs := b.inputs
		if written.AllOf != nil {
			inputs = []*input{b.inputNamed(written.AllOf.name())}
		}
		first := len(items)
		for _, in := range inputs {
			items = append(items, b.allOf(in, at, q.PartitionBy != nil)...)
		}
		if len(inputs) == len(b.inputs) {
			star, from, to = &at, first, len(items)
		}
	}
	// * starts with the parts of the key that are no input's columns, and after PARTITION BY with all of them.
	for _, k := range b.key {
		switch i := k.heldBy(items); {
		case star != nil && i < 0:
			name := k.name
			if name == "" {
				name = b.generatedName()
			}
			items, from, to = slices.Insert(items, from, item{Name{name, *star}, k.value}), from+1, to+1
		case q.PartitionBy != nil && i >= from && i < to:
			held := items[i]
			items, from = slices.Insert(slices.Delete(items, i, i+1), from, held), from+1
		}
	}
	var columns []row.Column
	for _, i := range items {
		columns = addColumn(columns, i.Name, i.value.Type)
	}
	return items
}

// allOf returns an input's columns. In a join their names start with the input's.
func (b *binder) allOf(in *input, at problem.Place, keyLast bool) (items []item) {
	columns := in.columns
	if schema := in.source.Topic.Schema; keyLast {
		columns = slices.Concat(schema.Columns, schema.Key)
	}
	for _, c := range columns {
		name := c.Name
		if len(b.inputs) > 1 {
			name = in.alias + "_" + name
		}
		items = append(items, item{Name{name, at}, lower.At(in.column(c), at)})
	}
	return items
}

// fieldsOf returns the columns that struct->* stands for.
func (b *binder) fieldsOf(written *expression) (items []item) {
	e, at := b.expression(written), placeOf(written.Pos)
	checkStruct(at, e)
	for i, f := range e.Type.Fields {
		items = append(items, item{Name{b.fieldName(f.Name), at}, b.settle(fn.Field(e, i))})
	}
	return items
}

// fieldName names the column of a struct's field: NAME, then NAME_1 and so on.
func (b *binder) fieldName(name string) string {
	name = b.freeName(name, b.fieldNames...)
	b.fieldNames = append(b.fieldNames, name)
	return name
}

func (b *binder) item(written *selectItem) item {
	i := item{Name{Place: placeOf(written.Pos)}, b.settle(b.expression(written.Value))}
	if i.value.Type.Kind == row.Null {
		refuse(i.Place, "sql.type_mismatch", "cast it, as in CAST(NULL AS STRING)", "a column that is just NULL has no type")
	}
	switch o := written.Value.operand(); {
	case written.Alias != nil:
		i.Name = written.Alias.name()
		refusePseudoColumn(i.Name)
	case written.Value.field() != nil:
		i.Text = b.fieldName(written.Value.field().name().Text)
	case o != nil && o.Suffixes == nil && o.Primary.Column != nil:
		parts := o.Primary.Column
		if i.Text = parts[len(parts)-1].name().Text; len(having(i.Text, b.inputs)) > 1 || i.Text == rowTime && len(b.inputs) > 1 {
			i.Text = parts[0].name().Text + "_" + i.Text
		}
	default:
		i.Text = b.generatedName()
	}
	return i
}

// generatedName returns the next of KSQL_COL_0, KSQL_COL_1 and so on that no input has.
func (b *binder) generatedName() string {
	for {
		name := "KSQL_COL_" + strconv.Itoa(b.generated)
		if b.generated++; len(having(name, b.inputs)) == 0 {
			return name
		}
	}
}

// heldBy returns the place of the item that names the key column, or -1.
func (k keyPart) heldBy(items []item) int {
	for _, holder := range k.holders {
		if i := slices.IndexFunc(items, func(i item) bool { return i.value.ID == holder.ID }); i >= 0 {
			return i
		}
	}
	return -1
}

// takeKey returns the name of the item that holds a key column, and the other items.
func (b *binder) takeKey(k keyPart, items []item) (string, []item) {
	i := k.heldBy(items)
	if i < 0 {
		refuse(b.query.Place, "sql.key_not_selected", "add it to SELECT; it goes in each record's key, not in its value", "the query must select its key, %s", k.written)
	}
	held := items[i]
	items = slices.Delete(items, i, i+1)
	again := slices.IndexFunc(items, func(other item) bool { return other.value.ID == held.value.ID })
	if _, constant := held.value.Constant(); again >= 0 && !constant {
		refuse(items[again].Place, "sql.key_selected_twice", "copy it into the value with AS_VALUE", "the query selects its key, %s, twice", k.written)
	}
	return held.Text, items
}

// conditions returns those that must all be true. One that fails is not, so each can be settled alone.
func (b *binder) conditions(clause string, written *expression) (list []*expr.Expr) {
	e := b.expression(written)
	b.at = placeOf(written.Pos)
	for _, part := range fn.Condition(clause, e).Conjuncts() {
		list = append(list, b.settle(part))
	}
	return list
}
