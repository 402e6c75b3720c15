package format

import (
	"slices"
	"strconv"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
)

// Projection maps the rows of one Shape to the columns that a reader wants.
type Projection struct {
	steps   []step
	convert conversion
	// same says that each value stays in its place and its type.
	same bool
}

type step struct {
	at int // in the shape, or -1
	// from and to are nil when the value passes as it is.
	from, to *row.Column
}

// MissingColumnError names wanted columns that a Shape lacks. It wraps a *problem.Error.
type MissingColumnError struct {
	Columns []string
}

func (e *MissingColumnError) Error() string { return e.Unwrap().Error() }

// Unwrap gives the problem to show if the caller cannot do without the columns.
func (e *MissingColumnError) Unwrap() error {
	quoted := make([]string, len(e.Columns))
	for i, name := range e.Columns {
		quoted[i] = strconv.Quote(name)
	}
	return problem.New("format.missing_column", "a record has no column %s", strings.Join(quoted, ", ")).
		WithFix("take a new snapshot of the table if the column is new, or stop using the column if it was dropped")
}

// Project matches want to shape by name: exactly, and for a foreign topic
// otherwise in any case. Its only error is a *MissingColumnError, beside which
// the Projection is still usable and gives NULL for those columns.
func Project(shape *Shape, want []row.Column) (*Projection, error) {
	p := &Projection{steps: make([]step, len(want)), convert: convert, same: true}
	if shape.ksql {
		p.convert = coerce
	}
	var missing []string
	for i, c := range want {
		at := i
		if i >= len(shape.Columns) || shape.Columns[i].Name != c.Name {
			at = row.Index(shape.Columns, c.Name)
		}
		if at < 0 && shape.foreign {
			at = indexInAnyCase(shape.Columns, c.Name)
		}
		if p.steps[i] = stepFrom(shape.Columns, at, c); at < 0 {
			missing = append(missing, c.Name)
		}
		p.same = p.same && p.steps[i] == step{at: i}
	}
	if missing != nil {
		return p, &MissingColumnError{Columns: missing}
	}
	return p, nil
}

// indexInAnyCase is row.Index, but settles for a name in another letter case.
func indexInAnyCase(columns []row.Column, name string) int {
	if i := row.Index(columns, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(columns, func(c row.Column) bool { return strings.EqualFold(c.Name, name) })
}

func stepFrom(columns []row.Column, at int, to row.Column) step {
	if at < 0 || columns[at].Type.Equal(to.Type) {
		return step{at: at}
	}
	return step{at, &columns[at], &to}
}

// projectKey is Project for a key, whose columns may have been renamed, or have no name at all.
func projectKey(shape *Shape, want []row.Column) (*Projection, error) {
	p, err := Project(shape, want)
	if err == nil || len(want) != len(shape.Columns) || len(want) > 1 && shape.foreign {
		return p, err
	}
	for i, c := range want {
		p.steps[i] = stepFrom(shape.Columns, i, c)
	}
	return p, nil
}

// Apply appends the wanted values of src to dst, which must not overlap it. A
// value that its wanted type does not hold exactly gives a *problem.Error.
func (p *Projection) Apply(dst, src row.Row) (row.Row, error) {
	if p.same {
		return append(dst, src[:len(p.steps)]...), nil
	}
	for _, s := range p.steps {
		var v row.Value
		if s.at >= 0 {
			v = src[s.at]
		}
		if s.to != nil {
			var ok bool
			if v, ok = p.convert(&s.from.Type, &s.to.Type, v); !ok {
				return dst, problem.New("format.inconvertible", "column %q: a value of type %s does not convert exactly to %s",
					s.to.Name, s.from.Type, s.to.Type).
					WithFix("apply the pipeline again if the column's type has changed, or declare a type that holds the value")
			}
		}
		dst = append(dst, v)
	}
	return dst, nil
}
