package row

import (
	"math"
	"strconv"
	"strings"
)

var (
	endlessInterval    = NewInterval(math.MaxInt32, math.MaxInt32, math.MaxInt64)
	negEndlessInterval = NewInterval(math.MinInt32, math.MinInt32, math.MinInt64)
)

// IsEndless reports whether an Interval is an infinity.
func (v Value) IsEndless() bool { return v == endlessInterval || v == negEndlessInterval }

func appendInterval(dst []byte, v Value) []byte {
	switch v {
	case endlessInterval:
		return append(dst, "infinity"...)
	case negEndlessInterval:
		return append(dst, "-infinity"...)
	}
	months, days, micros := v.Interval()
	start, afterNegative := len(dst), false
	// A part is set off by a space, and signed if the one before it was negative.
	begin := func(negative bool) {
		if len(dst) > start {
			dst = append(dst, ' ')
		}
		if afterNegative && !negative {
			dst = append(dst, '+')
		}
		afterNegative = negative
	}
	for i, n := range [...]int32{months / 12, months % 12, days} {
		if n == 0 {
			continue
		}
		begin(n < 0)
		dst = append(strconv.AppendInt(dst, int64(n), 10), [...]string{" year", " mon", " day"}[i]...)
		if n != 1 {
			dst = append(dst, 's')
		}
	}
	if micros == 0 && len(dst) > start {
		return dst
	}
	begin(micros < 0)
	size := uint64(micros)
	if micros < 0 {
		dst, size = append(dst, '-'), -size
	}
	return appendClock(dst, size/1e6, int64(size%1e6)*1000)
}

type span struct{ months, days, micros int64 }

var intervalUnits = map[string]span{
	"millennium": {months: 12000}, "century": {months: 1200}, "centurie": {months: 1200}, "decade": {months: 120},
	"year": {months: 12}, "yr": {months: 12}, "y": {months: 12}, "month": {months: 1}, "mon": {months: 1},
	"week": {days: 7}, "w": {days: 7}, "day": {days: 1}, "d": {days: 1},
	"hour": {micros: 3600e6}, "hr": {micros: 3600e6}, "h": {micros: 3600e6},
	"minute": {micros: 60e6}, "min": {micros: 60e6}, "m": {micros: 60e6},
	"second": {micros: 1e6}, "sec": {micros: 1e6}, "": {micros: 1e6},
	"millisecond": {micros: 1e3}, "ms": {micros: 1e3}, "microsecond": {micros: 1}, "us": {micros: 1},
}

func parseInterval(text string) (Value, bool) {
	switch text = strings.ToLower(text); text {
	case "infinity", "+infinity":
		return endlessInterval, true
	case "-infinity":
		return negEndlessInterval, true
	}
	text, ago := strings.CutSuffix(strings.TrimPrefix(text, "@"), " ago")
	s := scanner{rest: text}
	s.need(text != "")
	var total span
	for s.skipSpace(); s.rest != "" && !s.failed; s.skipSpace() {
		sign, part := s.sign(), s.intervalPart()
		if ago {
			sign = -sign
		}
		total = span{total.months + sign*part.months, total.days + sign*part.days, total.micros + sign*part.micros}
	}
	s.need(total.months == int64(int32(total.months)) && total.days == int64(int32(total.days)))
	return NewInterval(int32(total.months), int32(total.days), total.micros), s.done()
}

// intervalPart reads "04:05:06" or "1.5 days". A fraction spills into the
// smaller units, except that a fraction of years stops at months.
func (s *scanner) intervalPart() span {
	n := s.number(13)
	if strings.HasPrefix(s.rest, ":") {
		s.need(n <= math.MaxInt64/int64(3600e6))
		return span{micros: n*3600e6 + s.clock()/1000}
	}
	fraction := float64(s.fraction()) / 1e9
	s.skipSpace()
	after := strings.TrimLeft(s.rest, "abcdefghijklmnopqrstuvwxyz")
	word := s.rest[:len(s.rest)-len(after)]
	s.rest = after
	unit, known := intervalUnits[word]
	if !known {
		unit, known = intervalUnits[strings.TrimSuffix(word, "s")]
	}
	s.need(word != "" || after == "") // a bare number is seconds only at the end
	s.need(known && n <= math.MaxInt64/(unit.micros+unit.days+unit.months)-1)
	if unit.months > 1 {
		return span{months: n*unit.months + int64(math.RoundToEven(fraction*float64(unit.months)))}
	}
	days, rest := math.Modf(fraction * float64(unit.months*30+unit.days))
	micros := math.RoundToEven(rest*secondsPerDay*1e6 + fraction*float64(unit.micros))
	return span{n * unit.months, n*unit.days + int64(days), n*unit.micros + int64(micros)}
}
