package row

import (
	"bytes"
	"strings"
	"time"
)

const secondsPerDay = 24 * 60 * 60

// appendTemporal writes a date, time or timestamp. With xsd it uses the form
// of PostgreSQL's to_json: a T, and minutes in a timestamp's zone.
func appendTemporal(dst []byte, v Value, xsd bool) []byte {
	switch {
	case v.kind == Time:
		return appendClock(dst, uint64(v.n/1e9), v.n%1e9)
	case v.kind == TimeTZ:
		return appendZone(appendClock(dst, uint64(v.n/1e9), v.n%1e9), int64(v.x), false)
	case v.n == Infinity:
		return append(dst, "infinity"...)
	case v.n == NegInfinity:
		return append(dst, "-infinity"...)
	}
	t := v.UTC().Add(time.Duration(v.zone) * time.Minute)
	year, month, day := t.Date()
	dst = appendPadded(dst, uint64(max(year, 1-year)), 4)
	dst = appendPadded(append(dst, '-'), uint64(month), 2)
	dst = appendPadded(append(dst, '-'), uint64(day), 2)
	if v.kind != Date {
		separator := byte(' ')
		if xsd {
			separator = 'T'
		}
		_, seconds := FloorDiv(t.Unix(), secondsPerDay)
		dst = appendClock(append(dst, separator), uint64(seconds), int64(v.x))
	}
	if v.kind == TimestampTZ {
		dst = appendZone(dst, int64(v.zone)*60, xsd)
	}
	if year <= 0 {
		dst = append(dst, " BC"...)
	}
	return dst
}

func appendPadded(dst []byte, n uint64, width int) []byte {
	if n >= 10 || width > 1 {
		dst = appendPadded(dst, n/10, width-1)
	}
	return append(dst, byte('0'+n%10))
}

func appendClock(dst []byte, seconds uint64, nanos int64) []byte {
	dst = appendPadded(dst, seconds/3600, 2)
	dst = appendPadded(append(dst, ':'), seconds/60%60, 2)
	dst = appendPadded(append(dst, ':'), seconds%60, 2)
	if nanos == 0 {
		return dst
	}
	return bytes.TrimRight(appendPadded(append(dst, '.'), uint64(nanos), 9), "0")
}

func appendZone(dst []byte, offset int64, withMinutes bool) []byte {
	sign := byte('+')
	if offset < 0 {
		sign, offset = '-', -offset
	}
	dst = appendClock(append(dst, sign), uint64(offset), 0)
	switch {
	case offset%60 != 0:
		return dst
	case offset%3600 != 0 || withMinutes:
		return dst[:len(dst)-len(":00")]
	}
	return dst[:len(dst)-len(":00:00")]
}

func parseTemporal(k Kind, text string) (Value, bool) {
	s := scanner{rest: text}
	if k == Time || k == TimeTZ {
		nanos, offset := s.timeOfDay()
		if k == Time {
			offset = 0
		}
		return Value{tag: tag{kind: k, x: int32(offset)}, n: nanos}, s.done()
	}
	switch {
	case strings.EqualFold(strings.TrimPrefix(text, "+"), "infinity"):
		return Value{tag: tag{kind: k}, n: Infinity}, true
	case strings.EqualFold(text, "-infinity"):
		return Value{tag: tag{kind: k}, n: NegInfinity}, true
	}
	var bc bool
	s.rest, bc = strings.CutSuffix(text, " BC")
	days := s.date(bc)
	var nanos, offset int64
	if s.eat(' ') || s.eat('T') {
		nanos, offset = s.timeOfDay()
	}
	if k == Date {
		return NewInt(Date, days), s.done()
	}
	v := NewInstant(k, days*secondsPerDay+nanos/1e9, int32(nanos%1e9))
	if k == TimestampTZ {
		if v.n -= offset; offset%60 == 0 {
			v.zone = int16(offset / 60)
		}
	}
	return v, s.done()
}

// date reads "2024-02-29" as days since 1970.
func (s *scanner) date(bc bool) int64 {
	s.need(leadingDigits(s.rest) >= 4)
	year := s.number(7)
	s.need(year > 0 && s.eat('-'))
	month := time.Month(s.number(2))
	s.need(s.eat('-'))
	day := s.number(2)
	if bc {
		year = 1 - year
	}
	t := time.Date(int(year), month, int(day), 0, 0, 0, 0, time.UTC)
	s.need(t.Month() == month)
	return t.Unix() / secondsPerDay
}

// timeOfDay reads "04:05:06.7" and an optional zone, in seconds east of UTC.
func (s *scanner) timeOfDay() (nanos, offset int64) {
	nanos = s.number(2) * 3600e9
	nanos += s.clock()
	s.need(nanos <= secondsPerDay*1e9)
	if s.skipSpace(); s.rest == "" || s.rest == "Z" || s.rest == "UTC" {
		s.rest = ""
		return nanos, 0
	}
	s.need(leadingDigits(s.rest) == 0)
	sign := s.sign()
	offset = s.number(2) * 3600
	for unit := int64(60); unit > 0 && s.rest != ""; unit /= 60 {
		s.eat(':')
		offset += s.number(2) * unit
	}
	s.need(offset < 16*3600)
	return nanos, sign * offset
}
