package row

import "strings"

// scanner reads text forms. After a failure it goes on harmlessly, so that
// callers check once, with done.
type scanner struct {
	rest   string
	failed bool
}

func (s *scanner) done() bool { return !s.failed && s.rest == "" }

func (s *scanner) need(ok bool) bool {
	s.failed = s.failed || !ok
	return ok
}

func (s *scanner) skipSpace() { s.rest = strings.TrimLeft(s.rest, arraySpace) }

func (s *scanner) eat(c byte) bool {
	if s.rest == "" || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// sign reads an optional + or -.
func (s *scanner) sign() int64 {
	if s.eat('-') {
		return -1
	}
	s.eat('+')
	return 1
}

// number reads from 1 to width digits.
func (s *scanner) number(width int) (n int64) {
	width = min(width, leadingDigits(s.rest))
	s.need(width > 0)
	for i := range width {
		n = n*10 + int64(s.rest[i]-'0')
	}
	s.rest = s.rest[width:]
	return n
}

// fraction reads an optional ".123" as billionths.
func (s *scanner) fraction() (nanos int64) {
	if !s.eat('.') {
		return 0
	}
	width := leadingDigits(s.rest)
	for i := range 9 {
		if nanos *= 10; i < width {
			nanos += int64(s.rest[i] - '0')
		}
	}
	s.rest = s.rest[width:]
	return nanos
}

// clock reads what follows the hours in "4:05" or "4:05:06.7", as nanoseconds.
func (s *scanner) clock() int64 {
	s.need(s.eat(':'))
	minutes, seconds := s.number(2), int64(0)
	if s.eat(':') {
		seconds = s.number(2)
	}
	s.need(minutes < 60 && seconds <= 60)
	return (minutes*60+seconds)*1e9 + s.fraction()
}
