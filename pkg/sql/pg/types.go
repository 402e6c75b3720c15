package pg

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	pgq "github.com/pganalyze/pg_query_go/v6"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// types goes by the names that the parser gives: int4 for integer, and so on.
var types = map[string]row.Type{
	"bool": row.Of(row.Bool), "int2": row.Of(row.Int16), "int4": row.Of(row.Int32), "int8": row.Of(row.Int64),
	"float4": row.Of(row.Float32), "float8": row.Of(row.Float64), "numeric": row.Of(row.Decimal),
	"text": row.Of(row.Text), "varchar": row.Of(row.Text),
	"bpchar": {Kind: row.Text, Flavor: row.Char}, "citext": {Kind: row.Text, Flavor: row.CIText},
	"bytea": row.Of(row.Bytes), "uuid": row.Of(row.UUID), "json": row.Of(row.JSON), "jsonb": {Kind: row.JSON, Flavor: row.JSONB},
	"date": row.Of(row.Date), "time": row.Of(row.Time), "timetz": row.Of(row.TimeTZ),
	"timestamp": row.Of(row.Timestamp), "timestamptz": row.Of(row.TimestampTZ), "interval": row.Of(row.Interval),
}

// The limits of type modifiers.
const (
	maxPrecision    = 1000
	maxLength       = 10 << 20
	maxSecondDigits = 9
)

// ParseType reads a type's name, such as numeric(10,2) or text[].
func ParseType(name string) (t row.Type, err error) {
	err = run("SELECT NULL::"+name, func(text *text, s *pgq.SelectStmt) {
		var target *pgq.ResTarget
		if len(s.TargetList) == 1 {
			target = s.TargetList[0].GetResTarget()
		}
		cast := target.GetVal().GetTypeCast()
		rest := slices.ContainsFunc(text.tokens[1:], func(token *pgq.ScanToken) bool {
			return token.Token == pgq.Token_ASCII_59 || // ;
				token.KeywordKind == pgq.KeywordKind_RESERVED_KEYWORD && !slices.Contains(typeKeywords, token.Token)
		})
		if rest || cast.GetArg().GetAConst() == nil || target.Name != "" {
			fault.Raise(problem.New("sql.syntax", "there is more than a type"))
		}
		t, _ = typeOf(cast.TypeName)
	})
	if p := problem.As(err); p != nil {
		if p.Code == "sql.syntax" {
			p = problem.New("sql.unknown_type", "%q is not a type's name", name).WithFix("use a name such as text, bigint, numeric(10,2) or timestamptz")
		}
		return t, p.At(problem.Place{})
	}
	return t, nil
}

// typeKeywords are the reserved words that SELECT NULL::type can have after the first.
var typeKeywords = []pgq.Token{pgq.Token_NULL_P, pgq.Token_WITH, pgq.Token_ARRAY}

// typeOf also returns the length of a varchar(n) or char(n), or 0.
func typeOf(n *pgq.TypeName) (t row.Type, length int) {
	name := builtinName(n.Names)
	t, known := types[name]
	if !known || n.Setof {
		choices := append(slices.Sorted(maps.Keys(types)), "integer", "bigint", "smallint", "boolean", "real", "decimal")
		fix := problem.SuggestOr(name, choices, "use one of PostgreSQL's built-in types, such as text; a quoted value needs no cast to be compared with an enum")
		fault.Raise(problem.New("sql.unknown_type", "the type %s does not exist or is not supported", name).WithFix("%s", fix))
	}
	var mods []int
	for _, m := range n.Typmods {
		if m.GetAConst().GetIval() == nil {
			mods = append(mods, -1)
		} else {
			mods = append(mods, int(m.GetAConst().GetIval().Ival))
		}
	}
	within := func(i, low, high int) bool { return mods[i] >= low && mods[i] <= high }
	switch {
	case len(mods) == 0:
	case name == "numeric" && within(0, 1, maxPrecision) && (len(mods) == 1 || len(mods) == 2 && within(1, 0, mods[0])):
		t.Precision, t.Scale = mods[0], append(mods, 0)[1]
	case (name == "varchar" || name == "bpchar") && len(mods) == 1 && within(0, 1, maxLength):
		length = mods[0]
	case t.Precision > 0 && len(mods) == 1 && within(0, 0, maxSecondDigits):
		t.Precision = mods[0]
	default:
		unsupported("this modifier of the type "+name, "use numeric(p,s) with s from 0 to p, varchar(n), timestamp(p), or no modifier")
	}
	if len(n.ArrayBounds) > 0 {
		t = row.ArrayOf(t)
	}
	return t, length
}

// intervalFields maps the parser's mask for INTERVAL '1' DAY and the like to its unit.
var intervalFields = map[int32]string{1 << 1: "month", 1 << 2: "year", 1 << 3: "day", 1 << 10: "hour", 1 << 11: "minute", 1 << 12: "second"}

func (b *binder) cast(n *pgq.TypeCast, sc *scope) (string, *expr.Expr) {
	name := builtinName(n.TypeName.Names)
	if mods := n.TypeName.Typmods; name == "interval" && len(mods) == 1 && len(n.TypeName.ArrayBounds) == 0 {
		count, unit := n.Arg.GetAConst().GetSval().GetSval(), intervalFields[mods[0].GetAConst().GetIval().GetIval()]
		if unit != "" && count != "" && strings.Trim(count, "-0123456789") == "" {
			return name, expr.Cast(expr.Literal(count+" "+unit), types["interval"])
		}
	}
	at := b.at
	b.at = max(n.TypeName.Location, 0)
	to, length := typeOf(n.TypeName)
	b.at = at
	var e *expr.Expr
	switch array := n.Arg.GetAArrayExpr(); {
	case array == nil || to.Kind != row.Array:
		o := b.namedExpr(n.Arg, sc)
		name, e = cmp.Or(strongName(n.Arg, o.Name), name), o.Expr
	case len(array.Elements) == 0:
		name, e = "array", expr.Literal("{}")
	default: // each item is cast, so they need no common type
		items := b.exprs(array.Elements, sc)
		for i, item := range items {
			items[i] = expr.Cast(item, *to.Elem)
		}
		name, e = "array", expr.NewArray(items)
	}
	if to.Kind != row.Decimal && to.Precision > 0 && len(n.TypeName.Typmods) == 0 && e.Type.Kind != row.Decimal {
		to.Precision = max(to.Precision, e.Type.Precision)
	}
	if e = expr.Cast(e, to); length > 0 {
		e = expr.Truncate(e, length)
	}
	return name, e
}
