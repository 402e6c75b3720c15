package expr

import (
	"maps"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// overload is one form of a function or operator that is NULL when any argument is.
type overload struct {
	params []row.Kind
	result row.Kind
	apply  func(a row.Row) row.Value
}

// special builds a function whose types or NULLs need more than overloads. It
// returns nil to leave the call to those.
type special func(name string, args []*Expr) *Expr

// library holds the functions and operators by name.
type library struct {
	overloads map[string][]overload
	specials  map[string][]special
}

var builtin = library{overloads: map[string][]overload{}, specials: map[string][]special{}}

// Specials call back into the library, so it cannot be filled by an initializer.
func init() {
	builtin.addArithmetic()
	builtin.addMath()
	builtin.addStrings()
	builtin.addPatterns()
	builtin.addTimeArithmetic()
	builtin.addTimeFunctions()
	builtin.addJSONEdits()
	builtin.addJSON()
	builtin.addArrays()
}

func takes(params ...row.Kind) []row.Kind { return params }

// add defines an overload under each of some space-separated names.
func (l library) add(names string, params []row.Kind, result row.Kind, apply func(a row.Row) row.Value) {
	for name := range strings.FieldsSeq(names) {
		l.overloads[name] = append(l.overloads[name], overload{params, result, apply})
	}
}

// addSpecial defines a special for calls with arity arguments, or any number if that is negative.
func (l library) addSpecial(names string, arity int, build special) {
	for name := range strings.FieldsSeq(names) {
		l.specials[name] = append(l.specials[name], func(name string, args []*Expr) *Expr {
			if arity >= 0 && len(args) != arity {
				return nil
			}
			return build(name, args)
		})
	}
}

// changeable lists functions whose result does not follow from their arguments.
var changeable = strings.Fields(`now clock_timestamp statement_timestamp transaction_timestamp timeofday random
	random_normal gen_random_uuid uuidv4 uuidv7 uuid_generate_v4 nextval currval lastval current_setting version`)

// RefuseChangeable raises the problem of something that changes while the rows do not.
func RefuseChangeable(what string) {
	fault.Raise(problem.New("sql.not_deterministic", "%s changes while the rows do not, so the view could not be kept current", what).
		WithFix("store the value in a source column, or compute it when reading the view"))
}

// Call applies the function or operator that PostgreSQL would choose for these arguments.
func Call(name string, args ...*Expr) *Expr {
	if _, ok := outcomes[name]; ok && len(args) == 2 {
		return Compare(name, args[0], args[1])
	}
	if slices.Contains(changeable, name) || name == "age" && len(args) == 1 {
		RefuseChangeable(name + "()")
	}
	for _, build := range builtin.specials[name] {
		if e := build(name, args); e != nil {
			return e
		}
	}
	o := choose(name, args)
	result, converted := row.Of(o.result), make([]*Expr, len(args))
	for i, a := range args {
		converted[i] = As(a, o.params[i])
		if result.Precision > 0 && a.Type.Kind != row.Decimal {
			result.Precision = max(result.Precision, a.Type.Precision)
		}
	}
	return strict(name, result, o.apply, converted...)
}

// fit scores an overload by PostgreSQL's preferences: exact matches, then
// conversions to a preferred type, then text for literals. It is negative if
// the overload cannot take the arguments.
func (o overload) fit(name string, args []*Expr) (score int) {
	if len(args) != len(o.params) {
		return -1
	}
	for i, a := range args {
		k := o.params[i]
		preferred := k == row.Float64 || k == row.TimestampTZ || k == row.Interval
		switch {
		case a.untyped() && len(args) == 2 && isOperator(name) && o.params[1-i] == k && args[1-i].Type.Kind == k:
			score += 1000
		case a.untyped() && k == row.Text:
			score += 8
		case a.untyped() && preferred:
			score++
		case a.untyped():
		case a.Type.Kind == k && (k != row.Text || isString(a.Type)):
			score += 1000
		case !widens(a.Type.Kind, k):
			return -1
		case preferred:
			score += 100
		}
	}
	return score
}

func choose(name string, args []*Expr) overload {
	var chosen overload
	best, ties := -1, 0
	for _, o := range builtin.overloads[name] {
		if score := o.fit(name, args); score > best {
			chosen, best, ties = o, score, 0
		} else if score == best {
			ties++
		}
	}
	if best >= 0 && ties == 0 {
		return chosen
	}
	if builtin.overloads[name] == nil && builtin.specials[name] == nil {
		fault.Raise(unknownFunction(name))
	}
	types := make([]string, len(args))
	for i, a := range args {
		types[i] = typeName(a.Type)
	}
	call := "function " + name + "(" + strings.Join(types, ", ") + ")"
	if isOperator(name) {
		call = "operator " + strings.Join(slices.Insert(types, len(types)-1, name), " ")
	}
	if best >= 0 {
		fault.Type("cast the arguments to the types you mean", "the %s is ambiguous", call)
	}
	fault.Type("check the number of arguments, and cast them, as in x::numeric or x::text", "there is no %s", call)
	return chosen
}

func unknownFunction(name string) *problem.Error {
	if isOperator(name) {
		return problem.New("sql.unsupported", "the operator %s is not supported", name).WithFix("docs/sql.md lists the operators")
	}
	known := slices.AppendSeq(slices.Collect(maps.Keys(builtin.overloads)), maps.Keys(builtin.specials))
	known = append(slices.DeleteFunc(known, isOperator), "count", "sum", "avg", "min", "max", "json_agg", "array_agg", "string_agg", "coalesce")
	slices.Sort(known)
	fix := problem.SuggestOr(name, known, "docs/sql.md lists the functions")
	return problem.New("sql.unknown_function", "the function %s does not exist or is not supported", name).WithFix("%s", fix)
}

// ConstantText returns an argument that must be the same text for every row. what names it.
func ConstantText(e *Expr, what string) string {
	v, constant := e.Constant()
	if !constant || v.Kind() != row.Text {
		fault.Unsupported("write it as quoted text", "%s must be a constant", what)
	}
	return v.Str()
}
