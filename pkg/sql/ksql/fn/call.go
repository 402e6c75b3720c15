package fn

import (
	"maps"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// anything is the parameter that takes every type as it is.
const anything = row.Null

// form is one signature of a function.
type form struct {
	params []row.Kind
	// variadic lets the last parameter come any number of times more.
	variadic bool
	build    builder
}

// builder makes a call whose arguments have their parameters' kinds.
type builder func(name string, args []*expr.Expr) *expr.Expr

// library holds each function's forms, of which a call takes the first that fits.
type library map[string][]form

var builtin = library{}

// Builders call back into the library, so it cannot be filled by an initializer.
func init() {
	builtin.addNulls()
	builtin.addMath()
	builtin.addText()
	builtin.addPlaces()
	builtin.addBytes()
	builtin.addMasks()
	builtin.addURLs()
	builtin.addJSON()
	builtin.addPatterns()
	builtin.addArrays()
	builtin.addTimes()
}

func takes(params ...row.Kind) []row.Kind { return params }

// add defines a form under each of some space-separated names.
func (l library) add(names string, params []row.Kind, build builder) {
	for name := range strings.FieldsSeq(names) {
		l[name] = append(l[name], form{params: params, build: build})
	}
}

func (l library) addVariadic(name string, params []row.Kind, build builder) {
	l[name] = append(l[name], form{params: params, variadic: true, build: build})
}

// gives builds a function that is NULL when any argument is. With no type, it has its first argument's.
func gives(t row.Type, f func(a row.Row) row.Value) builder {
	return func(name string, args []*expr.Expr) *expr.Expr {
		if t.Kind == row.Null {
			return expr.Lenient(name, args[0].Type, f, args...)
		}
		return expr.Lenient(name, t, f, args...)
	}
}

// givesAlways is gives for a function that is called with NULLs too.
func givesAlways(t row.Type, f func(a row.Row) row.Value) builder {
	return func(name string, args []*expr.Expr) *expr.Expr {
		result := t
		if t.Kind == row.Null {
			result = args[0].Type
		}
		return expr.Func(name, result, func(evals []expr.Eval) expr.Eval {
			values := make(row.Row, len(evals))
			return func() row.Value {
				for i, eval := range evals {
					values[i] = eval()
				}
				var dropped error
				defer fault.Catch(&dropped)
				return f(values)
			}
		}, args...)
	}
}

// same stands in gives for the first argument's type.
var same row.Type

// shared calls the function that PostgreSQL's dialect has under another name.
func shared(name, theirs string, args ...*expr.Expr) *expr.Expr {
	return expr.OrNull(name, func(args []*expr.Expr) *expr.Expr { return expr.Call(theirs, args...) }, args...)
}

func sharedWith(theirs string) builder {
	return func(name string, args []*expr.Expr) *expr.Expr { return shared(name, theirs, args...) }
}

// plainTypes has the type that each parameter gives to a NULL or a narrower number.
var plainTypes = map[row.Kind]row.Type{
	row.Bool: Boolean, row.Int32: Int, row.Int64: BigInt, row.Float64: Double, row.Text: String, row.Bytes: Bytes,
	row.Date: Date, row.Time: Time, row.Timestamp: Timestamp,
}

// fit returns the arguments in the form's kinds, or reports that it does not take them.
func (f form) fit(args []*expr.Expr) ([]*expr.Expr, bool) {
	if len(args) < len(f.params) || len(args) > len(f.params) && !f.variadic {
		return nil, false
	}
	fitted := slices.Clone(args)
	for i, a := range args {
		want, have := f.params[min(i, len(f.params)-1)], a.Type.Kind
		switch t, plain := plainTypes[want]; {
		case want == anything || want == have:
		case plain && (have == row.Null || widens(have, want)):
			fitted[i] = Cast(Caught(a), t)
		default:
			return nil, false
		}
	}
	return fitted, true
}

func (f form) String() string {
	names := make([]string, len(f.params))
	for i, k := range f.params {
		if names[i] = typeNames[k]; k == anything {
			names[i] = "any"
		}
	}
	if f.variadic {
		names = append(names, "...")
	}
	return "(" + strings.Join(names, ", ") + ")"
}

// Call applies a function that is not an aggregate.
func Call(name string, args ...*expr.Expr) *expr.Expr {
	if name == "UUID" || name == "RANDOM" || len(args) == 0 && (name == "UNIX_TIMESTAMP" || name == "UNIX_DATE") {
		expr.RefuseChangeable(name + "()")
	}
	var known []string
	for _, f := range builtin[name] {
		if fitted, ok := f.fit(args); ok {
			return f.build(name, fitted)
		}
		known = append(known, name+f.String())
	}
	if known == nil {
		fix := problem.SuggestOr(name, Names(), "SHOW FUNCTIONS lists them")
		fault.Raise(problem.New("sql.unknown_function", "the function %s does not exist or is not supported", name).WithFix("%s", fix))
	}
	noForm(name, args, strings.Join(known, " or "))
	return nil
}

func noForm(name string, args []*expr.Expr, known string) {
	types := make([]string, len(args))
	for i, a := range args {
		types[i] = TypeName(a.Type)
	}
	fault.Type("call "+known+", with CAST if need be", "there is no function %s(%s)", name, strings.Join(types, ", "))
}

// Names returns the names of all functions and aggregates, in order.
func Names() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(builtin)), maps.Keys(aggregates))))
}

func (l library) addNulls() {
	coalesce := func(name string, args []*expr.Expr) *expr.Expr { return expr.Coalesce(unify(name, args)...) }
	l.addVariadic("COALESCE", takes(anything), coalesce)
	l.add("IFNULL", takes(anything, anything), coalesce)
	l.add("NULLIF", takes(anything, anything), func(name string, args []*expr.Expr) *expr.Expr {
		args = unify(name, args)
		return expr.When(expr.Not(Compare("=", args[0], args[1])), args[0])
	})
	l.add("AS_VALUE", takes(anything), gives(same, func(a row.Row) row.Value { return a[0] }))
}
