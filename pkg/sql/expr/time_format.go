package expr

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // images have no zone files

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// atTimeZone converts between an instant and the wall clock of a named zone.
func atTimeZone(_ string, args []*Expr) *Expr {
	name := ConstantText(args[0], "the time zone")
	if strings.EqualFold(name, "UTC") {
		name = "UTC"
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name != "UTC" && !strings.Contains(name, "/") {
		fault.Unsupported("use 'UTC' or a full name such as 'Europe/Paris'", "the time zone %q is not known", name)
	}
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	e := moment(args[1])
	if e.Type.Kind == row.TimestampTZ {
		return mapMoment("in "+name, e, row.Timestamp, func(t time.Time) time.Time { return t.Add(offsetAt(t)) })
	}
	// A repeated hour takes the offset after the change, and a skipped one that before it.
	return mapMoment("from "+name, e, row.TimestampTZ, func(wall time.Time) time.Time {
		if after := offsetAt(wall.AddDate(0, 0, 1)); offsetAt(wall.Add(-after)) == after {
			return wall.Add(-after)
		}
		return wall.Add(-offsetAt(wall.AddDate(0, 0, -1)))
	})
}

// template is one of to_char's patterns: a number padded with zeros, or a word
// padded with spaces. One with neither is known to PostgreSQL but not supported.
type template struct {
	name   string
	width  int
	number func(t time.Time) int
	word   func(t time.Time) string
}

func layout(l string) func(time.Time) string { return func(t time.Time) string { return t.Format(l) } }

func yearDigits(t time.Time) int { return max(t.Year(), 1-t.Year()) }
func hour12(t time.Time) int     { return (t.Hour()+11)%12 + 1 }

// templates come before those that they start with.
var templates = []template{
	{name: "SSSS"}, {name: "IDDD"}, {name: "Y,YYY"}, {name: "A.D."}, {name: "A.M."}, {name: "B.C."}, {name: "P.M."},
	{name: "YYYY", width: 4, number: yearDigits},
	{name: "YYY"},
	{name: "YY", width: 2, number: func(t time.Time) int { return yearDigits(t) % 100 }},
	{name: "IYYY", width: 4, number: func(t time.Time) int { return max(isoYear(t), -isoYear(t)) }},
	{name: "IW", width: 2, number: isoWeek},
	{name: "ID", number: isoDay},
	{name: "Q", number: quarter},
	{name: "MONTH", width: 9, word: layout("January")},
	{name: "MON", word: layout("Jan")},
	{name: "MM", width: 2, number: func(t time.Time) int { return int(t.Month()) }},
	{name: "DAY", width: 9, word: layout("Monday")},
	{name: "DY", word: layout("Mon")},
	{name: "DDD", width: 3, number: time.Time.YearDay},
	{name: "DD", width: 2, number: time.Time.Day},
	{name: "D", number: func(t time.Time) int { return int(t.Weekday()) + 1 }},
	{name: "HH24", width: 2, number: time.Time.Hour},
	{name: "HH12", width: 2, number: hour12},
	{name: "HH", width: 2, number: hour12},
	{name: "MI", width: 2, number: time.Time.Minute},
	{name: "SS", width: 2, number: time.Time.Second},
	{name: "MS", word: func(t time.Time) string { return t.Format(".000")[1:] }},
	{name: "US", word: func(t time.Time) string { return t.Format(".000000")[1:] }},
	{name: "AM", word: layout("PM")},
	{name: "PM", word: layout("PM")},
	{name: "AD"}, {name: "BC"}, {name: "CC"}, {name: "FF"}, {name: "FX"}, {name: "I"}, {name: "J"}, {name: "OF"},
	{name: "RM"}, {name: "SP"}, {name: "TH"}, {name: "TM"}, {name: "TZ"}, {name: "W"}, {name: "Y"}, {name: `\`},
}

// writer returns what writes the template, in the letter case that it was spelled in.
func (p template) writer(spelled string, fill bool) func([]byte, time.Time) []byte {
	width, recase := p.width, func(s string) string { return s }
	if fill {
		width = 0
	}
	switch {
	case spelled == p.name:
		recase = strings.ToUpper
	case spelled == strings.ToLower(p.name):
		recase = strings.ToLower
	case p.word == nil || len(p.name) == 2 && p.name != "DY" || spelled[1:] != strings.ToLower(p.name[1:]):
		p.number, p.word = nil, nil
	}
	switch {
	case p.number != nil:
		return func(dst []byte, t time.Time) []byte { return fmt.Appendf(dst, "%0*d", width, p.number(t)) }
	case p.word == nil:
		fault.Unsupported(`put plain text in double quotes, as in 'YYYY"W"IW'`, "the to_char pattern %s is not supported", spelled)
	}
	return func(dst []byte, t time.Time) []byte { return fmt.Appendf(dst, "%-*s", width, recase(p.word(t))) }
}

func parseFormat(format string) (writers []func([]byte, time.Time) []byte) {
	for format != "" {
		fill := strings.HasPrefix(format, "FM") || strings.HasPrefix(format, "fm")
		if fill {
			format = format[2:]
		}
		i := slices.IndexFunc(templates, func(p template) bool {
			return len(format) >= len(p.name) && strings.EqualFold(format[:len(p.name)], p.name)
		})
		if i >= 0 {
			size := len(templates[i].name)
			writers, format = append(writers, templates[i].writer(format[:size], fill)), format[size:]
			continue
		}
		plain := format[:min(len(format), 1)]
		if format = format[len(plain):]; plain == `"` {
			if plain, format, _ = strings.Cut(format, `"`); strings.Contains(plain, `\`) {
				fault.Unsupported("join that text on with ||", "a backslash in a to_char format is not supported")
			}
		}
		writers = append(writers, func(dst []byte, _ time.Time) []byte { return append(dst, plain...) })
	}
	return writers
}

func toChar(name string, args []*Expr) *Expr {
	if !args[0].Type.Kind.IsInstant() {
		fault.Unsupported("cast to text, after round() for a number", "to_char of %s is not supported", typeName(args[0].Type))
	}
	format := ConstantText(args[1], "to_char's format")
	writers := parseFormat(format)
	return Map(name+" "+format, textType, moment(args[0]), func(v row.Value) row.Value {
		if v.IsInfinite() || format == "" {
			return row.Value{}
		}
		var out []byte
		for _, write := range writers {
			out = write(out, v.UTC())
		}
		return text(row.Borrow(out))
	})
}
