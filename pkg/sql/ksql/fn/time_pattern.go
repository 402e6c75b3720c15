package fn

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// civil is a date and time as they are written.
type civil struct {
	year, month, day, hour, minute, second, nanos int
	zone                                          *time.Location
}

func epoch(zone *time.Location) civil { return civil{year: 1970, month: 1, day: 1, zone: zone} }

// value gives NULL if there is no such day or time.
func (c civil) value(k row.Kind) row.Value {
	day := time.Date(c.year, time.Month(c.month), c.day, 0, 0, 0, 0, time.UTC)
	if int(day.Month()) != c.month || day.Day() != c.day || c.hour > 23 || c.minute > 59 || c.second > 59 || c.zone == nil {
		return row.Value{}
	}
	if k == row.Date {
		return temporal(k, day)
	}
	return temporal(k, time.Date(c.year, day.Month(), c.day, c.hour, c.minute, c.second, c.nanos, c.zone))
}

// fraction returns the nanoseconds in the digits after a point.
func fraction(digits string) int {
	nanos, _ := strconv.Atoi((digits + "000000000")[:9]) // they are digits
	return nanos
}

var offset = regexp.MustCompile(`^(?:Z|([+-])([01]\d):?([0-5]\d)?)`)

// cutOffset returns the zone that s starts with, or nil.
func cutOffset(s string) (*time.Location, string) {
	match := offset.FindStringSubmatch(s)
	if match == nil {
		return nil, s
	}
	hours, _ := strconv.Atoi(match[1] + match[2])   // 0 if there are none
	minutes, _ := strconv.Atoi(match[1] + match[3]) // likewise
	return time.FixedZone(match[0], (hours*60+minutes)*60), s[len(match[0]):]
}

// timePattern is a pattern of Java's DateTimeFormatter.
type timePattern []piece

// piece is a letter repeated count times, or else literal text.
type piece struct {
	letter  byte
	count   int
	literal string
}

const patternLetters = "yuMdEHhmsSaXxZ"

func patternOfTime(e *expr.Expr) (p timePattern) {
	s := expr.ConstantText(e, "a date or time pattern")
	for quoted := false; s != ""; {
		c, size := s[0], 1
		switch isLetter := c|' ' >= 'a' && c|' ' <= 'z'; {
		case strings.HasPrefix(s, "''"):
			p, size = append(p, piece{literal: "'"}), 2
		case c == '\'':
			quoted = !quoted
		case quoted || !isLetter && c != '[' && c != ']':
			p = append(p, piece{literal: s[:1]})
		default:
			size = len(s) - len(strings.TrimLeft(s, s[:1]))
			if p = append(p, piece{letter: c, count: size}); !strings.Contains(patternLetters, s[:1]) || size > 9 {
				fault.Unsupported("use the letters "+patternLetters+", and put other text in quotes, as in ''T''", "%.12q in a date or time pattern is not supported", s[:size])
			}
		}
		s = s[size:]
	}
	return p
}

// names returns the names of the months or the weekdays, if the piece spells those out.
func (p piece) names() []string {
	var names []string
	switch {
	case p.letter == 'M' && p.count >= 3:
		names = monthNames
	case p.letter == 'E':
		names = dayNames
	case p.letter == 'a':
		return halfNames
	}
	if p.count >= 4 {
		return names[len(names)/2:]
	}
	return names[:len(names)/2]
}

// The short names come before the long ones.
var (
	monthNames = strings.Fields(`Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec
		January February March April May June July August September October November December`)
	dayNames  = strings.Fields("Sun Mon Tue Wed Thu Fri Sat Sunday Monday Tuesday Wednesday Thursday Friday Saturday")
	halfNames = []string{"AM", "PM"}
)

func (p piece) isNumber() bool {
	return strings.IndexByte("yudHhmsS", p.letter) >= 0 || p.letter == 'M' && p.count < 3
}

func (p piece) isOffset() bool { return p.letter == 'X' || p.letter == 'x' || p.letter == 'Z' }

// number returns the piece's part of t, or its place among the piece's names.
func (p piece) number(t time.Time) int {
	switch p.letter {
	case 'M':
		if p.count >= 3 {
			return int(t.Month()) - 1
		}
		return int(t.Month())
	case 'd':
		return t.Day()
	case 'E':
		return int(t.Weekday())
	case 'a':
		return t.Hour() / 12
	case 'H':
		return t.Hour()
	case 'h':
		return (t.Hour()+11)%12 + 1
	case 'm':
		return t.Minute()
	case 's':
		return t.Second()
	}
	if p.count == 2 {
		return t.Year() % 100
	}
	return t.Year()
}

func (pattern timePattern) append(dst []byte, t time.Time) []byte {
	for _, p := range pattern {
		switch {
		case p.letter == 0:
			dst = append(dst, p.literal...)
		case p.letter == 'S':
			dst = append(dst, fmt.Sprintf("%09d", t.Nanosecond())[:p.count]...)
		case p.isNumber():
			dst = fmt.Appendf(dst, "%0*d", p.count, p.number(t))
		case p.isOffset():
			layout := "-0700"
			if p.letter != 'Z' {
				layout = []string{"-07", "-0700", "-07:00"}[min(p.count, 3)-1]
			}
			if p.letter == 'X' {
				layout = "Z" + layout[1:]
			}
			dst = t.AppendFormat(dst, layout)
		default:
			dst = append(dst, p.names()[p.number(t)]...)
		}
	}
	return dst
}

// parse fills in what the pattern finds at the start of s, and returns the rest.
func (pattern timePattern) parse(c *civil, s string) (rest string, ok bool) {
	afternoon := 0
	for i, p := range pattern {
		switch {
		case p.letter == 0:
			s, ok = strings.CutPrefix(s, p.literal)
		case p.isOffset():
			c.zone, s = cutOffset(s)
			ok = c.zone != nil
		case p.isNumber():
			size := min(len(s)-len(strings.TrimLeft(s, "0123456789")), 9)
			if i+1 < len(pattern) && pattern[i+1].isNumber() {
				size = min(size, p.count)
			}
			s, ok = s[size:], c.set(p, s[:size])
		default:
			var n int
			if n, s, ok = cutName(s, p.names()); p.letter == 'M' {
				c.month = n + 1
			} else if p.letter == 'a' {
				afternoon = n
			}
		}
		if !ok {
			return s, false
		}
	}
	if c.hour < 12 {
		c.hour += 12 * afternoon
	}
	return s, true
}

func cutName(s string, names []string) (place int, rest string, ok bool) {
	for i, name := range names {
		if len(s) >= len(name) && strings.EqualFold(s[:len(name)], name) {
			return i, s[len(name):], true
		}
	}
	return 0, s, false
}

func (c *civil) set(p piece, digits string) bool {
	n, err := strconv.Atoi(digits)
	switch p.letter {
	case 'M':
		c.month = n
	case 'd':
		c.day = n
	case 'H':
		c.hour = n
	case 'h':
		c.hour = n % 12
		return err == nil && n >= 1 && n <= 12
	case 'm':
		c.minute = n
	case 's':
		c.second = n
	case 'S':
		c.nanos = fraction(digits)
	default:
		if c.year = n; p.count == 2 && len(digits) == 2 {
			c.year += 2000
		}
		return err == nil && n < 1e6
	}
	return err == nil
}
