package fn

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

const millisPerDay = 24 * 60 * 60 * 1000

// mostMillis bounds a timestamp to the years that every format holds.
const mostMillis = 1 << 56

// temporal returns a moment's date or time of day in UTC, or the moment to the millisecond.
func temporal(k row.Kind, t time.Time) row.Value { return fromMillis(k, t.UnixMilli()) }

func fromMillis(k row.Kind, millis int64) row.Value {
	days, rest := row.FloorDiv(millis, millisPerDay)
	switch {
	case k == row.Time:
		return row.NewInt(k, rest*1e6)
	case millis > mostMillis || millis < -mostMillis:
		return row.Value{}
	case k == row.Date:
		return row.NewInt(k, days)
	}
	seconds, rest := row.FloorDiv(millis, 1000)
	return row.NewInstant(k, seconds, int32(rest*1e6))
}

// moment is the inverse of temporal. A time of day is on 1 January 1970.
func moment(v row.Value) time.Time {
	if v.Kind() == row.Time {
		return time.Unix(0, v.Int()).UTC()
	}
	return v.UTC()
}

func appendISO(dst []byte, v row.Value) []byte {
	t, layout := moment(v), "2006-01-02T15:04:05.000"
	switch {
	case v.Kind() == row.Date:
		layout = time.DateOnly
	case v.Kind() == row.Timestamp:
	case t.Nanosecond() != 0:
		layout = "15:04:05.000"
	case t.Second() != 0:
		layout = time.TimeOnly
	default:
		layout = "15:04"
	}
	return t.AppendFormat(dst, layout)
}

// iso matches a timestamp whose later parts may be left out.
var iso = regexp.MustCompile(`^(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?(?:[T ](?:(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{1,9}))?)?)?)?(Z|[+-]\d\d:?(?:\d\d)?)?)?$`)

// parseISO gives NULL for text that is no date or time.
func parseISO(k row.Kind, s string) row.Value {
	if s = strings.TrimSpace(s); k == row.Time {
		s = "1970-01-01T" + s
	}
	match := iso.FindStringSubmatch(s)
	if match == nil || k == row.Time && match[4] == "" {
		return row.Value{}
	}
	c := epoch(time.UTC)
	for i, part := range []*int{&c.year, &c.month, &c.day, &c.hour, &c.minute, &c.second} {
		if n, err := strconv.Atoi(match[i+1]); err == nil {
			*part = n
		}
	}
	if c.nanos = fraction(match[7]); match[8] != "" {
		c.zone, _ = cutOffset(match[8])
	}
	return c.value(k)
}

func zoneOf(args []*expr.Expr, place int) *time.Location {
	if place >= len(args) {
		return time.UTC
	}
	name := expr.ConstantText(args[place], "a time zone")
	if zone, rest := cutOffset(strings.TrimPrefix(strings.TrimPrefix(name, "UTC"), "GMT")); zone != nil && rest == "" {
		return zone
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		fault.Unsupported("use 'UTC', an offset such as '+02:00', or a name such as 'Europe/Paris'", "the time zone %q is not known", name)
	}
	return zone
}

// Units has the milliseconds in each unit that TIMESTAMPADD and its like take first.
var Units = map[string]int64{"MILLISECOND": 1, "SECOND": 1000, "MINUTE": 60_000, "HOUR": 3_600_000, "DAY": millisPerDay}

// TakesUnit reports whether a function's first argument is one of Units. It is passed as a BIGINT constant.
func TakesUnit(name string) bool {
	return builtin[name] != nil && (strings.HasSuffix(name, "ADD") || strings.HasSuffix(name, "SUB"))
}

func (l library) addTimes() {
	l.add("UNIX_TIMESTAMP", takes(row.Timestamp), gives(BigInt, func(a row.Row) row.Value { return integer(row.Int64, a[0].UTC().UnixMilli()) }))
	l.add("FROM_UNIXTIME", takes(row.Int64), gives(Timestamp, func(a row.Row) row.Value { return fromMillis(row.Timestamp, a[0].Int()) }))
	l.add("UNIX_DATE", takes(row.Date), gives(Int, func(a row.Row) row.Value { return integer(row.Int32, a[0].Int()) }))
	l.add("FROM_DAYS", takes(row.Int32), gives(Date, func(a row.Row) row.Value { return row.NewInt(row.Date, a[0].Int()) }))
	for _, t := range []row.Type{Date, Time, Timestamp} {
		name := typeNames[t.Kind]
		for suffix, sign := range map[string]int64{"ADD": 1, "SUB": -1} {
			l.add(name+suffix, takes(row.Int64, row.Int32, t.Kind), gives(t, func(a row.Row) row.Value {
				return fromMillis(t.Kind, moment(a[2]).UnixMilli()+sign*a[0].Int()*a[1].Int())
			}))
		}
		l.add("FORMAT_"+name, takes(t.Kind, row.Text), formatTime)
		l.add("PARSE_"+name, takes(row.Text, row.Text), parseTime(t))
	}
	l.add("FORMAT_TIMESTAMP", takes(row.Timestamp, row.Text, row.Text), formatTime)
	l.add("PARSE_TIMESTAMP", takes(row.Text, row.Text, row.Text), parseTime(Timestamp))
	l.add("CONVERT_TZ", takes(row.Timestamp, row.Text, row.Text), func(name string, args []*expr.Expr) *expr.Expr {
		from, to := zoneOf(args, 1), zoneOf(args, 2)
		return gives(Timestamp, func(a row.Row) row.Value {
			t := a[0].UTC()
			_, was := t.In(from).Zone()
			_, now := t.In(to).Zone()
			return temporal(row.Timestamp, t.Add(time.Duration(now-was)*time.Second))
		})(name, args)
	})

	// The older functions take and give counts.
	formatCount := func(from, format string) builder {
		return func(_ string, args []*expr.Expr) *expr.Expr {
			args[0] = Call(from, args[0])
			return Call(format, args...)
		}
	}
	parseCount := func(parse, count string) builder {
		return func(_ string, args []*expr.Expr) *expr.Expr { return Call(count, Call(parse, args...)) }
	}
	for _, rest := range [][]row.Kind{takes(row.Text), takes(row.Text, row.Text)} {
		l.add("TIMESTAMPTOSTRING", append(takes(row.Int64), rest...), formatCount("FROM_UNIXTIME", "FORMAT_TIMESTAMP"))
		l.add("STRINGTOTIMESTAMP", append(takes(row.Text), rest...), parseCount("PARSE_TIMESTAMP", "UNIX_TIMESTAMP"))
	}
	l.add("DATETOSTRING", takes(row.Int32, row.Text), formatCount("FROM_DAYS", "FORMAT_DATE"))
	l.add("STRINGTODATE", takes(row.Text, row.Text), parseCount("PARSE_DATE", "UNIX_DATE"))
}

func formatTime(name string, args []*expr.Expr) *expr.Expr {
	pattern, zone := patternOfTime(args[1]), zoneOf(args, 2)
	return gives(String, func(a row.Row) row.Value { return text(row.Borrow(pattern.append(nil, moment(a[0]).In(zone)))) })(name, args)
}

// parseTime builds PARSE_DATE, which ignores what follows its pattern, or one of the others, which do not.
func parseTime(t row.Type) builder {
	return func(name string, args []*expr.Expr) *expr.Expr {
		pattern, zone := patternOfTime(args[1]), zoneOf(args, 2)
		return gives(t, func(a row.Row) row.Value {
			c := epoch(zone)
			if rest, ok := pattern.parse(&c, a[0].Str()); !ok || rest != "" && t.Kind != row.Date {
				return row.Value{}
			}
			return c.value(t.Kind)
		})(name, args)
	}
}
