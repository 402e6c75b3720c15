// Package problem is the error that users see: what broke, where, and what
// to do about it. Logs, gRPC replies and the command line show the same fields.
//
// A problem never holds credentials, or row values other than keys.
package problem

import (
	"errors"
	"fmt"
	"strings"
)

// Place is a position in a file. Lines and columns count from 1, in characters.
type Place struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// String gives "file:line:column", less the parts that are unknown.
func (p Place) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.File == "":
		return fmt.Sprintf("%d:%d", p.Line, p.Column)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Error is a fault that lasts until someone acts. A stage that meets one
// reports itself as failed; any other error is taken to pass by itself.
type Error struct {
	// Code is stable and has the form "area.cause".
	Code  string `json:"code"`
	What  string `json:"what"`
	Fix   string `json:"fix,omitempty"`
	Place Place  `json:"place,omitzero"`
}

// New returns a problem whose What is formatted as by fmt.Sprintf.
func New(code, format string, args ...any) *Error {
	return &Error{Code: code, What: fmt.Sprintf(format, args...)}
}

// WithFix returns a copy that says what to do.
func (e *Error) WithFix(format string, args ...any) *Error {
	c := *e
	c.Fix = fmt.Sprintf(format, args...)
	return &c
}

// At returns a copy that points at a place.
func (e *Error) At(p Place) *Error {
	c := *e
	c.Place = p
	return &c
}

func (e *Error) Error() string {
	s := e.What
	if place := e.Place.String(); place != "" {
		s = place + ": " + s
	}
	if e.Fix != "" {
		s += " (fix: " + e.Fix + ")"
	}
	return s
}

// As returns the first problem in err's chain, or nil.
func As(err error) *Error {
	p, _ := errors.AsType[*Error](err)
	return p
}

// From returns err's problem, or makes one with the given code from its text.
func From(err error, code string) *Error {
	if p := As(err); p != nil {
		return p
	}
	return &Error{Code: code, What: err.Error()}
}

// List is several problems found together.
type List []*Error

func (l List) Error() string {
	lines := make([]string, len(l))
	for i, p := range l {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Unwrap lets As find the first problem.
func (l List) Unwrap() []error {
	errs := make([]error, len(l))
	for i, p := range l {
		errs[i] = p
	}
	return errs
}

// Err returns l, or nil when it is empty.
func (l List) Err() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

// All returns every problem in err, making one with the given code if it has none.
func All(err error, code string) List {
	if err == nil {
		return nil
	}
	if l, ok := errors.AsType[List](err); ok {
		return l
	}
	return List{From(err, code)}
}
