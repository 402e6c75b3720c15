package format

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"braid/pkg/row"
)

// Debezium's counts of milliseconds or microseconds for the infinite timestamps.
// Its recent releases write the ends of a long instead.
const (
	debeziumInfinity    = 9223372036825200000
	debeziumNegInfinity = -9223372036832400000
)

const (
	nanosPerDay = int64(24 * time.Hour)
	// mostSeconds bounds a timestamp to the years that have a text form.
	mostSeconds = 9_000_000 * 365 * 24 * 60 * 60
)

// mostDecimalSize bounds the bytes of a decimal that is read.
const mostDecimalSize = 1 << 16

var errNotUTF8 = errors.New("the text is not valid UTF-8")

func notA(t *row.Type) error { return fmt.Errorf("the value is not exactly a %s", t) }

// holds reports whether v is of kind k, or may pass for it.
func holds(k row.Kind, v row.Value) bool { return v.Kind() == k || k.IsInt() && v.Kind().IsInt() }

// toLong gives v as n's integer, if that holds it exactly.
func (n *node) toLong(v row.Value) (int64, bool) {
	switch i := v.Int(); n.typ.Kind {
	case row.Date:
		return i, row.Int32.Fits(i)
	case row.Time:
		return i / n.unit, i%n.unit == 0
	case row.Timestamp, row.TimestampTZ:
		// Each call is inlined, and dividing by a constant is many times faster.
		switch seconds, nanos := v.Instant(); n.unit {
		case 1e6:
			return ticks(seconds, int64(nanos), 1e6)
		case 1e3:
			return ticks(seconds, int64(nanos), 1e3)
		default:
			return ticks(seconds, int64(nanos), 1)
		}
	default:
		return i, n.typ.Kind.Fits(i)
	}
}

func ticks(seconds, nanos, unit int64) (int64, bool) {
	perSecond := 1e9 / unit
	return seconds*perSecond + nanos/unit, nanos%unit == 0 && seconds < debeziumInfinity/perSecond && seconds > debeziumNegInfinity/perSecond
}

// fromLong is the inverse of toLong.
func (n *node) fromLong(i int64) (row.Value, bool) {
	switch k := n.typ.Kind; k {
	case row.Date:
		return row.NewInt(k, i), row.Int32.Fits(i)
	case row.Time:
		return row.NewInt(k, i*n.unit), i >= 0 && i <= nanosPerDay/n.unit
	case row.Timestamp, row.TimestampTZ:
		switch { // in nanoseconds, the ends of a long are ordinary times
		case i == debeziumInfinity || i == math.MaxInt64 && n.unit > 1:
			return row.NewInstant(k, row.Infinity, 0), true
		case i == debeziumNegInfinity || i == math.MinInt64 && n.unit > 1:
			return row.NewInstant(k, row.NegInfinity, 0), true
		}
		seconds, rest := row.FloorDiv(i, 1e9/n.unit)
		return row.NewInstant(k, seconds, int32(rest*n.unit)), seconds > -mostSeconds && seconds < mostSeconds
	case row.Interval:
		return row.NewInterval(0, 0, i), true
	default:
		return row.NewInt(k, i), k.Fits(i)
	}
}

// speller makes the strings and bytes that stand for values, in a buffer that each call reuses.
type speller struct {
	buf []byte
	spelling
}

// spelling is what differs between Debezium's connectors.
type spelling struct {
	// upperUUID is set for SQL Server, whose UUIDs it writes in capitals.
	upperUUID bool
	// padded gives a zoned timestamp all its type's digits, as it does for PostgreSQL. Keys, whose bytes are settled, are not padded.
	padded bool
}

// toString gives v as n's string, if that holds it exactly.
func (s *speller) toString(n *node, v row.Value) (string, bool) {
	switch k := n.typ.Kind; {
	case k == row.Text || k == row.JSON:
		return v.Str(), utf8.ValidString(v.Str())
	case n.name == textName:
		s.buf = row.AppendText(s.buf[:0], v)
		back, err := row.Parse(&n.typ, row.Borrow(s.buf))
		return row.Borrow(s.buf), err == nil && back == v
	case k == row.UUID:
		s.buf = appendUUID(s.buf[:0], v.Str(), s.upperUUID)
	case k == row.Interval:
		s.buf = appendISOInterval(s.buf[:0], v)
	case s.padded:
		s.buf = appendISOTime(s.buf[:0], v, n.typ.Precision)
	default:
		s.buf = appendISOTime(s.buf[:0], v, 0)
	}
	return row.Borrow(s.buf), true
}

// fromString reads the string that stands for a value of type t, or its text form.
func fromString(t *row.Type, s string) (row.Value, error) {
	switch {
	case t.Kind == row.Text || t.Kind == row.JSON:
		if !utf8.ValidString(s) {
			return row.Value{}, errNotUTF8
		}
		return row.NewString(t.Kind, s), nil
	case t.Kind == row.Interval && strings.HasPrefix(s, "P"):
		if v, ok := parseISOInterval(s); ok {
			return v, nil
		}
	}
	return row.Parse(t, s)
}

func appendUUID(dst []byte, id string, upper bool) []byte {
	digits := "0123456789abcdef"
	if upper {
		digits = "0123456789ABCDEF"
	}
	for i := range len(id) {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			dst = append(dst, '-')
		}
		dst = append(dst, digits[id[i]>>4], digits[id[i]&15])
	}
	return dst
}

// appendISOTime writes a zoned time or timestamp in ISO 8601, or in its text
// form if it is infinite or its year does not have four digits. A timestamp's
// fraction gets at least so many digits.
func appendISOTime(dst []byte, v row.Value, digits int) []byte {
	var offset int
	if v.Kind() == row.TimeTZ {
		nanos, seconds := v.TimeTZ()
		dst, offset = row.AppendText(dst, row.NewInt(row.Time, nanos)), int(seconds)
	} else {
		const year1, year10000 = -62135596800, 253402300800
		offset = v.Zone() * 60
		seconds, nanos := v.Instant()
		if seconds += int64(offset); v.IsInfinite() || seconds < year1 || seconds >= year10000 {
			return row.AppendText(dst, v)
		}
		point := len(dst) + len(time.DateTime)
		dst = time.Unix(seconds, int64(nanos)).UTC().AppendFormat(dst, time.RFC3339Nano)
		dst = dst[:len(dst)-len("Z")]
		if len(dst) == point && digits > 0 {
			dst = append(dst, '.')
		}
		for digits > 0 && len(dst) <= point+digits {
			dst = append(dst, '0')
		}
	}
	if offset == 0 {
		return append(dst, 'Z')
	}
	sign := byte('+')
	if offset < 0 {
		sign, offset = '-', -offset
	}
	dst = row.AppendText(append(dst, sign), row.NewInt(row.Time, int64(offset)*1e9))
	if offset%60 == 0 {
		return dst[:len(dst)-len(":00")]
	}
	return dst
}

// appendISOInterval writes Debezium's P1Y2M3DT4H5M6.78S, in which each part has its own sign.
func appendISOInterval(dst []byte, v row.Value) []byte {
	if v.IsEndless() {
		return row.AppendText(dst, v)
	}
	months, days, micros := v.Interval()
	dst = append(dst, 'P')
	for i, n := range [...]int64{int64(months / 12), int64(months % 12), int64(days), micros / 3600e6, micros / 60e6 % 60} {
		dst = append(strconv.AppendInt(dst, n, 10), intervalMarks[i]...)
	}
	seconds, scale := micros%60e6, 6
	for ; scale > 0 && seconds%10 == 0; scale-- {
		seconds /= 10
	}
	return append(row.AppendText(dst, row.NewDecimal(seconds, scale)), 'S')
}

var intervalMarks = [...]string{"Y", "M", "DT", "H", "M"}

func parseISOInterval(s string) (row.Value, bool) {
	var n [len(intervalMarks)]int64
	s = s[len("P"):]
	for i, mark := range intervalMarks {
		digits, rest, _ := strings.Cut(s, mark)
		var err error
		if n[i], err = strconv.ParseInt(digits, 10, 33); err != nil {
			return row.Value{}, false
		}
		s = rest
	}
	s, closed := strings.CutSuffix(s, "S")
	seconds, err := row.Parse(&secondsType, s)
	seconds, ok := fitDecimal(&secondsType, seconds)
	micros, _, small := seconds.Small()
	months, hours := n[0]*12+n[1], n[3]*3600e6
	micros += n[4] * 60e6
	total := hours + micros
	return row.NewInterval(int32(months), int32(n[2]), total), closed && err == nil && ok && small &&
		row.Int32.Fits(months) && row.Int32.Fits(n[2]) && hours/3600e6 == n[3] && (total > hours) == (micros > 0)
}

var secondsType = row.Type{Kind: row.Decimal, Precision: 18, Scale: 6}

// toBytes gives a decimal's digits as a big-endian two's complement integer,
// and its scale. A node with a precision holds only its own scale.
func (s *speller) toBytes(n *node, v row.Value) (digits []byte, scale int, ok bool) {
	s.buf = s.buf[:0]
	if i, scale, small := v.Small(); small {
		for shift := bits.Len64(uint64(i^i>>63)) / 8 * 8; shift >= 0; shift -= 8 {
			s.buf = append(s.buf, byte(i>>shift))
		}
		return s.buf, scale, n.precision == 0 || scale == n.scale && hasDigits(v, n.precision)
	}
	i, scale, finite := v.Big()
	if !finite {
		return nil, 0, false
	}
	negative := i.Sign() < 0
	if negative {
		i.Not(i)
	}
	s.buf = i.FillBytes(append(s.buf, make([]byte, i.BitLen()/8+1)...))
	if negative {
		for at := range s.buf {
			s.buf[at] = ^s.buf[at]
		}
	}
	return s.buf, scale, n.precision == 0 || scale == n.scale && hasDigits(v, n.precision)
}

// hasDigits reports whether a finite decimal has at most so many digits.
func hasDigits(v row.Value, most int) bool {
	if i, _, small := v.Small(); small {
		return most >= 18 || max(i, -i) < int64(math.Pow10(most))
	}
	digits := strings.TrimLeft(v.String(), "-0.")
	return len(digits)-strings.Count(digits, ".") <= most
}

// decimalFrom is the inverse of toBytes.
func decimalFrom(digits []byte, scale int64) (row.Value, bool) {
	if len(digits) == 0 || len(digits) > mostDecimalSize || scale < -row.MaxWholeDigits || scale > row.MaxScale {
		return row.Value{}, false
	}
	if len(digits) <= 8 {
		i := int64(int8(digits[0]))
		for _, b := range digits[1:] {
			i = i<<8 | int64(b)
		}
		return row.NewDecimal(i, int(scale)), true
	}
	i := new(big.Int).SetBytes(digits)
	if digits[0] >= 0x80 {
		i.Sub(i, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return row.NewBigDecimal(i, int(scale)), true
}

// fromBytes reads the bytes of a decimal or of a byte string.
func (n *node) fromBytes(b []byte) (row.Value, bool) {
	if n.typ.Kind == row.Decimal {
		return decimalFrom(b, int64(n.scale))
	}
	return row.NewString(n.typ.Kind, row.Borrow(b)), true
}
