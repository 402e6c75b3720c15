package expr

import (
	"math"
	"time"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

const (
	daySeconds = 24 * 60 * 60
	dayMicros  = daySeconds * 1e6
	dayNanos   = daySeconds * 1e9
	monthDays  = 30
)

// PostgreSQL's ranges and its epoch, in days since 1970.
const (
	firstDay         = -2440588
	lastDateDay      = 2145042905
	lastTimestampDay = 106762939
	epochDay         = 10957
)

func date(days int64) row.Value {
	if days < firstDay || days > lastDateDay {
		fault.Range(row.Date)
	}
	return row.NewInt(row.Date, days)
}

func timestamp(k row.Kind, t time.Time) row.Value {
	if sec := t.Unix(); sec < firstDay*daySeconds || sec >= (lastTimestampDay+1)*daySeconds {
		fault.Range(k)
	}
	return row.NewInstant(k, t.Unix(), int32(t.Nanosecond()))
}

func midnight(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func daysIn(year int, month time.Month) int { return midnight(year, month+1, 0).Day() }

func sinceMidnight(t time.Time) int64 {
	_, seconds := row.FloorDiv(t.Unix(), daySeconds)
	return seconds*1e9 + int64(t.Nanosecond())
}

// temporalConverter returns nil if there is no such cast.
func temporalConverter(from row.Kind, to row.Type) conversion {
	unit := int64(math.Pow10(9 - to.Precision))
	clock := func(nanos int64) int64 { return (nanos + unit/2) / unit * unit }
	switch k := to.Kind; {
	case from.IsInstant() && k.IsInstant():
		return func(v row.Value) row.Value {
			if v.IsInfinite() {
				return row.NewInt(k, v.Int())
			}
			t := v.UTC()
			if k == row.Date {
				days, _ := row.FloorDiv(t.Unix(), daySeconds)
				return date(days)
			}
			if t.Unix() < epochDay*daySeconds && unit > 1 { // halves round away from PostgreSQL's epoch
				t = t.Add(-1)
			}
			return timestamp(k, time.Unix(t.Unix(), clock(int64(t.Nanosecond()))))
		}
	case k == row.Time && (from == row.Timestamp || from == row.TimestampTZ):
		return func(v row.Value) row.Value {
			if v.IsInfinite() {
				return row.Value{}
			}
			return row.NewInt(k, clock(sinceMidnight(v.UTC())))
		}
	case (k == row.Time || k == row.TimeTZ) && (from == row.Time || from == row.TimeTZ):
		return func(v row.Value) row.Value {
			nanos, zone := v.TimeTZ()
			if k == row.Time {
				return row.NewInt(k, clock(nanos))
			}
			return row.NewTimeTZ(clock(nanos), zone)
		}
	case k == row.Time && from == row.Interval:
		return func(v row.Value) row.Value { return row.NewInt(k, clock(shiftTime(0, spanOf(v)).Int())) }
	case k == row.Interval && from == row.Time:
		return func(v row.Value) row.Value { return span{micros: v.Int() / 1000}.value() }
	}
	return nil
}

// span is a finite interval, with room to overflow.
type span struct{ months, days, micros int64 }

func refuseInfinite() {
	fault.Value("arithmetic that takes or gives an infinite interval is not supported")
}

func spanOf(v row.Value) span {
	if v.IsEndless() {
		refuseInfinite()
	}
	months, days, micros := v.Interval()
	return span{int64(months), int64(days), micros}
}

func (s span) value() row.Value {
	if !row.Int32.Fits(s.months) || !row.Int32.Fits(s.days) {
		fault.Range(row.Interval)
	}
	return row.NewInterval(int32(s.months), int32(s.days), s.micros)
}

func inInterval(n int64, ok bool) int64 {
	if !ok {
		fault.Range(row.Interval)
	}
	return n
}

func (s span) plus(t span) span {
	return span{s.months + t.months, s.days + t.days, inInterval(addInts(s.micros, t.micros))}
}

func (s span) negated() span { return span{-s.months, -s.days, inInterval(subInts(0, s.micros))} }

// scaled multiplies or divides each part by f. Fractions spill into the smaller parts.
func (s span) scaled(f func(float64) float64) span {
	whole := func(x float64) int64 { return inInterval(int64(x), x >= math.MinInt64 && x < math.MaxInt64) }
	toMicros := func(x float64) float64 { return math.RoundToEven(x*1e6) / 1e6 }
	months, monthFraction := math.Modf(f(float64(s.months)))
	days, dayFraction := math.Modf(f(float64(s.days)))
	spill := toMicros(monthFraction * monthDays)
	seconds := toMicros((dayFraction + spill - math.Trunc(spill)) * daySeconds)
	carried := math.Trunc(seconds / daySeconds)
	micros := f(float64(s.micros)) + float64((seconds-carried*daySeconds)*1e6)
	return span{whole(months), whole(days + carried + math.Trunc(spill)), whole(math.RoundToEven(micros))}
}

// justify gives equal intervals the same parts, taking a month as 30 days.
func justify(v row.Value) row.Value {
	if v.IsEndless() {
		return v
	}
	s := spanOf(v)
	days, micros := row.FloorDiv(s.micros, dayMicros)
	if days += s.months*monthDays + s.days; days < 0 && micros > 0 {
		days, micros = days+1, micros-dayMicros
	}
	return span{days / monthDays, days % monthDays, micros}.value()
}

// IntervalParts returns an interval's months, days and microseconds, as bigints.
func IntervalParts(e *Expr) []*Expr {
	var parts []*Expr
	for i, name := range []string{"months", "days", "microseconds"} {
		parts = append(parts, Map("interval_"+name, row.Of(row.Int64), e, func(v row.Value) row.Value {
			s := spanOf(v)
			return row.NewInt(row.Int64, [...]int64{s.months, s.days, s.micros}[i])
		}))
	}
	return parts
}

// IntervalOf is the inverse of IntervalParts.
func IntervalOf(parts []*Expr) *Expr {
	return strict("interval", row.Of(row.Interval), func(a row.Row) row.Value { return span{a[0].Int(), a[1].Int(), a[2].Int()}.value() }, parts...)
}

// shift adds an interval to a timestamp. A day past the month's end becomes its last day.
func shift(v row.Value, s span) row.Value {
	if v.IsInfinite() {
		return v
	}
	t := v.UTC()
	if s.months != 0 {
		year, month, day := t.Date()
		month += time.Month(s.months)
		t = midnight(year, month, min(day, daysIn(year, month))).Add(time.Duration(sinceMidnight(t)))
	}
	return timestamp(v.Kind(), time.Unix(t.Unix()+s.days*daySeconds+s.micros/1e6, int64(t.Nanosecond())+s.micros%1e6*1000))
}

func shiftTime(nanos int64, s span) row.Value {
	_, nanos = row.FloorDiv(nanos+s.micros%dayMicros*1000, dayNanos)
	return row.NewInt(row.Time, nanos)
}

func finite(v row.Value) time.Time {
	if v.IsInfinite() {
		refuseInfinite()
	}
	return v.UTC()
}

func microsBetween(from, to time.Time) int64 {
	return inInterval(addInts(inInterval(mulInts(to.Unix()-from.Unix(), 1e6)), int64(to.Nanosecond()/1000-from.Nanosecond()/1000)))
}

// age subtracts field by field, borrowing the days of the earlier time's month.
func age(later, earlier time.Time) span {
	if later.Before(earlier) {
		return age(earlier, later).negated()
	}
	s := span{
		months: int64(later.Year()-earlier.Year())*12 + int64(later.Month()-earlier.Month()),
		days:   int64(later.Day() - earlier.Day()),
		micros: sinceMidnight(later)/1000 - sinceMidnight(earlier)/1000,
	}
	if s.micros < 0 {
		s.days, s.micros = s.days-1, s.micros+dayMicros
	}
	if s.days < 0 {
		s.months, s.days = s.months-1, s.days+int64(daysIn(earlier.Year(), earlier.Month()))
	}
	return s
}

func (l library) addTimeArithmetic() {
	const interval = row.Interval
	commuting := func(name string, left, right, result row.Kind, f func(a, b row.Value) row.Value) {
		l.add(name, takes(left, right), result, func(a row.Row) row.Value { return f(a[0], a[1]) })
		l.add(name, takes(right, left), result, func(a row.Row) row.Value { return f(a[1], a[0]) })
	}
	shifting := func(k, result row.Kind, f func(v row.Value, s span) row.Value) {
		commuting("+", k, interval, result, func(a, b row.Value) row.Value { return f(a, spanOf(b)) })
		l.add("-", takes(k, interval), result, func(a row.Row) row.Value { return f(a[0], spanOf(a[1]).negated()) })
	}
	addDays := func(v row.Value, days int64) row.Value {
		if v.IsInfinite() {
			return v
		}
		return date(v.Int() + days)
	}
	startOfDay := temporalConverter(row.Date, row.Of(row.Timestamp))

	commuting("+", row.Date, row.Int32, row.Date, func(a, b row.Value) row.Value { return addDays(a, b.Int()) })
	commuting("+", row.Date, row.Time, row.Timestamp, func(a, b row.Value) row.Value { return shift(startOfDay(a), span{micros: b.Int() / 1000}) })
	l.add("-", takes(row.Date, row.Int32), row.Date, func(a row.Row) row.Value { return addDays(a[0], -a[1].Int()) })
	l.add("-", takes(row.Date, row.Date), row.Int32, func(a row.Row) row.Value {
		return checkedInt(row.Int32, a[0].Int()-a[1].Int(), !a[0].IsInfinite() && !a[1].IsInfinite())
	})
	shifting(row.Date, row.Timestamp, func(v row.Value, s span) row.Value { return shift(startOfDay(v), s) })
	shifting(row.Time, row.Time, func(v row.Value, s span) row.Value { return shiftTime(v.Int(), s) })
	l.add("-", takes(row.Time, row.Time), interval, func(a row.Row) row.Value { return span{micros: (a[0].Int() - a[1].Int()) / 1000}.value() })
	for _, k := range takes(row.Timestamp, row.TimestampTZ) {
		shifting(k, k, shift)
		l.add("age", takes(k, k), interval, func(a row.Row) row.Value { return age(finite(a[0]), finite(a[1])).value() })
		l.add("-", takes(k, k), interval, func(a row.Row) row.Value {
			micros := microsBetween(finite(a[1]), finite(a[0]))
			return span{days: micros / dayMicros, micros: micros % dayMicros}.value()
		})
	}
	l.add("+", takes(interval, interval), interval, func(a row.Row) row.Value { return spanOf(a[0]).plus(spanOf(a[1])).value() })
	l.add("-", takes(interval, interval), interval, func(a row.Row) row.Value { return spanOf(a[0]).plus(spanOf(a[1]).negated()).value() })
	l.add("-", takes(interval), interval, func(a row.Row) row.Value { return spanOf(a[0]).negated().value() })
	l.add("justify_interval", takes(interval), interval, func(a row.Row) row.Value { return justify(a[0]) })
	commuting("*", interval, row.Float64, interval, func(a, b row.Value) row.Value {
		if math.IsInf(b.Float(), 0) {
			refuseInfinite()
		}
		return spanOf(a).scaled(func(x float64) float64 { return x * b.Float() }).value()
	})
	l.add("/", takes(interval, row.Float64), interval, func(a row.Row) row.Value {
		if a[1].Float() == 0 {
			fault.DivisionByZero()
		}
		return spanOf(a[0]).scaled(func(x float64) float64 { return x / a[1].Float() }).value()
	})
}
