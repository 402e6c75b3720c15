package ksql

import (
	"cmp"
	"slices"
	"strconv"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/lower"
)

// input is one use of a stream or table.
type input struct {
	alias   string
	source  *Source
	columns []row.Column
	lowered *lower.Source
	// masks are the conditions without which outer joins make its columns NULL.
	masks []*expr.Expr
}

func (in *input) column(c row.Column) *expr.Expr {
	e := in.lowered.Column(c)
	for _, mask := range in.masks {
		e = expr.When(mask, e)
	}
	return e
}

// keyPart is one column of the result's key.
type keyPart struct {
	value *expr.Expr
	// holders are what a query may select to name this column. The first that it selects does.
	holders []*expr.Expr
	// merged are the key columns that FULL JOINs have made this one of, and which therefore do not hold it.
	merged []*expr.Expr
	// name is set for a key that no input has as a column.
	name string
	// written is how messages speak of it.
	written string
}

func sameAs(e *expr.Expr) func(*expr.Expr) bool {
	return func(other *expr.Expr) bool { return other.ID == e.ID }
}

func (b *binder) newInput(r *relation, sources []*Source) *input {
	name, alias := r.Name.name(), cmp.Or(r.Alias, r.Name).name()
	var known []string
	for _, s := range sources {
		known = append(known, s.Name)
	}
	i := slices.Index(known, name.Text)
	if i < 0 {
		fix := "declare it first, with CREATE STREAM or CREATE TABLE"
		if known != nil {
			fix = SuggestName(name.Text, known)
		}
		refuse(name.Place, "sql.unknown_table", fix, "there is no stream or table %s", name.Text)
	}
	s := sources[i]
	for _, other := range b.inputs {
		if other.alias == alias.Text {
			refuse(alias.Place, "sql.ambiguous_name", "give one of them another name with AS", "the query has two sources named %s", alias.Text)
		} else if other.source != s && other.source.Topic.Name == s.Topic.Name {
			refuse(name.Place, "sql.bad_join", "copy one to a topic of its own, with CREATE ... AS SELECT", "%s and %s both read topic %s", other.source.Name, s.Name, s.Topic.Name)
		}
	}
	relation := &plan.Relation{Name: []string{s.Name}, Topic: s.Topic.Name, Schema: s.Topic.Schema, Stream: !s.Table}
	return &input{alias: alias.Text, source: s, columns: s.columns(), lowered: &lower.Source{Name: alias.Text, Place: name.Place, Relation: relation}}
}

// from binds FROM and its joins, and finds the key that they give.
func (b *binder) from(q *query, sources []*Source) {
	if b.query.Place = placeOf(q.Pos); len(q.Joins) > MaxJoins {
		refuse(placeOf(q.Joins[MaxJoins].Pos), "sql.too_complex", "move some into a stream or table of their own", "the query has more than %d joins", MaxJoins)
	}
	first := b.newInput(q.From, sources)
	b.inputs, b.stream = []*input{first}, !first.source.Table
	for _, j := range q.Joins {
		b.inputs = append(b.inputs, b.newInput(j.Right, sources))
		b.checkJoin(j, b.inputs[len(b.inputs)-1])
	}
	for _, c := range first.source.Topic.Schema.Key {
		b.key = append(b.key, keyPart{value: first.column(c), holders: []*expr.Expr{first.column(c)}, written: c.Name})
	}
	present := b.startOuter(q.Joins)
	b.query.From = append(b.query.From, first.lowered)
	for i, j := range q.Joins {
		b.visible = b.inputs[:i+2]
		present = b.join(j, b.inputs[i+1], present)
	}
	if b.visible = b.inputs; present != nil {
		b.query.Where = append(b.query.Where, present)
	}
}

func (j *join) keepsRight() bool { return j.Kind == "RIGHT" || j.Kind == "FULL" }

func (b *binder) checkJoin(j *join, right *input) {
	at, first := placeOf(j.Pos), b.inputs[0]
	switch key := right.source.Topic.Schema.Key; {
	case !right.source.Table && b.stream:
		refuseWindow(at, "a join of two streams")
	case !right.source.Table:
		refuse(at, "sql.bad_join", "put the stream first in FROM", "a table cannot be joined to the stream %s", right.source.Name)
	case j.keepsRight() && b.stream:
		refuse(at, "sql.bad_join", "use JOIN or LEFT JOIN", "a stream cannot have a %s JOIN to a table", j.Kind)
	case len(key) > 1:
		refuse(at, "sql.bad_join", "group it into a table with a key of one column", "%s has a key of several columns, which a join cannot look up", right.source.Name)
	case key[0].Type.Kind >= row.Array:
		refuse(at, "sql.unsupported", "group it into a table whose key is one of that key's parts", "a join on a key of type %s is not supported", TypeName(key[0].Type))
	case j.keepsRight() && (len(first.source.Topic.Schema.Key) > 1 || !first.columns[0].Type.Equal(key[0].Type)):
		refuse(at, "sql.bad_join", "use JOIN or LEFT JOIN", "a %s JOIN needs %s and %s to have keys of the same type", j.Kind, first.source.Name, right.source.Name)
	}
}

// startOuter prepares for RIGHT and FULL joins, if there are any. The rows then start from the keys of every
// table whose rows are kept, and all tables are left joined to those. It returns whether the first has a row.
func (b *binder) startOuter(joins []*join) (present *expr.Expr) {
	if !slices.ContainsFunc(joins, (*join).keepsRight) {
		return nil
	}
	first := b.inputs[0].lowered
	kept := []*lower.Source{first}
	for i, j := range joins {
		if j.Kind == "RIGHT" {
			kept = nil
		}
		if j.keepsRight() {
			kept = append(kept, b.inputs[i+1].lowered)
		}
	}
	keys, key := lower.Keys(kept)
	first.Left, first.On = true, []*expr.Expr{expr.Compare("=", b.key[0].value, key)}
	b.query.From, b.key[0].value = []*lower.Source{keys}, key
	return first.Present()
}

// join adds a table. present is nil, or says whether the joins so far give a row; it returns the same for this one.
func (b *binder) join(j *join, right *input, present *expr.Expr) *expr.Expr {
	left, rightKey := b.joinSides(j, right)
	onKey := len(b.key) == 1 && slices.ContainsFunc(b.key[0].holders, sameAs(left))
	if !onKey && len(b.key) == 1 && slices.ContainsFunc(b.key[0].merged, sameAs(left)) {
		// The columns of this join name the key from here on, and ROWKEY is gone.
		k := b.key[0]
		b.key[0] = keyPart{value: k.value, holders: []*expr.Expr{left}, merged: slices.Concat(k.merged, k.holders), written: rightKey.String()}
		onKey, b.rowKey = true, keyPart{}
	}
	switch {
	case onKey:
		left = b.key[0].value // which is there even where an outer join has made that column NULL
		b.key[0].holders = append(b.key[0].holders, rightKey)
	case j.keepsRight():
		refuse(placeOf(j.Pos), "sql.bad_join", "use JOIN or LEFT JOIN, or join on both primary keys", "a %s JOIN cannot be on a foreign key", j.Kind)
	case b.stream && left.Ref != nil:
		b.key = []keyPart{{value: left, holders: []*expr.Expr{left, rightKey}, written: left.String()}}
	case b.stream:
		b.key = []keyPart{{value: left, holders: []*expr.Expr{rightKey, left}, written: rightKey.String()}}
	}
	on := expr.Compare("=", left, rightKey)
	b.query.From = append(b.query.From, right.lowered)
	if present == nil && j.Kind == "" {
		b.query.Where = append(b.query.Where, on)
		return nil
	}
	right.lowered.Left, right.lowered.On = true, []*expr.Expr{on}
	switch matched := right.lowered.Present(); j.Kind {
	case "":
		return expr.And(present, matched)
	case "RIGHT":
		b.mask(present, rightKey)
		return matched
	case "FULL":
		b.mask(present, rightKey)
		name := b.freeName("ROWKEY")
		b.rowKey = keyPart{value: left, holders: []*expr.Expr{left}, merged: slices.Concat(b.key[0].merged, b.key[0].holders), name: name, written: name}
		b.key[0] = b.rowKey
		return expr.Or(present, matched)
	}
	return present
}

// mask makes the columns before the latest join NULL wherever the joins before that give no row.
func (b *binder) mask(present, spared *expr.Expr) {
	if len(b.visible) == 2 {
		return // one table's columns are NULL without its row anyway
	}
	for _, in := range b.visible[:len(b.visible)-1] {
		in.masks = append(in.masks, present)
	}
	k := &b.key[0]
	for _, list := range [][]*expr.Expr{k.holders, k.merged} {
		for i, e := range list {
			if e.ID != spared.ID && e.ID != k.value.ID {
				list[i] = expr.When(present, e)
			}
		}
	}
}

// freeName returns name, with a number after it if an input has such a column or it is taken.
func (b *binder) freeName(name string, taken ...string) string {
	free := name
	for n := 1; len(having(free, b.inputs)) > 0 || slices.Contains(taken, free); n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}

// joinSides returns the sides of a join's condition: that of the earlier sources, and the table's key.
func (b *binder) joinSides(j *join, right *input) (left, rightKey *expr.Expr) {
	at, key := placeOf(j.On.Pos), right.columns[0]
	fix := "write it like ON " + b.inputs[0].alias + ".x = " + right.alias + "." + key.Name
	p := j.On.predicate()
	if p == nil || p.Test == nil || p.Test.Op != "=" {
		refuse(at, "sql.bad_join", fix+", and put other conditions in WHERE", "a join's condition must be one equality")
	}
	rightKey = right.column(key)
	var own *expr.Expr
	for _, side := range []*sum{p.Left, p.Test.Right} {
		b.read = nil
		e := b.settle(b.sum(side))
		if !slices.Contains(b.read, right) && len(b.read) > 0 {
			left = e
		} else if !slices.ContainsFunc(b.read, func(in *input) bool { return in != right }) && len(b.read) > 0 {
			own = e
		}
	}
	switch {
	case left == nil || own == nil:
		refuse(at, "sql.bad_join", fix, "a join's condition must have %s on one side, and the earlier sources on the other", right.alias)
	case own.ID != rightKey.ID:
		refuse(at, "sql.bad_join", fix, "the table %s can be joined only on its primary key", right.alias)
	case left.Type.Kind != key.Type.Kind && (!left.Type.Kind.IsInt() || !key.Type.Kind.IsInt()):
		refuse(at, "sql.type_mismatch", "cast the other side, as in CAST(x AS "+TypeName(key.Type)+")",
			"the key %s.%s is of type %s, and is joined to %s", right.alias, key.Name, TypeName(key.Type), TypeName(left.Type))
	}
	return left, rightKey
}
