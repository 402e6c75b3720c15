package table

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

// answerWithin bounds a request or a transaction whose work does not grow with the table.
const answerWithin = time.Minute

// Driver returns a kind of sink whose targets are tables. open need not reach the server.
func Driver(kind string, open func(url string) (Dialect, error)) sink.Driver {
	return sink.Driver{
		Kind: kind, Noun: "table", Rows: "rows", Flat: true, Widens: true,
		Batch: sink.BatchSize{Changes: 16_000, Bytes: 6 << 20, Linger: 80 * time.Millisecond},
		Open: func(url string, s spec.Sink, in sink.Input) (sink.Target, error) {
			name, err := parseName(s.Table)
			if err != nil {
				return nil, err
			}
			dialect, err := open(url)
			if err != nil {
				return nil, err
			}
			return &target{dialect: dialect, Syntax: dialect.Syntax(), sink: s, input: in, written: name, columns: slices.Clone(in.Schema.Columns)}, nil
		},
	}
}

const namePart = "(\"(?:[^\"]|\"\")+\"|`(?:[^`]|``)+`|[^.\"`][^.]*)"

var namePattern = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// parseName reads TABLE or SCHEMA.TABLE. A part is taken as it is written, and needs quotes only if it has a dot or starts with one.
func parseName(text string) (Name, error) {
	parts := namePattern.FindStringSubmatch(text)
	if parts == nil {
		return Name{}, problem.New(codeName, "%q does not name a table", text).
			WithFix(`write TABLE or SCHEMA.TABLE, with double quotes around a part that has a dot: reports."orders.2024"`)
	}
	for i, part := range parts[1:] {
		if part != "" && (part[0] == '"' || part[0] == '`') {
			parts[i+1] = strings.ReplaceAll(part[1:len(part)-1], part[:1]+part[:1], part[:1])
		}
	}
	return Name{parts[1], parts[2]}, nil
}

// target is one table.
type target struct {
	*Syntax
	dialect Dialect
	sink    spec.Sink
	input   sink.Input
	written Name
	// layout is the last that Bind found.
	layout atomic.Pointer[Layout]
	// tags has those of its own writers, which it never evicts.
	tags sync.Map

	// The first connection sets name and server.
	located sync.Once
	name    Name
	server  string

	mu sync.Mutex
	// columns are the input's, as rows have outgrown them.
	columns []row.Column
	idle    Conn
}

func (t *target) Name() string { return t.sink.Table }

func (t *target) Close() {
	if t.idle != nil {
		t.idle.Close()
	}
}

func (t *target) quoted(name Name) string { return t.Quote(name.Schema, name.Table) }

func (t *target) connect(ctx context.Context) (Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	c, err := t.dialect.Connect(ctx)
	if err != nil {
		return nil, err
	}
	name, server, err := c.Locate(ctx, t.written)
	if err != nil {
		c.Close()
		return nil, err
	}
	t.located.Do(func() { t.name, t.server = name, server })
	return c, nil
}

// with lends f a session that has no transaction, and explains its error.
func (t *target) with(ctx context.Context, what string, f func(Conn) error) (err error) {
	t.mu.Lock()
	c := t.idle
	t.idle = nil
	t.mu.Unlock()
	if c == nil {
		if c, err = t.connect(ctx); err != nil {
			return t.explain("connect", err)
		}
	}
	if err = f(c); err == nil {
		t.mu.Lock()
		c, t.idle = t.idle, c
		t.mu.Unlock()
	}
	if c != nil {
		c.Close()
	}
	return t.explain(what, err)
}

// ask is with, bounded in time.
func (t *target) ask(ctx context.Context, what string, f func(context.Context, Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return t.with(ctx, what, func(c Conn) error { return f(ctx, c) })
}

// explained is an error that says what was being done. It hides its cause, which has been acted on.
type explained struct{ error }

// explain makes a problem of an error that will not pass by itself.
func (t *target) explain(what string, err error) error {
	_, done := errors.AsType[explained](err)
	switch {
	case err == nil || done || errors.Is(err, sink.ErrFenced) || problem.As(err) != nil:
		return err
	case causeOf(err) == Denied:
		return problem.New(CodePrivilege, "%s does not let this user %s for table %s: %v", t.Server, what, t.Name(), err).
			WithFix("run `braid check`, which prints the grants that the sink needs; a trigger on the table may need more")
	}
	return explained{fmt.Errorf("%s in %s at %s: %w", what, t.Server, t.sink.Connection.URL, err)}
}

func (t *target) Empty(ctx context.Context) (empty bool, err error) {
	err = t.ask(ctx, "look for rows", func(ctx context.Context, c Conn) (err error) {
		empty, err = t.isEmpty(ctx, c)
		return err
	})
	return empty, err
}

func (t *target) isEmpty(ctx context.Context, c Conn) (bool, error) {
	rows, err := ifExists(Strings(ctx, c, "SELECT 1 FROM "+t.quoted(t.name)+" LIMIT 1"))
	return len(rows) == 0, err
}

// ifExists takes a table that does not exist as empty.
func ifExists(rows [][]string, err error) ([][]string, error) {
	if causeOf(err) == NoTable {
		return nil, nil
	}
	return rows, err
}

func (t *target) Count(ctx context.Context) (n int64, err error) {
	err = t.with(ctx, "count rows", func(c Conn) error {
		return c.Query(ctx, "SELECT count(*) FROM "+t.quoted(t.name), func(fields [][]byte) error {
			_, err := fmt.Sscan(string(fields[0]), &n)
			return err
		})
	})
	return n, err
}
