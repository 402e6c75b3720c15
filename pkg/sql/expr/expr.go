// Package expr holds typed SQL expressions, with PostgreSQL's meaning, and
// compiles them to closures. It knows no SQL syntax.
//
// Constructors check types and raise (see package fault) what does not fit.
// Invariant: two expressions with the same ID compute the same value.
package expr

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// MaxSize bounds an expression's nodes, counting a shared part each time it is used.
const MaxSize = 50000

// maxFolded bounds the bytes of a constant that is computed ahead of time.
const maxFolded = 4096

// Eval computes an expression for the current rows. The value may use a
// buffer that the next call of the same Eval reuses.
type Eval func() row.Value

// Expr is an immutable, typed expression.
type Expr struct {
	// Op names the operation, with anything else that decides what it computes.
	Op string
	// Type has the kind Null for a literal whose use has yet to give it a type.
	Type    row.Type
	NotNull bool
	Args    []*Expr
	// Ref is what a leaf stands for. It means nothing to this package.
	Ref  any
	ID   uint64
	Size int

	value row.Value
	build func(args []Eval) Eval
	// lossless marks an operation that cannot fail, and keeps unequal values unequal.
	lossless bool
}

const opConst = "const"

func (e Expr) seal(identity []byte) *Expr {
	typ, _ := json.Marshal(e.Type) // a Type is plain data
	identity = append(append(identity, e.Op...), typ...)
	e.Size++
	for _, a := range e.Args {
		identity = binary.BigEndian.AppendUint64(identity, a.ID)
		e.Size += a.Size
	}
	if e.Size > MaxSize {
		fault.TooComplex("the expression has more than %d parts once its subqueries are written out", MaxSize)
	}
	e.ID = xxhash.Sum64(identity)
	return &e
}

// Const returns a constant.
func Const(t row.Type, v row.Value) *Expr {
	return Expr{Op: opConst, Type: t, value: v, NotNull: !v.IsNull()}.seal(row.Append(nil, v))
}

// Of returns a constant of its value's plain type. NULL has no type yet.
func Of(v row.Value) *Expr { return Const(row.Of(v.Kind()), v) }

// Literal returns quoted text, whose use decides its type.
func Literal(s string) *Expr { return Const(row.Type{}, text(s)) }

// Null returns a NULL whose use decides its type.
func Null() *Expr { return Of(row.Value{}) }

// Bool returns TRUE or FALSE.
func Bool(b bool) *Expr { return Of(row.NewBool(b)) }

// Leaf returns an expression whose value comes from outside. Column.Name is how
// it prints; identity tells it from other leaves; size is the work behind it.
func Leaf(c row.Column, identity string, size int, ref any) *Expr {
	e := Expr{Type: c.Type, NotNull: c.NotNull, Ref: ref, Size: size}.seal([]byte(identity))
	e.Op = c.Name
	return e
}

// Constant returns e's value, if it is the same for every row.
func (e *Expr) Constant() (row.Value, bool) { return e.value, e.Op == opConst && e.Ref == nil }

func (e *Expr) untyped() bool { return e.Type.Kind == row.Null }

// node returns an operation, or its result if all its arguments are constants.
func node(op string, t row.Type, args []*Expr, build func(args []Eval) Eval) *Expr {
	e := Expr{Op: op, Type: t, Args: args, build: build}.seal(nil)
	if slices.ContainsFunc(args, func(a *Expr) bool { _, constant := a.Constant(); return !constant }) {
		return e
	}
	if v := e.Compile(nil)(); v.Size() <= maxFolded {
		return Const(t, v)
	}
	return e
}

// strict returns an operation that is NULL when any argument is.
func strict(op string, t row.Type, f func(a row.Row) row.Value, args ...*Expr) *Expr {
	return node(op, t, args, func(evals []Eval) Eval {
		values := make(row.Row, len(evals))
		return func() row.Value {
			null := false
			for i, eval := range evals {
				values[i] = eval()
				null = null || values[i].IsNull()
			}
			if null {
				return row.Value{}
			}
			return f(values)
		}
	})
}

// Map returns f of e, or NULL when e is. op must tell f from every other function.
func Map(op string, t row.Type, e *Expr, f func(row.Value) row.Value) *Expr {
	return node(op, t, []*Expr{e}, func(evals []Eval) Eval {
		eval := evals[0]
		return func() row.Value {
			v := eval()
			if v.IsNull() {
				return v
			}
			return f(v)
		}
	})
}

// relabel gives e's values another type that holds them as they are.
func relabel(op string, t row.Type, e *Expr) *Expr {
	return node(op, t, []*Expr{e}, func(evals []Eval) Eval { return evals[0] })
}

// markLossless is for a node that has just been made.
func (e *Expr) markLossless() *Expr {
	e.lossless = len(e.Args) == 1
	return e
}

// Origin returns the expression that e is a lossless form of: e cannot fail
// where that does not, and has equal values only where that has.
func (e *Expr) Origin() *Expr {
	for e.lossless {
		e = e.Args[0]
	}
	return e
}

// Rewrite returns e with each outermost part that replace answers for replaced.
func (e *Expr) Rewrite(replace func(*Expr) *Expr) *Expr {
	if r := replace(e); r != nil {
		return r
	}
	if len(e.Args) == 0 {
		return e
	}
	c := *e
	c.Size, c.Args = 0, make([]*Expr, len(e.Args))
	for i, a := range e.Args {
		c.Args[i] = a.Rewrite(replace)
	}
	return c.seal(nil)
}

// Leaves calls visit for each leaf.
func (e *Expr) Leaves(visit func(*Expr)) {
	if e.Ref != nil {
		visit(e)
	}
	for _, a := range e.Args {
		a.Leaves(visit)
	}
}

// Compile returns closures for one goroutine. leaf compiles the leaves.
func (e *Expr) Compile(leaf func(*Expr) Eval) Eval {
	if e.Ref != nil {
		return leaf(e)
	}
	if v, constant := e.Constant(); constant {
		return func() row.Value { return v }
	}
	evals := make([]Eval, len(e.Args))
	for i, a := range e.Args {
		evals[i] = a.Compile(leaf)
	}
	return e.build(evals)
}

// String describes e for people.
func (e *Expr) String() string {
	if v, constant := e.Constant(); constant {
		if v.Kind() < row.Text && v.Kind() != row.Bool {
			return v.String()
		}
		return "'" + v.String() + "'"
	}
	switch {
	case e.Ref != nil:
		return e.Op
	case e.Op == opCast:
		return e.Args[0].String() + "::" + e.Type.String()
	case e.Op == "is_null":
		return e.Args[0].String() + " is null"
	case e.Op == "not" && e.Args[0].Op == "is_null" && e.Args[0].Ref == nil:
		return e.Args[0].Args[0].String() + " is not null"
	case len(e.Args) == 2 && isOperator(e.Op):
		return "(" + e.Args[0].String() + " " + e.Op + " " + e.Args[1].String() + ")"
	}
	return e.Op + "(" + List(e.Args) + ")"
}

// List describes several expressions.
func List(list []*Expr) string {
	parts := make([]string, len(list))
	for i, e := range list {
		parts[i] = e.String()
	}
	return strings.Join(parts, ", ")
}

func isOperator(name string) bool {
	return name != "" && strings.ContainsAny(name[:1], "+-*/<>=~!@#%^&|?")
}

func each(list []*Expr, f func(*Expr) *Expr) []*Expr {
	out := make([]*Expr, len(list))
	for i, e := range list {
		out[i] = f(e)
	}
	return out
}

func text(s string) row.Value     { return row.NewString(row.Text, s) }
func integer(n int) row.Value     { return row.NewInt(row.Int32, int64(n)) }
func double(f float64) row.Value  { return row.NewFloat(row.Float64, f) }
func jsonText(s string) row.Value { return row.NewString(row.JSON, s) }

var (
	boolType = row.Of(row.Bool)
	intType  = row.Of(row.Int32)
	textType = row.Of(row.Text)
)
