package ksql

import (
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/ksql/fn"
	"braid/pkg/sql/lower"
)

// binder turns one query's syntax into a lower.Query.
type binder struct {
	query lower.Query
	// at is the part being worked on, where a problem without a place goes.
	at problem.Place
	// visible are the inputs that names can refer to, and read those that they have.
	inputs, visible, read []*input
	// stream says that the joined rows are a stream's.
	stream bool
	key    []keyPart
	// rowKey is the key that a FULL JOIN has made, if any.
	rowKey keyPart
	// groups has the expressions of GROUP BY.
	groups fn.Settled
	// takesAggregates says that one may stand here, and aggregated that one has.
	takesAggregates, aggregated bool
	// generated counts the names given to expressions.
	generated int
	// fieldNames are those that selected fields of structs have been given.
	fieldNames []string
}

// predicate returns the one predicate that e is, inside any brackets, or nil.
func (e *expression) predicate() *predicate {
	if len(e.Or) > 1 || len(e.Or[0].And) > 1 || e.Or[0].And[0].Nots != nil {
		return nil
	}
	p := e.Or[0].And[0]
	if o := p.operand(); o != nil && o.Suffixes == nil && len(o.Primary.List) == 1 {
		return o.Primary.List[0].predicate()
	}
	return p
}

// operand returns the one operand, without a sign, that p is, or nil.
func (p *predicate) operand() *operand {
	if p == nil || p.Test != nil || p.Left.Rest != nil || p.Left.First.Signs != nil {
		return nil
	}
	return p.Left.First
}

func (e *expression) operand() *operand { return e.predicate().operand() }

func (e *expression) primary() *primary {
	if o := e.operand(); o != nil && o.Suffixes == nil {
		return o.Primary
	}
	return nil
}

// settle finishes an expression that is part of no other.
func (b *binder) settle(e *expr.Expr) *expr.Expr {
	if b.takesAggregates {
		return b.groups.Settle(e)
	}
	return fn.Settled(nil).Settle(e)
}

// isCallOrField reports whether ksqlDB catches a failure of e when it is a function's argument.
func (e *expression) isCallOrField() bool {
	o := e.operand()
	return o != nil && (o.Suffixes == nil && o.Primary.Call != nil || e.field() != nil)
}

// field returns the name at the end of e, if that is a field of a struct.
func (e *expression) field() *identifier {
	if o := e.operand(); o != nil && o.Suffixes != nil {
		return o.Suffixes[len(o.Suffixes)-1].Field
	}
	return nil
}

func (b *binder) expressions(list []*expression) []*expr.Expr {
	bound := make([]*expr.Expr, len(list))
	for i, e := range list {
		bound[i] = b.expression(e)
	}
	return bound
}

func (b *binder) expression(e *expression) *expr.Expr {
	if len(e.Or) == 1 && len(e.Or[0].And) == 1 {
		return b.predicate(e.Or[0].And[0])
	}
	alternatives := make([]*expr.Expr, len(e.Or))
	for i, c := range e.Or {
		parts := make([]*expr.Expr, len(c.And))
		for j, p := range c.And {
			bound := b.predicate(p)
			b.at = placeOf(p.Pos)
			parts[j] = fn.Condition("each side of AND and OR", bound)
		}
		alternatives[i] = expr.And(parts...)
	}
	return expr.Or(alternatives...)
}

func (b *binder) predicate(p *predicate) *expr.Expr {
	e := b.sum(p.Left)
	if p.Test != nil {
		if e = b.test(e, p.Test); p.Test.Not || p.Test.IsNot {
			e = expr.Not(e)
		}
	}
	for range p.Nots {
		b.at = placeOf(p.Pos)
		e = expr.Not(fn.Condition("NOT", e))
	}
	return e
}

func (b *binder) test(left *expr.Expr, t *test) *expr.Expr {
	others := b.expressions(t.In)
	for _, s := range append([]*sum{t.Right, t.DistinctFrom, t.Like}, t.Between...) {
		if s != nil {
			others = append(others, b.sum(s))
		}
	}
	switch b.at = placeOf(t.Pos); {
	case t.Null:
		return expr.IsNull(left)
	case t.DistinctFrom != nil:
		return fn.IsDistinct(left, others[0])
	case t.Between != nil:
		return expr.And(fn.Compare(">=", left, others[0]), fn.Compare("<=", left, others[1]))
	case t.In != nil:
		return fn.In(left, others)
	case t.Like != nil && t.Escape != "":
		return fn.Like(left, others[0], unquote(t.Escape))
	case t.Like != nil:
		return fn.Like(left, others[0], "")
	}
	return fn.Compare(strings.Replace(t.Op, "!=", "<>", 1), left, others[0])
}

var precedence = map[string]int{"||": 1, "+": 2, "-": 2, "*": 3, "/": 3, "%": 3}

func (b *binder) sum(s *sum) *expr.Expr {
	e, _ := b.operations(b.operand(s.First), s.Rest, 0)
	return e
}

// operations applies to left those that bind more tightly than floor, and returns the rest.
func (b *binder) operations(left *expr.Expr, rest []*operation, floor int) (*expr.Expr, []*operation) {
	for len(rest) > 0 && precedence[rest[0].Op] > floor {
		o := rest[0]
		var right *expr.Expr
		right, rest = b.operations(b.operand(o.Right), rest[1:], precedence[o.Op])
		b.at = placeOf(o.Pos)
		left = fn.Arithmetic(o.Op, left, right)
	}
	return left, rest
}

func (b *binder) operand(o *operand) (e *expr.Expr) {
	signs := o.Signs
	if last := len(signs) - 1; last >= 0 && o.Primary.Number != "" {
		b.at = placeOf(o.Pos)
		e, signs = fn.Number(signs[last]+o.Primary.Number), signs[:last] // so that -2147483648 is an INT
	} else {
		e = b.primary(o.Primary)
	}
	for _, s := range o.Suffixes {
		if s.Field != nil {
			e = field(e, s.Field.name())
			continue
		}
		index := b.expression(s.Index)
		b.at = placeOf(s.Pos)
		e = fn.Subscript(e, index)
	}
	for _, sign := range signs {
		b.at = placeOf(o.Pos)
		e = fn.Sign(sign, e)
	}
	return e
}

func checkStruct(at problem.Place, e *expr.Expr) {
	if e.Type.Kind != row.Object {
		refuse(at, "sql.type_mismatch", "declare the column as a STRUCT, or use EXTRACTJSONFIELD", "a value of type %s has no fields", TypeName(e.Type))
	}
}

func field(e *expr.Expr, name Name) *expr.Expr {
	checkStruct(name.Place, e)
	place := row.Index(e.Type.Fields, name.Text)
	if place < 0 {
		refuse(name.Place, "sql.unknown_column", SuggestName(name.Text, row.Names(e.Type.Fields)), "the struct has no field %s", name.Text)
	}
	return fn.Field(e, place)
}

func (b *binder) primary(p *primary) *expr.Expr {
	at := placeOf(p.Pos)
	switch b.at = at; {
	case p.Keyword == "NULL":
		return expr.Null()
	case p.Keyword != "":
		return expr.Bool(p.Keyword == "TRUE")
	case p.Number != "":
		return fn.Number(p.Number)
	case p.String != "":
		return fn.Text(unquote(p.String))
	case len(p.List) > 1:
		refuse(at, "sql.syntax", "use ARRAY[...] or STRUCT(name := ...)", "several values in brackets are not a value")
	case p.List != nil:
		return b.expression(p.List[0])
	case p.Case != nil:
		return b.caseOf(at, p.Case)
	case p.Cast != nil:
		e := b.expression(p.Cast)
		b.at = at
		return fn.Cast(fn.Caught(e), p.CastTo.typ())
	case p.Array != nil:
		var items []*expr.Expr
		for _, written := range p.Array {
			items = append(items, fn.Caught(b.expression(written)))
		}
		b.at = at
		return fn.Array(items)
	case p.Struct != nil:
		var fields []row.Column
		var values []*expr.Expr
		for _, f := range p.Struct {
			fields, values = addColumn(fields, f.Name.name(), row.Type{}), append(values, fn.Caught(b.expression(f.Value)))
		}
		b.at = at
		return fn.Struct(row.Names(fields), values)
	case p.Call != nil:
		return b.call(at, p.Call)
	}
	return b.column(p.Column)
}

func (b *binder) caseOf(at problem.Place, c *caseOf) *expr.Expr {
	var subject *expr.Expr
	if c.Subject != nil {
		subject = b.expression(c.Subject)
	}
	var conditions, results []*expr.Expr
	for _, w := range c.Whens {
		e := b.expression(w.If)
		if b.at = placeOf(w.If.Pos); subject != nil {
			e = fn.Compare("=", subject, e)
		}
		conditions = append(conditions, fn.Condition("WHEN", e))
		results = append(results, b.expression(w.Then))
	}
	otherwise := expr.Null()
	if c.Else != nil {
		otherwise = b.expression(c.Else)
	}
	b.at = at
	return fn.Case(conditions, append(results, otherwise))
}

func (b *binder) call(at problem.Place, c *call) *expr.Expr {
	if c.Star && c.Name != "COUNT" {
		refuse(at, "sql.syntax", "name a column", "only COUNT takes *")
	}
	if fn.IsAggregate(c.Name) {
		return b.aggregate(at, c)
	}
	var args []*expr.Expr
	written := c.Args
	if fn.TakesUnit(c.Name) && len(written) > 0 {
		args, written = append(args, unit(written[0])), written[1:]
	}
	for _, w := range written {
		e := b.expression(w)
		if w.isCallOrField() {
			e = fn.Caught(e)
		}
		args = append(args, e)
	}
	b.at = at
	return fn.Call(c.Name, args...)
}

func unit(e *expression) *expr.Expr {
	var millis int64
	if p := e.primary(); p != nil && len(p.Column) == 1 {
		millis = fn.Units[strings.TrimSuffix(p.Column[0].Written, "S")]
	}
	if millis == 0 {
		refuse(placeOf(e.Pos), "sql.type_mismatch", "write DAYS, HOURS, MINUTES, SECONDS or MILLISECONDS", "the first argument must be a unit of time")
	}
	return expr.Of(row.NewInt(row.Int64, millis))
}

func (b *binder) aggregate(at problem.Place, c *call) *expr.Expr {
	if !b.takesAggregates {
		refuse(at, "sql.not_grouped", "use it in the SELECT or HAVING of a query with GROUP BY, outside any other aggregate", "the aggregate %s cannot be used here", c.Name)
	}
	b.takesAggregates = false
	args := b.expressions(c.Args)
	for i, a := range args {
		args[i] = b.settle(a)
	}
	b.takesAggregates, b.aggregated, b.at = true, true, at
	return fn.Aggregate{Name: c.Name, Args: args, OfStream: b.stream, Leaf: func(call agg.Call) *expr.Expr { return lower.Aggregate(call, at) }}.Build()
}

// having returns those of the inputs that have a column with this name.
func having(name string, inputs []*input) []*input {
	return slices.DeleteFunc(slices.Clone(inputs), func(in *input) bool { return row.Index(in.columns, name) < 0 })
}

func (b *binder) inputNamed(name Name) *input {
	var known []string
	for _, in := range b.visible {
		if known = append(known, in.alias); in.alias == name.Text {
			return in
		}
	}
	fix := SuggestName(name.Text, known)
	if len(having(name.Text, b.visible)) > 0 {
		fix = "write " + name.Text + "->field for a field of a struct"
	}
	refuse(name.Place, "sql.unknown_table", fix, "the query has no source %s here", name.Text)
	return nil
}

func (b *binder) column(parts []*identifier) *expr.Expr {
	name, inputs := parts[len(parts)-1].name(), b.visible
	if len(parts) > 1 {
		inputs = []*input{b.inputNamed(parts[0].name())}
	} else if b.rowKey.name == name.Text {
		b.read = append(b.read, b.inputs[0])
		return b.rowKey.value
	}
	if name.Text == rowTime {
		return b.rowTimeOf(inputs, placeOf(parts[0].Pos))
	}
	refusePseudoColumn(name)
	switch found := having(name.Text, inputs); len(found) {
	case 0:
		var known []string
		for _, in := range inputs {
			known = append(known, row.Names(in.columns)...)
		}
		fix := SuggestName(name.Text, known)
		if parts[0].Written[0] == '"' {
			fix = "if it is text, put it in 'single quotes'; if not, " + fix
		}
		refuse(name.Place, "sql.unknown_column", fix, "there is no column %s", name.Text)
	case 1:
		in := found[0]
		b.read = append(b.read, in)
		return lower.At(in.column(in.columns[row.Index(in.columns, name.Text)]), placeOf(parts[0].Pos))
	default:
		refuse(name.Place, "sql.ambiguous_name", "write "+found[0].alias+"."+name.Text+" or "+found[1].alias+"."+name.Text, "the column name %s is ambiguous", name.Text)
	}
	return nil
}
