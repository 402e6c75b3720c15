package mssqlsim

import (
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/sqlc-dev/teesql/ast"
)

// builtin is a function with fixed parameter types. A NULL argument makes its result NULL.
type builtin struct {
	result   sqlType
	params   []sqlType
	optional int // how many of the last parameters may be left out
	apply    func(se *session, args []any) any
}

func nullary(result sqlType, f func(*session) any) builtin {
	return builtin{result: result, apply: func(se *session, _ []any) any { return f(se) }}
}

func clock(result sqlType) builtin {
	return nullary(result, func(*session) any { return fitTime(time.Now().UTC(), result) })
}

var (
	oneText      = []sqlType{tMaxText}
	textAndCount = []sqlType{tMaxText, tInt}
	newID        = nullary(tGUID, func(*session) any { id := uuid.New(); return swapGUID(id[:]) })
)

var builtins = map[string]builtin{
	"getdate": clock(tDatetime), "getutcdate": clock(tDatetime), "currenttimestamp": clock(tDatetime),
	"sysdatetime": clock(sqlType{kind: kDatetime2, scale: 7}), "sysutcdatetime": clock(sqlType{kind: kDatetime2, scale: 7}),
	"sysdatetimeoffset": clock(sqlType{kind: kDatetimeoffset, scale: 7}),
	"newid":             newID, "newsequentialid": newID,
	"rand": nullary(tFloat, func(*session) any { return rand.Float64() }),
	"len": {tInt, oneText, 0, func(_ *session, a []any) any {
		return int64(len(encodeText(strings.TrimRight(a[0].(string), " "), tString)) / 2)
	}},
	"char":      {sizedType(kChar, 1), []sqlType{tInt}, 0, func(_ *session, a []any) any { return decodeText([]byte{byte(a[0].(int64))}, sqlType{}) }},
	"nchar":     {sizedType(kNChar, 1), []sqlType{tInt}, 0, func(_ *session, a []any) any { return string(rune(a[0].(int64))) }},
	"year":      {tInt, []sqlType{{kind: kDate}}, 0, func(_ *session, a []any) any { return int64(a[0].(time.Time).Year()) }},
	"month":     {tInt, []sqlType{{kind: kDate}}, 0, func(_ *session, a []any) any { return int64(a[0].(time.Time).Month()) }},
	"day":       {tInt, []sqlType{{kind: kDate}}, 0, func(_ *session, a []any) any { return int64(a[0].(time.Time).Day()) }},
	"quotename": {tString, oneText, 0, func(_ *session, a []any) any { return "[" + strings.ReplaceAll(a[0].(string), "]", "]]") + "]" }},
	"datediff": {tInt, []sqlType{tSysname, {kind: kDatetimeoffset, scale: 7}, {kind: kDatetimeoffset, scale: 7}}, 0, func(_ *session, a []any) any {
		return cast(dateDiff(a[0].(string), a[1].(time.Time).UTC(), a[2].(time.Time).UTC()), tBigint, tInt)
	}},
}

// textFunctions return the type of their first argument.
var textFunctions = map[string]builtin{
	"upper": {params: oneText, apply: func(_ *session, a []any) any { return strings.ToUpper(a[0].(string)) }},
	"lower": {params: oneText, apply: func(_ *session, a []any) any { return strings.ToLower(a[0].(string)) }},
	"ltrim": {params: oneText, apply: func(_ *session, a []any) any { return strings.TrimLeft(a[0].(string), " ") }},
	"rtrim": {params: oneText, apply: func(_ *session, a []any) any { return strings.TrimRight(a[0].(string), " ") }},
	"trim":  {params: oneText, apply: func(_ *session, a []any) any { return strings.Trim(a[0].(string), " ") }},
	"left":  {params: textAndCount, apply: func(_ *session, a []any) any { return substring(a[0], 1, a[1]) }},
	"right": {params: textAndCount, apply: func(_ *session, a []any) any {
		return substring(a[0], int64(len([]rune(a[0].(string))))-a[1].(int64)+1, a[1])
	}},
	"substring": {params: []sqlType{tMaxText, tInt, tInt}, apply: func(_ *session, a []any) any { return substring(a[0], a[1].(int64), a[2]) }},
	"replicate": {params: textAndCount, apply: func(_ *session, a []any) any {
		refuseIf(int64(len(a[0].(string)))*a[1].(int64) > maxRequestSize, "REPLICATE of this size")
		return strings.Repeat(a[0].(string), int(max(a[1].(int64), 0)))
	}},
	"replace": {params: []sqlType{tMaxText, tMaxText, tMaxText}, apply: func(_ *session, a []any) any {
		return replaceFolded(a[0].(string), a[1].(string), a[2].(string))
	}},
}

func substring(text any, start int64, length any) string {
	if length.(int64) < 0 {
		panic(newError(537, "Invalid length parameter passed to the LEFT or SUBSTRING function."))
	}
	runes := []rune(text.(string))
	clamp := func(position int64) int64 { return min(max(position-1, 0), int64(len(runes))) }
	return string(runes[clamp(start):clamp(start+length.(int64))])
}

func replaceFolded(s, old, replacement string) string {
	var out strings.Builder
	for len(s) > 0 {
		if old != "" && len(s) >= len(old) && strings.EqualFold(s[:len(old)], old) {
			out.WriteString(replacement)
			s = s[len(old):]
		} else {
			out.WriteByte(s[0])
			s = s[1:]
		}
	}
	return out.String()
}

func (c *compiler) function(n *ast.FunctionCall) expr {
	name := fold(n.FunctionName.Value)
	if name == "row_number" && n.OverClause != nil {
		return c.rowNumber(n.OverClause)
	}
	refuseIf(n.OverClause != nil || n.WithinGroupClause != nil || n.TrimOptions != nil, name+" with OVER, WITHIN GROUP or trim options")
	if n.CallTarget != nil {
		name = fold(lastPart(as[*ast.MultiPartIdentifierCallTarget](n.CallTarget).MultiPartIdentifier)) + "." + name
	}
	if isAggregate(name) {
		return c.aggregate(name, n)
	}
	return c.call(name, c.exprs(n.Parameters))
}

func (c *compiler) call(name string, args []expr) expr {
	name = fold(name)
	if e, ok := polymorphic(name, args); ok {
		return e
	}
	f, isText := textFunctions[name]
	for _, group := range []map[string]builtin{builtins, systemFunctions, securityFunctions, cdcFunctions} {
		if found, ok := group[name]; ok {
			f = found
		}
	}
	if f.apply == nil {
		panic(newError(195, "'%s' is not a built-in function name known to this SQL Server simulator.", name))
	}
	if len(args) > len(f.params) || len(args) < len(f.params)-f.optional {
		panic(newError(174, "The %s function requires %d argument(s).", name, len(f.params)))
	}
	if isText {
		f.result = textResult(args[:1])
	}
	for i := range args {
		args[i] = args[i].to(f.params[i])
	}
	return strict(f.result, args, func(values []any) any { return f.apply(c.session, values) })
}

// textResult is the type of a string function's result, which only a (max) argument lets pass 8,000 bytes.
func textResult(args []expr) sqlType {
	t := sqlType{kind: kVarchar, length: 8000}
	if slices.ContainsFunc(args, func(e expr) bool { return e.typ.unicode() }) {
		t = tString
	}
	if slices.ContainsFunc(args, func(e expr) bool { return e.typ.length == maxLength }) {
		t.length = maxLength
	}
	t.collation = args[0].typ.collation
	return t
}

// polymorphic compiles the functions whose types follow their arguments.
func polymorphic(name string, args []expr) (expr, bool) {
	switch {
	case name == "isnull" && len(args) == 2 && args[0].typ.kind == kNull:
		return args[1], true
	case name == "isnull" && len(args) == 2:
		return coalesce([]expr{args[0], args[1].to(args[0].typ)}), true
	case name == "concat" && len(args) >= 2:
		t := textResult(args)
		out := constant(t, "")
		for _, a := range args {
			out = arithmetic("Add", out, coalesce([]expr{a.to(t), constant(t, "")}))
		}
		return out, true
	case name == "abs" && len(args) == 1:
		return numeric(args[0], decimal.Decimal.Abs), true
	case name == "floor" && len(args) == 1:
		return numeric(args[0], decimal.Decimal.Floor), true
	case name == "round" && len(args) == 2:
		digits := args[1].to(tInt)
		return numeric(args[0], func(d decimal.Decimal) decimal.Decimal { return d.Round(int32(digits.eval().(int64))) }), true
	case name == "checksum" && len(args) > 0:
		// SQL Server's own hash is undocumented; this one is likewise equal for equal values.
		return expr{typ: tInt, eval: func() any {
			h := fnv.New32a()
			for _, a := range args {
				h.Write([]byte(a.typ.ordering().hashKey(a.eval())))
			}
			return int64(int32(h.Sum32()))
		}}, true
	case name == "datalength" && len(args) == 1:
		t := args[0].typ
		return strict(tInt, args, func(v []any) any {
			if t.class() == cText || t.class() == cBytes {
				return int64(len(toBytes(v[0], t, sqlType{}).([]byte)))
			}
			return int64(t.byteLength())
		}), true
	case name == "dateadd" && len(args) == 3:
		t := args[2].typ
		if t.class() != cTime {
			t = tDatetime
		}
		return strict(t, []expr{args[0], args[1].to(tInt), args[2].to(t)}, func(v []any) any {
			return dateAdd(v[0].(string), v[1].(int64), v[2].(time.Time))
		}), true
	}
	return expr{}, false
}

// strict applies f unless an argument is NULL.
func strict(result sqlType, args []expr, f func([]any) any) expr {
	return expr{typ: result, eval: func() any {
		values := evalAll(args)
		if slices.Contains(values, nil) {
			return nil
		}
		return cast(f(values), result, result)
	}}
}

// numeric applies f to a number of any type, and keeps that type.
func numeric(e expr, f func(decimal.Decimal) decimal.Decimal) expr {
	exact := sqlType{kind: kDecimal}
	return strict(e.typ, []expr{e}, func(v []any) any {
		return reclass(f(reclass(v[0], e.typ, exact).(decimal.Decimal)), exact, e.typ)
	})
}
