package mssqlsim

import (
	"math"
	"strings"
	"time"
)

var (
	epoch1    = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC)
	epoch1900 = time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)
)

var timeLayouts = func() (layouts []string) {
	for _, date := range []string{"2006-1-2 ", "2006-1-2T", "20060102 ", "2006/1/2 ", "1/2/2006 ", ""} {
		for _, clock := range []string{"15:04:05", "15:04:05Z07:00", "15:04:05 Z07:00", "15:04"} {
			layouts = append(layouts, date+clock)
		}
		layouts = append(layouts, strings.TrimRight(date, " T"))
	}
	return layouts
}()

func parseTime(s string, to sqlType) time.Time {
	for _, layout := range timeLayouts {
		t, err := time.Parse(layout, strings.TrimSpace(s))
		if err != nil {
			continue
		}
		if !strings.Contains(layout, "2006") {
			t = t.AddDate(1900, 0, 0)
		}
		coarse := to.kind == kDatetime || to.kind == kSmalldatetime
		if t.Year() > 0 && (!coarse || t.Nanosecond()%1e6 == 0) {
			return t
		}
	}
	panic(newError(241, "Conversion failed when converting date and/or time from character string."))
}

// scaleUnit is the resolution of a time with that many fractional digits.
func scaleUnit(scale int) time.Duration { return time.Duration(math.Pow10(9 - scale)) }

func sinceMidnight(t time.Time) time.Duration {
	h, m, s := t.Clock()
	return time.Duration(h*3600+m*60+s)*time.Second + time.Duration(t.Nanosecond())
}

// daysSince counts whole days from an epoch to a UTC time.
func daysSince(epoch, t time.Time) int64 {
	return (t.Add(-sinceMidnight(t)).Unix() - epoch.Unix()) / 86400
}

// ticks counts a datetime's units of 1/300 s.
func ticks(d time.Duration) int64 { return (int64(d)*3 + 5e6) / 1e7 }

func fromTicks(n int64) time.Duration { return time.Duration(n * 1e7 / 3).Round(100) }

func fitTime(t time.Time, to sqlType) time.Time {
	clock := sinceMidnight(t)
	day := time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
	first, last := 1, 9999
	switch to.kind {
	case kDate:
		t = day
	case kTime:
		t = epoch1900.Add(clock.Round(scaleUnit(to.scale)) % (24 * time.Hour))
	case kDatetime:
		t, first = day.Add(fromTicks(ticks(clock))), 1753
	case kSmalldatetime:
		t, first, last = day.Add(fromTicks(ticks(clock)).Round(time.Minute)), 1900, 2079
	case kDatetime2:
		t = day.Add(clock.Round(scaleUnit(to.scale)))
	default:
		t = t.Round(scaleUnit(to.scale))
	}
	if t.Year() < first || t.Year() > last || to.kind == kSmalldatetime && daysSince(epoch1900, t) > math.MaxUint16 {
		panic(newError(242, "The conversion to a %s data type resulted in an out-of-range value.", to.name()))
	}
	return t
}

func timeLayout(t sqlType, style int64) string {
	date, clock, zone := "2006-01-02", "15:04:05", ""
	if t.scale > 0 {
		clock += "." + strings.Repeat("0", t.scale)
	}
	if t.kind == kDatetimeoffset {
		zone = " -07:00"
	}
	switch {
	case style == 112:
		return "20060102"
	case style == 23, t.kind == kDate:
		return date
	case t.kind == kTime:
		return clock
	case style == 0 && t.kind <= kDatetime:
		return "Jan _2 2006  3:04PM"
	case style == 20, style == 120:
		return date + " 15:04:05" + zone
	case style == 0, style == 21, style == 121:
		return date + " " + clock + zone
	case style == 126:
		return date + "T" + clock + strings.TrimSpace(zone)
	}
	panic(unsupported("this CONVERT style"))
}

func formatTime(v time.Time, t sqlType, style int64) string {
	if t.kind == kDatetime {
		v = v.Round(time.Millisecond)
	}
	return v.Format(timeLayout(t, style))
}

// datePart gives a DATEADD or DATEDIFF unit as months or as a duration.
func datePart(name string) (months int, unit time.Duration) {
	switch fold(name) {
	case "year", "yy", "yyyy":
		return 12, 0
	case "month", "mm", "m":
		return 1, 0
	case "day", "dd", "d":
		return 0, 24 * time.Hour
	case "hour", "hh":
		return 0, time.Hour
	case "minute", "mi", "n":
		return 0, time.Minute
	case "second", "ss", "s":
		return 0, time.Second
	case "millisecond", "ms":
		return 0, time.Millisecond
	case "microsecond", "mcs":
		return 0, time.Microsecond
	}
	panic(unsupported("date part " + name))
}

func dateAdd(part string, n int64, t time.Time) time.Time {
	months, unit := datePart(part)
	if months == 0 {
		perDay := int64(24 * time.Hour / unit)
		return t.AddDate(0, 0, int(n/perDay)).Add(time.Duration(n%perDay) * unit)
	}
	out := t.AddDate(0, months*int(n), 0)
	if out.Day() != t.Day() { // the month was shorter
		out = out.AddDate(0, 0, -out.Day())
	}
	return out
}

func dateDiff(part string, a, b time.Time) int64 {
	months, unit := datePart(part)
	if months == 0 {
		return (b.Truncate(unit).UnixMicro() - a.Truncate(unit).UnixMicro()) / unit.Microseconds()
	}
	index := func(t time.Time) int64 { return int64((t.Year()*12 + int(t.Month()) - 1) / months) }
	return index(b) - index(a)
}

// serverNow is GETDATE(). The server's zone is UTC, as in Microsoft's image.
func serverNow() time.Time { return fitTime(time.Now().UTC(), tDatetime) }
