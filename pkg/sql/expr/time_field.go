package expr

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

// field is a unit that EXTRACT and date_trunc know. A nil function means that
// the unit does not apply.
type field struct {
	// ofClock takes microseconds, since midnight or in an interval. Its result has this scale.
	ofClock func(micros int64) int64
	scale   int
	ofDate  func(t time.Time) int
	ofSpan  func(s span) int64
	// grows marks a field that is infinite when the time is.
	grows bool
	// start returns when the unit that holds t began.
	start func(t time.Time) time.Time
}

func every(d time.Duration) func(time.Time) time.Time {
	return func(t time.Time) time.Time { return t.Add(-time.Duration(sinceMidnight(t)) % d) }
}

func floorTo(n, unit int) int {
	q, _ := row.FloorDiv(int64(n), int64(unit))
	return int(q) * unit
}

// calendarYear numbers years and longer eras without a zero: 1 BC is -1.
func calendarYear(n int) int {
	if n <= 0 {
		return n - 1
	}
	return n
}

// era is a field of whole years that counts from the year 1.
func era(years int) field {
	return field{
		ofDate: func(t time.Time) int { return calendarYear(floorTo(t.Year()-1, years)/years + 1) },
		ofSpan: func(s span) int64 { return s.months / 12 / int64(years) },
		start:  func(t time.Time) time.Time { return midnight(floorTo(t.Year()-1, years)+1, 1, 1) },
		grows:  true,
	}
}

func isoDay(t time.Time) int      { return (int(t.Weekday())+6)%7 + 1 }
func quarter(t time.Time) int     { return (int(t.Month()) + 2) / 3 }
func isoWeek(t time.Time) int     { _, week := t.ISOWeek(); return week }
func isoYear(t time.Time) int     { year, _ := t.ISOWeek(); return calendarYear(year) }
func withinMinute(us int64) int64 { return us % 60e6 }

var fields = map[string]field{
	"microsecond": {ofClock: withinMinute, start: every(time.Microsecond)},
	"millisecond": {ofClock: withinMinute, scale: 3, start: every(time.Millisecond)},
	"second":      {ofClock: withinMinute, scale: 6, start: every(time.Second)},
	"minute":      {ofClock: func(us int64) int64 { return us / 60e6 % 60 }, start: every(time.Minute)},
	"hour":        {ofClock: func(us int64) int64 { return us / 3600e6 }, start: every(time.Hour)},
	"day":         {ofDate: time.Time.Day, ofSpan: func(s span) int64 { return s.days }, start: every(24 * time.Hour)},
	"week":        {ofDate: isoWeek, start: func(t time.Time) time.Time { return midnight(t.Year(), t.Month(), t.Day()-isoDay(t)+1) }},
	"month": {
		ofDate: func(t time.Time) int { return int(t.Month()) },
		ofSpan: func(s span) int64 { return s.months % 12 },
		start:  func(t time.Time) time.Time { return midnight(t.Year(), t.Month(), 1) },
	},
	"quarter": {ofDate: quarter, start: func(t time.Time) time.Time { return midnight(t.Year(), time.Month(quarter(t)*3-2), 1) }},
	"year":    era(1), "century": era(100), "millennium": era(1000),
	"decade": {
		ofDate: func(t time.Time) int { return floorTo(t.Year(), 10) / 10 },
		ofSpan: func(s span) int64 { return s.months / 120 },
		start:  func(t time.Time) time.Time { return midnight(floorTo(t.Year(), 10), 1, 1) },
		grows:  true,
	},
	"dow":     {ofDate: func(t time.Time) int { return int(t.Weekday()) }},
	"isodow":  {ofDate: isoDay},
	"doy":     {ofDate: time.Time.YearDay},
	"isoyear": {ofDate: isoYear, grows: true},
	"epoch":   {grows: true},
}

func fieldNamed(e *Expr) (string, field) {
	name := strings.TrimSuffix(strings.ToLower(ConstantText(e, "the unit")), "s")
	f, known := fields[name]
	if !known {
		fault.Raise(problem.New("sql.unsupported", "the unit %q is not supported", name).
			WithFix("%s", problem.Suggest(name, slices.Sorted(maps.Keys(fields)))))
	}
	return name, f
}

func epoch(v row.Value) row.Value {
	seconds, micros := int64(0), int64(0)
	switch v.Kind() {
	case row.Date:
		return num.Int(v.Int() * daySeconds)
	case row.Time:
		micros = v.Int() / 1000
	case row.Interval:
		s := spanOf(v)
		seconds, micros = s.months/12*(365.25*daySeconds)+(s.months%12*monthDays+s.days)*daySeconds, s.micros
	default:
		seconds, micros = v.UTC().Unix(), int64(v.UTC().Nanosecond()/1000)
	}
	return num.Add(num.Int(seconds), row.NewDecimal(micros, 6))
}

// reader returns what reads the field from finite values of a kind, or nil.
func (f field) reader(name string, k row.Kind) conversion {
	switch {
	case !k.IsInstant() && k != row.Time && k != row.Interval:
		return nil
	case name == "epoch":
		return epoch
	case f.ofDate != nil && k.IsInstant():
		return func(v row.Value) row.Value { return num.Int(int64(f.ofDate(v.UTC()))) }
	case f.ofSpan != nil && k == row.Interval:
		return func(v row.Value) row.Value { return num.Int(f.ofSpan(spanOf(v))) }
	case f.ofClock == nil || k == row.Date:
		return nil
	}
	return func(v row.Value) row.Value {
		micros := v.Int() / 1000
		if k == row.Interval {
			micros = spanOf(v).micros
		} else if k != row.Time {
			micros = sinceMidnight(v.UTC()) / 1000
		}
		return row.NewDecimal(f.ofClock(micros), f.scale)
	}
}

func extract(function string, args []*Expr) *Expr {
	name, f := fieldNamed(args[0])
	from := args[1]
	if function == "date_part" && from.Type.Kind == row.Date {
		from = As(from, row.Timestamp)
	}
	read := f.reader(name, from.Type.Kind)
	if read == nil {
		fault.Type("use a timestamp", "cannot extract %s from %s", name, typeName(from.Type))
	}
	e := Map("extract_"+name, row.Of(row.Decimal), from, func(v row.Value) row.Value {
		switch {
		case !v.Kind().IsInstant() || !v.IsInfinite():
			return read(v)
		case f.grows:
			return num.Exact(math.Inf(int(v.Int() >> 62)))
		}
		return row.Value{}
	})
	if function == "date_part" {
		return As(e, row.Float64)
	}
	return e
}

// moment returns e as a timestamp. A date becomes one with a time zone.
func moment(e *Expr) *Expr {
	if e.Type.Kind == row.Timestamp {
		return e
	}
	return As(e, row.TimestampTZ)
}

// mapMoment applies f to the finite values of a timestamp.
func mapMoment(op string, e *Expr, k row.Kind, f func(time.Time) time.Time) *Expr {
	t := unbounded(e.Type)
	t.Kind = k
	return Map(op, t, e, func(v row.Value) row.Value {
		if v.IsInfinite() {
			return row.NewInt(k, v.Int())
		}
		return timestamp(k, f(v.UTC()))
	})
}

func dateTrunc(_ string, args []*Expr) *Expr {
	name, f := fieldNamed(args[0])
	if f.start == nil {
		fault.Type("use a unit such as 'hour', 'day' or 'month'", "cannot truncate to %s", name)
	}
	e := moment(args[1])
	return mapMoment("date_trunc_"+name, e, e.Type.Kind, f.start)
}

func dateBin(a row.Row) row.Value {
	if a[1].IsInfinite() {
		return a[1]
	}
	s := spanOf(a[0])
	stride := inInterval(addInts(inInterval(mulInts(s.days, dayMicros)), s.micros))
	if s.months != 0 || stride <= 0 {
		fault.Value("date_bin needs a positive stride without months or years")
	}
	bins, _ := row.FloorDiv(microsBetween(finite(a[2]), a[1].UTC()), stride)
	return shift(a[2], span{micros: inInterval(mulInts(bins, stride))})
}

func makeDate(a row.Row) row.Value {
	year, month, day := int(a[0].Int()), time.Month(a[1].Int()), int(a[2].Int())
	if year < 0 {
		year++
	}
	if a[0].Int() == 0 || month < 1 || month > 12 || day < 1 || day > daysIn(year, month) {
		fault.Range(row.Date)
	}
	return date(midnight(year, month, day).Unix() / daySeconds)
}

func fromUnix(a row.Row) row.Value {
	f := a[0].Float()
	switch {
	case math.IsInf(f, 1):
		return row.NewInt(row.TimestampTZ, row.Infinity)
	case math.IsInf(f, -1):
		return row.NewInt(row.TimestampTZ, row.NegInfinity)
	}
	micros := math.RoundToEven((f - epochDay*daySeconds) * 1e6)
	if math.IsNaN(f) || math.Abs(micros) >= math.MaxInt64 {
		fault.Range(row.TimestampTZ)
	}
	return shift(row.NewInt(row.TimestampTZ, epochDay*daySeconds), span{micros: int64(micros)})
}

func (l library) addTimeFunctions() {
	l.addSpecial("extract date_part", 2, extract)
	l.addSpecial("date_trunc", 2, dateTrunc)
	l.addSpecial("timezone", 2, atTimeZone)
	l.addSpecial("to_char", 2, toChar)
	l.addSpecial("date", 1, func(_ string, args []*Expr) *Expr { return Cast(args[0], row.Of(row.Date)) })
	l.add("make_date", takes(row.Int32, row.Int32, row.Int32), row.Date, makeDate)
	l.add("to_timestamp", takes(row.Float64), row.TimestampTZ, fromUnix)
	for _, k := range takes(row.Timestamp, row.TimestampTZ) {
		l.add("date_bin", takes(row.Interval, k, k), k, dateBin)
	}
	for _, k := range takes(row.Date, row.Timestamp, row.TimestampTZ) {
		l.add("isfinite", takes(k), row.Bool, func(a row.Row) row.Value { return row.NewBool(!a[0].IsInfinite()) })
	}
}
