package fn

import (
	"regexp"
	"strconv"

	"braid/pkg/javaregex"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

func (l library) addPatterns() {
	const str = row.Text
	extract := func(name string, args []*expr.Expr) *expr.Expr {
		re := patternOf(args[0])
		return expr.Lenient(name+" "+re.String(), String, func(a row.Row) row.Value {
			return groupOf(a[0].Str(), re.FindStringSubmatchIndex(a[0].Str()), int(a[1].Int()))
		}, args[1], append(args, Number("0"))[2])
	}
	l.add("REGEXP_EXTRACT", takes(str, str), extract)
	l.add("REGEXP_EXTRACT", takes(str, str, row.Int32), extract)
	extractAll := func(name string, args []*expr.Expr) *expr.Expr {
		re := patternOf(args[0])
		return expr.Lenient(name+" "+re.String(), row.ArrayOf(String), func(a row.Row) row.Value {
			group := int(a[1].Int())
			if group < 0 || group > re.NumSubexp() {
				return row.Value{}
			}
			var found row.Row
			for _, match := range re.FindAllStringSubmatchIndex(a[0].Str(), -1) {
				found = append(found, groupOf(a[0].Str(), match, group))
			}
			return arrayOf(found)
		}, args[1], append(args, Number("0"))[2])
	}
	l.add("REGEXP_EXTRACT_ALL", takes(str, str), extractAll)
	l.add("REGEXP_EXTRACT_ALL", takes(str, str, row.Int32), extractAll)
	l.add("REGEXP_SPLIT_TO_ARRAY", takes(str, str), func(name string, args []*expr.Expr) *expr.Expr {
		re := patternOf(args[1])
		return expr.Map(name+" "+re.String(), row.ArrayOf(String), args[0], func(v row.Value) row.Value { return texts(re.Split(v.Str(), -1)) })
	})
	l.add("REGEXP_REPLACE", takes(str, str, str), func(name string, args []*expr.Expr) *expr.Expr {
		re := patternOf(args[1])
		template := func(v row.Value) row.Value { return text(javaregex.Template(v.Str(), re.NumSubexp())) }
		return expr.Lenient(name+" "+re.String(), String, func(a row.Row) row.Value {
			s, done := a[0].Str(), 0
			var out []byte
			for _, match := range re.FindAllStringSubmatchIndex(s, -1) {
				out, done = re.ExpandString(append(out, s[done:match[0]]...), a[1].Str(), s, match), match[1]
				expr.CheckLength(int64(len(out)))
			}
			return text(row.Borrow(append(out, s[done:]...)))
		}, args[0], expr.Map("TEMPLATE "+strconv.Itoa(re.NumSubexp()), String, args[2], template))
	})
}

// groupOf returns what a group of a pattern matched, or NULL.
func groupOf(s string, match []int, group int) row.Value {
	if i := 2 * group; i >= 0 && i < len(match) && match[i] >= 0 {
		return text(s[match[i]:match[i+1]])
	}
	return row.Value{}
}

func patternOf(e *expr.Expr) *regexp.Regexp {
	re, err := regexp.Compile(expr.ConstantText(e, "a regular expression"))
	if err != nil {
		fault.Unsupported("correct the pattern, and do without look-around and back-references", "%v", err)
	}
	return re
}
